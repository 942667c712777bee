"""Hides the figures of a column whose numbers or times are those of a sensitive one, as after a swap."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta

from wap.core.model.partition import PartitionKey
from wap.core.model.report import HIDDEN, CheckResult, Kind, PartitionReport
from wap.core.privacy.masking import without_values
from wap.core.privacy.secrets import Secrets
from wap.core.profile.build import SAFE_STATS, masked_column
from wap.core.profile.model import Form, Profile

_EPOCH, _CALENDAR_SECONDS = date(1970, 1, 1), 6e10  # no time within this of 1970 is outside Python's years


def mask_strays(
    secrets: Secrets, reports: Mapping[PartitionKey, PartitionReport], profiles: Mapping[PartitionKey, Profile]
) -> tuple[dict[PartitionKey, PartitionReport], dict[PartitionKey, Profile]]:
    """Returns an audit's results and profiles as they may be stored. It comes last, so that no verdict changes."""
    masked, kept = dict(reports), dict(profiles)
    for key, report in reports.items() if secrets else ():
        # Those of a partition that passed are as its columns' usual values, and are needed as history.
        tainted = set(_tainted(secrets, profiles[key])) if report.held and key in profiles else set()
        masked[key] = replace(report, checks=tuple(_masked_check(secrets, check, tainted) for check in report.checks))
        if tainted:
            columns = {name: masked_column(c) if name in tainted else c for name, c in profiles[key].columns.items()}
            kept[key] = replace(profiles[key], columns=columns)
    return masked, kept


def _masked_check(secrets: Secrets, check: CheckResult, tainted: set[str]) -> CheckResult:
    if check.kind is not Kind.ANOMALY:
        return replace(check, message=secrets.redacted(check.message))
    if check.column not in tainted:
        return check
    bare = without_values(check)  # its evidence has distances in the column's own units
    if (metric := check.evidence.get("metric")) in SAFE_STATS:
        return replace(check, evidence=bare.evidence)
    return replace(bare, message=f"the {metric} of {check.column} is {HIDDEN}, which is unusual")


def _tainted(secrets: Secrets, profile: Profile) -> Iterator[str]:
    for name, column in profile.columns.items():
        figures = [value for stat in ("min", "p50", "max") if math.isfinite(value := column.stats.get(stat, math.nan))]
        days = (_EPOCH + timedelta(seconds=each) for each in figures if abs(each) < _CALENDAR_SECONDS)
        if secrets.is_tainted(name, days if column.form is Form.TIME else figures):
            yield name
