"""One table's calls."""

from wap.api.budgeting import BudgetCalls
from wap.api.consuming import ConsumingCalls
from wap.api.gate import GateCalls
from wap.api.mending import MendingCalls
from wap.api.steering import SteeringCalls


class Table(GateCalls, ConsumingCalls, MendingCalls, SteeringCalls, BudgetCalls):
    """`data` is a Spark DataFrame, which selects Spark, anything with the Arrow stream interface, or paths."""
