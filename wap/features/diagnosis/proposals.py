"""Proposes the recipes that are worth a trial, for the causes that a partition is thought to have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wap.core.contract.model import QUARANTINE_MOSTLY
from wap.core.model.incident import Cause
from wap.core.model.report import CheckResult, Kind
from wap.core.model.words import counted
from wap.features.diagnosis import schema
from wap.features.diagnosis.case import Case, Doubt, Fix
from wap.features.diagnosis.ranking import suspicions_of
from wap.recipe import Deduplicate, Impute, Quarantine, Recipe
from wap.recipe.model import MAX_OPERATIONS, OPERATIONS

_MOST_TRIED = 4  # each costs an audit
_HANDFUL = 3  # rows, which are no bulk even of a small partition


@dataclass(frozen=True)
class Proposal:
    recipe: Recipe
    cause: Cause
    objection: str | None = None
    doubts: tuple[Doubt, ...] = ()


def proposals(case: Case, causes: Sequence[Cause]) -> list[Proposal]:
    """Proposes recipes in the causes' order. Like fixes of several columns are merged, as none would pass alone."""
    fixes = [(each.kind, each.column, each.fix) for each in suspicions_of(case) if each.fix]
    fixes += [
        (each.cause or "", each.column, fix) for each in case.checks if each.holds for fix in _fixes_for(case, each)
    ]
    alike: dict[object, list[Proposal]] = {}
    for cause in causes:
        for fix in (fix for kind, column, fix in fixes if (kind, column) == (cause.kind, cause.column) and fix.recipe):
            proposal = Proposal(fix.recipe, cause, fix.objection, (fix.doubt,) if fix.doubt else ())
            is_certain = cause.confidence in (1, None) or cause.kind == "renamed_column"
            together = fix.recipe.operations[0].op if is_certain and not fix.objection else fix.recipe
            alike.setdefault(together, []).append(proposal)
    merged = {each.recipe: each for each in reversed([combined(some) for some in alike.values()])}
    return list(merged.values())[::-1][:_MOST_TRIED]


def _fixes_for(case: Case, check: CheckResult) -> Iterator[Fix]:
    mend = {Kind.SCHEMA: schema.retyping, Kind.CAST: schema.recasting}.get(check.kind)
    if mend and (fix := mend(case, check)):
        yield fix
    if check.cause == "duplicates" and check.sample:  # the contract says that its rows differ
        yield Fix(Recipe.of(Deduplicate()))
    if check.sample and check.kind is not Kind.CONSTRAINT:
        yield Fix(Recipe.of(Quarantine(check=check.check, column=check.column)))
    if check.sample and check.column and check.kind is not Kind.CAST and case.contract.imputation(check.column):
        yield Fix(Recipe.of(Impute(column=check.column)))


def combined(some: Sequence[Proposal]) -> Proposal:
    """Merges proposals into one. Values are imputed before any row is quarantined, as that may spare the row."""
    if len(some) == 1:
        return some[0]
    order = [*(op for op in OPERATIONS if op != Quarantine.op), Quarantine.op]
    operations = dict.fromkeys(operation for each in some for operation in each.recipe)
    recipe = Recipe(tuple(sorted(operations, key=lambda each: order.index(each.op)))[:MAX_OPERATIONS])
    return Proposal(recipe, some[0].cause, some[0].objection, tuple(doubt for each in some for doubt in each.doubts))


def risk(recipe: Recipe) -> int:
    """Ranks a recipe by its riskiest operation."""
    return max(list(OPERATIONS).index(operation.op) for operation in recipe)


def quarantine_objection(taken: int, rows: int) -> str | None:
    if (rows - taken) / rows >= QUARANTINE_MOSTLY or (taken <= _HANDFUL and 2 * taken < rows):
        return None
    return f"it would quarantine {taken:,} of {counted(rows, 'row')}, which is too many: the source must mend them"
