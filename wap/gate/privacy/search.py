"""Finds the rows of erased keys in files and in a table. An engine does the reading, so no rows reach the driver."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa

from wap.adapters.engines import Engine
from wap.adapters.storage.parquet import data_files, write_partitions
from wap.core.location import Location, ObjectPath
from wap.core.model.erasure import Columns, ErasedKeys, RowFile
from wap.core.model.partition import PartitionKey, parse_value
from wap.core.sql.hashing import salted_hash
from wap.core.sql.relations import BATCH, FILE_NAME, RESERVED_PREFIX, ROW_NUMBER, Files, Query, Table
from wap.core.sql.text import any_of, quote, quote_all
from wap.core.sql.types import find_field, parse_type, type_name
from wap.gate.context import TableContext, scratch

_HASHES, _HASH, _VALUES, _PATH = "_wap_hashes", "_wap_hash", "_wap_values", "_wap_path"


@dataclass(frozen=True)
class Copies:
    """Rows that one query can read: those of a table, or of files that have the same columns."""

    source: str  # the SQL to select from
    tables: Mapping[str, Table]
    schema: pa.Schema
    paths: Sequence[Location] = ()

    @classmethod
    def of_table(cls, table: Table) -> "Copies":
        return cls(BATCH, {BATCH: table}, table.schema)

    @property
    def columns(self) -> list[pa.Field]:
        """Those that a sender gave the rows."""
        return [each for each in self.schema if not each.name.startswith(RESERVED_PREFIX)]


@dataclass(frozen=True)
class Search:
    """A search for the rows that have these keys."""

    engine: Engine
    folder: Location  # for the small tables that its queries join
    keys: ErasedKeys = field(default_factory=lambda: ErasedKeys(""))

    def grouped(self, files: Iterable[RowFile], table: pa.Schema | None = None) -> list[Copies]:
        """Groups files by their columns. `table` has the types of the partition values that some leave out."""
        groups = defaultdict(list)
        for file in files:
            lacking = (name for name in file.partition.columns if not find_field(file.columns, name))
            groups[file.stored, file.columns, tuple(lacking)].append(file)
        return [self._copies(own, pa.schema(map(table.field, key[2]) if table else ())) for key, own in groups.items()]

    def query(self, copies: Copies, select: Sequence[str], rest: str = "", *, erased: bool = True) -> Query:
        """Selects from the rows that have an erased key, or from those that do not. `rest` follows the WHERE."""
        joins, found = [], []
        for number, columns in enumerate(self.keys.hashes):
            own = salted_hash(self.keys.salt, fields_of(columns), copies.schema)
            listed = f"(SELECT {_HASH} AS {_HASH}_{number} FROM {_HASHES} WHERE _wap_number = {number})"
            joins.append(f"LEFT JOIN {listed} AS _wap_erased_{number} ON {own} = {_HASH}_{number}")
            found.append(f"{_HASH}_{number} IS NOT NULL")
        where = f"{'' if erased else 'NOT '}({any_of(found)})"
        sql = f"SELECT {', '.join(select)} FROM {copies.source} AS _wap_rows {' '.join(joins)} WHERE {where} {rest}"
        return Query(sql, {**copies.tables, **self._hashes})

    def hits(self, groups: Iterable[Copies]) -> dict[Location, Sequence[int]]:
        """Returns the positions of the rows in each file that has any."""
        found: dict[Location, Sequence[int]] = {}
        for copies in groups if self.keys else ():
            select = [FILE_NAME, f"collect_list({ROW_NUMBER}) AS _wap_positions"]
            names, rows = self.engine.fetch(self.query(copies, select, f"GROUP BY {FILE_NAME}")).columns
            paths = self._paths(names.to_pylist(), copies.paths)
            found |= {path: own.values.to_numpy() for path, own in zip(paths, rows, strict=True)}
        return found

    @cached_property
    def _hashes(self) -> dict[str, Table]:
        listed = [(number, each) for number, own in enumerate(self.keys.hashes.values()) for each in set(own)]
        columns = {
            "_wap_number": pa.array((number for number, _ in listed), pa.int32()),
            _HASH: [each for _, each in listed],
        }
        return {_HASHES: self._saved(pa.table(columns))} if listed else {}

    def _copies(self, files: Sequence[RowFile], lacking: pa.Schema) -> Copies:
        stored, columns, paths = files[0].stored, files[0].columns, tuple(file.path for file in files)
        tables: dict[str, Table] = {BATCH: Files(paths, stored, by_path=True)}
        if stored == columns and not lacking:
            return Copies(BATCH, tables, columns, paths)
        values = [_renamed(*pair) for pair in zip(stored, columns, strict=True)] + quote_all(lacking.names)
        source = f"SELECT {', '.join(values)}, {FILE_NAME}, {ROW_NUMBER} FROM {BATCH}"
        if lacking:
            names = self.engine.fetch(Query(f"SELECT DISTINCT {FILE_NAME} FROM {BATCH}", tables))[0].to_pylist()
            keys, schema = {file.path: file.partition for file in files}, lacking.append(pa.field(_PATH, pa.string()))
            named = zip(names, self._paths(names, paths), strict=True)
            rows = [{_PATH: name, **_values(keys[path], lacking)} for name, path in named]
            tables[_VALUES] = self._saved(pa.Table.from_pylist(rows, schema))
            listed = f"(SELECT {', '.join(quote_all(schema.names))} FROM {_VALUES})"
            source += f" JOIN {listed} AS _wap_listed ON {FILE_NAME} = {_PATH}"
        return Copies(f"({source})", tables, pa.schema([*columns, *lacking]), paths)

    def _paths(self, names: Iterable[str], paths: Collection[Location]) -> Iterator[Location]:
        """Yields the file that the engine means by each name. It has a scheme of its own, and Spark encodes it."""
        ends = {f"/{path.key}" if isinstance(path, ObjectPath) else str(path): path for path in paths}
        for name in map(unquote, names) if self.engine.spark else names:
            yield next(ends[name[start:]] for start in range(len(name)) if name[start:] in ends)

    def _saved(self, rows: pa.Table) -> Files:
        folder = self.folder / uuid.uuid4().hex
        if not len(rows):  # files with no rows have no partitions to tell
            rows = pa.Table.from_pylist([{}], rows.schema)
        write_partitions(rows.to_batches(), folder, ())
        return Files(tuple(path for path, _ in data_files(folder)), rows.schema)


@contextmanager
def searching(ctx: TableContext, engine: Engine) -> Iterator[Search]:
    with scratch(None if engine.is_local() else ctx.staging) as folder:
        yield Search(engine, folder)


def fields_of(columns: Columns) -> list[pa.Field]:
    return [pa.field(name, parse_type(type_)) for name, type_ in columns]


def _renamed(stored: pa.Field, column: pa.Field) -> str:
    value = quote(stored.name)
    if stored.type != column.type:  # a cast renames a struct's fields in turn
        value = f"CAST({value} AS {type_name(column.type)})"
    return f"{value} AS {quote(column.name)}"


def _values(key: PartitionKey, columns: pa.Schema) -> dict[str, object]:
    return {name: parse_value(text, columns.field(name).type) for name, text in key.parts if name in columns.names}
