"""Carries over quality rules: those of the standard's library, those in SQL, and those for Great Expectations."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from pyarrow import types as kinds

from wap.core.contract.documents import parse_yaml
from wap.core.errors import UsageError
from wap.core.sql.relations import BATCH
from wap.core.sql.text import all_of, any_of, is_in, matches
from wap.features.onboarding.odcs.draft import Draft, Property
from wap.features.onboarding.odcs.fields import Part, Uncarried
from wap.features.onboarding.odcs.operators import OPERATORS, Limits
from wap.features.onboarding.odcs.queries import unexpected_rows_query, with_batch
from wap.features.onboarding.odcs.types import java_regex, typed

_WARNS = {
    **dict.fromkeys(("info", "warn", "warning", "low", "minor"), True),
    **dict.fromkeys(("error", "critical", "fatal", "blocker", "high", "major"), False),
}


@dataclass(frozen=True)
class _Rule:
    draft: Draft
    part: Part
    owner: Property | None
    warn: bool

    @property
    def subject(self) -> Property:
        if self.owner is None:
            raise Uncarried("this metric belongs on a property")
        return self.owner

    @property
    def percent(self) -> bool:
        if (unit := self.part.get("unit", str, "rows")) not in ("rows", "percent"):
            raise Uncarried("its unit must be rows or percent")
        return bool(unit == "percent")

    def argument(self, key: str, kind: type) -> Any:
        """Takes one of the rule's arguments. 3.1 keeps them under `arguments`, and 3.0 beside the rule's name."""
        holder = self.part.part("arguments") if key in self.part.part("arguments") else self.part
        holder.take(key)
        return holder.get(key, kind)

    def expect(self, type_: str, **kwargs: Any) -> None:
        self.draft.expect(self.part, type_, kwargs, warn=self.warn)

    def query(self, sql: str) -> None:
        self.expect("unexpected_rows_expectation", unexpected_rows_query=with_batch(sql))

    def compare(self, limits: Limits, found: str, total: str = "count(*)", source: str = BATCH) -> None:
        # Multiplied out, so that a share at its limit is not rounded past it.
        holds = limits.sql("found * 100", " * total") if self.percent else limits.sql("found")
        self.query(f"SELECT 1 FROM (SELECT {found} AS found, {total} AS total FROM {source}) WHERE NOT ({holds})")


def carry_quality(draft: Draft) -> None:
    for owner, holder in [*((subject, subject.part) for subject in draft.properties), (None, draft.part)]:
        for part in holder.parts("quality"):
            with part.carrying():
                severity = _WARNS.get(part.get("severity", str, "error").lower())
                type_ = part.get("type", str) or ("sql" if "query" in part else "library")
                if type_ not in _TYPES:
                    raise Uncarried("it is not a rule that can be run")
                _TYPES[type_](_Rule(draft, part, owner, bool(severity)))
                part.take("type", "severity")
                if severity is None:
                    draft.shift(part.part("severity"), "wap does not know this severity, so a failure holds")


def _library(rule: _Rule) -> None:
    key = "metric" if "metric" in rule.part else "rule"
    if (metric := rule.part.get(key, str)) not in _METRICS:
        raise Uncarried(f"wap knows only the metrics {', '.join(list(_METRICS)[:5])}")
    implied = metric in ("validValues", "nullCheck") and not any(operator in rule.part for operator in OPERATORS)
    limits = Limits((("=", 0),)) if implied else Limits.of(rule.part)
    if metric == "validValues" and not limits.ceiling:
        raise Uncarried("it is not clear whether its operator counts the valid or the invalid values")
    _METRICS[metric](rule, limits)
    rule.part.take(key, "unit", *OPERATORS)


def _count_rows(rule: _Rule, limits: Limits, name: str, counted: str) -> None:
    """Limits a count of rows, by a contract rule if possible, as that joins the main scan and shows the rows."""
    limit, strict = limits.ceiling or (-1, False)
    name = f"{'.'.join(rule.subject.names)}_{name}"
    if limits.allow_none(percent=rule.percent):
        rule.draft.rule(name, f"NOT ({counted})", warn=rule.warn)
        return
    if rule.percent and 0 < limit <= 100:
        share = float(1 - Decimal(str(limit)) / 100)
        rule.draft.rule(name, f"NOT ({counted})", mostly=math.nextafter(share, 1) if strict else share, warn=rule.warn)
    else:
        rule.compare(limits, f"count_if({counted})")
    rule.draft.per_partition(rule.part)


def _null_values(rule: _Rule, limits: Limits) -> None:
    if limits.allow_none(percent=rule.percent):
        rule.expect("expect_column_values_to_not_be_null", column=rule.subject.column)
    else:
        _count_rows(rule, limits, "null_values", f"{rule.subject.sql} IS NULL")


def _missing_values(rule: _Rule, limits: Limits) -> None:
    subject, stated, values = rule.subject, rule.argument("missingValues", list), []
    for value in [""] if stated is None else stated:
        if value is not None and kinds.is_string(subject.type):
            values.append(typed(value, subject.type))
        elif value is not None:
            with suppress(Uncarried):  # a number column cannot hold 'N/A': such a row fails its cast
                values.append(typed(value, subject.type))
    missing = any_of([f"{subject.sql} IS NULL", *([is_in(subject.sql, values)] if values else [])])
    _count_rows(rule, limits, "missing_values", missing)
    if stated is not None and None not in stated:
        rule.draft.shift(rule.part, "null counts as missing too")


def _invalid_values(rule: _Rule, limits: Limits) -> None:
    subject, tests = rule.subject, []
    if (values := rule.argument("validValues", list)) is not None:
        tests.append(is_in(subject.sql, [typed(value, subject.type) for value in values if value is not None]))
    if (pattern := rule.argument("pattern", str)) is not None:
        subject.require(kinds.is_string, "a string")
        tests.append(matches(subject.sql, java_regex(pattern)))
    if not tests:
        raise Uncarried("it has neither validValues nor a pattern")
    _count_rows(rule, limits, "invalid_values", f"{subject.sql} IS NOT NULL AND NOT ({all_of(tests)})")


def _duplicate_values(rule: _Rule, limits: Limits) -> None:
    columns = [rule.owner] if rule.owner else [rule.draft.column(n) for n in rule.argument("properties", list) or ()]
    if not columns:
        raise Uncarried("it names no properties")
    if not limits.allow_none(percent=rule.percent):
        whole, group = all_of(f"{c.sql} IS NOT NULL" for c in columns), ", ".join(c.sql for c in columns)
        copies = f"(SELECT count(*) AS size, count_if({whole}) AS copies FROM {BATCH} GROUP BY {group})"
        rule.compare(limits, "coalesce(sum(greatest(copies - 1, 0)), 0)", "coalesce(sum(size), 0)", copies)
        rule.draft.shift(rule.part, "each copy after the first counts as one duplicate, and a null as none")
    elif rule.owner:
        rule.expect("expect_column_values_to_be_unique", column=rule.owner.column)
    else:
        names = [column.column for column in columns]
        rule.expect("expect_compound_columns_to_be_unique", column_list=names, ignore_row_if="any_value_is_missing")
    rule.draft.per_partition(rule.part)


def _row_count(rule: _Rule, limits: Limits) -> None:
    if rule.percent:
        raise Uncarried("a row count cannot be a percentage")
    sides = {"=": ("min", "max"), ">": ("min",), ">=": ("min",), "<": ("max",), "<=": ("max",)}
    bounds = [(side, sign, limit) for sign, limit in limits.signs for side in sides.get(sign, ("neither",) * 2)]
    if limits.outside or len({side for side, _, _ in bounds}) < len(bounds):
        rule.compare(limits, "count(*)")
    else:
        strict = {f"strict_{side}": True for side, sign, _ in bounds if "=" not in sign}
        rule.expect("expect_table_row_count_to_be_between", **{f"{side}_value": n for side, _, n in bounds}, **strict)
    rule.draft.per_partition(rule.part)


def _sql(rule: _Rule) -> None:
    limits = Limits.of(rule.part, flags=True)
    rule.query(unexpected_rows_query(rule.draft, rule.owner, rule.part.get("query", str, ""), limits))
    rule.part.take("query", *OPERATORS, *(["unit"] if rule.part.get("unit") == "rows" else []))
    rule.draft.shift(rule.part, "its query is read as Spark SQL, whatever the server's dialect")
    rule.draft.per_partition(rule.part)


def _custom(rule: _Rule) -> None:
    if re.sub(r"[\W_]", "", rule.part.get("engine", str, "")).lower() not in ("greatexpectations", "gx"):
        raise Uncarried("wap runs custom rules only for the engine greatExpectations")
    stated = rule.part.get("implementation")
    try:
        saved = Part(parse_yaml(stated, Path("implementation")) if isinstance(stated, str) else stated)
    except UsageError:
        raise Uncarried("its implementation is not YAML or JSON") from None
    type_ = saved.get("type", str) or saved.get("expectation_type", str)
    if not type_ or not set(saved.value) <= {"type", "expectation_type", "kwargs", "meta", "id", "description"}:
        raise Uncarried("its implementation must be one expectation: a type and its kwargs")
    # The standard's own example writes min_value as minValue.
    kwargs = {re.sub(r"(?<=[a-z])[A-Z]", r"_\g<0>", str(k)): v for k, v in saved.get("kwargs", dict, {}).items()}
    kwargs = {key if re.fullmatch("column_[AB]", key) else key.lower(): value for key, value in kwargs.items()}
    if rule.owner and type_.startswith("expect_column_") and not type_.startswith("expect_column_pair_"):
        kwargs.setdefault("column", rule.owner.column)
    with suppress(Uncarried):
        kwargs["column"] = rule.draft.column(kwargs.get("column"), by=("physicalName", "name")).column
    rule.draft.expect(rule.part, type_, kwargs, warn=rule.warn)
    rule.part.take("engine", "implementation")
    rule.draft.per_partition(rule.part)


_TYPES = {"library": _library, "sql": _sql, "custom": _custom}
_METRICS: dict[str, Callable[[_Rule, Limits], None]] = {
    "nullValues": _null_values,
    "missingValues": _missing_values,
    "invalidValues": _invalid_values,
    "duplicateValues": _duplicate_values,
    "rowCount": _row_count,
    # As 3.0 files name them.
    "nullCount": _null_values,
    "nullCheck": _null_values,
    "validValues": _invalid_values,
    "duplicateCount": _duplicate_values,
}
