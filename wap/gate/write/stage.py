"""Lands a source, reading it exactly once, and seals it as a staging table."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.engines import Engine, open_engine
from wap.adapters.sources.json_values import cast_from_json, with_parsed_json
from wap.adapters.sources.model import Source, Stream
from wap.adapters.sources.pieces import Pieces, in_pieces
from wap.adapters.staging.sealed import seal
from wap.adapters.storage import store
from wap.adapters.storage.parquet import data_files, write_partitions
from wap.core.errors import NoPartition, NoRows, UsageError
from wap.core.location import Location
from wap.core.model.batch import INPUT, REJECTED, Contents, schema_version
from wap.core.model.columns import ORIGIN, UNCAST_PREFIX, ExpectedColumns, StagedColumn, plan_columns, require_times
from wap.core.model.partition import MAX_KEY_BYTES, PartitionKey, Selection
from wap.core.model.shape import SentColumn, Shape
from wap.core.model.source_notes import SourceNotes, is_text_column
from wap.core.model.words import counted
from wap.core.sql.casts import is_wider
from wap.core.sql.relations import Files, Frame, Projection, Table, TableVersion
from wap.core.sql.text import quote_all
from wap.core.sql.types import type_name
from wap.gate.context import scratch
from wap.gate.write.casting import Casting
from wap.gate.write.text_rows import LandedText, optional_columns

log = logging.getLogger(__name__)
Opened = Stream | Frame | TableVersion  # a source's rows


@dataclass(frozen=True)
class Staging:
    engine: Engine
    expected: ExpectedColumns
    declared: Selection
    folder: Location

    def stage(self, source: Source, tags: Mapping[str, str]) -> Contents:
        """Reads a source, casts its values, and seals the rows in `folder`."""
        log.info("Reading %s", source.description)
        with store(self.folder).on_disk(self.folder / INPUT) as kept:
            rows = source.open(kept)
            # Rows that come through this process are staged in it, whichever engine audits them.
            engine = open_engine("embedded") if isinstance(rows, Stream) else self.engine
            return replace(self, engine=engine, expected=self.expected.among(rows.schema.names))._stage(
                rows, source, tags
            )

    def _stage(self, rows: Opened, source: Source, tags: Mapping[str, str]) -> Contents:
        # Planned before any row is read, so that a missing partition column is refused at once.
        loose = rows.loose if isinstance(rows, Stream) else ()
        sent = pa.schema([field for field in rows.schema if not is_text_column(field.name)])
        columns = plan_columns(sent, self.expected, self.declared, dict.fromkeys(loose, pa.string()))
        partition_by = [self.expected.name(name) for name in self.expected.contract.partition_by]
        rejected, needed, notes = None, dict[str, pa.DataType](), SourceNotes()
        if isinstance(rows, Frame) and not rows.legacy_calendar and not any(column.cast.fits for column in columns):
            values = tuple(column.cast.value for column in columns)
            self.engine.save(Projection(rows, values), _schema(columns), self.folder, partition_by)
        else:
            land_locally = isinstance(rows, Stream) and not isinstance(self.folder, Path)
            rows = with_parsed_json(rows, self.expected) if isinstance(rows, Stream) else rows
            with scratch(None if land_locally else self.folder) as landing, _read_ahead(rows, landing) as pieces:
                land = partial(self._land, rows, pieces, landing)
                casting = Casting(self.engine, land, self.folder, self.expected.holds_strays, pieces)
                if isinstance(rows, Stream) and loose:
                    untyped = [name for name in sorted(loose) if self.expected.type(name) is None]
                    types = dict.fromkeys(loose, pa.string()) | casting.text_types(rows, untyped)
                    columns = plan_columns(sent, self.expected, self.declared, types)
                    columns = [cast_from_json(column, rows.schema, self.expected) for column in columns]
                    columns += optional_columns(rows, self.expected)
                    require_times(columns, self.expected)
                log.info("Staging the rows")
                rejected = _cast(casting, rows, columns, partition_by)
                if isinstance(rows, Stream) and ORIGIN in rows.schema.names:
                    notes = LandedText(casting, rows, columns, partition_by).notes(self.expected)
                if isinstance(rows, Stream) and rejected:
                    lost = (c.sent for i, c in enumerate(columns) if f"{UNCAST_PREFIX}{i}" in rejected.names)
                    needed = casting.text_types(rows, [each.name for each in lost if each and each.name in loose])
        tags = {**tags, "source": source.description, "schema_version": schema_version(_schema(columns))}
        staged = seal(self.folder, _schema(columns), partition_by, tags)
        contents = Contents(
            self.folder,
            staged,
            seal(self.folder / REJECTED, rejected, partition_by, tags) if rejected else None,
            frozenset(self.declared.typed(staged.schema).whole_keys(partition_by)),
            _shape(rows, columns, needed),
            notes,
        )
        if self.expected.contract.allow_empty and not (partition_by or contents.keys):
            contents = replace(contents, declared=frozenset([PartitionKey()]))  # no column could declare it
        self._require_declared(contents, source)
        for field in staged.schema:
            if field.type == pa.string() and self.expected.type(field.name) is None and staged.is_all_null(field.name):
                log.warning(
                    "%s has no values, so it becomes a string. If it is not one, give its type under columns.",
                    field.name,
                )
        return contents

    def _land(self, rows: Opened, pieces: Pieces | None, folder: Location) -> Table:
        if isinstance(rows, TableVersion):
            return rows
        # A column of nothing but nulls has no type to be stored in, and its cast does not read it.
        schema = pa.schema([field for field in rows.schema if not kinds.is_null(field.type)])
        if isinstance(rows, Frame):
            self.engine.save(Projection(rows, tuple(quote_all(schema.names))), schema, folder, ())
        else:
            write_partitions((batch for piece in pieces or () for batch in piece.to_batches()), folder, ())
        return Files(tuple(path for path, _ in data_files(folder)), schema)

    def _require_declared(self, contents: Contents, source: Source) -> None:
        if not contents.keys:
            raise NoRows(
                f"There are no rows in {source.description}. To record that a partition is empty, declare each of its "
                "columns with --partition."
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


def _read_ahead(rows: Opened, landing: Location) -> AbstractContextManager[Pieces | None]:
    if not isinstance(rows, Stream):
        return nullcontext()
    assert isinstance(landing, Path)
    return in_pieces(rows, landing)


def _cast(
    casting: Casting, rows: Opened, columns: Sequence[StagedColumn], partition_by: Sequence[str]
) -> pa.Schema | None:
    """Casts the rows. If one has no partition, the refusal names any line of totals or line that is cut off."""
    try:
        return casting.cast(columns, partition_by)
    except NoPartition as error:
        if isinstance(rows, Stream) and (flaw := next(iter(rows.flaws()), None)):
            raise NoPartition(f"{flaw.message}. {error}") from None
        raise


def _schema(columns: Sequence[StagedColumn]) -> pa.Schema:
    return pa.schema([(column.name, column.type) for column in columns])


def _shape(rows: Opened, columns: Sequence[StagedColumn], needed: Mapping[str, pa.DataType]) -> Shape:
    """Returns the source's shape. `needed` has the types that loose text would have, where it does not fit its own."""
    loose, spelt, formats = (rows.loose, rows.spelt, rows.formats) if isinstance(rows, Stream) else ((), {}, {})

    def described(sent: pa.Field, staged: StagedColumn) -> SentColumn:
        type_ = staged.type if sent.name in loose or kinds.is_null(sent.type) else sent.type
        if sent.name in needed and is_wider(needed[sent.name], type_):
            type_ = needed[sent.name]
        return SentColumn(spelt.get(sent.name, sent.name), type_name(type_), formats.get(sent.name), staged.name)

    return Shape(tuple(described(column.sent, column) for column in columns if column.sent and not column.is_derived))
