"""Lists the columns that a contract and its suites name, and tells a slip of the fingers from another column."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
from rapidfuzz.distance import OSA
from sqlglot import exp

from wap.core.checks.plan import stated_checks
from wap.core.checks.scope import Column, Scope
from wap.core.contract.documents import Place
from wap.core.contract.project import ResolvedContract
from wap.core.contract.time_partitions import source_columns
from wap.core.errors import CheckError, UsageError
from wap.core.model.report import Kind
from wap.core.sql.types import find_field, is_list
from wap.core.sql.user_sql import parse_expression

_SHORT = 3  # letters; most names of this length are one letter away from another real one, as uid is from id


@dataclass(frozen=True)
class NamedColumn:
    name: str  # with dots for a struct's field
    table: str
    place: Place | str  # in the contract, or in words for a suite or a file of checks


@dataclass(frozen=True)
class _NotingScope(Scope):
    asked: list[str] = field(default_factory=list)

    def column(self, name: str) -> Column:
        self.asked.append(name)
        return super().column(name)


def named_columns(resolved: ResolvedContract, scope: Scope) -> Iterator[NamedColumn]:
    """Yields each use of a column. `scope` is one without data."""
    contract, own = resolved.contract, resolved.table

    def named(names: Iterable[str], *place: str, table: str = own) -> Iterator[NamedColumn]:
        return (NamedColumn(name, table, place) for name in dict.fromkeys(names))

    yield from named(source_columns(contract.partition_by), "partition_by")
    for key in ("key", "sensitive", "keep"):
        yield from named(getattr(contract, key), key)
    for key in ("freshness", "impute"):
        yield from (NamedColumn(name, own, (key, name)) for name in getattr(contract, key))
    yield from named(contract.anomalies.columns, "anomalies", "columns")
    yield from named(contract.anomalies.ignore, "anomalies", "ignore")
    for name, rule in contract.rules.items():
        yield from named(_read_by(rule.check), "rules", name)
    for name, reference in contract.references.items():
        columns, targets = zip(*reference.pairs(name), strict=True)
        yield from named(columns, "references", name)
        yield from named(targets, "references", name, table=reference.table)
    for name, entry in contract.reconcile.items():
        yield from named(_read_by(entry.this), "reconcile", name, "this")
        yield from named(_read_by(entry.that), "reconcile", name, "that", table=entry.table)
        for table in (own, entry.table):
            yield from named(entry.by, "reconcile", name, "by", table=table)
    if changes := contract.changes:
        yield from named(changes.order_by, "changes", "order_by")
        yield from named(changes.left_out, "changes", "except")
        yield from named(_read_by(changes.delete_when) if changes.delete_when else (), "changes", "delete_when")
    for check in (each for each in stated_checks(resolved) if each.kind in (Kind.EXPECTATION, Kind.PYTHON)):
        noting = _NotingScope(**vars(scope))
        with suppress(CheckError, UsageError):  # validation reports it
            check.build(noting)
        yield from (NamedColumn(name, own, check.place) for name in dict.fromkeys(noting.asked))


def _read_by(sql: str) -> list[str]:
    columns = parse_expression(sql).find_all(exp.Column, bfs=False)
    return [".".join(part.name for part in column.parts) for column in columns if not column.is_star]


def first_unknown(name: str, schema: pa.Schema) -> tuple[str, list[str]] | None:
    """Returns the first part of a dotted name that the schema lacks, with the names that it has there."""
    if find_field(schema, name):
        return None
    fields: pa.Schema | pa.StructType = schema
    for part in name.replace("`", "").replace("[]", "").split("."):
        if (found := find_field(fields, part)) is None:
            return name if fields is schema and "." not in name else part, [each.name for each in fields]
        type_ = found.type
        while is_list(type_):
            type_ = type_.value_type
        if not pa.types.is_struct(type_):  # a map or a text may have any key
            return None
        fields = type_
    return None


def is_slip(written: str, known: str) -> bool:
    """Tells whether a name is one keystroke from a known one, in a way that two real columns rarely are."""
    one, other = written.lower(), known.lower()
    if OSA.distance(one, other, score_cutoff=1) != 1:
        return False
    if _without_marks(one) == _without_marks(other):  # line1 and line2, or pos_x and pos_y
        return False
    if sorted(one) == sorted(other) or re.sub(r"(.)\1", r"\1", one) == other:  # letters swapped, or one doubled
        return True
    return max(len(one), len(other)) > _SHORT and one[0] == other[0]  # date and rate are both words


def _without_marks(name: str) -> str:
    return re.sub(r"\d|(?<![^\W\d_])[^\W\d_](?![^\W\d_])", "", name)
