"""Finds the recipes that would restore held partitions, and tries each on the real audit. It stores nothing."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import pyarrow as pa

from wap.core.errors import CheckError, QueryError, UsageError
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents, Mode
from wap.core.model.incident import Cause
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.report import Kind, PartitionReport, Status
from wap.features.diagnosis.diagnose import cases_of
from wap.features.diagnosis.proposals import Proposal, combined, proposals, quarantine_objection, risk
from wap.features.recipes.apply import runs_of, stage_repaired
from wap.gate.audit.audit import trial_audit
from wap.gate.audit.measure import keys_of
from wap.gate.context import TableContext, scratch
from wap.gate.write.write import batch_contents
from wap.recipe import Cast, Recipe, Rename
from wap.recipe.effects import Effect, Example, Preview

log = logging.getLogger(__name__)
_REWRITTEN = ("format_change", "unit_change", "swapped_columns")  # causes whose remedies change values
Causes = Mapping[PartitionKey, Sequence[Cause]]


@dataclass(frozen=True)
class Remedy:
    recipe: Recipe
    cause: Cause
    changed: int  # rows that stay, with other values
    removed: int  # copies, and quarantined rows
    examples: tuple[Example, ...]
    passes: bool
    objection: str | None  # why it is not to be applied; one that does not pass always has one


def remedies(ctx: TableContext, batch: Batch, audit: Audit, causes: Causes) -> dict[PartitionKey, list[Remedy]]:
    """Returns each partition's remedies: those with no objection first, then the least risky and the cheapest."""
    if batch.mode is Mode.RECHECK or not causes:  # a recheck has no rows of its own
        return {key: [] for key in causes}
    return remedies_for(ctx, batch, batch_contents(ctx, batch), audit, causes)


def remedies_for(
    ctx: TableContext, batch: Batch, contents: Contents, audit: Audit, causes: Causes
) -> dict[PartitionKey, list[Remedy]]:
    """Returns the `remedies` for these contents, which need not be the batch's own."""
    keys = in_order(key for key in causes if contents.rows(key))
    proposed = {key: proposals(case, causes[key]) for key, case in cases_of(ctx, contents, audit, keys)}
    found: dict[PartitionKey, list[Remedy]] = {key: [] for key in causes}

    def attempt(some: Mapping[PartitionKey, Proposal]) -> None:
        for key, remedy in _try_out(ctx, batch, contents, audit, some):
            found[key].append(remedy)

    for turn in zip_longest(*proposed.values()):
        attempt({key: proposal for key, proposal in zip(proposed, turn, strict=True) if proposal})
    # A partition with several faults passes only once all are mended.
    sound = {key: [each for each in some if not each.objection] for key, some in proposed.items()}
    attempt({k: combined(some) for k, some in sound.items() if some[1:] and all(each.objection for each in found[k])})
    return {key: sorted(some, key=_preference) for key, some in found.items()}


def cannot_run(error: Exception) -> str:
    """Returns the objection to a recipe that raised. An engine's own words are left out, as they may quote a value."""
    return "it cannot run: an engine's query failed" if isinstance(error, QueryError) else f"it cannot run: {error}"


def _preference(remedy: Remedy) -> tuple[bool, int, int, int]:
    return remedy.objection is not None, risk(remedy.recipe), remedy.removed, remedy.changed


def _try_out(
    ctx: TableContext, batch: Batch, contents: Contents, audit: Audit, proposed: Mapping[PartitionKey, Proposal]
) -> Iterator[tuple[PartitionKey, Remedy]]:
    sharing: dict[Recipe, dict[PartitionKey, Proposal]] = defaultdict(dict)
    for key, proposal in proposed.items():
        sharing[proposal.recipe][key] = proposal
    effects: dict[PartitionKey, Effect] = {}
    by_schema: dict[pa.Schema, dict[PartitionKey, Recipe]] = defaultdict(dict)
    for recipe, some in sharing.items():
        try:
            schema, found = _previewed(ctx, contents, recipe, some)
        except (UsageError, CheckError) as error:  # the other partitions still get theirs
            yield from ((key, Remedy(recipe, p.cause, 0, 0, (), False, cannot_run(error))) for key, p in some.items())
            continue
        effects |= found
        maps_columns = any(isinstance(operation, Rename | Cast) for operation in recipe)
        for key, effect in found.items():
            if maps_columns or effect.changed or effect.kept < contents.rows(key):
                by_schema[schema][key] = recipe
    for recipes in by_schema.values():
        with scratch(contents.folder) as folder:
            repaired = stage_repaired(ctx, contents, recipes, folder, {})
            verdicts = trial_audit(ctx, batch, repaired, audit.parameters)
        for key in recipes:
            yield (
                key,
                _remedy(proposed[key], effects[key], contents.rows(key), audit.partitions[key], verdicts.get(key)),
            )


def _previewed(
    ctx: TableContext, contents: Contents, recipe: Recipe, proposed: Mapping[PartitionKey, Proposal]
) -> tuple[pa.Schema, dict[PartitionKey, Effect]]:
    log.info("Trying a recipe on %d partitions", len(proposed))
    (run,) = runs_of(ctx, contents, dict.fromkeys(proposed, recipe))
    preview = Preview(run.draft, [(doubt.column, doubt.condition) for p in proposed.values() for doubt in p.doubts])
    rows = ctx.engine.fetch(run.query(preview.sql))
    return run.draft.schema, preview.effects(rows, keys_of(rows, contents.staged))


def _left_over(cause: Cause, was: PartitionReport, trial: PartitionReport) -> list[str]:
    """Returns the trial's warnings that may show a part of the fault to be left."""
    warnings = [check for check in trial.checks if (check.kind, check.status) == (Kind.ANOMALY, Status.WARN)]
    if cause.kind == "outliers":  # real values can be extreme, so their removal may clear the hold and leave a fault
        return [check.message for check in warnings]
    held_for = {check.evidence.get("metric") for check in was.checks if check.holds and cause.kind in _REWRITTEN}
    alike = (check for check in warnings if check.column == cause.column or check.cause in _REWRITTEN)
    return [check.message for check in alike if check.evidence.get("metric") in held_for]


def _remedy(
    proposal: Proposal, effect: Effect, rows: int, was: PartitionReport, verdict: PartitionReport | None
) -> Remedy:
    """Returns the remedy that a trial makes of a proposal. `verdict` is None where no row is left."""
    held = [check.message for check in verdict.checks if check.holds] if verdict else ["it has no rows"]
    warned = _left_over(proposal.cause, was, verdict) if verdict else []
    objections = (
        proposal.objection,
        *(doubt.objection for doubt in proposal.doubts if (doubt.column, doubt.condition) in effect.doubted),
        quarantine_objection(effect.quarantined, effect.kept + effect.quarantined),
        f"it would still be held: {held[0]}" if held else None,
        f"it would still be unusual: {warned[0]}" if warned else None,
    )
    objection = next(filter(None, objections), None)
    removed = rows - effect.kept
    return Remedy(proposal.recipe, proposal.cause, effect.changed, removed, effect.examples, not held, objection)
