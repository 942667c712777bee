"""The calls by which people decide on what is held, late or wrong."""

from wap.api.calls import Calls, Named, notifies_receivers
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
        """Publishes held partitions on a named person's decision."""
        ctx = self._context(batch=batch)
        return override.override(ctx, ctx.ledger.batch(batch), partition, Decision(by, reason, one_off))

    @notifies_receivers
    def discard(self, batch: str, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Gives up held partitions on a named person's decision, which closes their incidents."""
        ctx = self._context()
        return override.discard(ctx.ledger, ctx.ledger.batch(batch), partition, Decision(by, reason))

    @notifies_receivers
    def reaudit(self) -> list[Report]:
        """Audits the held partitions again, oldest first, and publishes those that pass. A report for each batch."""
        return list(reaudit.reaudit(self._context()))

    @notifies_receivers
    def rollback(self, *, partition: Named = None, batch: str | None = None, by: str = "", reason: str = "") -> Report:
        """Takes partitions, or all that a batch published, back to their previous publications."""
        return rollback.rollback(self._context(), partition, batch, Decision(by, reason))

    @notifies_receivers
    def recheck(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits the table's partitions that have no signal as they stand, and signals those that pass."""
        return recheck.recheck(self._context(), partition, parameters or {})

    @notifies_receivers
    def dismiss(self, *incidents: int, by: str, reason: str) -> list[Incident]:
        """Closes incidents for data that will not come. By default, all of them."""
        return deadlines.dismiss(self._context().ledger, incidents, Decision(by, reason))
