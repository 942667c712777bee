"""Lists what can be wrong with a row, in the columns that a query reads."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import pyarrow as pa
from pyarrow import types as kinds
from sqlglot import exp

from wap.core.checks.metrics import present, repeated
from wap.core.checks.model import Aggregate
from wap.core.checks.plan import plan_checks
from wap.core.checks.row_checks import names, only_name, reference_check
from wap.core.checks.scope import Column, Scope
from wap.core.contract.model import Contract, Reference
from wap.core.contract.project import ResolvedContract
from wap.core.errors import CheckError
from wap.core.model.report import Kind
from wap.core.sql.parser import parse
from wap.core.sql.relations import FILE_NAME
from wap.core.sql.text import all_of, any_of, matches
from wap.core.sql.types import type_name
from wap.features.reading.quality.dimensions import Dimension, dimension_of

_PLACEHOLDERS = ("", "-", "?", "n/a", "#n/a", "null", "nan", "\\n", "undefined")  # not NA or None, which can be values
_GARBLED = "[\ufffd\\x00-\\x08]|Ã[\x80-\xbf]|â€"  # a lost character, or UTF-8 that was read as Latin-1


@dataclass(frozen=True)
class Doubt:
    """One way in which a row can be wrong."""

    dimension: Dimension
    column: str | None
    failing: str  # true for each doubtful row
    complaint: str
    tables: frozenset[str] = frozenset()  # that `failing` looks into
    screen: Aggregate | None = None  # a cheaper count; where it is 0, no row is doubtful


def doubts_about(resolved: ResolvedContract, scope: Scope, columns: Sequence[str]) -> list[Doubt]:
    """Returns one doubt for each dimension and column that can be measured."""
    found: dict[tuple[Dimension, str | None], list[Doubt]] = defaultdict(list)
    own = []
    for name in columns:
        with suppress(CheckError):  # a map's entry is written as a field is
            own.append(scope.column(name))
    stated = [*_of_rules(resolved.contract, scope), *_of_checks(resolved, scope)]
    for doubt in (*(doubt for column in own for doubt in _of_values(column)), *stated):
        if doubt.column in {column.name for column in own}:
            found[doubt.dimension, doubt.column].append(doubt)
    for doubt in _of_repeats(resolved.contract, scope):
        found[doubt.dimension, doubt.column].append(doubt)
    return [
        replace(
            some[0],
            failing=any_of(each.failing for each in some),
            complaint=" or ".join(dict.fromkeys(each.complaint for each in some)),
            tables=frozenset(table for each in some for table in each.tables),
            screen=None if some[1:] else some[0].screen,
        )
        for some in found.values()
    ]


def unmatched(scope: Scope, own_table: str, pairs: Sequence[tuple[str, str]], other: str) -> Iterator[Doubt]:
    """Yields the doubt that a join finds no partner for a row. It treats the join as a reference, declared or not."""
    reference = Reference(to=tuple(f"{other}.{theirs}" for _, theirs in pairs))
    with suppress(CheckError):  # the two differ in type
        check = reference_check(scope, ", ".join(mine for mine, _ in pairs), reference, own_table)
        columns = [scope.column(mine) for mine, _ in pairs]
        complaint = f"{names(columns)} is not found in {other}"
        yield Doubt(Dimension.CONSISTENCY, columns[0].name, str(check.failing), complaint, frozenset(check.tables))


def missing(column: Column) -> str:
    """Returns the SQL condition that a value is null or NaN."""
    return any_of([f"{column.sql} IS NULL", *[f"isnan({column.sql})"] * kinds.is_floating(column.type)])


def _of_values(column: Column) -> Iterator[Doubt]:
    yield Doubt(Dimension.COMPLETENESS, column.name, missing(column), f"{column.name} is missing")
    if column.type == pa.string():
        # One pattern, which DuckDB matches once for each value in a file's dictionary.
        unreadable = matches(column.sql, rf"\A *(?i:{'|'.join(map(re.escape, _PLACEHOLDERS))}) *\z|{_GARBLED}")
        yield Doubt(Dimension.INTERPRETABILITY, column.name, unreadable, f"{column.name} is a placeholder or garbled")
    if kinds.is_floating(column.type):
        infinite = f"abs({column.sql}) = CAST('inf' AS DOUBLE)"
        yield Doubt(Dimension.ACCURACY, column.name, infinite, f"{column.name} is infinite")


def _of_repeats(contract: Contract, scope: Scope) -> Iterator[Doubt]:
    """Yields the doubt about each copy after the first, which weighs on the answer whichever columns it reads."""
    plain = [scope.column(field.name) for field in scope.schema if "map<" not in type_name(field.type)]
    with suppress(CheckError):
        key = [scope.column(name) for name in contract.row_key]
        if plain and (key or len(plain) == len(scope.schema)):
            copy = f"row_number() {scope.over(*(c.sql for c in key or plain), order=', '.join(c.sql for c in plain))}"
            complaint = f"{names(key)} is a repeat" if key else "the whole row is a repeat"
            failing, (copies, _) = all_of([present(key), f"{copy} > 1"]), repeated(scope, key or plain, present(key))
            yield Doubt(Dimension.UNIQUENESS, only_name(key), failing, complaint, screen=copies.screen or copies)


def _of_rules(contract: Contract, scope: Scope) -> Iterator[Doubt]:
    """Yields the doubts of the contract's rules. A rule that is null for want of a value is left to completeness."""
    for name, rule in contract.rules.items():
        with suppress(CheckError):
            condition, columns = scope.condition(rule.check)
            if condition == _later(scope).condition(rule.check)[0]:
                yield from _about(Kind.RULE, name, columns, f"NOT {condition}")


def _of_checks(resolved: ResolvedContract, scope: Scope) -> Iterator[Doubt]:
    resolved = replace(resolved, contract=resolved.contract.model_copy(update={"rules": {}, "key": ()}), code=())
    for check, later in zip(plan_checks(resolved, scope), plan_checks(resolved, _later(scope)), strict=True):
        if check.failing and check.failing == later.failing and FILE_NAME not in check.failing:
            with suppress(CheckError):
                columns = [scope.column(check.column)] if check.column else _read_by(check.failing, scope)
                yield from _about(check.kind, check.name, columns, check.failing, frozenset(check.tables))


def _later(scope: Scope) -> Scope:
    """Returns the scope at a later time. That shows up checks that read the clock, which old rows would all fail."""
    return replace(scope, now=scope.now + timedelta(days=400))


def _read_by(failing: str, scope: Scope) -> list[Column]:
    read = {column.name.lower() for column in parse(f"SELECT {failing}").find_all(exp.Column)}
    unpartitioned = (name for name in scope.schema.names if name not in scope.partition_by)
    return [scope.column(name) for name in unpartitioned if name.lower() in read]


def _about(
    kind: Kind, check: str, columns: Sequence[Column], failing: str, tables: frozenset[str] = frozenset()
) -> Iterator[Doubt]:
    if (dimension := dimension_of(kind, check, only_name(columns))) is not Dimension.COMPLETENESS:
        for column in columns:
            condition = all_of([present([column]), failing])
            yield Doubt(dimension, column.name, condition, f"{column.name} fails {check}", tables)
