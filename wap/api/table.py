"""`Table`, which joins the methods of all the topics."""

from wap.api.deciding import DecidingCalls
from wap.api.gate import GateCalls
from wap.api.looking import LookingCalls
from wap.api.reading import ReadingCalls
from wap.api.repairing import RepairingCalls
from wap.api.starting import StartingCalls
from wap.api.steering import SteeringCalls
from wap.api.streaming import StreamingCalls


class Table(
    StartingCalls, GateCalls, StreamingCalls, ReadingCalls, LookingCalls, DecidingCalls, RepairingCalls, SteeringCalls
):
    """One table of a project. Get it with `wap.open().table(name)`.

    `data` is a Spark DataFrame (which selects the Spark engine), any object with the Arrow stream interface, one or
    more paths, "sql:SELECT …" or "table:NAME". `partition` is a dict such as {"day": "2024-03-01"}. `batch` is a
    batch's id. `parameters` has a value for each $PARAMETER in the suites. `by` and `reason` record who decided, and
    why.
    """
