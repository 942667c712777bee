"""Previews what a recipe does to each partition, with one query: counts, and a few rows before and after."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import pyarrow as pa

from wap.core.model.partition import PartitionKey
from wap.core.model.report import plain
from wap.core.sql.relations import WRITTEN_ORDER
from wap.core.sql.text import quote, quote_all
from wap.core.sql.values import python_rows
from wap.recipe.draft import CHANGED, HAD_COPIES, QUARANTINED, Draft, sent, was

_EXAMPLES = 3
_SHOWN_COLUMNS = 12  # of a row that is taken out
_SHOWN_CHARACTERS = 200
Test = tuple[str, Callable[[str], str]]  # a column, and a condition on its value as it came


@dataclass(frozen=True)
class Example:
    before: Mapping[str, Any]
    after: Mapping[str, Any] | None  # None for a row that is taken out

    def to_json(self) -> dict[str, Any]:
        return {"before": dict(self.before), "after": self.after and dict(self.after)}


@dataclass(frozen=True)
class Effect:
    kept: int
    changed: int
    quarantined: int
    examples: tuple[Example, ...]
    doubted: frozenset[Test]  # the tests that some row meets


@dataclass(frozen=True)
class Preview:
    draft: Draft
    tests: Sequence[Test] = ()

    @property
    def sql(self) -> str:
        """The query for each partition's totals and first rows, with the rows that the recipe touches first."""
        draft, scope = self.draft, self.draft.scope
        counted = [f"NOT {QUARANTINED}", f"{CHANGED} AND NOT {QUARANTINED}", QUARANTINED]
        counted += [condition(self._as_it_came(name)) for name, condition in self.tests]
        totals = ", ".join(f"count_if({each}) {scope.over()} AS _wap_total_{n}" for n, each in enumerate(counted))
        order = f"{QUARANTINED} DESC, {CHANGED} DESC, {HAD_COPIES} DESC, {WRITTEN_ORDER}"
        names = {*self._shown, *scope.partition_by, *(draft.schema.field(p).name for p in draft.touched)}
        carried = [*quote_all(sorted(names)), *map(was, draft.touched), *map(sent, draft.as_sent)]
        carried += [CHANGED, QUARANTINED, HAD_COPIES, f"row_number() {scope.over(order=order)} AS _wap_place"]
        rows = f"SELECT {', '.join(carried)}, {totals} FROM {draft.source}"
        return f"SELECT * FROM ({rows}) WHERE _wap_place <= {_EXAMPLES}"

    def effects(self, result: pa.Table, keys: Sequence[PartitionKey]) -> dict[PartitionKey, Effect]:
        rows: dict[PartitionKey, list[dict[str, Any]]] = {}
        for key, row in sorted(zip(keys, python_rows(result), strict=True), key=lambda pair: pair[1]["_wap_place"]):
            rows.setdefault(key, []).append(row)
        return {key: self._effect(some) for key, some in rows.items()}

    def _effect(self, rows: Sequence[Mapping[str, Any]]) -> Effect:
        kept, changed, quarantined, *met = (rows[0][f"_wap_total_{n}"] for n in range(3 + len(self.tests)))
        examples = tuple(self._example(row) for row in rows if row[CHANGED] or row[QUARANTINED] or row[HAD_COPIES])
        return Effect(kept, changed, quarantined, examples, frozenset(compress(self.tests, met)))

    def _example(self, row: Mapping[str, Any]) -> Example:
        def before(position: int, name: str) -> Any:
            value = row.get(was(position), row[name])
            return self._masked(name, row.get(sent(position)) if value is None else value)

        schema = self.draft.schema
        if row[QUARANTINED] or not row[CHANGED]:
            return Example({name: before(schema.get_field_index(name), name) for name in self._shown}, None)
        touched = {position: schema.field(position).name for position in self.draft.touched}
        after = {name: self._masked(name, row[name]) for name in touched.values()}
        return Example({name: before(position, name) for position, name in touched.items()}, after)

    @property
    def _shown(self) -> list[str]:
        return list(self.draft.schema.names[:_SHOWN_COLUMNS])

    def _as_it_came(self, name: str) -> str:
        position = self.draft.schema.get_field_index(name)
        if position in self.draft.as_sent:
            return sent(position)
        return was(position) if position in self.draft.touched else quote(name)

    def _masked(self, name: str, value: Any) -> Any:
        value = plain(self.draft.scope.masked(name, value))
        return str(value)[:_SHOWN_CHARACTERS] + "..." if len(str(value)) > _SHOWN_CHARACTERS else value
