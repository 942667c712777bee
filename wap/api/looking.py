"""The calls that only look."""

import pyarrow as pa

from wap.api.calls import Calls, Named, storage_errors
from wap.core.model.incident import Incident
from wap.features.budget.spending import BudgetRun
from wap.features.monitoring.deadlines import open_incidents
from wap.gate.arguments import require_count
from wap.reporting import partition_events, profiles, rows, status
from wap.reporting.profile_view import Difference, ProfileView


class LookingCalls(Calls):
    @storage_errors
    def status(self) -> status.TableStatus:
        return status.status(self._context())

    @storage_errors
    def history(self, *, partition: Named = None) -> list[partition_events.PartitionEvent]:
        """Every audit, publication, discard, rollback and withdrawal of the partitions, oldest first."""
        return partition_events.partition_events(self._context(), partition)

    @storage_errors
    def profile(self, *, partition: Named = None, batch: str | None = None) -> ProfileView:
        return profiles.view_profile(self._context(), partition, batch)

    @storage_errors
    def diff(self, *, partition: Named = None, batch: str | None = None) -> Difference:
        """Of two partitions, or of one and the rows that it replaces or else the partition before it."""
        return profiles.compare(self._context(), partition, batch)

    @storage_errors
    def incidents(self) -> list[Incident]:
        return open_incidents(self._context())

    @storage_errors
    def rows(
        self, batch: str, *, partition: Named = None, tolerated: bool = False, reveal: bool = False
    ) -> pa.RecordBatchReader:
        """Every failing or quarantined row. `tolerated` adds those that `mostly` let pass; `reveal` unmasks."""
        ctx = self._context(batch=batch)
        return rows.failing_rows(ctx, ctx.ledger.batch(batch), partition, tolerated=tolerated, reveal=reveal)

    @storage_errors
    def budget(self, batch: str | None = None, *, last: int = 20) -> list[BudgetRun]:
        """What the budget chose for the last batches, or for one, oldest first."""
        require_count("--last", last)
        ctx = self._context()
        return list(map(BudgetRun.from_row, ctx.ledger.budgets.runs(last, batch and ctx.ledger.batch(batch).id)))
