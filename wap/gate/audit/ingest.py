"""What taking a batch in has to say at its audit: how its source has changed, and what the standing recipe did."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from wap.core.model.batch import Batch
from wap.core.model.partition import PartitionKey
from wap.core.model.recipe_step import Step
from wap.core.model.report import CheckResult, Status
from wap.core.model.source_notes import SourceNotes
from wap.core.profile.mutes import Mute
from wap.features.recipes.stated import outdated_limits
from wap.gate.context import TableContext
from wap.gate.write.intake import Ingested
from wap.gate.write.shapes import shape_results
from wap.recipe import Add
from wap.recipe.awareness import could_not_run, step_results
from wap.recipe.intake import Intake

_RECALLED = 28  # published partitions, so that each weekday counts alike
_FOR_EVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class IngestResults:
    results: Mapping[PartitionKey, Sequence[CheckResult]] = field(default_factory=dict)
    mutes: Sequence[Mute] = ()  # that a column is empty is no news, once its removal is approved


def awareness_of(ctx: TableContext, batch: Batch, keys: Collection[PartitionKey]) -> IngestResults:
    folder = batch.provenance.cleaning
    steps = ctx.ledger.cleanings.of(folder) if folder else {}
    found = _judged(ctx, keys, steps, batch.provenance.fault, ctx.intake, folder or "")
    changes, notes = list(shape_results(ctx, batch)), SourceNotes.from_json(batch.provenance.notes)
    return IngestResults({key: [*_flaws(notes, key), *changes, *found.results[key]] for key in keys}, found.mutes)


def awareness_in(ctx: TableContext, taken: Ingested, intake: Intake | None = None) -> IngestResults:
    """For rows that are not stored."""
    keys, notes = taken.contents.keys, taken.contents.notes
    found = _judged(ctx, keys, taken.steps, taken.fault, intake or ctx.intake, "")
    return IngestResults({key: [*_flaws(notes, key), *found.results[key]] for key in keys}, found.mutes)


def _flaws(notes: SourceNotes, key: PartitionKey) -> list[CheckResult]:
    return [CheckResult(h.check, None, Status.FAIL, h.message, cause=h.cause) for h in notes.holds if key in h.keys]


def _judged(
    ctx: TableContext,
    keys: Collection[PartitionKey],
    steps: Mapping[PartitionKey, Sequence[Step]],
    fault: str | None,
    intake: Intake,
    own: str,
) -> IngestResults:
    past = ctx.ledger.cleanings.published(_RECALLED, but=own) if steps and ctx.has_ledger else {}
    faults = [could_not_run(fault)] if fault else []
    outdated = outdated_limits(intake.cleaning, ctx.resolved) if steps else ()
    results = {
        key: step_results(steps[key], past, intake.cleaning, outdated) if key in steps else faults for key in keys
    }
    unsent = {step.column for own_steps in steps.values() for step in own_steps if step.op == Add.op}
    return IngestResults(results, [Mute(name, _FOR_EVER, "the recipe", "it is no longer sent") for name in unsent])
