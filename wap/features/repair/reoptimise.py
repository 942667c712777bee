"""Searches again for the steps of a standing recipe whose columns have come to mean something else."""

from collections.abc import Sequence

from wap.core.model.audit import Audit
from wap.core.model.batch import Contents
from wap.core.model.incident import Incident
from wap.core.model.report import Kind
from wap.features.cleaning.clean import best_recipe
from wap.features.diagnosis.adapting import Fitting
from wap.features.diagnosis.case import discounts_of
from wap.features.recipes.transform import intake_of
from wap.gate.context import TableContext
from wap.recipe import Recipe
from wap.recipe.awareness import is_alarming
from wap.recipe.intake import Adaptation


def reoptimised(ctx: TableContext, raw: Contents, audit: Audit, incidents: Sequence[Incident]) -> Fitting:
    """For columns whose steps do far more than they did, or whose rules have changed. Other steps stay as they are."""
    intake, contract = intake_of(ctx), ctx.resolved.contract
    failed = [check for each in incidents for check in audit.partitions[each.key].checks if check.holds]
    usual = {c.column: c.evidence["usual"] or 0 for c in failed if c.kind is Kind.RECIPE and c.column and c.evidence}
    columns = set(usual)
    if any(cause.kind == "contract_change" and not cause.against for each in incidents for cause in each.causes):
        columns |= discounts_of([check for check in failed if check.sample], contract, raw.staged.schema).keys()
    if not columns or not intake.cleaning:
        return Fitting()
    found = best_recipe(ctx, raw, sorted(columns))
    for each in found:
        share = each.changes.rows / each.changes.of if each.changes else 0
        if each.subject in usual and is_alarming(each.op, share, usual[each.subject]):
            advice = f"If the contract's limits are out of date, see: wap suggest {ctx.name} --update"
            return Fitting(objection=f"the best recipe for these rows does as much to {each.subject}. {advice}")
    named = {name.lower() for name in columns}
    steps = [each for each in intake.cleaning if (each.subject or "").lower() not in named]
    first = next((n for n, each in enumerate(intake.cleaning) if each not in steps), len(steps))
    cleaning = Recipe((*steps[:first], *found, *steps[first:]))
    return Fitting(Adaptation(cleaning=cleaning, instead_of=intake.cleaning_id))
