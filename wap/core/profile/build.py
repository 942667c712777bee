"""Builds a profile: exact counts and extremes from the audit's scan, and the rest from a bounded sample."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wap.core.checks.metrics import count, extreme, finite, present
from wap.core.checks.model import Aggregate, Values
from wap.core.checks.scope import Scope
from wap.core.profile import relations
from wap.core.profile.columns import Sampled, form_of, sampled_column
from wap.core.profile.model import ColumnProfile, Form, Profile
from wap.core.profile.relations import Relations
from wap.core.profile.sample import COPIES, PROFILED_ROWS
from wap.core.profile.sketch import Hashes, Sketch, mixed

ScanMetrics = Mapping[str, Mapping[str, Aggregate]]
# What tells nothing of any value, and so is kept of a sensitive column.
SAFE_STATS = {
    *("nulls", "lone_nulls", "distinct", "commonest", "unbounded"),
    *("length", "padded", "blank", "capitals", "small", "digits", "foreign"),  # of text
}
_RARELY_FILLED = 0.9  # nulls; such a column would leave no row complete
_DOMINANT = 0.8  # of the values; a column that is mostly one value agrees with any other by chance


def scan_metrics(scope: Scope) -> ScanMetrics:
    metrics: dict[str, dict[str, Aggregate]] = {}
    for column in (scope.column(name) for name in scope.schema.names if name not in scope.partition_by):
        metrics[column.name] = {"count": count(present([column]))}
        if form_of(column.type) is Form.NUMBER and not column.hidden:
            number = finite(column.as_double) if pa.types.is_floating(column.type) else column.sql
            metrics[column.name] |= {end: extreme(end, number) for end in ("min", "max")}
    return metrics


def build_profile(
    rows: int, scanned: ScanMetrics, values: Values, sample: pa.Table, hidden: Collection[str]
) -> Profile:
    drawn = {name: sampled_column(sample[name]) for name in sample.column_names if name != COPIES}
    profile = _from_sample(rows, drawn, sample, hidden) if drawn and len(sample) else Profile(rows, {})
    columns = {}
    for name, metrics in scanned.items():
        exact = {stat: float(values[metric]) + 0 for stat, metric in metrics.items() if values[metric] is not None}
        exact["nulls"] = 1 - exact.pop("count") / rows
        column = profile.columns.get(name) or ColumnProfile(Form.OTHER, {})
        column = replace(column, stats={**column.stats, **exact})
        columns[name] = masked_column(column) if name in hidden else column
    return replace(profile, columns=columns)


def partial_profile(
    rows: int, scanned: ScanMetrics, values: Values, sample: pa.Table, hidden: Collection[str]
) -> Profile:
    """Builds a profile of some columns. It omits figures on whole rows, which would not compare with earlier ones."""
    profile = build_profile(rows, scanned, values, sample, hidden)
    columns = {
        name: replace(column, stats={stat: value for stat, value in column.stats.items() if stat != "lone_nulls"})
        for name, column in profile.columns.items()
    }
    return replace(profile, columns=columns, repeats=None, row_hashes=None)


def masked_column(column: ColumnProfile) -> ColumnProfile:
    return ColumnProfile(
        column.form, {s: value for s, value in column.stats.items() if s in SAFE_STATS}, column.sampled
    )


def _from_sample(rows: int, drawn: Mapping[str, Sampled], sample: pa.Table, hidden: Collection[str]) -> Profile:
    copies = sample[COPIES].to_numpy() if COPIES in sample.column_names else np.ones(len(sample), np.int64)
    row_hashes = _row_hashes(drawn)
    taken = _taken(row_hashes, copies)
    drawn = {name: column.take(taken) for name, column in drawn.items()}
    described = {name: column.describe() for name, column in drawn.items()}
    for name, share in _lone_nulls(drawn).items():
        described[name] = replace(described[name], stats={**described[name].stats, "lone_nulls": share})
    shown = {name: column for name, column in drawn.items() if name not in hidden}
    return Profile(
        rows,
        described,
        len(taken),
        round(1 - len(np.unique(row_hashes)) / int(copies.sum()), 6),
        Sketch.of(_row_hashes(shown) if hidden else row_hashes[taken]) if shown else None,
        _relations(shown, described),
    )


def _lone_nulls(columns: Mapping[str, Sampled]) -> dict[str, float]:
    """Returns each column's share of nulls among rows with no other null.

    A cancelled order has no ship date and no carrier, but a broken column goes missing by itself.
    """
    nulls = np.array([column.hashes == 0 for column in columns.values()])
    shares, found = nulls.mean(axis=1), dict.fromkeys(columns, 0.0)
    counted = shares < _RARELY_FILLED
    per_row = nulls[counted].sum(axis=0)
    for position, name in enumerate(columns):
        if shares[position] and counted[position]:
            complete = per_row == nulls[position]  # but for this column
            found[name] = round(float(nulls[position][complete].sum() / max(complete.sum(), len(complete) / 4)), 6)
    return {name: share for (name, share), is_counted in zip(found.items(), counted, strict=True) if is_counted}


def _row_hashes(columns: Mapping[str, Sampled]) -> Hashes:
    salts = np.array([[zlib.crc32(name.encode())] for name in columns], np.uint64)
    return np.asarray(mixed(np.array([column.hashes for column in columns.values()]) ^ salts).sum(axis=0))


def _taken(row_hashes: Hashes, copies: NDArray[np.int64]) -> NDArray[np.intp]:
    """Picks as many rows from every large partition, so that distinct counts compare, whatever the rows' order."""
    order = row_hashes.argsort()
    up_to = copies[order].cumsum()
    size = min(int(up_to[-1]), PROFILED_ROWS)
    taken = order[up_to.searchsorted(np.arange(size) * up_to[-1] // size, side="right")]
    return np.asarray(taken[mixed(np.arange(size, dtype=np.uint64)).argsort()])


def _relations(columns: Mapping[str, Sampled], described: Mapping[str, ColumnProfile]) -> Relations:
    names, bands = list(columns), []
    for start in range(0, len(names), relations.BAND):
        band = names[start : start + relations.BAND]
        varied = [name for name in band if described[name].stats.get("commonest", 1) <= _DOMINANT]
        if len(varied) > 1:
            parts = zip(*(columns[name].relatable(relations.ROWS) for name in varied), strict=True)
            bands.append(relations.relate(varied, *map(np.array, parts)))
    return Relations(tuple(bands))
