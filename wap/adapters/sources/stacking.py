"""Works out the same SQL for many columns at once, by stacking their distinct values into one.

An engine takes as long to plan a cast from text as to run it on 100,000 values. Stacked, it is planned once for a type,
and runs once for each distinct text.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wap.adapters.sources.json_values import PARSED_PREFIX
from wap.adapters.sources.limits import rows_at_once
from wap.adapters.sources.pieces import Pieces
from wap.adapters.sources.plain_values import plainly_cast
from wap.adapters.storage.parquet import data_files, open_file, write_partitions
from wap.core.location import Location
from wap.core.sql.relations import BATCH, Files, Query
from wap.core.sql.text import quote

_FEWEST_FORMULAS = 32  # fewer are planned in under a second
_ROWS_PER_FORMULA = 1_000  # a longer table repays its planning, as an engine scans it on every core
_FIRST_ROWS = 1_000
_ROWS_FOR_THREADS = 50_000
_VALUE = "_wap_value"
T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Formula:
    """SQL that reads one column, by its quoted name, and gives a value for each row."""

    column: str
    sql: str
    # Where all of the column's texts are plain values of this type, `from_plain` gives the same with no query.
    plain_type: pa.DataType | None = None
    from_plain: Callable[[pa.Array], pa.Array] = lambda values: values


class Met(Exception):
    """Rows met a condition that none should."""

    def __init__(self, counts: list[int]) -> None:
        self.counts = counts  # of those rows, for each condition


class _Encoded(NamedTuple):
    values: pa.Array
    places: pa.Array | None  # of each row's value; None where there is a value for each row

    def of_rows(self) -> pa.Array:
        return self.values if self.places is None else self.values.take(self.places)

    def true_count(self) -> int:
        """Counts the rows in which it is true."""
        if self.places is None or not self.values.true_count:
            return int(self.values.true_count)
        return len(self.places) if self.values.true_count == len(self.values) else int(self.of_rows().true_count)


class _Part:
    """Some rows, whose columns of text are encoded once."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows, self._encoded = rows, dict[str, _Encoded]()
        self._plain: dict[tuple[str, pa.DataType], pa.Array | None] = {}

    def without_query(self, formula: Formula) -> _Encoded | None:
        """Returns the formula's values, if its column is plain."""
        if formula.plain_type is None:
            return None
        texts, key = self.encoded(formula.column), (formula.column, formula.plain_type)
        if key not in self._plain:
            self._plain[key] = plainly_cast(texts.values, formula.plain_type)
        values = self._plain[key]
        return None if values is None else _Encoded(formula.from_plain(values), texts.places)

    def encoded(self, name: str) -> _Encoded:
        if name not in self._encoded:
            column = self.rows[name]
            if column.type == pa.string():
                distinct = column.dictionary_encode(null_encoding="encode")
                places = np.concatenate([chunk.indices.to_numpy() for chunk in distinct.chunks])
                self._encoded[name] = _Encoded(distinct.chunks[-1].dictionary, pa.array(places))
            else:
                self._encoded[name] = _Encoded(column.combine_chunks(), None)
        return self._encoded[name]


@dataclass(frozen=True)
class Stacker:
    fetch: Callable[[Query], pa.Table]  # must keep the order of the rows
    rows: Files | Pieces

    def pays_for(self, formulas: int) -> bool:
        """Tells whether stacking this many formulas is faster than one query with them all."""
        if any(name.startswith(PARSED_PREFIX) for name in self.rows.schema.names):  # such a cast reads two columns
            return False
        if isinstance(self.rows, Pieces):
            return True
        return formulas >= _FEWEST_FORMULAS and sum(map(_rows_in, self.rows.paths)) <= formulas * _ROWS_PER_FORMULA

    def counts(self, conditions: Sequence[Formula]) -> list[int]:
        """Counts, for each condition, the rows in which it is true."""
        totals = [0] * len(conditions)
        for part in self._parts():
            totals = [
                total + own.true_count() for total, own in zip(totals, self._evaluate(conditions, part), strict=True)
            ]
        return totals

    def examples(self, columns: Sequence[str]) -> list[str | None]:
        """Returns one of the first values of each column of text."""
        first = next(self._parts()).rows.slice(0, _FIRST_ROWS)
        return [pc.min(first[name]).as_py() for name in columns]

    def values(
        self, formulas: Sequence[Formula], unless: Sequence[Formula] = ()
    ) -> Iterator[tuple[pa.Table, list[pa.Array]]]:
        """Yields each piece of the rows, with the formulas' values. Raises `Met` if a row meets one of `unless`."""
        totals = [0] * len(unless)
        for part in self._parts():
            wanted = [] if any(totals) else formulas
            found = self._evaluate([*unless, *wanted], part)
            totals = [total + own.true_count() for total, own in zip(totals, found, strict=False)]
            if not any(totals):
                yield part.rows, _each(_Encoded.of_rows, found[len(unless) :], part)
        if any(totals):
            raise Met(totals)

    def rewrite(self, added: Mapping[pa.Field, Formula], dropped: Collection[str], folder: Location) -> Files:
        """Writes the same rows in the same order to a folder, with a column for each formula."""
        kept = [field for field in self.rows.schema if field.name not in dropped]
        schema = pa.schema([*kept, *added])

        def batches(part: _Part) -> list[pa.RecordBatch]:
            values = (each.of_rows() for each in self._evaluate(list(added.values()), part))
            rows = pa.table([*(part.rows[field.name] for field in kept), *values], names=schema.names).cast(schema)
            return list(rows.to_batches(rows_at_once(schema)))

        write_partitions((batch for part in self._parts() for batch in batches(part)), folder, ())
        return Files(tuple(path for path, _ in data_files(folder)), schema)

    def _evaluate(self, formulas: Sequence[Formula], part: _Part) -> list[_Encoded]:
        """Returns each formula's values."""
        by_column: dict[str, list[Formula]] = defaultdict(list)
        for formula in formulas:
            by_column[formula.column].append(formula)

        def plain(column: str) -> dict[Formula, _Encoded]:
            part.encoded(column)
            return {each: values for each in by_column[column] if (values := part.without_query(each))}

        found = {each: values for own in _each(plain, list(by_column), part) for each, values in own.items()}
        rest = [formula for formula in formulas if formula not in found]
        found |= zip(rest, self._queried(rest, part), strict=True)
        return [found[formula] for formula in formulas]

    def _queried(self, formulas: Sequence[Formula], part: _Part) -> list[_Encoded]:
        """Returns each formula's values. Columns of one type that have the same formulas share a query."""
        general = [formula.sql.replace(quote(formula.column), _VALUE) for formula in formulas]
        of_column: dict[str, dict[str, None]] = defaultdict(dict)
        for formula, sql in zip(formulas, general, strict=True):
            of_column[formula.column][sql] = None
        alike: dict[tuple[tuple[str, ...], pa.DataType], list[str]] = defaultdict(list)
        for name, own in of_column.items():
            alike[tuple(own), part.rows.schema.field(name).type].append(name)
        found = {}
        for (sqls, _), names in alike.items():
            columns, start = [part.encoded(name) for name in names], 0
            results = self._stacked(sqls, pa.chunked_array([column.values for column in columns]))
            for name, (values, places) in zip(names, columns, strict=True):
                for sql, result in zip(sqls, results, strict=True):
                    found[name, sql] = _Encoded(result.slice(start, len(values)), places)
                start += len(values)
        return [found[formula.column, sql] for formula, sql in zip(formulas, general, strict=True)]

    def _stacked(self, sqls: Sequence[str], values: pa.ChunkedArray) -> list[pa.Array]:
        stack, selected = pa.table({_VALUE: values}), ", ".join(f"{sql} AS _wap_{n}" for n, sql in enumerate(sqls))
        with tempfile.TemporaryDirectory(prefix="wap-stack-") as folder:
            path = Path(folder, "stack.parquet")
            pq.write_table(stack, path, 2**16, use_dictionary=False, store_decimal_as_integer=True)
            found = self.fetch(Query(f"SELECT {selected} FROM {BATCH}", {BATCH: Files((path,), stack.schema)}))
        return [column.combine_chunks() for column in found.columns]

    def _parts(self) -> Iterator[_Part]:
        if isinstance(self.rows, Pieces):
            yield from map(_Part, self.rows) if self.rows.whole is None else [self._whole]
            return
        for path in self.rows.paths:
            with open_file(path) as file:
                for group in range(file.num_row_groups):  # each is of a bounded size, however long its values are
                    batches = file.iter_batches(rows_at_once(self.rows.schema), [group], use_threads=False)
                    yield from (_Part(pa.table(batch)) for batch in batches)

    @cached_property
    def _whole(self) -> _Part:
        assert isinstance(self.rows, Pieces)
        return _Part(next(iter(self.rows)))


def _each(work: Callable[[T], R], columns: Sequence[T], part: _Part) -> list[R]:
    """Does the work for each column, on every core if they are long."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list((pool.map if len(part.rows) > _ROWS_FOR_THREADS else map)(work, columns))


def _rows_in(path: Location) -> int:
    with open_file(path) as file:
        return int(file.metadata.num_rows)
