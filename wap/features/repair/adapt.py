"""Finds a change to a table's intake that makes a held batch fit, and later ones like it. It stores nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from wap.adapters.sources.dates import patterns_reading
from wap.core.errors import CheckError, UsageError
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents, Mode
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.repair import ADAPT, OPTIMISE, RETRY
from wap.core.model.report import CheckResult, Kind
from wap.core.model.shape import Shape
from wap.core.sql.relations import BATCH, Query
from wap.core.sql.text import quote
from wap.core.sql.types import is_time
from wap.features.cleaning.clean import best_recipe
from wap.features.diagnosis.adapting import ProposedAdaptation, propose_adaptation
from wap.features.diagnosis.case import discounts_of
from wap.features.diagnosis.diagnose import cases_of
from wap.features.recipes.transform import RecipeTransform, intake_of
from wap.features.repair.plans import Option
from wap.features.repair.remedies import cannot_run
from wap.features.repair.retake import retake
from wap.gate.audit.audit import trial_audit
from wap.gate.audit.ingest import trial_results
from wap.gate.context import TableContext, scratch
from wap.gate.write.intake import raw_contents
from wap.gate.write.write import batch_contents
from wap.recipe import Recipe
from wap.recipe.intake import Adaptation, Intake
from wap.recipe.step_results import is_alarming

_DATES_READ = 10_000  # distinct ones; the trial then reads them all


@dataclass(frozen=True)
class IntakeOptions:
    ctx: TableContext
    batch: Batch
    audit: Audit

    def options(self, incidents: Sequence[Incident]) -> Iterator[tuple[Incident, Option]]:
        """Yields one change that serves all of the batch's partitions. What is approved already is tried first."""
        own = [each for each in incidents if any(map(self._is_of_intake, self._failed(each.key)))]
        if not own or self.batch.mode is Mode.RECHECK or self.batch.is_repair:
            return
        keys, intake = [each.key for each in own], intake_of(self.ctx)
        if intake.id != self.batch.provenance.intake and self.batch.provenance.shape:
            unchanged = {"adaptation": Adaptation().to_json(), "intake": intake.id}
            option = Option((RETRY,), "take it in under today's recipe", unchanged, is_settled=True)
            tried = self._try_out(option, intake, keys)
            if not all(each.objection for each in tried.values()):
                yield from ((each, tried[each.key]) for each in own)
                return
        action, found = ADAPT, self._fitting(keys)
        if not found.adaptation and not found.objection:
            action, found = OPTIMISE, _reoptimised(self.ctx, self._raw.only(keys), self.audit, own)
        adapted = intake.adapted(found.adaptation)
        if (diff := adapted.diff(intake)) or found.objection:
            details = {"adaptation": found.adaptation.to_json(), "diff": diff, "intake": adapted.id}
            words = "adapt the recipe to the source's new shape" if action == ADAPT else "use the recipe found anew"
            option = Option((action,), words, details, objection=found.objection, caution=found.caution)
            tried = dict.fromkeys(keys, option) if found.objection else self._try_out(option, adapted, keys)
            yield from ((each, tried[each.key]) for each in own)

    def _failed(self, key: PartitionKey) -> list[CheckResult]:
        return [check for check in self.audit.partitions[key].checks if check.holds]

    def _is_of_intake(self, check: CheckResult) -> bool:
        return check.is_of_intake or (bool(intake_of(self.ctx).cleaning) and bool(check.sample))

    @cached_property
    def _raw(self) -> Contents:
        return raw_contents(batch_contents(self.ctx, self.batch))

    def _fitting(self, keys: Sequence[PartitionKey]) -> ProposedAdaptation:
        contents, id_ = batch_contents(self.ctx, self.batch), self.batch.provenance.shape or ""
        ((_, case),) = cases_of(self.ctx, contents, self.audit, [max(keys, key=contents.staged.rows)])
        shape = self.ctx.ledger.shapes.get([id_]).get(id_, Shape())
        return propose_adaptation(case, shape, list(self._date_patterns(keys, shape)))

    def _date_patterns(self, keys: Sequence[PartitionKey], shape: Shape) -> Iterator[Sequence[str]]:
        raw, formats = self._raw, {each.known_as: each.format for each in shape.columns}
        uncast = {check.column for key in keys for check in self._failed(key) if check.kind is Kind.CAST}
        for field in raw.staged.schema:
            if raw.rejected and field.name in uncast and is_time(field.type) and (sent := formats.get(field.name)):
                sql = f"SELECT DISTINCT {quote(field.name)} FROM {BATCH} ORDER BY 1 LIMIT {_DATES_READ}"
                texts = self.ctx.engine.fetch(Query(sql, {BATCH: raw.rejected.relation(keys)}))[0].drop_null()
                if patterns := patterns_reading(list(map(str, texts.to_pylist())), sent):
                    yield patterns

    def _try_out(self, option: Option, intake: Intake, keys: Sequence[PartitionKey]) -> Mapping[PartitionKey, Option]:
        try:
            with scratch(self.ctx.folder(self.batch)) as folder:
                taken = retake(self.ctx, self.batch, transform := RecipeTransform(self.ctx, intake), folder, {})
                ingested = trial_results(transform, taken)
                verdicts = trial_audit(self.ctx, self.batch, taken.contents.only(keys), self.audit.parameters, ingested)
        except (UsageError, CheckError) as error:
            return dict.fromkeys(keys, replace(option, objection=cannot_run(error)))
        return {key: _judged(option, [c for c in verdicts[key].checks if c.holds]) for key in keys}


def _judged(option: Option, failed: Sequence[CheckResult]) -> Option:
    """Returns the option with an objection or a note for the checks that its trial failed."""
    for check in failed:
        # A change of shape often comes with a change in the rows, which is a decision of its own.
        if check.kind in (Kind.SCHEMA, Kind.RECIPE) or (check.kind is not Kind.ANOMALY and option.playbook != ADAPT):
            return replace(option, objection=f"it would still be held: {check.message}")
    return replace(option, details={**option.details, "still_held": failed[0].message}) if failed else option


def _reoptimised(ctx: TableContext, raw: Contents, audit: Audit, incidents: Sequence[Incident]) -> ProposedAdaptation:
    """Searches again for the recipe steps of columns whose steps do far more than before, or whose rules changed."""
    intake, contract = intake_of(ctx), ctx.resolved.contract
    failed = [check for each in incidents for check in audit.partitions[each.key].checks if check.holds]
    usual = {c.column: c.evidence["usual"] or 0 for c in failed if c.kind is Kind.RECIPE and c.column and c.evidence}
    columns = set(usual)
    if any(cause.kind == "contract_change" and not cause.against for each in incidents for cause in each.causes):
        columns |= discounts_of([check for check in failed if check.sample], contract, raw.staged.schema).keys()
    if not columns or not intake.cleaning:
        return ProposedAdaptation()
    found = best_recipe(ctx, raw, sorted(columns))
    for each in found:
        share = each.changes.rows / each.changes.of if each.changes else 0
        if each.subject in usual and is_alarming(each.op, share, usual[each.subject]):
            advice = f"If the contract's limits are out of date, see: wap suggest {ctx.name} --update"
            return ProposedAdaptation(
                objection=f"the best recipe for these rows does as much to {each.subject}. {advice}"
            )
    named = {name.lower() for name in columns}  # the steps of other columns stay as they are
    steps = [each for each in intake.cleaning if (each.subject or "").lower() not in named]
    first = next((n for n, each in enumerate(intake.cleaning) if each not in steps), len(steps))
    cleaning = Recipe((*steps[:first], *found, *steps[first:]))
    return ProposedAdaptation(Adaptation(cleaning=cleaning, instead_of=intake.cleaning_id))
