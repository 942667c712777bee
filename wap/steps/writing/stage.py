"""Lands a source, reading it exactly once, and casts it into a staging table."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.batch.casts import Cast, cast_advice, is_wider, type_guesses
from wap.batch.columns import ORIGIN, UNCAST_PREFIX, StagedColumn, Wanted, plan_columns
from wap.batch.model import INPUT, REJECTED, Contents, schema_version
from wap.batch.partition import MAX_KEY_BYTES, PartitionKey, Selection
from wap.batch.shape import SentColumn, Shape
from wap.engines import Engine, open_engine
from wap.errors import NoPartition, NoRows, UsageError
from wap.lake.parquet import data_files, write_partitions
from wap.lake.staging import seal
from wap.lake.storage import store
from wap.location import Location
from wap.sources.model import Source, Stream
from wap.sources.stacking import Formula, Stacker
from wap.sql.relations import BATCH, DeltaVersion, Files, Frame, Projection, Query, Table
from wap.sql.text import any_of, literal, quote, quote_all
from wap.sql.types import type_name
from wap.steps.workspace import scratch
from wap.suggest.names import is_code
from wap.verdict.words import counted, shown

log = logging.getLogger(__name__)
_FIRST_LOOK = 1000  # rows, which rule out most types before all rows are tested
_VALUES_PER_QUERY = 128  # DuckDB's time to plan a query grows as the square of its aggregates


@dataclass(frozen=True)
class Staging:
    engine: Engine
    wanted: Wanted
    declared: Selection
    folder: Location

    def stage(self, source: Source, tags: Mapping[str, str]) -> Contents:
        log.info("Reading %s", source.description)
        with store(self.folder).on_disk(self.folder / INPUT) as kept:
            rows = source.open(kept)
            # Rows that come through this process are staged in it, whichever engine audits them.
            engine = open_engine("embedded") if isinstance(rows, Stream) else self.engine
            return replace(self, engine=engine, wanted=self.wanted.among(rows.schema.names))._stage(rows, source, tags)

    def _stage(self, rows: Stream | Frame | DeltaVersion, source: Source, tags: Mapping[str, str]) -> Contents:
        # Planned before any row is read, so that a missing partition column is refused at once.
        loose = rows.loose if isinstance(rows, Stream) else ()
        columns = plan_columns(rows.schema, self.wanted, self.declared, dict.fromkeys(loose, pa.string()))
        partition_by = [self.wanted.name(name) for name in self.wanted.contract.partition_by]
        rejected, needed = None, dict[str, pa.DataType]()
        if isinstance(rows, Frame) and not any(column.cast.fits for column in columns):
            values = tuple(column.cast.value for column in columns)
            self.engine.save(Projection(rows, values), _schema(columns), self.folder, partition_by)
        else:
            spare_the_network = isinstance(rows, Stream) and not isinstance(self.folder, Path)
            with scratch(self.folder, local=spare_the_network) as landing:
                landed = self._land(rows, landing)
                if isinstance(rows, Stream) and loose:
                    untyped = [name for name in sorted(loose) if self.wanted.type(name) is None]
                    types = dict.fromkeys(loose, pa.string()) | self._text_types(rows, landed, untyped)
                    columns = plan_columns(rows.schema, self.wanted, self.declared, types)
                log.info("Staging the rows")
                rejected = self._cast(landed, columns, partition_by)
                if isinstance(rows, Stream) and rejected:
                    lost = (c.sent for i, c in enumerate(columns) if f"{UNCAST_PREFIX}{i}" in rejected.names)
                    needed = self._text_types(rows, landed, [sent.name for sent in lost if sent and sent.name in loose])
        tags = {**tags, "source": source.description, "schema_version": schema_version(_schema(columns))}
        staged = seal(self.folder, _schema(columns), partition_by, tags)
        contents = Contents(
            self.folder,
            staged,
            seal(self.folder / REJECTED, rejected, partition_by, tags) if rejected else None,
            frozenset(self.declared.typed(staged.schema).whole_keys(partition_by)),
            _shape(rows, columns, needed),
        )
        self._require_declared(contents, source)
        for field in staged.schema:
            if field.type == pa.string() and self.wanted.type(field.name) is None and staged.is_all_null(field.name):
                log.warning(
                    "%s has no values, so it becomes a string. If it is not one, give its type under columns.",
                    field.name,
                )
        return contents

    def _land(self, rows: Stream | Frame | DeltaVersion, folder: Location) -> Table:
        if isinstance(rows, DeltaVersion):
            return rows
        # A column of nothing but nulls has no type to be stored in, and its cast does not read it.
        schema = pa.schema([field for field in rows.schema if not kinds.is_null(field.type)])
        if isinstance(rows, Frame):
            self.engine.save(Projection(rows, tuple(quote_all(schema.names))), schema, folder, ())
        else:
            write_partitions((batch.select(schema.names) for batch in rows.batches), folder, ())
        return Files(tuple(path for path, _ in data_files(folder)), schema)

    def _text_types(self, stream: Stream, landed: Table, names: Sequence[str]) -> dict[str, pa.DataType]:
        """Of those whose values all have a type other than text."""
        untyped = [name for name in names if _has_rows(landed) and not is_code(name)]
        stacker = self._stacker(landed, len(untyped))
        first = f"(SELECT {', '.join(quote_all(untyped))} FROM {BATCH} LIMIT {_FIRST_LOOK})"
        if stacker:
            examples = stacker.examples(untyped)
        else:
            examples = self._one_row([f"min({quote(name)})" for name in untyped], landed, first)
        guesses = [
            (name, type_, test)
            for name, example in zip(untyped, examples, strict=True)
            for type_, test in type_guesses(quote(name), times_only=name in stream.quoted, example=example).items()
        ]
        for rows, needed in [(BATCH, 1)] if stacker else [(first, 0), (BATCH, 1)]:
            tests = [Formula(name, sql) for name, _, test in guesses for sql in (f"{quote(name)} IS NOT NULL", test)]
            counts = self._counts(tests, landed, stacker, rows)
            tested = zip(guesses, counts[::2], counts[1::2], strict=True)
            guesses = [guess for guess, values, fitting in tested if values == fitting >= needed]
        return {name: type_ for name, type_, _ in reversed(guesses)}

    def _cast(self, landed: Table, columns: Sequence[StagedColumn], partition_by: Sequence[str]) -> pa.Schema | None:
        """Returns the schema of the rejected rows, if there are any."""
        if not _has_rows(landed):
            return None
        lossy = {position: _loses(column) for position, column in enumerate(columns) if column.cast.fits}
        stacker = self._stacker(landed, len(lossy))
        counts = self._counts(list(lossy.values()), landed, stacker)
        lost = {position: loses.sql for (position, loses), count in zip(lossy.items(), counts, strict=True) if count}
        for position in lost:
            if columns[position].name in partition_by and not self.wanted.holds_strays:
                raise self._unplaceable(landed, columns[position])
        if not stacker or self.wanted.holds_strays:
            return self._save(landed, columns, lost, partition_by)
        with scratch(self.folder, local=not isinstance(self.folder, Path)) as folder:
            return self._save(*_cast_ahead(stacker, columns, lost, folder), partition_by)

    def _save(
        self, landed: Table, columns: Sequence[StagedColumn], lost: Mapping[int, str], partition_by: Sequence[str]
    ) -> pa.Schema | None:
        """`lost` has, by position, the test of each column that has a value which does not cast."""

        def save(selected: Sequence[tuple[pa.Field, str]], where: str, folder: Location) -> pa.Schema:
            values = ", ".join(f"{sql} AS _wap_{position}" for position, (_, sql) in enumerate(selected))
            schema = pa.schema([field for field, _ in selected])
            query = Query(f"SELECT {values} FROM {BATCH} WHERE {where}", {BATCH: landed})
            self.engine.save(query, schema, folder, partition_by)
            return schema

        cast = [(pa.field(column.name, column.type), column.cast.value) for column in columns]
        save(cast, f"NOT ({any_of(lost.values())})", self.folder)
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
        return save([*as_sent, *flags, origin], any_of(lost.values()), self.folder / REJECTED)

    def _unplaceable(self, landed: Table, column: StagedColumn) -> NoPartition:
        assert column.sent is not None
        first = f"(SELECT * FROM {BATCH} WHERE {_loses(column).sql} LIMIT 1)"
        value, origin = self._one_row([quote(column.sent.name), _origin(landed)], landed, first)
        return NoPartition(
            f"{origin or 'The source'}: {column.name} is {shown(value)}, which is not a {type_name(column.type)}, so "
            f"the row belongs to no partition. Nothing was staged. {cast_advice(column.type, value)}"
        )

    def _stacker(self, landed: Table, columns: int) -> Stacker | None:
        if self.engine.name != "embedded" or not isinstance(landed, Files):  # Spark does not keep the rows' order
            return None
        stacker = Stacker(self.engine.fetch, landed)
        return stacker if stacker.pays_for(columns) else None

    def _counts(self, tests: Sequence[Formula], landed: Table, stacker: Stacker | None, rows: str = BATCH) -> list[int]:
        return stacker.counts(tests) if stacker else self._one_row([f"count_if({t.sql})" for t in tests], landed, rows)

    def _one_row(self, values: Sequence[str], landed: Table, rows: str = BATCH) -> list[Any]:
        groups = (values[start : start + _VALUES_PER_QUERY] for start in range(0, len(values), _VALUES_PER_QUERY))
        queries = (Query(f"SELECT {', '.join(group)} FROM {rows}", {BATCH: landed}) for group in groups)
        return [column[0].as_py() for query in queries for column in self.engine.fetch(query).columns]

    def _require_declared(self, contents: Contents, source: Source) -> None:
        if not contents.keys:
            raise NoRows(
                f"There are no rows in {source.description}. To record that a partition is empty, declare it with "
                "--partition."
            )
        if any(len(key.to_json().encode()) > MAX_KEY_BYTES for key in contents.keys):
            raise NoPartition(
                f"A partition of {source.description} has values of over {MAX_KEY_BYTES:,} bytes, which is the limit. "
                "Nothing was staged. Check the source, and partition_by in the contract."
            )
        declared = self.declared.typed(contents.staged.schema)
        strays: list[PartitionKey] = [key for key in contents.keys if not declared.covers(key)]
        if strays:
            others = f" and more of {counted(len(strays) - 1, 'other partition')}" if strays[1:] else ""
            raise UsageError(
                f"{source.description} has {counted(contents.rows(strays[0]), 'row')} of {strays[0]}{others}, but "
                f"{declared} was declared. Nothing was staged. Take those rows out, or leave --partition off."
            )
        if absent := declared.absent_from(contents.keys):
            raise UsageError(
                f"{source.description} has no rows of {absent[0]}, which was declared. Nothing was staged. "
                "To record that a partition is empty, declare all of its columns."
            )


def _schema(columns: Sequence[StagedColumn]) -> pa.Schema:
    return pa.schema([(column.name, column.type) for column in columns])


def _shape(
    rows: Stream | Frame | DeltaVersion, columns: Sequence[StagedColumn], needed: Mapping[str, pa.DataType]
) -> Shape:
    """`needed` has the types that loose text would have, where it does not fit its own."""
    loose, spelt, formats = (rows.loose, rows.spelt, rows.formats) if isinstance(rows, Stream) else ((), {}, {})

    def described(sent: pa.Field, staged: StagedColumn) -> SentColumn:
        type_ = staged.type if sent.name in loose or kinds.is_null(sent.type) else sent.type
        if sent.name in needed and is_wider(needed[sent.name], type_):
            type_ = needed[sent.name]
        return SentColumn(spelt.get(sent.name, sent.name), type_name(type_), formats.get(sent.name), staged.name)

    return Shape(tuple(described(column.sent, column) for column in columns if column.sent))


def _cast_ahead(
    stacker: Stacker, columns: Sequence[StagedColumn], lost: Mapping[int, str], folder: Location
) -> tuple[Files, list[StagedColumn], dict[int, str]]:
    """Lands the rows again with their casts and tests worked out, and restates `columns` and `lost` to read those."""
    added, spent, restated = {}, set(), list(columns)
    for position, column in enumerate(columns):
        if column.sent and column.cast.fits:
            name = f"_wap_cast_{position}"
            added[pa.field(name, column.type)] = Formula(column.sent.name, column.cast.value)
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
    return Formula(name, f"{quote(name)} IS NOT NULL AND NOT coalesce({column.cast.fits}, FALSE)")


def _origin(landed: Table) -> str:
    return ORIGIN if ORIGIN in landed.schema.names else "CAST(NULL AS STRING)"


def _has_rows(landed: Table) -> bool:
    return not isinstance(landed, Files) or bool(landed.paths)
