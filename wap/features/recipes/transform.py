"""Plugs a table's standing recipe into the gate: the contract's recipe, with the adaptations approved since."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Self

from wap.core.errors import CheckError, QueryError, UsageError
from wap.core.location import Location
from wap.core.model.batch import SET_ASIDE, Contents
from wap.core.model.partition import PartitionKey
from wap.core.profile.mutes import Mute
from wap.features.recipes.apply import removed_rows, stage_repaired, trace_recipe
from wap.features.recipes.stated import outdated_limits
from wap.gate.context import TableContext
from wap.gate.extensions import BatchTransform, Ingested, IngestResults, PipelineHook, Steps
from wap.recipe import Add, Recipe
from wap.recipe.intake import Adaptation, Intake
from wap.recipe.step_results import could_not_run, step_results

log = logging.getLogger(__name__)
_RECENT_PARTITIONS = 28  # four weeks of daily ones, so that each weekday counts alike
_FOR_EVER = datetime.max.replace(tzinfo=UTC)


class RecipeTransform(BatchTransform):
    def __init__(self, ctx: TableContext, intake: Intake) -> None:
        self._ctx, self.intake = ctx, intake
        self.id, self.aliases, self.dates, self.rewrites = intake.id, intake.aliases, intake.dates, intake.rewrites
        self.added_columns = [each.column for each in intake.mapping if isinstance(each, Add)]

    @classmethod
    def of(cls, ctx: TableContext) -> Self:
        intake = Intake.of(stated_recipe(ctx))
        for record in ctx.ledger.decisions.adaptations() if ctx.has_ledger else ():
            intake = intake.adapted(Adaptation.from_json(record.plan["adaptation"]))
        return cls(ctx, intake)

    def apply(self, raw: Contents, folder: Location, tags: Mapping[str, str]) -> Ingested:
        """Runs the recipe. If it cannot run, the rows are staged as they came, and the audit holds them."""
        try:
            recipe, fault = self.intake.steps_for(raw.staged.schema), None
            log.info("Running the recipe")
            steps = trace_recipe(self._ctx, raw, recipe) if recipe else {}
        except (UsageError, CheckError) as error:
            # An engine's message may quote a value.
            why = "An engine's query for the recipe failed." if isinstance(error, QueryError) else error
            recipe, steps, fault = Recipe(), {}, str(why)
        recipes = dict.fromkeys(raw.keys, recipe)
        contents = stage_repaired(self._ctx, raw, recipes, folder, tags)
        if any(step.op == "quarantine" and step.removed for own in steps.values() for step in own):
            removed_rows(self._ctx, raw, recipes, folder / SET_ASIDE, tags)
        emptied = set(raw.keys) - set(contents.keys)  # declared, so that they fail and do not vanish
        contents = replace(contents, declared=contents.declared | emptied, shape=raw.shape, notes=raw.notes)
        return Ingested(contents, steps, fault)

    def judge(self, keys: Collection[PartitionKey], steps: Steps, fault: str | None, folder: str) -> IngestResults:
        """Compares what each step did with what it usually does, and mutes the columns that are no longer sent."""
        ctx, cleaning = self._ctx, self.intake.cleaning
        past = ctx.ledger.cleanings.published(_RECENT_PARTITIONS, but=folder) if steps and ctx.has_ledger else {}
        faults = [could_not_run(fault)] if fault else []
        outdated = outdated_limits(cleaning, ctx.resolved) if steps else ()
        results = {key: step_results(steps[key], past, cleaning, outdated) if key in steps else faults for key in keys}
        unsent = {step.column for own in steps.values() for step in own if step.op == Add.op}
        return IngestResults(results, [Mute(name, _FOR_EVER, "the recipe", "it is no longer sent") for name in unsent])


class ValidateRecipe(PipelineHook):
    def validate(self, ctx: TableContext) -> None:
        stated_recipe(ctx)


def stated_recipe(ctx: TableContext) -> Recipe:
    """Reads the recipe that the contract names."""
    contract = ctx.resolved.contract
    try:
        recipe = Recipe.from_json(ctx.resolved.recipe if contract.recipe else [])
        recipe.require_no_sensitive_values(contract)
    except UsageError as error:
        raise UsageError(f"{ctx.layout.recipe_path(contract.recipe or '')}: {error}") from None
    return recipe


def intake_of(ctx: TableContext) -> Intake:
    """Returns the standing recipe that is plugged in for this call."""
    assert isinstance(ctx.transform, RecipeTransform)
    return ctx.transform.intake
