"""Runs translated queries in DuckDB, over Parquet files and published tables."""

import glob
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import cast

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType
from sqlglot import exp

from wap.adapters.engines.embedded.databases import OBJECTS, Database, borrowed
from wap.adapters.engines.embedded.decimals import wap_decimal
from wap.adapters.engines.embedded.errors import duckdb_errors
from wap.adapters.engines.embedded.regex import wap_extract, wap_replace, wap_search
from wap.adapters.engines.embedded.strings import wap_levenshtein
from wap.adapters.engines.embedded.terms import identifier, text
from wap.adapters.engines.embedded.translate import translate
from wap.adapters.engines.embedded.types import duckdb_type
from wap.adapters.storage.parquet import open_file, read_batches, write_partitions
from wap.core.location import Location, ObjectPath
from wap.core.sql.functions import TEXT_TESTS
from wap.core.sql.murmur import murmur_hashes
from wap.core.sql.parser import parse
from wap.core.sql.relations import (
    FILE_NAME,
    ROW_NUMBER,
    Files,
    Projection,
    Query,
    Stacked,
    Table,
    TableVersion,
    places_of,
)
from wap.core.sql.types import type_name

_BATCH_ROWS = 65_536
_MOST_SORTED = 32_000_000  # hashes, which take 16 bytes each
_MOST_TRACED = 100_000  # equal hashes; with more, most partitions probably have some
_WORTH_OPENING = 2**20  # bytes; Arrow skips smaller files by their partitions, where DuckDB would open each
_MOST_FILES = 2**14  # that DuckDB is given by name, where all must be read anyway
_TEXT_FUNCTIONS: dict[str, Callable[[str, str], object]] = {
    "wap_upper": lambda value, _: value.upper(),
    "wap_lower": lambda value, _: value.lower(),
    "wap_decimal": wap_decimal,
    "wap_extract": wap_extract,
    "wap_levenshtein": wap_levenshtein,
    "wap_replace": wap_replace,
}


class EmbeddedEngine:
    name = "embedded"
    spark = None
    rows_per_scan: int | None = 8_000_000  # a uniqueness check on this many fits in memory
    reads_dictionaries = True

    def validate(self, query: Query) -> None:
        translate(query, vetting=True)

    def fetch(self, query: Query) -> pa.Table:
        with self._running(query) as (connection, sql):
            return connection.sql(sql).to_arrow_table()

    def colliding(self, query: Query, keys: int, values: int, most_rows: int) -> pa.Table | None:
        if most_rows > _MOST_SORTED:
            return None
        names = [f"c{position}" for position in range(keys + values)]
        hashed = f"hash({', '.join(names)})"
        with self._running(query) as (connection, sql):
            rows = f"({sql}) AS compared({', '.join(names)})"
            # Sorting the hashes in NumPy takes a fraction of the time of grouping them in DuckDB.
            chunks = connection.sql(f"SELECT {hashed} FROM {rows}").to_arrow_table()[0].chunks
            hashes = np.concatenate([np.empty(0, np.uint64), *(chunk.to_numpy() for chunk in chunks)])
            hashes.sort()
            if not len(twice := hashes[1:][hashes[1:] == hashes[:-1]]):
                return pa.table({})
            if not keys or len(twice) > _MOST_TRACED:
                return None
            connection.register("_wap_twice", pa.table({"hash": twice}))
            found = f"SELECT DISTINCT {', '.join(names[:keys])} FROM {rows} WHERE {hashed} IN (FROM _wap_twice)"
            return connection.sql(found).to_arrow_table()

    def save(self, rows: Query | Projection, schema: pa.Schema, folder: Location, partition_by: Sequence[str]) -> None:
        assert isinstance(rows, Query), "a DataFrame selects Spark"
        with self._running(rows) as (connection, sql):
            if partition_by:
                columns = ", ".join(f"c{position}" for position in range(len(schema)))
                keys = ", ".join(f"c{schema.names.index(name)}" for name in partition_by)
                numbered = f"SELECT *, row_number() OVER () AS position FROM ({sql}) AS written({columns})"
                sql = f"SELECT {columns} FROM ({numbered}) ORDER BY {keys}, position"
            batches = connection.sql(sql).to_arrow_reader(_BATCH_ROWS)
            write_partitions((b.rename_columns(schema.names).cast(schema) for b in batches), folder, partition_by)

    def load(self, table: Table) -> pa.Table:
        if isinstance(table, Files):
            return pa.Table.from_batches(read_batches(table.paths, table.schema), table.schema)
        if isinstance(table, Stacked):
            return pa.concat_tables(map(self.load, table.parts), promote_options="default").select(table.schema.names)
        scans = table.snapshot.scans(replace(table, numbered=False))
        return pa.concat_tables(scan.dataset.to_table().rename_columns(scan.names) for scan in scans)

    def is_local(self) -> bool:
        return True

    @contextmanager
    def _running(self, query: Query) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
        query = translate(Query(query.sql, {name: _direct(table, query.sql) for name, table in query.tables.items()}))
        # A cursor is a connection of its own, whose views end with it.
        with borrowed() as database, database.connection.cursor() as connection, duckdb_errors():
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            _register_functions(database, query.sql)
            _register_objects(connection, query.tables.values())
            sources = (_source(connection, table, f"_wap_source_{i}") for i, table in enumerate(query.tables.values()))
            named = (f"{identifier(n)} AS NOT MATERIALIZED ({s})" for n, s in zip(query.tables, sources, strict=True))
            yield connection, f"WITH {', '.join(named)} {query.sql}"


def _direct(table: Table, sql: str) -> Table:
    """Swaps a table's partitions for their files where DuckDB can read those itself, as it is faster than Arrow."""
    if isinstance(table, Stacked):
        return replace(table, parts=tuple(cast(Files | TableVersion, _direct(part, sql)) for part in table.parts))
    if not (isinstance(table, TableVersion) and isinstance(table.location, Path)):
        return table
    files = table.snapshot.as_files(table, worth_bytes=_WORTH_OPENING)
    if not files and not _filters_on(sql, table.snapshot.partition_by):
        files = table.snapshot.as_files(table, most_local=_MOST_FILES)
    return files if files and all(_columns_of(path) == files.schema for path in files.paths) else table


def _filters_on(sql: str, columns: Sequence[str]) -> bool:
    """Tells whether a WHERE names one of the columns, so that Arrow may skip files."""
    named = (column.name.lower() for where in parse(sql).find_all(exp.Where) for column in where.find_all(exp.Column))
    return not set(map(str.lower, columns)).isdisjoint(named)


@lru_cache(maxsize=_MOST_FILES)  # a linked file's name is never used again
def _columns_of(path: Location) -> pa.Schema | None:
    with suppress(OSError, pa.ArrowInvalid), open_file(path) as file:
        return file.schema_arrow
    return None


def _source(connection: duckdb.DuckDBPyConnection, table: Table, view: str) -> str:
    if isinstance(table, Stacked):
        return " UNION ALL ".join(_stacked(connection, table, n, f"{view}_{n}") for n in range(len(table.parts)))
    if isinstance(table, TableVersion):
        parts = []
        for number, (dataset, names) in enumerate(table.snapshot.scans(table)):
            connection.register(f"{view}_scan{number}", dataset)
            named = f" AS scanned({', '.join(map(identifier, names))})" * (names != dataset.schema.names)
            parts.append(f"SELECT * FROM {view}_scan{number}{named}")
        order = f", row_number() OVER () AS {ROW_NUMBER}" * table.numbered
        return f"SELECT *{order} FROM ({' UNION ALL '.join(parts)})"
    # Spark's INT96 does not say whether it has a zone.
    columns = [
        f"CAST({identifier(field.name)} AS {duckdb_type(field.type)}) AS {identifier(field.name)}"
        if "timestamp" in type_name(field.type)
        else identifier(field.name)
        for field in table.schema
    ]
    paths = ", ".join(text(glob.escape(_readable(path))) for path in table.paths)
    return (
        f"SELECT {', '.join(columns)}, {FILE_NAME}, file_row_number AS {ROW_NUMBER} "
        f"FROM read_parquet([{paths}], hive_partitioning = false, can_have_nan = true, filename = '{FILE_NAME}')"
    )


def _stacked(connection: duckdb.DuckDBPyConnection, table: Stacked, position: int, view: str) -> str:
    part = table.parts[position]
    columns = [
        f"CAST({identifier(f.name) if f.name in part.schema.names else 'NULL'} AS {duckdb_type(f.type)}) "
        f"AS {identifier(f.name)}"
        for f in table.schema
    ]
    order = f"'{position}' || {FILE_NAME} AS {FILE_NAME}, {ROW_NUMBER}"
    return f"SELECT {', '.join(columns)}, {order} FROM ({_source(connection, part, view)})"


def _readable(path: Location) -> str:
    return f"{OBJECTS}://{path.scheme}/{path.bucket}/{path.key}" if isinstance(path, ObjectPath) else str(path)


def _register_objects(connection: duckdb.DuckDBPyConnection, tables: Iterable[Table]) -> None:
    if remote := {_readable(path): path for path in places_of(tables, published=False) if isinstance(path, ObjectPath)}:
        from wap.adapters.engines.embedded.objects import Objects

        connection.register_filesystem(Objects(remote))


def _register_functions(database: Database, sql: str) -> None:
    tests = {**TEXT_TESTS, "wap_search": wap_search}
    functions: dict[str, tuple[Callable[..., pa.Array], int, str]] = {
        **{name: (_on_arrays(each, pa.bool_()), 2, "BOOLEAN") for name, each in tests.items()},
        **{name: (_on_arrays(each, pa.string()), 2, "VARCHAR") for name, each in _TEXT_FUNCTIONS.items()},
        "wap_hash": (lambda texts: pa.array(murmur_hashes(texts.combine_chunks())), 1, "INTEGER"),
    }
    for name, (function, texts, result) in functions.items():
        if f"{name}(" in sql and name not in database.functions:
            database.connection.create_function(
                name,
                function,
                ["VARCHAR"] * texts,
                result,
                type=PythonUDFType.ARROW,
                null_handling=FunctionNullHandling.SPECIAL,
            )
            database.functions.add(name)


def _on_arrays(function: Callable[[str, str], object], result: pa.DataType) -> Callable[[pa.Array, pa.Array], pa.Array]:
    def apply(values: pa.Array, arguments: pa.Array) -> pa.Array:
        argument, texts = arguments[0].as_py(), values.to_pylist()
        answers = {value: function(value, argument) for value in set(texts) if value is not None}
        return pa.array([answers.get(value) for value in texts], result)

    return apply
