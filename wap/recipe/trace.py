"""Profiles the rows before and after each step of a recipe, with one query for each stretch that drops no rows."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from wap.core.model.recipe_step import Step, StepStats
from wap.core.sql.text import quote
from wap.core.sql.types import find_field, is_number
from wap.recipe.draft import CHANGED, QUARANTINED, Draft
from wap.recipe.model import Recipe
from wap.recipe.operation import Operation

_OUT, _CHANGED = 2, 1  # a row's state after a step
_FINITE = "1e300"  # leaves room for a sum


class Trace:
    """Applies a recipe to a draft, and uses the draft up to build `queries`. Each gives a row for each partition."""

    def __init__(self, recipe: Recipe, draft: Draft) -> None:
        self._recipe, self._draft = recipe, draft
        self._aggregates: dict[str, str] = {}
        self.queries: list[str] = []
        state, values = "0", dict[str, str]()
        for number, operation in enumerate(recipe):
            position = self._position(operation)
            draft.select(values | self._add_stats(f"before_{number}", position, state))
            if operation.drops_rows:
                self._flush()
            Recipe.of(operation).apply(draft)
            state = f"_wap_state_{number}"
            values = {state: f"CASE WHEN {QUARANTINED} THEN {_OUT} WHEN {CHANGED} THEN {_CHANGED} ELSE 0 END"}
            values |= {CHANGED: "FALSE"} | self._add_stats(f"after_{number}", position, state)
            self._aggregates[f"changed_{number}"] = f"count_if({state} = {_CHANGED})"
        draft.select(values)
        self._flush()

    def steps(self, rows: Iterable[Mapping[str, Any]]) -> tuple[Step, ...]:
        """Returns what each step did to a partition, given that partition's row of each query."""
        found = {name.removeprefix("_wap_"): value for row in rows for name, value in row.items() if value is not None}

        def stats(label: str) -> StepStats:
            return StepStats(**{f.name: found.get(f"{label}_{f.name}", f.default) for f in fields(StepStats)})

        return tuple(
            Step(op.id, op.op, op.subject, found.get(f"changed_{n}", 0), stats(f"before_{n}"), stats(f"after_{n}"))
            for n, op in enumerate(self._recipe)
        )

    def _position(self, operation: Operation) -> int | None:
        field = find_field(self._draft.schema, operation.subject) if operation.subject else None
        return None if field is None else self._draft.schema.get_field_index(field.name)

    def _add_stats(self, label: str, position: int | None, state: str) -> dict[str, str]:
        """Adds the aggregates for one point in the recipe, and returns the column that they read."""
        is_in, value = f"{state} < {_OUT}", f"_wap_{label}"
        self._aggregates[f"{label}_rows"] = f"count_if({is_in})"
        if position is None:
            return {}
        field = self._draft.schema.field(position)
        self._aggregates[f"{label}_missing"] = f"count_if({is_in} AND {value} IS NULL)"
        if not is_number(field.type) or field.name in self._draft.scope.hidden:
            return {value: f"CASE WHEN {quote(field.name)} IS NOT NULL THEN TRUE END"}
        finite = f"CASE WHEN {is_in} AND abs({value}) <= {_FINITE} THEN {value} END"
        for name, function in (("least", "min"), ("mean", "avg"), ("most", "max")):
            self._aggregates[f"{label}_{name}"] = f"{function}({finite})"
        return {value: f"CAST({quote(field.name)} AS DOUBLE)"}

    def _flush(self) -> None:
        scope = self._draft.scope
        if values := [f"{sql} AS _wap_{name}" for name, sql in self._aggregates.items()]:
            grouping = f" GROUP BY {scope.with_keys()}" if scope.partition_by else ""
            self.queries.append(f"SELECT {scope.with_keys(*values)} FROM {self._draft.source}{grouping}")
        self._aggregates = {}
