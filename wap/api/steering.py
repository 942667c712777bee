"""The calls on a table's past, and on what counts as normal."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

from wap.api.calls import Calls, Named
from wap.api.outcomes import storage_errors
from wap.batch.partition import PartitionKey
from wap.profile.mutes import Mute
from wap.profile.portrait import Difference, Portrait
from wap.steps.auditing import history
from wap.steps.showing import chronicle, portray, status
from wap.steps.starting import backtest
from wap.verdict.backtest import Backtest


class SteeringCalls(Calls):
    @storage_errors
    def status(self) -> status.TableStatus:
        return status.status(self._workspace())

    @storage_errors
    def history(self, *, partition: Named = None) -> list[chronicle.Occurrence]:
        """Every audit, publication, rollback and withdrawal of the partitions, oldest first."""
        return chronicle.chronicle(self._workspace(), partition)

    @storage_errors
    def backtest(
        self,
        data: Any = None,
        *,
        contract: str | os.PathLike[str] | None = None,
        last: int | None = None,
        parameters: Named = None,
    ) -> Backtest:
        """What the contract, or the one in the file `contract`, would have held of `data` or else of the table."""
        workspace = self._workspace(data=data)
        if contract is not None:
            workspace = workspace.under(workspace.layout.terms(self.name, Path(contract)))
        return backtest.backtest(workspace, data, last, parameters or {})

    @storage_errors
    def mute(self, column: str | None = None, *, until: datetime, by: str, reason: str) -> None:
        """Lets the anomalies of a column, or of the whole table, only warn. A time with no zone is in UTC."""
        history.mute(self._workspace(), column, until, by, reason)

    @storage_errors
    def unmute(self, column: str | None = None, *, by: str) -> None:
        history.unmute(self._workspace(), column, by)

    @storage_errors
    def mutes(self) -> list[Mute]:
        return self._workspace().ledger.mutes.in_force()

    @storage_errors
    def exclude(self, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Takes past partitions out of the baseline."""
        return history.set_excluded(self._workspace(), partition, excluded=True, by=by, reason=reason)

    @storage_errors
    def include(self, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Counts past partitions as normal."""
        return history.set_excluded(self._workspace(), partition, excluded=False, by=by, reason=reason)

    @storage_errors
    def profile(self, *, partition: Named = None, batch: str | None = None) -> Portrait:
        return portray.portray(self._workspace(), partition, batch)

    @storage_errors
    def diff(self, *, partition: Named = None, batch: str | None = None) -> Difference:
        """Of two partitions, or of one and the rows that it replaces or else the partition before it."""
        return portray.compare(self._workspace(), partition, batch)
