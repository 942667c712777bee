"""Checks that judge a partition as a whole: a rule with aggregates, and the freshness of a time column."""

import textwrap
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from wap.core.checks.metrics import count, extreme
from wap.core.checks.model import NO_ROWS, Aggregate, Check, Outcome
from wap.core.checks.row_checks import RULE_SHOWN, only_name
from wap.core.checks.scope import Column, Scope
from wap.core.contract.model import Freshness, Rule
from wap.core.model.report import HIDDEN
from wap.core.model.words import duration, shown
from wap.core.sql.aggregates import Call, parse_summary
from wap.core.sql.relations import BATCH
from wap.core.sql.types import is_time
from wap.core.sql.user_sql import embed


def aggregate_check(scope: Scope, name: str, rule: Rule) -> Check:
    summary = parse_summary(rule.check)
    assert summary is not None
    columns = [scope.column(each) for each in summary.columns]
    source = f"(SELECT * FROM {BATCH})" if any(call.is_heavy for call in summary.calls) else BATCH
    calls = [call for call in summary.calls if call.is_figure]

    def judge(rows: int, holds: bool | None, *values: Any) -> Outcome:
        if not rows:
            return NO_ROWS
        figures = {call.sql: masked_figure(value, [call], columns) for call, value in zip(calls, values, strict=True)}
        found = ", ".join(f"{_short(sql)} is {as_figure(value)}" for sql, value in figures.items())
        message = f"({_short(rule.check)}) {'holds' if holds else 'does not hold'}{f': {found}' if found else ''}"
        return Outcome(bool(holds), message, figures)

    # As for a row, the comparison makes a rule that is no condition an error instead of a cast.
    condition = Aggregate(f"{embed(rule.check, scope.now)} AND TRUE", source)
    metrics = (count(), condition, *(Aggregate(embed(call.sql, scope.now), source) for call in calls))
    return Check(name, only_name(columns), metrics, judge, on_fail=rule.on_fail)


def masked_figure(value: Any, calls: Sequence[Call], columns: Sequence[Column]) -> Any:
    """Returns the value of aggregates over these columns as a report may show it. A count gives no value away."""
    is_open = all(call.is_count for call in calls) or all(column.masked(value) == value for column in columns)
    return value if is_open or value is None or value != value else HIDDEN


def as_figure(value: Any) -> str:
    return HIDDEN if value is HIDDEN else shown(value)


def _short(sql: str) -> str:
    return textwrap.shorten(sql, RULE_SHOWN)


def freshness_check(scope: Scope, name: str, freshness: Freshness, zone: str | None) -> Check:
    """Builds the check that a column's latest time is recent. `zone` is that of dates and of times that have none."""
    column = scope.column(name).require(is_time, "a date or a timestamp")

    def judge(rows: int, latest: date | None) -> Outcome:
        if not rows:
            return NO_ROWS
        if latest is None:
            return Outcome(False, f"{column.name} is null in every row", cause="nulls")
        age, limit = max(_age(latest, scope.now, zone), timedelta()), f"the limit is {duration(freshness.within)}"
        if column.masked(latest) is HIDDEN:
            words = "recent enough" if age <= freshness.within else "too old"
            return Outcome(age <= freshness.within, f"the latest {column.name} is {words}; {limit}")
        message = f"the latest {column.name} is {shown(latest)}, which is {duration(age)} old; {limit}"
        return Outcome(age <= freshness.within, message, latest)

    metrics = (count(), extreme("max", column.sql))
    return Check("freshness", column.name, metrics, judge, on_fail=freshness.on_fail, cause="stale")


def _age(latest: date, now: datetime, zone: str | None) -> timedelta:
    moment = latest if isinstance(latest, datetime) else datetime.combine(latest, time.max)  # a day lasts to its end
    return now - (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone) if zone else UTC))
