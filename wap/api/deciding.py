"""The methods by which people decide on partitions that are held, late or wrong."""

from wap.api.calls import Calls, Named, notifies_receivers
from wap.core.model.erasure import ErasureReport
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Decision
from wap.core.model.report import Report
from wap.features.monitoring import deadlines
from wap.gate import reaudit, recheck
from wap.gate.publish import override, rollback


class DecidingCalls(Calls):
    @notifies_receivers
    def override(self, batch: str, *, partition: Named = None, by: str, reason: str, one_off: bool = False) -> Report:
        """Publishes held partitions despite their audit. `one_off` keeps them out of the anomaly history."""
        ctx = self._context(batch=batch)
        return override.override(ctx, ctx.ledger.batch(batch), partition, Decision(by, reason, one_off))

    @notifies_receivers
    def discard(self, batch: str, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Gives up a batch's held partitions, closes their incidents, and returns their keys."""
        ctx = self._context()
        return override.discard(ctx.ledger, ctx.ledger.batch(batch), partition, Decision(by, reason))

    @notifies_receivers
    def reaudit(self) -> list[Report]:
        """Audits held partitions again, oldest first, and publishes those that pass. Returns a report per batch."""
        return list(reaudit.reaudit(self._context()))

    @notifies_receivers
    def rollback(self, *, partition: Named = None, batch: str | None = None, by: str = "", reason: str = "") -> Report:
        """Restores the previous publication of the named partitions, or of all that `batch` published."""
        return rollback.rollback(self._context(), partition, batch, Decision(by, reason))

    @notifies_receivers
    def recheck(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits the partitions that are in the table but have no signal, and signals those that pass."""
        return recheck.recheck(self._context(), partition, parameters or {})

    @notifies_receivers
    def dismiss(self, *incidents: int, by: str, reason: str) -> list[Incident]:
        """Closes incidents for late data that will not come: those with the given ids, or else all of them."""
        return deadlines.dismiss(self._context().ledger, incidents, Decision(by, reason))

    @notifies_receivers
    def erase(self, where: str, *, by: str = "", reason: str = "", dry_run: bool = False) -> ErasureReport:
        """Removes the rows that meet a SQL condition from the table and from every copy that wap keeps, for good."""
        from wap.gate.erase.erase import erase

        return erase(self._context(), where, Decision(by, reason), dry_run=dry_run)
