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
from wap.core.model.columns import Wanted
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.recipe_step import Step
from wap.features.recipes.apply import removed_rows, stage_repaired, traced
from wap.gate.context import Workspace
from wap.gate.privacy.secrets import staged_discreetly
from wap.gate.write.optional_keys import is_optional
from wap.gate.write.stage import Staging
from wap.recipe import Recipe
from wap.recipe.intake import Intake

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Taken:
    contents: Contents
    steps: Mapping[PartitionKey, Sequence[Step]] = field(default_factory=dict)
    fault: str | None = None  # why the recipe could not run


def wanted_columns(workspace: Workspace, table: Snapshot | None, intake: Intake | None = None) -> Wanted:
    contract, intake = workspace.terms.contract, intake or workspace.intake
    if intake.dates:
        spelt = contract.format.model_copy(update={"dates": (*contract.format.dates, *intake.dates)})
        contract = contract.model_copy(update={"format": spelt})
    return Wanted(
        contract,
        table.schema if table else pa.schema([]),
        intake.aliases,
        checked_as_text=checked_as_text(workspace.terms.suites),
        is_optional=partial(is_optional, workspace, table, intake),
    )


def take_in(
    workspace: Workspace,
    source: Source,
    wanted: Wanted,
    declared: Selection,
    folder: Location,
    tags: Mapping[str, str],
    intake: Intake | None = None,
) -> Taken:
    intake = intake or workspace.intake
    staging = Staging(workspace.engine, wanted, declared, folder / RAW if intake.rewrites else folder)
    raw = staged_discreetly(workspace, source, lambda opened: staging.stage(opened, tags))
    return cleaned(workspace, raw, intake, folder, tags) if intake.rewrites else Taken(raw)


def cleaned(workspace: Workspace, raw: Contents, intake: Intake, folder: Location, tags: Mapping[str, str]) -> Taken:
    """A recipe that cannot run loses no rows: they are staged as they came, and the audit holds them."""
    try:
        recipe, fault = intake.steps_for(raw.staged.schema), None
        log.info("Running the recipe")
        steps = traced(workspace, raw, recipe) if recipe else {}
    except (UsageError, CheckError) as error:
        # An engine's words may quote a value.
        why = "An engine's query for the recipe failed." if isinstance(error, QueryError) else error
        recipe, steps, fault = Recipe(), {}, str(why)
    recipes = dict.fromkeys(raw.keys, recipe)
    contents = stage_repaired(workspace, raw, recipes, folder, tags)
    if any(step.op == "quarantine" and step.removed for own in steps.values() for step in own):
        removed_rows(workspace, raw, recipes, folder / SET_ASIDE, tags)
    emptied = set(raw.keys) - set(contents.keys)  # declared, so that they fail and do not vanish
    contents = replace(contents, declared=contents.declared | emptied, shape=raw.shape, notes=raw.notes)
    return Taken(contents, steps=steps, fault=fault)


def recorded(workspace: Workspace, batch: str, taken: Taken, intake: Intake, provenance: Provenance) -> Provenance:
    """Before its batch is, so that no audit can find the batch without what its recipe did."""
    folder = taken.contents.folder.name
    if taken.steps:
        workspace.ledger.cleanings.add(folder, batch, taken.steps)
    cleaning, notes = folder if taken.steps else None, taken.contents.notes.to_json()
    return replace(provenance, intake=intake.id, cleaning=cleaning, fault=taken.fault, notes=notes)


def raw_contents(contents: Contents) -> Contents:
    """The rows before the standing recipe."""
    return open_folder(contents.folder / RAW, contents.declared) or contents
