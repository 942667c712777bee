"""The metrics that checks share. Only fixed-width aggregates go into the main scan, which keeps it fast on Spark."""

from collections.abc import Sequence

from pyarrow import types as kinds

from wap.core.checks.merging import EXTREMES, SUM, Fold, Repeats, pooled, pooled_deviation
from wap.core.checks.model import Aggregate
from wap.core.checks.scope import Column, Scope
from wap.core.sql.relations import BATCH
from wap.core.sql.text import all_of

VALUE, COUNT = "_wap_value", "_wap_count"


def when(condition: str, value: str) -> str:
    return value if condition == "TRUE" else f"CASE WHEN {condition} THEN {value} END"


def count(condition: str = "TRUE", source: str = BATCH) -> Aggregate:
    sql = "count(*)" if condition == "TRUE" else f"count_if({condition})"
    return Aggregate(sql, source, empty=0, merges=SUM if source == BATCH else None)


def extreme(end: str, value: str, source: str = BATCH) -> Aggregate:
    """Returns the metric for the least or the greatest value. `end` is min or max."""
    return Aggregate(f"{end}({value})", source, merges=EXTREMES[end])


def count_apart(scope: Scope, condition: str, tables: tuple[str, ...] = ()) -> Aggregate:
    """Counts the rows that meet a condition with a window or a subquery, which cannot stand inside an aggregate.

    A condition that reads other `tables` must not also read the partition's other rows.
    """
    flags = f"(SELECT {scope.with_keys(f'{condition} AS _wap_flag')} FROM {BATCH})"
    return Aggregate("count_if(_wap_flag)", flags, empty=0, tables=tables, merges=SUM if tables else None)


def present(columns: Sequence[Column]) -> str:
    """Returns the condition that none of the columns is null."""
    return all_of(f"{column.sql} IS NOT NULL" for column in columns)


def frequencies(scope: Scope, columns: Sequence[Column], where: str) -> str:
    """Returns a query with a row for each distinct combination: its first column as VALUE, and its rows as COUNT."""
    selected = scope.with_keys(f"{columns[0].sql} AS {VALUE}", f"count(*) AS {COUNT}")
    groups = scope.with_keys(*(column.sql for column in columns))
    return f"(SELECT {selected} FROM {BATCH} WHERE {where} GROUP BY {groups})"


def repeated(scope: Scope, columns: Sequence[Column], where: str) -> tuple[Aggregate, str]:
    """Returns the count of rows that share their values, every copy included, and the condition that finds them."""
    copies, screen = f"sum(IF({COUNT} > 1, {COUNT}, 0))", _surplus_by_bitmap(scope, columns, where)
    merges = Repeats(tuple(columns), where, lambda also: repeated(scope, columns, all_of([where, also]))[0])
    total = Aggregate(copies, frequencies(scope, columns, where), empty=0, screen=screen, merges=merges)
    return total, f"({where}) AND count_if({where}) {scope.over(*(column.sql for column in columns))} > 1"


def _surplus_by_bitmap(scope: Scope, columns: Sequence[Column], where: str) -> Aggregate | None:
    """Counts rows less distinct values. Up to 64 neighbouring ids share a group, which shrinks the shuffle."""
    if len(columns) > 1 or not kinds.is_integer(columns[0].type):
        return None
    number = f"CAST({columns[0].sql} AS BIGINT)"
    surplus = f"count(*) - bit_count(bit_or(shiftleft(1L, CAST({number} % 64 AS INT)))) AS {COUNT}"
    groups = scope.with_keys(f"shiftright({number}, 6)")
    source = f"(SELECT {scope.with_keys(surplus)} FROM {BATCH} WHERE {where} GROUP BY {groups})"
    return Aggregate(f"sum({COUNT})", source, empty=0)


def at_rank(scope: Scope, column: Column, where: str, rank: str) -> Aggregate:
    """Finds the exact value at a rank from 1, which may use `_wap_total`. Unlike a percentile, it can spill to disk."""
    usable = all_of([where, present([column]), f"NOT isnan({column.as_double})"])
    totals = f"sum({COUNT}) {scope.over(order=VALUE)} AS _wap_up_to, sum({COUNT}) {scope.over()} AS _wap_total"
    ranked = f"(SELECT *, {totals} FROM {frequencies(scope, [column], usable)})"
    return Aggregate(f"min(CASE WHEN _wap_up_to >= {rank} THEN CAST({VALUE} AS DOUBLE) END)", ranked)


def finite(value: str) -> str:
    """Returns SQL that turns NaN and the infinities into null."""
    return when(f"abs({value}) < CAST('inf' AS DOUBLE)", value)


def deviation(value: str) -> Aggregate:
    """Returns the standard deviation. It is made NaN if a value is not finite, as the engines would disagree there."""
    counts = (count(f"({each}) IS NOT NULL") for each in (value, finite(value)))
    moments = (Aggregate(f"{name}({finite(value)})") for name in ("avg", "stddev_samp"))
    sql = f"(stddev_samp({finite(value)}) + 0 * avg({value}))"
    return Aggregate(sql, merges=Fold(pooled, (*counts, *moments), pooled_deviation))
