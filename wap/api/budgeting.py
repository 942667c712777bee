"""The calls of a table that has a time budget."""

from wap.api.calls import Calls, announced
from wap.api.outcomes import storage_errors
from wap.core.model.report import Report
from wap.features.budget import settle
from wap.features.budget.spending import BudgetRun
from wap.gate.arguments import require_count


class BudgetCalls(Calls):
    @announced
    def settle(self) -> Report:
        """Runs the checks that the budget left out. A partition that fails one loses its signal."""
        return settle.settle(self._context())

    @storage_errors
    def budget(self, batch: str | None = None, *, last: int = 20) -> list[BudgetRun]:
        """What the budget chose for the last batches, or for one, oldest first."""
        require_count("--last", last)
        ctx = self._context()
        return list(map(BudgetRun.from_row, ctx.ledger.budgets.runs(last, batch and ctx.ledger.batch(batch).id)))
