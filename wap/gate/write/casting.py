"""Finds the types of landed rows and casts them. Those with a value that does not cast are rejected, as sent."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.engines import Engine
from wap.adapters.sources.model import Stream
from wap.adapters.sources.pieces import Pieces
from wap.adapters.sources.stacking import Formula, Met, Stacker
from wap.adapters.storage.parquet import write_rows
from wap.core.column_names import is_code
from wap.core.errors import NoPartition
from wap.core.location import Location
from wap.core.model.batch import REJECTED
from wap.core.model.columns import ORIGIN, UNCAST_PREFIX, StagedColumn
from wap.core.model.words import shown
from wap.core.sql.ambiguity import ambiguity
from wap.core.sql.casts import Cast, cast_advice, lossless_cast, type_guesses
from wap.core.sql.relations import BATCH, Files, Query, Table
from wap.core.sql.text import any_of, literal, quote, quote_all
from wap.core.sql.types import a_type
from wap.gate.context import scratch

Selected = Sequence[tuple[pa.Field, str]]  # columns, each with the SQL of its value
_FIRST_LOOK = 1000  # rows, which rule out most types before all rows are tested
_VALUES_PER_QUERY = 128  # DuckDB's time to plan a query grows as the square of its aggregates


@dataclass(frozen=True)
class Casting:
    engine: Engine
    land: Callable[[], Table]  # puts the rows where an engine can read them
    folder: Location
    holds_strays: bool
    pieces: Pieces | None = None  # the same rows, which are landed only if one of them needs a closer look

    @cached_property
    def landed(self) -> Table:
        return self.land()

    @property
    def has_rows(self) -> bool:
        return self.pieces is not None or not isinstance(self.landed, Files) or bool(self.landed.paths)

    def text_types(self, stream: Stream, names: Sequence[str]) -> dict[str, pa.DataType]:
        """Infers the types of text columns, and returns those whose values all fit a type other than text."""
        untyped = [name for name in names if self.has_rows and not is_code(name)]
        stacker = self._stacker(len(untyped))
        first = f"(SELECT {', '.join(quote_all(untyped))} FROM {BATCH} LIMIT {_FIRST_LOOK})"
        if stacker:
            examples = stacker.examples(untyped)
        else:
            examples = self._one_row([f"min({quote(name)})" for name in untyped], first)
        guesses = [
            (name, type_, test)
            for name, example in zip(untyped, examples, strict=True)
            for type_, test in type_guesses(quote(name), times_only=name in stream.quoted, example=example).items()
        ]
        for rows, needed in [(BATCH, 1)] if stacker else [(first, 0), (BATCH, 1)]:
            tests = [
                Formula(name, sql, type_, pc.is_valid)
                for name, type_, test in guesses
                for sql in (f"{quote(name)} IS NOT NULL", test)
            ]
            counts = self._counts(tests, stacker, rows)
            tested = zip(guesses, counts[::2], counts[1::2], strict=True)
            guesses = [guess for guess, values, fitting in tested if values == fitting >= needed]
        return {name: type_ for name, type_, _ in reversed(guesses)}

    def cast(self, columns: Sequence[StagedColumn], partition_by: Sequence[str]) -> pa.Schema | None:
        """Stages the rows with their values cast, and returns the schema of the rejected rows if there are any."""
        if not self.has_rows:
            return None
        lossy = {position: _loses(column) for position, column in enumerate(columns) if column.cast.fits}
        stacker = self._stacker(len(lossy))
        if stacker and self.pieces:
            try:
                rows = self._cast_pieces(stacker, self.pieces, columns, list(lossy.values()))
                write_rows(rows, self.folder, partition_by, self.pieces.folder)
                return None
            except Met as failing:
                counts = failing.counts
        else:
            counts = self._counts(list(lossy.values()), stacker)
        lost = {position: loses.sql for (position, loses), count in zip(lossy.items(), counts, strict=True) if count}
        for position in lost:
            if columns[position].name in partition_by and not self.holds_strays:
                # A time partition fails with its time, which comes first and is what the sender knows.
                raise self._unplaceable(next(each for each in columns if each.sent == columns[position].sent))
        if not stacker or self.holds_strays:
            return self._save_cast(self.landed, columns, lost, partition_by)
        with scratch(self.folder if isinstance(self.folder, Path) else None) as folder:
            return self._save_cast(*_cast_ahead(stacker, columns, lost, folder), partition_by)

    def save(
        self, landed: Table, selected: Selected, folder: Location, partition_by: Sequence[str], where: str = ""
    ) -> pa.Schema:
        """Writes the selected values of the landed rows to a folder, and returns their schema."""
        values = ", ".join(f"{sql} AS _wap_{position}" for position, (_, sql) in enumerate(selected))
        query = Query(f"SELECT {values} FROM {BATCH}" + (f" WHERE {where}" if where else ""), {BATCH: landed})
        schema = pa.schema([field for field, _ in selected])
        self.engine.save(query, schema, folder, partition_by)
        return schema

    def _cast_pieces(
        self, stacker: Stacker, pieces: Pieces, columns: Sequence[StagedColumn], lossy: Sequence[Formula]
    ) -> Iterator[pa.Table]:
        """Yields the rows with their values cast. Raises `Met` after the last piece if any value does not fit."""
        sent = {each.name: each.sent.name for each in columns if each.sent and each.sent.name in pieces.schema.names}
        cast = {
            each.name: Formula(sent[each.name], each.cast.value, _plain_type(each))
            for each in columns
            if each.name in sent and each.cast.value != quote(sent[each.name])
        }
        constant = {each.name: Formula(BATCH, each.cast.value) for each in columns if each.name not in sent}
        one_row = pa.table({BATCH: [0]})
        ((_, constants),) = Stacker(self.engine.fetch, Pieces(one_row.schema, pieces.folder, one_row)).values(
            list(constant.values())
        )
        schema = pa.schema([(each.name, each.type) for each in columns])
        for rows, values in stacker.values(list(cast.values()), lossy):
            found = {name: rows[own] for name, own in sent.items()} | dict(zip(cast, values, strict=True))
            found |= {n: own.take(np.zeros(len(rows), np.int8)) for n, own in zip(constant, constants, strict=True)}
            yield pa.table([found[name] for name in schema.names], names=schema.names).cast(schema)

    def _save_cast(
        self, landed: Table, columns: Sequence[StagedColumn], lost: Mapping[int, str], partition_by: Sequence[str]
    ) -> pa.Schema | None:
        """Writes the cast and the rejected rows. `lost` has, by position, the test of each column that fails."""
        cast = [(pa.field(column.name, column.type), column.cast.value) for column in columns]
        any_lost = any_of(lost.values())
        self.save(landed, cast, self.folder, partition_by, f"NOT ({any_lost})")
        if not lost:
            return None
        as_sent = [
            (column.sent.with_name(column.name), quote(column.sent.name)) if i in lost and column.sent else cast[i]
            for i, column in enumerate(columns)
        ]
        flags = [(pa.field(f"{UNCAST_PREFIX}{position}", pa.bool_()), loses) for position, loses in lost.items()]
        origin = (pa.field(ORIGIN, pa.string()), _origin(landed))
        for i in (i for i in lost if columns[i].name in partition_by):  # its own value cannot be stored in its place
            told = f"concat({literal(f'{columns[i].name} was ')}, left(CAST({as_sent[i][1]} AS STRING), 200))"
            origin = (origin[0], f"CASE WHEN {lost[i]} THEN {told} ELSE {origin[1]} END")
            as_sent[i] = (cast[i][0], f"CASE WHEN NOT ({lost[i]}) THEN {cast[i][1]} END")
        return self.save(landed, [*as_sent, *flags, origin], self.folder / REJECTED, partition_by, any_lost)

    def _unplaceable(self, column: StagedColumn) -> NoPartition:
        assert column.sent is not None
        first = f"(SELECT * FROM {BATCH} WHERE {_loses(column).sql} LIMIT 1)"
        value, origin = self._one_row([quote(column.sent.name), _origin(self.landed)], first)
        return NoPartition(
            f"{ambiguity(column.type, value)}"
            f"{origin or 'The source'}: {column.name} is {shown(value)}, which is not {a_type(column.type)}, so "
            f"the row belongs to no partition. Nothing was staged. {cast_advice(column.type, value)}"
        )

    def _stacker(self, columns: int) -> Stacker | None:
        return self._stacking if self._stacking and self._stacking.pays_for(columns) else None

    @cached_property
    def _stacking(self) -> Stacker | None:
        if self.pieces:
            return Stacker(self.engine.fetch, self.pieces)
        if self.engine.name != "embedded" or not isinstance(self.landed, Files):  # Spark does not keep the rows' order
            return None
        return Stacker(self.engine.fetch, self.landed)

    def _counts(self, tests: Sequence[Formula], stacker: Stacker | None, rows: str = BATCH) -> list[int]:
        return stacker.counts(tests) if stacker else self._one_row([f"count_if({t.sql})" for t in tests], rows)

    def _one_row(self, values: Sequence[str], rows: str = BATCH) -> list[Any]:
        groups = (values[start : start + _VALUES_PER_QUERY] for start in range(0, len(values), _VALUES_PER_QUERY))
        queries = (Query(f"SELECT {', '.join(group)} FROM {rows}", {BATCH: self.landed}) for group in groups)
        return [column[0].as_py() for query in queries for column in self.engine.fetch(query).columns]


def _cast_ahead(
    stacker: Stacker, columns: Sequence[StagedColumn], lost: Mapping[int, str], folder: Location
) -> tuple[Files, list[StagedColumn], dict[int, str]]:
    """Lands the rows again with their casts and tests worked out, and restates `columns` and `lost` to read those."""
    added, spent, restated = {}, set(), list(columns)
    for position, column in enumerate(columns):
        if column.sent and column.cast.fits:
            name = f"_wap_cast_{position}"
            added[pa.field(name, column.type)] = Formula(column.sent.name, column.cast.value, _plain_type(column))
            restated[position] = replace(column, cast=Cast(name))
            if position in lost:
                added[pa.field(f"{UNCAST_PREFIX}{position}", pa.bool_())] = _loses(column)
            else:
                spent.add(column.sent.name)
    files = stacker.rewrite(added, spent, folder)
    return files, restated, {position: f"{UNCAST_PREFIX}{position}" for position in lost}


def _loses(column: StagedColumn) -> Formula:
    assert column.sent is not None
    name = column.sent.name
    loses = f"{quote(name)} IS NOT NULL AND NOT coalesce({column.cast.fits}, FALSE)"
    return Formula(name, loses, _plain_type(column), _none_lost)


def _none_lost(values: pa.Array) -> pa.Array:
    return pa.repeat(False, len(values))


def _plain_type(column: StagedColumn) -> pa.DataType | None:
    """Returns the column's type, if it is simply cast to that from text."""
    if column.sent is None or column.sent.type != pa.string():
        return None
    simple = (lossless_cast(quote(column.sent.name), pa.string(), column.type, stated=each) for each in (False, True))
    return column.type if column.cast in simple else None


def _origin(landed: Table) -> str:
    return ORIGIN if ORIGIN in landed.schema.names else "CAST(NULL AS STRING)"
