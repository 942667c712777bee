"""Works out the same SQL for many columns at once, by stacking them into one.

An engine takes as long to plan a cast from text as to run it on 100,000 values. Stacked, it is planned once for a type.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wap.adapters.sources.json_values import PARSED_PREFIX
from wap.adapters.sources.limits import rows_at_once
from wap.adapters.storage.parquet import data_files, open_file, write_partitions
from wap.core.location import Location
from wap.core.sql.relations import BATCH, Files, Query
from wap.core.sql.text import quote

_FEWEST_FORMULAS = 32  # fewer are planned in under a second
_ROWS_PER_FORMULA = 1_000  # a longer table repays its planning, as an engine scans it on every core
_VALUE = "_wap_value"


@dataclass(frozen=True)
class Formula:
    """SQL that reads one column, by its quoted name, and gives a value for each row."""

    column: str
    sql: str


@dataclass(frozen=True)
class Stacker:
    fetch: Callable[[Query], pa.Table]  # must keep the order of the rows
    files: Files

    def pays_for(self, formulas: int) -> bool:
        """Tells whether stacking this many formulas is faster than one query with them all."""
        if any(name.startswith(PARSED_PREFIX) for name in self.files.schema.names):  # such a cast reads two columns
            return False
        return formulas >= _FEWEST_FORMULAS and self._rows() <= formulas * _ROWS_PER_FORMULA

    def counts(self, conditions: Sequence[Formula]) -> list[int]:
        """Counts, for each condition, the rows in which it is true."""
        totals = [0] * len(conditions)
        for _, truths in self._evaluate(conditions):
            totals = [total + truth.true_count for total, truth in zip(totals, truths, strict=True)]
        return totals

    def examples(self, columns: Sequence[str]) -> list[str | None]:
        """Returns one of the first values of each column of text."""
        first = next(self._batches())
        return [pc.min(first[name]).as_py() for name in columns]

    def rewrite(self, added: Mapping[pa.Field, Formula], dropped: Collection[str], folder: Location) -> Files:
        """Writes the same rows in the same order to a folder, with a column for each formula."""
        kept = [field for field in self.files.schema if field.name not in dropped]
        schema = pa.schema([*kept, *added])
        batches = (
            pa.record_batch([*(batch[field.name] for field in kept), *values], names=schema.names).cast(schema)
            for batch, values in self._evaluate(list(added.values()))
        )
        write_partitions(batches, folder, ())
        return Files(tuple(path for path, _ in data_files(folder)), schema)

    def _evaluate(self, formulas: Sequence[Formula]) -> Iterator[tuple[pa.RecordBatch, list[pa.Array]]]:
        """Yields some rows at a time, with the values of each formula in them."""
        alike: dict[tuple[str, pa.DataType], dict[int, str]] = defaultdict(dict)
        for position, formula in enumerate(formulas):
            sql = formula.sql.replace(quote(formula.column), _VALUE)
            alike[sql, self.files.schema.field(formula.column).type][position] = formula.column
        for batch in self._batches():
            values: dict[int, pa.Array] = {}
            for (sql, _), columns in alike.items():
                values |= self._stacked(sql, columns, batch)
            yield batch, [values[position] for position in range(len(formulas))]

    def _stacked(self, sql: str, columns: Mapping[int, str], batch: pa.RecordBatch) -> dict[int, pa.Array]:
        stack = pa.table({_VALUE: pa.chunked_array([batch[name] for name in columns.values()])})
        with tempfile.TemporaryDirectory(prefix="wap-stack-") as folder:
            pq.write_table(stack, path := Path(folder, "stack.parquet"), store_decimal_as_integer=True)
            values = self.fetch(Query(f"SELECT {sql} FROM {BATCH}", {BATCH: Files((path,), stack.schema)})).column(0)
        rows = len(batch)
        return {position: values.slice(n * rows, rows).combine_chunks() for n, position in enumerate(columns)}

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for path in self.files.paths:
            with open_file(path) as file:
                for group in range(file.num_row_groups):  # each is of a bounded size, however long its values are
                    yield from file.iter_batches(rows_at_once(self.files.schema), [group], use_threads=False)

    def _rows(self) -> int:
        rows = 0
        for path in self.files.paths:
            with open_file(path) as file:
                rows += file.metadata.num_rows
        return rows
