"""The calls of a table that has a time budget."""

from wap.api.calls import Calls, announced
from wap.api.outcomes import storage_errors
from wap.budget.spending import Spending
from wap.errors import UsageError
from wap.steps.budgeting import settle
from wap.verdict.report import Report


class BudgetCalls(Calls):
    @announced
    def settle(self) -> Report:
        """Runs the checks that the budget left out. A partition that fails one loses its signal."""
        return settle.settle(self._workspace())

    @storage_errors
    def budget(self, batch: str | None = None, *, last: int = 20) -> list[Spending]:
        """What the budget chose for the last batches, or for one, oldest first."""
        if not 0 < last < 2**31:
            raise UsageError(f"The last {last} batches cannot be shown. Give --last a number such as 20.")
        workspace = self._workspace()
        return workspace.ledger.budgets.spendings(last, batch and workspace.batch(batch).id)
