"""The calls that only look."""

import pyarrow as pa

from wap.api.calls import Calls, Named
from wap.api.outcomes import storage_errors
from wap.profile.portrait import Difference, Portrait
from wap.steps.showing import chronicle, portray, rows, status
from wap.verdict.incident import Incident


class LookingCalls(Calls):
    @storage_errors
    def status(self) -> status.TableStatus:
        return status.status(self._workspace())

    @storage_errors
    def history(self, *, partition: Named = None) -> list[chronicle.Occurrence]:
        """Every audit, publication, discard, rollback and withdrawal of the partitions, oldest first."""
        return chronicle.chronicle(self._workspace(), partition)

    @storage_errors
    def profile(self, *, partition: Named = None, batch: str | None = None) -> Portrait:
        return portray.portray(self._workspace(), partition, batch)

    @storage_errors
    def diff(self, *, partition: Named = None, batch: str | None = None) -> Difference:
        """Of two partitions, or of one and the rows that it replaces or else the partition before it."""
        return portray.compare(self._workspace(), partition, batch)

    @storage_errors
    def incidents(self) -> list[Incident]:
        return status.incidents(self._workspace())

    @storage_errors
    def rows(
        self, batch: str, *, partition: Named = None, tolerated: bool = False, reveal: bool = False
    ) -> pa.RecordBatchReader:
        """Every failing or quarantined row. `tolerated` adds those that `mostly` let pass; `reveal` unmasks."""
        workspace = self._workspace(batch=batch)
        return rows.failing_rows(workspace, workspace.batch(batch), partition, tolerated=tolerated, reveal=reveal)
