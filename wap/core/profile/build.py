"""Builds a profile: exact counts and extremes from the audit's scan, and the rest from a bounded sample."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from wap.core.checks.metrics import count, extreme, finite, present
from wap.core.checks.model import Aggregate, Values
from wap.core.checks.scope import Column, Scope
from wap.core.profile.columns import form_of, sampled_column
from wap.core.profile.model import ColumnProfile, Form, Profile
from wap.core.profile.sample_stats import OF_WHOLE_ROWS, describe_samples
from wap.core.profile.segments import Segments

ScanMetrics = Mapping[str, Mapping[str, Aggregate]]
# What tells nothing of any value, and so is kept of a sensitive column.
SAFE_STATS = {
    *("nulls", "lone_nulls", "distinct", "commonest", "unbounded", "copies", "near_repeats"),
    *("length", "padded", "blank", "capitals", "small", "digits", "foreign", "marks", "longest"),  # of text
}


def scan_metrics(scope: Scope) -> ScanMetrics:
    columns = (scope.column(name) for name in scope.schema.names if name not in scope.partition_by)
    return {column.name: column_metrics(column) for column in columns}


def column_metrics(column: Column) -> dict[str, Aggregate]:
    metrics = {"count": count(present([column]))}
    if form_of(column.type) is Form.NUMBER and not column.hidden:
        number = finite(column.as_double) if pa.types.is_floating(column.type) else column.sql
        metrics |= {end: extreme(end, number) for end in ("min", "max")}
    return metrics


def build_profile(
    rows: int, scanned: ScanMetrics, values: Values, sample: pa.Table, hidden: Collection[str]
) -> Profile:
    return with_exact_stats(describe_samples([sample], hidden)[0], rows, scanned, values, hidden)


def with_exact_stats(
    sampled: Profile, rows: int, scanned: ScanMetrics, values: Values, hidden: Collection[str]
) -> Profile:
    """Makes a partition's profile of its sample's, and masks the sensitive columns."""
    columns = {}
    for name, metrics in scanned.items():
        exact = {stat: float(value) + 0 for stat, each in metrics.items() if (value := values[each]) is not None}
        exact["nulls"] = 1 - exact.pop("count") / rows
        column = (sampled.columns.get(name) or ColumnProfile(Form.OTHER, {})).with_stats(exact)
        columns[name] = masked_column(column) if name in hidden else column
    return replace(sampled, rows=rows, columns=columns)


def partial_profile(profile: Profile) -> Profile:
    """Omits the figures on whole rows from a profile of some columns, as they would not compare with earlier ones."""
    columns = {
        name: replace(column, stats={stat: value for stat, value in column.stats.items() if stat not in OF_WHOLE_ROWS})
        for name, column in profile.columns.items()
    }
    return replace(profile, columns=columns, repeats=None, row_hashes=None, segments=Segments())


def sample_profile(rows: int, sample: pa.Table) -> Profile:
    """Builds a profile from a sample alone. Nothing is masked, so it must not be stored."""
    (profile,), columns = describe_samples([sample], ()), {}
    for name, column in profile.columns.items():
        exact = {"nulls": sample[name].null_count / len(sample)}
        if column.deciles is not None:
            numbers = sampled_column(sample[name]).numbers
            exact |= {"min": float(np.nanmin(numbers)), "max": float(np.nanmax(numbers))}
        columns[name] = column.with_stats(exact)
    return replace(profile, rows=rows, columns=columns)


def masked_column(column: ColumnProfile) -> ColumnProfile:
    return ColumnProfile(
        column.form, {s: value for s, value in column.stats.items() if s in SAFE_STATS}, column.sampled
    )
