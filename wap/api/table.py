"""One table's calls."""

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
    """`data` is a Spark DataFrame, which selects Spark, anything with the Arrow stream interface, or paths."""
