"""One table's calls."""

from wap.api.budgeting import BudgetCalls
from wap.api.cleaning import CleaningCalls
from wap.api.consuming import ConsumingCalls
from wap.api.following import FollowingCalls
from wap.api.gate import GateCalls
from wap.api.mending import MendingCalls
from wap.api.steering import SteeringCalls
from wap.api.streaming import StreamingCalls


class Table(
    GateCalls, StreamingCalls, BudgetCalls, ConsumingCalls, MendingCalls, CleaningCalls, FollowingCalls, SteeringCalls
):
    """`data` is a Spark DataFrame, which selects Spark, anything with the Arrow stream interface, or paths."""
