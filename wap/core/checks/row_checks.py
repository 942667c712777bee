"""Checks that are one predicate, which gives the count, the failing rows and the quarantine split."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from wap.core.checks.metrics import count, count_apart, present, repeated, when
from wap.core.checks.model import Aggregate, Check, Outcome
from wap.core.checks.scope import Column, Scope
from wap.core.contract.model import Reference, Rule
from wap.core.contract.time_partitions import time_partitions
from wap.core.errors import CheckError, UsageError
from wap.core.model.columns import UNCAST_PREFIX
from wap.core.model.report import Kind
from wap.core.model.words import counted, shown
from wap.core.sql.ambiguity import ambiguity
from wap.core.sql.casts import cast_advice
from wap.core.sql.relations import BATCH
from wap.core.sql.text import all_of, quote
from wap.core.sql.types import a_type, find_field, is_number, is_time

RULE_SHOWN = 500  # characters; the message is stored for every partition


def row_check(
    name: str,
    columns: Sequence[Column],
    failing: str,
    complaint: str,
    among: str = "TRUE",
    *,
    mostly: float = 1,
    unexpected: Aggregate | None = None,
) -> Check:
    """Builds a check on `failing` rows. `unexpected` counts them if the predicate cannot join the main scan."""

    def judge(considered: int, failed: int) -> Outcome:
        passed = considered == 0 or (considered - failed) / considered >= mostly
        allowance = f" (up to {(1 - mostly) * 100:.6g}% may be)" if mostly < 1 else ""
        return Outcome(passed, f"{complaint} in {failed:,} of {counted(considered, 'row')}{allowance}", None, failed)

    failing = when(among, f"({failing})")
    unexpected = unexpected or replace(count(failing), is_mostly_zero=mostly == 1)
    return Check(name, only_name(columns), (count(among), unexpected), judge, failing)


def names(columns: Sequence[Column]) -> str:
    """Names the columns for a message: `a`, or `(a, b)`."""
    joined = ", ".join(column.name for column in columns)
    return joined if len(columns) == 1 else f"({joined})"


def only_name(columns: Sequence[Column]) -> str | None:
    return columns[0].name if len(columns) == 1 else None


def rule_check(scope: Scope, name: str, rule: Rule) -> Check:
    condition, columns = scope.condition(rule.check)
    complaint = f"({textwrap.shorten(rule.check, RULE_SHOWN)}) does not hold"
    # The comparison makes a rule that is no condition at all, such as `amount`, an error instead of a cast.
    failing = f"NOT coalesce({condition} AND TRUE, FALSE)"
    check = row_check(name, columns, failing, complaint, scope.judged, mostly=rule.required_share)
    return replace(check, on_fail=rule.on_fail)


def constraint_checks(scope: Scope, constraints: Sequence[str]) -> Iterator[Check]:
    """Yields checks for the table's constraints, so that one partition is held where the table would refuse all."""
    for sql in constraints:
        with suppress(CheckError):  # such as one on a generated column: the table still enforces it
            check = rule_check(scope, Kind.CONSTRAINT.value, Rule.model_construct(check=sql))
            yield replace(check, kind=Kind.CONSTRAINT)


def period_checks(scope: Scope, partition_by: Sequence[str]) -> Iterator[Check]:
    """Yields checks that each row is in the time partition of its time, which a recipe or a sender could upset."""
    for name in time_partitions(partition_by):
        with suppress(CheckError, UsageError):  # the check of the schema reports a lost or retyped column
            time, period = scope.column(name.source), scope.column(name)
            name.type(time.type)
            outside = f"NOT ({period.sql} <=> {name.sql(time.type, time.sql)})"
            complaint = f"{time.name} is outside the partition's {name.unit}"
            check = row_check(Kind.CONSTRAINT.value, [time], outside, complaint, scope.judged)
            yield replace(check, kind=Kind.CONSTRAINT)


def key_check(scope: Scope, key: Sequence[str], row_key: Sequence[str]) -> Check:
    """Builds the check that `key` has no null, and `row_key` no repeat. A version from before history has no start."""
    columns, is_complete = [scope.column(name) for name in row_key], present([scope.column(name) for name in key])
    copies, is_copy = repeated(scope, columns, is_complete)

    def judge(rows: int, complete: int, duplicates: int) -> Outcome:
        nulls = rows - complete
        faults = [f"{fault} in {n:,}" for fault, n in (("null", nulls), ("repeated", duplicates)) if n]
        message = f"{names(columns)} is {' and '.join(faults) or 'null or repeated in 0'} of {counted(rows, 'row')}"
        return Outcome(not faults, message, None, nulls + duplicates, cause="duplicates" if duplicates else "nulls")

    metrics = (count(), count(is_complete), copies)
    return Check("key", only_name(columns), metrics, judge, f"NOT ({is_complete}) OR ({is_copy})")


def reference_check(scope: Scope, name: str, reference: Reference, own_table: str) -> Check:
    own, others = zip(*reference.pairs(name), strict=True)
    columns = [scope.column(column) for column in own]

    def found_in(table: str, schema: pa.Schema | None, same: Sequence[str] = ()) -> str:
        targets = [_target(c, to, reference.table, schema) for c, to in zip(columns, others, strict=True)]
        equal = [f"_wap_other.{to} = {BATCH}.{column.sql}" for column, to in zip(columns, targets, strict=True)]
        equal += [f"_wap_other.{quote(key)} <=> {BATCH}.{quote(key)}" for key in same]
        return f"EXISTS (SELECT 1 FROM {quote(table)} AS _wap_other WHERE {all_of(equal)})"

    tables: tuple[str, ...]
    if reference.table == own_table:
        # The table's other partitions may be replaced or held, so only the row's own can vouch for it.
        found, tables = found_in(BATCH, None if scope.without_data else scope.schema, scope.partition_by), ()
    else:
        found, tables = found_in(reference.table, scope.published(reference.table)), (reference.table,)
    complaint = f"{names(columns)} is not found in {', '.join(reference.to)}"
    failing, among = f"NOT {found}", present(columns)
    missing = count_apart(scope, when(among, failing), tables)
    check = row_check("references", columns, failing, complaint, among, mostly=reference.mostly, unexpected=missing)
    return replace(check, on_fail=reference.on_fail)


def _target(column: Column, name: str, table: str, schema: pa.Schema | None) -> str:
    if schema is None:
        return quote(name)
    if (target := find_field(schema, name)) is None:
        raise CheckError(f"{table} has no column {name}")
    types = (column.type, target.type)
    if column.type != target.type and not all(map(is_number, types)) and not all(map(is_time, types)):
        raise CheckError(
            f"{column.name} is {a_type(column.type)} and {table}.{name} is {a_type(target.type)}. "
            "Give them one type under columns in the contracts"
        )
    return quote(target.name)


def cast_checks(rejected: Scope, staged: pa.Schema) -> list[Check]:
    """Builds the checks on a batch's rejected rows: one for each column that had to be cast."""
    flags = [name for name in rejected.schema.names if name.startswith(UNCAST_PREFIX)]
    return [_cast_check(rejected, flag, staged.field(int(flag.removeprefix(UNCAST_PREFIX)))) for flag in flags]


def _cast_check(rejected: Scope, flag: str, target: pa.Field) -> Check:
    column = rejected.column(target.name)

    def judge(failed: int, example: object = None) -> Outcome:
        if column.name in rejected.partition_by:
            message = f"{column.name} cannot name a partition in {counted(failed, 'row')}. Mend the source"
            return Outcome(not failed, message, None, failed)
        hidden = column.hidden or column.masked(example) is not example
        such_as = "" if hidden or example is None else f", such as {shown(example)}"
        message = f"{column.name} is not {a_type(target.type)} in {counted(failed, 'row')}{such_as}"
        advice = cast_advice(target.type, None if hidden else example)
        readings = "" if hidden else ambiguity(target.type, example)
        return Outcome(not failed, f"{readings}{message}. {advice}", None, failed)

    # Nested values have no least one, so only the sample shows them.
    examples = () if pa.types.is_nested(column.type) else (Aggregate(f"min({when(flag, column.sql)})"),)
    metrics = (count(flag), *examples)
    return Check("cast", column.name, metrics, judge, flag, cause="format_change", kind=Kind.CAST)
