"""Drafts the contract's partition column, types, key, rules and sensitive columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations

from pyarrow import types as kinds

from wap.core import column_names as names
from wap.core.checks.metrics import count, frequencies, present, repeated
from wap.core.checks.model import Aggregate
from wap.core.checks.scope import Column, Scope
from wap.core.contract.model import Contract
from wap.core.model.partition import MAX_PARTITIONS
from wap.core.sql.text import matches
from wap.core.sql.types import is_number, is_time, parse_type, type_name
from wap.features.onboarding.suggest.draft import Addition
from wap.features.onboarding.suggest.survey import ENOUGH_ROWS, Facts, Measure

_ROWS_PER_DAY = 10  # on average; with fewer, a date describes each row and is not the day that it was sent
_MOST_RULES = 10  # a person should read each one


def day_column(scope: Scope, measure: Measure) -> str | None:
    """Returns the column to partition by: the one column of whole days that is named as one, or else the only one."""
    columns = [c for c in map(scope.column, scope.schema.names) if not c.hidden and not names.is_personal(c.name)]
    tests = {column: count(test) for column in columns if (test := _is_whole_day(column))}
    found = measure([count(), *tests.values()])
    (rows,) = found[count()]
    days = {c: Aggregate("count(*)", frequencies(scope, [c], "TRUE")) for c, n in tests.items() if found[n] == [rows]}
    found = measure(days.values())
    sizes = {column.name: found[metric][0] for column, metric in days.items() if found[metric][0] <= MAX_PARTITIONS}
    evident = list(filter(names.is_day, sizes)) or [name for name in sizes if rows >= _ROWS_PER_DAY * sizes[name]]
    return evident[0] if len(evident) == 1 else None


def _is_whole_day(column: Column) -> str | None:
    if kinds.is_timestamp(column.type):
        return f"{column.sql} = date_trunc('DAY', {column.sql})"
    if kinds.is_string(column.type):
        return matches(column.sql, r"\A\d{4}-\d\d-\d\d\z")
    return present([column]) if kinds.is_date(column.type) else None


def types(columns: Sequence[Facts], stated: Contract) -> Iterator[Addition]:
    listed, found = {name.lower() for name in stated.columns}, {}
    for column in (facts.column for facts in columns if facts.column.name.lower() not in listed):
        with suppress(ValueError):  # a type that a contract cannot state, such as a list of nothing but nulls
            if parse_type(type_name(column.type)) == column.type:
                found[column.name] = type_name(column.type)
    empty = [facts.column.name for facts in columns if facts.column.name in found and not any(facts.values)]
    doubt = f" Check those that had no values: {', '.join(empty)}." if empty else ""
    if found:
        yield Addition("columns", found, f"The types that the data has.{doubt}")


def sensitive(columns: Sequence[Facts], scope: Scope) -> Iterator[Addition]:
    found = [f.column.name for f in columns if f.is_sensitive and not f.column.hidden]
    if found := [name for name in found if name not in scope.partition_by]:
        yield Addition("sensitive", found, f"Personal, going by the name or the values: {', '.join(found)}.")


def key(columns: Sequence[Facts], table: str, scope: Scope, measure: Measure) -> Iterator[Addition]:
    """Yields a key, if a column is named as an identifier and is unique in each partition."""
    for facts in sorted(columns, key=lambda facts: not names.is_own_identifier(facts.column.name, table)):
        column, chances_to_repeat = facts.column, sum(facts.rows) - len(facts.rows)
        plausible = names.is_own_identifier(column.name, table) or (
            names.is_identifier(column.name) and chances_to_repeat >= ENOUGH_ROWS
        )
        exact = kinds.is_integer(column.type) or kinds.is_decimal(column.type) or kinds.is_string(column.type)
        if plausible and exact and facts.values == facts.rows and column.name not in scope.partition_by:
            copies, _ = repeated(scope, [column], present([column]))
            if not any(measure([copies])[copies]):
                comment = "Named as an identifier, never null, and unique in each partition."
                yield Addition("key", [column.name], comment)
                return


def rules(columns: Sequence[Facts], stated: Contract, measure: Measure) -> Iterator[Addition]:
    """Yields rules for pairs of columns whose names suggest an order that all rows keep."""
    ordered = [facts.column for facts in columns if is_number(facts.column.type) or is_time(facts.column.type)]
    pairs = {
        (a, b): (count(present([a, b])), count(f"{a.sql} > {b.sql}"))
        for a, b in permutations(ordered, 2)
        if a.type == b.type and names.are_in_order(a.name, b.name, times=is_time(a.type))
    }
    found = measure(metric for metrics in pairs.values() for metric in metrics)
    drafted: dict[str, object] = {}
    for (a, b), (compared, reversed_) in pairs.items():
        name = f"{names.snake_case(b.name)}_not_{'before' if is_time(a.type) else 'below'}_{names.snake_case(a.name)}"
        check = f"{a.sql} IS NULL OR {b.sql} IS NULL OR {b.sql} >= {a.sql}"
        if any(found[compared]) and not any(found[reversed_]) and name not in stated.rules:
            drafted[name] = check if sum(found[compared]) >= ENOUGH_ROWS else {"check": check, "on_fail": "warn"}
    if drafted:
        comment = "Orders that the names suggest, and all rows keep."
        yield Addition("rules", dict([*drafted.items()][:_MOST_RULES]), comment)
