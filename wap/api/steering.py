"""The methods by which people steer the anomaly checks."""

from datetime import datetime

from wap.api.calls import Calls, Named, storage_errors
from wap.core.model.partition import PartitionKey
from wap.core.profile.mutes import Mute
from wap.features.incidents import baseline


class SteeringCalls(Calls):
    @storage_errors
    def mute(self, column: str | None = None, *, until: datetime | str, by: str, reason: str) -> None:
        """Turns the anomalies of a column, or of the table, into warnings. `until` is a UTC time or a span ("7d")."""
        baseline.mute(self._context(), column, until, by, reason)

    @storage_errors
    def unmute(self, column: str | None = None, *, by: str) -> None:
        """Ends the mute of a column, or of the table."""
        baseline.unmute(self._context().ledger, column, by)

    @storage_errors
    def mutes(self) -> list[Mute]:
        """Returns the mutes that are in force."""
        return self._context().ledger.mutes.in_force()

    @storage_errors
    def exclude(self, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Takes past partitions out of the anomaly history, and returns their keys. They stay published."""
        return baseline.set_excluded(self._context(), partition, excluded=True, by=by, reason=reason)

    @storage_errors
    def include(self, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Puts past partitions into the anomaly history, so that they count as normal. Returns their keys."""
        return baseline.set_excluded(self._context(), partition, excluded=False, by=by, reason=reason)
