"""Starts the repairs that need no person. Most runs have none, and never load the planner."""

from typing import TYPE_CHECKING

from wap.core.model.batch import Batch
from wap.core.model.report import Report
from wap.features.incidents.policy import Policy
from wap.gate.audit.audit import current_audit, report_on
from wap.gate.context import TableContext
from wap.gate.extensions import PipelineHook
from wap.gate.state.sync import sync_ledger

if TYPE_CHECKING:
    from wap.features.repair.plans import RepairReport


def repair_by_policy(ctx: TableContext, batch: str | None = None) -> "RepairReport | None":
    """Does what needs no person, and finishes what was approved."""
    acts = Policy.of(ctx.layout.root).acts_alone(ctx.contract.tier)
    if not acts and (batch or not ctx.ledger.decisions.has_approved()):
        return None
    from wap.features.repair.repair import RepairOptions, repair

    return repair(ctx, RepairOptions(batch=batch, unattended=True))


class RepairByPolicy(PipelineHook):
    """Repairs a held batch where the policy needs no person. A batch in a group is never repaired."""

    def validate(self, ctx: TableContext) -> None:
        Policy.of(ctx.layout.root)

    def after_publish(self, ctx: TableContext, batch: Batch, report: Report) -> Report:
        if not report.held or batch.group or not repair_by_policy(ctx, batch.id):
            return report
        judged = current_audit(ctx, batch)
        return report_on(ctx, batch, judged, sync_ledger(ctx, judged.partitions))
