"""Takes a source in: stages it as it came, and then puts it through the table's standing recipe."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from wap.adapters.sources.model import Source
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.adapters.tables.delta.staging import open_folder
from wap.core.checks.expectations import checked_as_text
from wap.core.errors import CheckError, QueryError, UsageError
from wap.core.location import Location
from wap.core.model.batch import RAW, SET_ASIDE, Contents, Provenance
from wap.core.model.columns import ExpectedColumns
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.recipe_step import Step
from wap.features.recipes.apply import removed_rows, stage_repaired, trace_recipe
from wap.gate.context import TableContext
from wap.gate.privacy.secrets import stage_masking_errors
from wap.gate.write.optional_keys import is_optional
from wap.gate.write.stage import Staging
from wap.recipe import Recipe
from wap.recipe.intake import Intake

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ingested:
    contents: Contents
    steps: Mapping[PartitionKey, Sequence[Step]] = field(default_factory=dict)
    fault: str | None = None  # why the recipe could not run


def expected_columns(ctx: TableContext, table: Snapshot | None, intake: Intake | None = None) -> ExpectedColumns:
    contract, intake = ctx.resolved.contract, intake or ctx.intake
    if intake.dates:
        spelt = contract.format.model_copy(update={"dates": (*contract.format.dates, *intake.dates)})
        contract = contract.model_copy(update={"format": spelt})
    return ExpectedColumns(
        contract,
        table.schema if table else pa.schema([]),
        intake.aliases,
        checked_as_text=checked_as_text(ctx.resolved.suites),
        is_optional=partial(is_optional, ctx, table, intake),
    )


def ingest(
    ctx: TableContext,
    source: Source,
    wanted: ExpectedColumns,
    declared: Selection,
    folder: Location,
    tags: Mapping[str, str],
    intake: Intake | None = None,
) -> Ingested:
    intake = intake or ctx.intake
    staging = Staging(ctx.engine, wanted, declared, folder / RAW if intake.rewrites else folder)
    raw = stage_masking_errors(ctx, source, lambda opened: staging.stage(opened, tags))
    return cleaned(ctx, raw, intake, folder, tags) if intake.rewrites else Ingested(raw)


def cleaned(ctx: TableContext, raw: Contents, intake: Intake, folder: Location, tags: Mapping[str, str]) -> Ingested:
    """A recipe that cannot run loses no rows: they are staged as they came, and the audit holds them."""
    try:
        recipe, fault = intake.steps_for(raw.staged.schema), None
        log.info("Running the recipe")
        steps = trace_recipe(ctx, raw, recipe) if recipe else {}
    except (UsageError, CheckError) as error:
        # An engine's words may quote a value.
        why = "An engine's query for the recipe failed." if isinstance(error, QueryError) else error
        recipe, steps, fault = Recipe(), {}, str(why)
    recipes = dict.fromkeys(raw.keys, recipe)
    contents = stage_repaired(ctx, raw, recipes, folder, tags)
    if any(step.op == "quarantine" and step.removed for own in steps.values() for step in own):
        removed_rows(ctx, raw, recipes, folder / SET_ASIDE, tags)
    emptied = set(raw.keys) - set(contents.keys)  # declared, so that they fail and do not vanish
    contents = replace(contents, declared=contents.declared | emptied, shape=raw.shape, notes=raw.notes)
    return Ingested(contents, steps=steps, fault=fault)


def record_ingest(ctx: TableContext, batch: str, taken: Ingested, intake: Intake, provenance: Provenance) -> Provenance:
    """Before its batch is, so that no audit can find the batch without what its recipe did."""
    folder = taken.contents.folder.name
    if taken.steps:
        ctx.ledger.cleanings.add(folder, batch, taken.steps)
    cleaning, notes = folder if taken.steps else None, taken.contents.notes.to_json()
    return replace(provenance, intake=intake.id, cleaning=cleaning, fault=taken.fault, notes=notes)


def raw_contents(contents: Contents) -> Contents:
    """The rows before the standing recipe."""
    return open_folder(contents.folder / RAW, contents.declared) or contents
