"""The methods that show a table's state and history."""

from typing import TYPE_CHECKING

import pyarrow as pa

from wap.api.calls import Calls, Named, storage_errors
from wap.core.model.incident import Incident
from wap.features.budget.spending import BudgetRun
from wap.features.monitoring.deadlines import open_incidents
from wap.gate.arguments import require_count

if TYPE_CHECKING:
    from wap.reporting import partition_events, status
    from wap.reporting.profile_view import Difference, ProfileView


class LookingCalls(Calls):
    @storage_errors
    def status(self) -> "status.TableStatus":
        """Returns a summary of the table: its signals, its open incidents and its last batch."""
        from wap.reporting import status

        return status.status(self._context())

    @storage_errors
    def history(self, *, partition: Named = None) -> "list[partition_events.PartitionEvent]":
        """Returns every audit, publication, discard, rollback and withdrawal of the partitions, oldest first."""
        from wap.reporting import partition_events

        return partition_events.partition_events(self._context(), partition)

    @storage_errors
    def profile(self, *, partition: Named = None, batch: str | None = None) -> "ProfileView":
        """Returns the statistics of a partition, by default the latest. `batch` takes them from that batch."""
        from wap.reporting import profiles

        return profiles.view_profile(self._context(), partition, batch)

    @storage_errors
    def diff(self, *, partition: Named = None, batch: str | None = None) -> "Difference":
        """Compares the profiles of two partitions.

        If only one is named, it is compared with the rows that it replaces, or else with the partition before it.
        """
        from wap.reporting import profiles

        return profiles.compare(self._context(), partition, batch)

    @storage_errors
    def incidents(self) -> list[Incident]:
        """Returns the open incidents: the partitions that are held or late, and why."""
        return open_incidents(self._context())

    @storage_errors
    def rows(
        self, batch: str, *, partition: Named = None, tolerated: bool = False, reveal: bool = False
    ) -> pa.RecordBatchReader:
        """Streams every failing or quarantined row of a batch.

        `tolerated` adds the rows that `mostly` let pass. `reveal` shows the values of sensitive columns.
        """
        from wap.reporting import rows

        ctx = self._context(batch=batch)
        return rows.failing_rows(ctx, ctx.ledger.batch(batch), partition, tolerated=tolerated, reveal=reveal)

    @storage_errors
    def budget(self, batch: str | None = None, *, last: int = 20) -> list[BudgetRun]:
        """Returns the checks that the time budget chose for one batch, or for the `last` batches, oldest first."""
        require_count("--last", last)
        ctx = self._context()
        return list(map(BudgetRun.from_row, ctx.ledger.budgets.runs(last, batch and ctx.ledger.batch(batch).id)))
