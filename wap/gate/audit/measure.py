"""Measures every metric of every partition, in one grouped query for each source of rows."""

import logging
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import pyarrow as pa

from wap.core.checks.merging import Repeats
from wap.core.checks.model import (
    NO_ROWS,
    Aggregate,
    Comparison,
    Example,
    Examples,
    GxMetric,
    Metric,
    PythonMetric,
    column_bands,
)
from wap.core.checks.reconcile import Compared, comparison_query
from wap.core.checks.scope import Scope
from wap.core.errors import CheckError, QueryError, Unsupported
from wap.core.model.batch import Rows
from wap.core.model.partition import PartitionKey, grouped
from wap.core.sql.relations import BATCH, WRITTEN_ORDER, Query, Table
from wap.core.sql.text import quote_all
from wap.core.sql.values import python_rows, python_values
from wap.gate.audit.distinct_values import from_distinct_values
from wap.gate.audit.footers import from_footers
from wap.gate.context import TableContext
from wap.gate.state.compare import keys_in
from wap.gate.state.dependencies import corresponds

log = logging.getLogger(__name__)
Measured = dict[PartitionKey, dict[Metric, Any]]
_SEARCH_QUERIES = 128  # spent on finding which partitions make a query fail; enough for about ten of a year's
_EXAMPLES, _EXAMPLES_FETCHED = 3, 100  # of a query's rows; the first of up to 100 are the same on both engines


@dataclass(frozen=True)
class Scanner:
    """Measures metrics on some rows. `published` opens the other tables that a metric reads."""

    ctx: TableContext
    rows: Rows
    scope: Scope
    published: Callable[[str], Table]

    def query(self, sql: str, keys: Iterable[PartitionKey], tables: Iterable[str] = ()) -> Query:
        return Query(sql, {BATCH: self.rows.relation(keys), **{table: self.published(table) for table in tables}})

    def of(self, rows: Rows) -> "Scanner":
        return Scanner(self.ctx, rows, self.scope, self.published)

    def rows_read(self, metric: Metric, keys: Sequence[PartitionKey]) -> int:
        return sum(map(self.rows.rows, keys))

    def rows_sampled(self, keys: Sequence[PartitionKey]) -> int:
        return sum(map(self.rows.rows, keys))

    def groups(self, keys: Iterable[PartitionKey]) -> Iterator[list[PartitionKey]]:
        """Yields the partitions that have rows, as many at a time as the engine takes."""
        counts = ((key, rows) for key in keys if (rows := self.rows.rows(key)))
        return grouped(counts, self.ctx.engine.rows_per_scan)

    def measure(self, metrics: Iterable[Metric], keys: Sequence[PartitionKey]) -> Measured:
        asked = list(metrics)
        wanted = list(dict.fromkeys([*asked, *(each.counted for each in asked if isinstance(each, Examples))]))
        aggregates = [metric for metric in wanted if isinstance(metric, Aggregate)]
        delegated = [metric for metric in wanted if isinstance(metric, GxMetric)]
        functions = [metric for metric in wanted if isinstance(metric, PythonMetric)]
        examples = [metric for metric in wanted if isinstance(metric, Examples)]
        first = list(dict.fromkeys(metric.screen or metric for metric in aggregates))
        empty: dict[Metric, Any] = {metric: metric.empty for metric in (*aggregates, *first)}
        empty |= dict.fromkeys(delegated, CheckError("there are no rows to run it on"))
        empty |= dict.fromkeys(functions, NO_ROWS)
        empty |= dict.fromkeys(examples, ())
        measured, done = {key: dict(empty) for key in keys}, 0
        for group in self.groups(keys) if wanted else ():
            log.info("Scanning partitions %d to %d of %d", done + 1, done := done + len(group), len(keys))
            known = from_footers(self.rows, self.scope, first, group)
            known |= from_distinct_values(self.ctx.engine, self.rows, [m for m in first if m not in known], group)
            for metric, values in known.items():
                for key, value in zip(group, values, strict=True):
                    measured[key][metric] = value
            hashed = [metric for metric in first if _is_hashable(metric)]
            self._by_source([each for each in first if each not in known and each not in hashed], group, measured)
            for metric in hashed:
                if suspect := self._colliding(metric, group):
                    self._isolating([metric], suspect, measured)
            for metric in aggregates:
                if metric.screen and (suspect := [key for key in group if measured[key][metric.screen] != 0]):
                    self._isolating([metric], suspect, measured)
            for key in group if delegated else ():
                log.info("Running Great Expectations on %s", key)
                measured[key].update(self._delegate(delegated, key))
            for key in group if functions else ():
                log.info("Running Python checks on %s", key)
                measured[key].update(self._call(functions, key))
            for each, key in product(examples, group):
                if isinstance(found := measured[key][each.counted], int) and found:
                    measured[key][each] = self._examples(each.counted, key)
        for comparison in (metric for metric in wanted if isinstance(metric, Comparison)):
            log.info("Comparing with %s", comparison.table)
            for group in filter(None, [*self.groups(keys), [key for key in keys if not self.rows.rows(key)]]):
                self._isolating([comparison], group, measured)
        return measured

    def _colliding(self, metric: Aggregate, keys: list[PartitionKey]) -> list[PartitionKey]:
        """Returns the partitions that may have repeats, by a hash of their values. The others have none."""
        how = metric.merges
        assert isinstance(how, Repeats)
        sql = f"SELECT {self.scope.with_keys(*(each.sql for each in how.columns))} FROM {BATCH} WHERE {how.where}"
        sizes = len(self.scope.partition_by), len(how.columns), max(map(self.rows.rows, keys))
        try:
            found = self.ctx.engine.colliding(self.query(sql, keys), *sizes)
        except QueryError:  # the exact query tells which partition has the fault
            return keys
        if found is None or (len(found) and not self.scope.partition_by):
            return keys
        suspect = set(keys_of(found.rename_columns([*self.scope.partition_by]), self.rows) if len(found) else ())
        return [key for key in keys if key in suspect]

    def _by_source(self, metrics: list[Aggregate], keys: list[PartitionKey], measured: Measured) -> None:
        bands = column_bands(self.rows.schema.names)
        sharing: dict[tuple[str, bool, int], list[Aggregate]] = defaultdict(list)
        for metric in metrics:
            sharing[metric.source, metric.alone, metric.band(bands)].append(metric)
        for (_, alone, _), together in sharing.items():
            for some in ([key] for key in keys) if alone else [keys]:
                self._isolating(together, some, measured)

    def _isolating(self, metrics: list[Any], keys: list[PartitionKey], measured: Measured) -> None:
        """Halves a query that fails, so that the fault stays with the metric and the partitions that have it."""
        waiting, searches = deque([(metrics, keys)]), dict.fromkeys(metrics, _SEARCH_QUERIES)
        while waiting:
            metrics, keys = waiting.popleft()
            try:
                if isinstance(metrics[0], Comparison):
                    self._compare(metrics[0], keys, measured)
                else:
                    self._scan(metrics, keys, measured)
            except QueryError as error:
                if len(metrics) > 1:
                    waiting += [(half, keys) for half in _halves(metrics)]
                elif error.on_values and len(keys) > 1 and searches[metrics[0]] > 0:
                    searches[metrics[0]] -= 2
                    waiting += [(metrics, half) for half in _halves(keys)]
                else:
                    is_sensitive = isinstance(metrics[0], Comparison) and metrics[0].is_sensitive
                    fault = self._without_values(error, is_sensitive) if error.on_values else error
                    if error.on_values and len(keys) > 1:
                        fault = CheckError(f"{fault} (somewhere from {keys[0]} to {keys[-1]})")
                    for key in keys:
                        measured[key][metrics[0]] = fault

    def _scan(self, metrics: list[Aggregate], keys: list[PartitionKey], measured: Measured) -> None:
        source, values = metrics[0].source, [f"{metric.sql} AS _wap_{i}" for i, metric in enumerate(metrics)]
        grouped = self.scope.partition_by and not metrics[0].alone
        if grouped:
            sql = f"SELECT {self.scope.with_keys(*values)} FROM {source} GROUP BY {self.scope.with_keys()}"
        else:
            sql = f"SELECT {', '.join(values)} FROM {source}"
        result = self.ctx.engine.fetch(self.query(sql, keys, metrics[0].tables))
        found, wanted = keys_of(result, self.rows) if grouped else keys, set(keys)
        for metric, column in zip(metrics, result.columns[-len(metrics) :], strict=True):
            for key, value in zip(found, python_values(column), strict=True):
                if value is not None and key in wanted:
                    is_wild = isinstance(value, str) and pa.types.is_temporal(column.type)
                    measured[key][metric] = CheckError("a time is outside the years 1 to 9999") if is_wild else value

    def _compare(self, metric: Comparison, keys: list[PartitionKey], measured: Measured) -> None:
        schema, columns, has_rows = self.rows.schema, self.rows.partition_by, bool(self.rows.rows(keys[0]))
        values = [[key.values(schema)[name] for name in columns] for key in keys]
        tables = {metric.table: self.published(metric.table)} | ({BATCH: self.rows.relation(keys)} if has_rows else {})
        result = self.ctx.engine.fetch(Query(comparison_query(metric, values, has_rows=has_rows), tables))
        named = result.rename_columns([*columns, *result.column_names[len(columns) :]])
        groups, signalled = defaultdict(list), self.scope.of_table(metric.table).signalled
        for key, row in zip(keys_of(named, self.rows), python_rows(result), strict=True):
            groups[key].append(row)
        for key in keys:
            has_any = any(row["_wap_in_that"] for row in groups[key])
            is_signalled = has_any or any(corresponds(key, each) is not False for each in signalled)
            measured[key][metric] = Compared(groups[key], is_signalled)

    def _examples(self, counted: Aggregate, key: PartitionKey) -> Sequence[Example]:
        query = self.query(f"SELECT * FROM {counted.source} LIMIT {_EXAMPLES_FETCHED}", [key], counted.tables)
        try:
            rows = self.ctx.engine.fetch(query)
        except (QueryError, Unsupported):  # counting the rows did not need their values
            return []
        # The engines make up different names for a column that has none.
        names = [n if re.fullmatch(r"(?!_wap_)\w+", n) else f"column {i}" for i, n in enumerate(rows.column_names, 1)]
        found = [list(zip(names, row, strict=True)) for row in zip(*map(python_values, rows.columns), strict=True)]
        return sorted(found, key=str)[:_EXAMPLES]

    def _call(self, metrics: list[PythonMetric], key: PartitionKey) -> Iterator[tuple[Metric, Any]]:
        """Runs functions on a partition, which is fetched once for all of them."""
        schema = pa.schema([field for field in self.rows.schema if any(field.name in m.columns for m in metrics)])
        sql = f"SELECT {', '.join(quote_all(schema.names))} FROM {BATCH} ORDER BY {WRITTEN_ORDER}"
        rows = self.ctx.engine.fetch(self.query(sql, [key])).rename_columns(schema.names).cast(schema)
        for metric in metrics:
            try:
                yield metric, metric.run(rows.select(metric.columns))
            except CheckError as error:
                yield metric, error

    def _delegate(self, metrics: list[GxMetric], key: PartitionKey) -> Iterator[tuple[Metric, Any]]:
        rows = self.rows.relation([key])
        for metric in metrics:
            try:
                yield metric, self.ctx.gx.run(metric, rows)
            except CheckError as error:
                yield metric, self._without_values(error)

    def _without_values(self, error: CheckError, is_sensitive: bool = False) -> CheckError:
        if self.scope.hidden or is_sensitive:
            return CheckError(
                "it failed on a value; the engine's words are left out, as they may quote a sensitive one"
            )
        return error


def keys_of(result: pa.Table, rows: Rows) -> list[PartitionKey]:
    """Returns the partition of each row of a result."""
    return keys_in(result, rows.schema, rows.partition_by)


def _is_hashable(metric: Aggregate) -> bool:
    """Tells whether a metric counts the repeats of values that are equal only where their bits are."""
    types = [column.type for column in metric.merges.columns] if isinstance(metric.merges, Repeats) else []
    return bool(types) and not any(pa.types.is_nested(type_) or pa.types.is_floating(type_) for type_ in types)


def _halves(items: list[Any]) -> list[list[Any]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]]
