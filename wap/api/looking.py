"""The calls that only look."""

import pyarrow as pa

from wap.api.calls import Calls, Named
from wap.api.outcomes import storage_errors
from wap.core.model.incident import Incident
from wap.features.monitoring.deadlines import incidents
from wap.reporting import partition_events, profiles, rows, status
from wap.reporting.profile_view import Difference, Portrait


class LookingCalls(Calls):
    @storage_errors
    def status(self) -> status.TableStatus:
        return status.status(self._workspace())

    @storage_errors
    def history(self, *, partition: Named = None) -> list[partition_events.Occurrence]:
        """Every audit, publication, discard, rollback and withdrawal of the partitions, oldest first."""
        return partition_events.chronicle(self._workspace(), partition)

    @storage_errors
    def profile(self, *, partition: Named = None, batch: str | None = None) -> Portrait:
        return profiles.portray(self._workspace(), partition, batch)

    @storage_errors
    def diff(self, *, partition: Named = None, batch: str | None = None) -> Difference:
        """Of two partitions, or of one and the rows that it replaces or else the partition before it."""
        return profiles.compare(self._workspace(), partition, batch)

    @storage_errors
    def incidents(self) -> list[Incident]:
        return incidents(self._workspace())

    @storage_errors
    def rows(
        self, batch: str, *, partition: Named = None, tolerated: bool = False, reveal: bool = False
    ) -> pa.RecordBatchReader:
        """Every failing or quarantined row. `tolerated` adds those that `mostly` let pass; `reveal` unmasks."""
        workspace = self._workspace(batch=batch)
        return rows.failing_rows(workspace, workspace.batch(batch), partition, tolerated=tolerated, reveal=reveal)
