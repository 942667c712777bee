"""Builds a profile: exact counts and extremes from the audit's scan, and the rest from a bounded sample."""

import math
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
from wap.core.profile.segments import MOST_VALUES, Segments, segments_of
from wap.core.profile.sketch import Hashes, Sketch, mixed

ScanMetrics = Mapping[str, Mapping[str, Aggregate]]
# What tells nothing of any value, and so is kept of a sensitive column.
SAFE_STATS = {
    *("nulls", "lone_nulls", "distinct", "commonest", "unbounded", "copies", "near_repeats"),
    *("length", "padded", "blank", "capitals", "small", "digits", "foreign", "marks", "longest"),  # of text
}
_OF_WHOLE_ROWS = ("lone_nulls", "near_repeats", "fit")
_FEW_CODES = 8  # whole numbers with more values are more likely counts than categories
_FEWEST_COLUMNS = 4  # in a narrower table, rows are nearly equal by chance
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
        name: replace(column, stats={stat: value for stat, value in column.stats.items() if stat not in _OF_WHOLE_ROWS})
        for name, column in profile.columns.items()
    }
    return replace(profile, columns=columns, repeats=None, row_hashes=None, segments=Segments())


def sample_profile(rows: int, sample: pa.Table) -> Profile:
    """Builds a profile from a sample alone. Nothing is masked, so it must not be stored."""
    drawn = {name: sampled_column(sample[name]) for name in sample.column_names}
    profile, columns = _from_sample(rows, drawn, sample, ()), {}
    for name, column in profile.columns.items():
        exact = {"nulls": sample[name].null_count / len(sample)}
        if column.deciles is not None:
            exact |= {"min": float(np.nanmin(drawn[name].numbers)), "max": float(np.nanmax(drawn[name].numbers))}
        columns[name] = replace(column, stats={**column.stats, **exact})
    return replace(profile, columns=columns)


def masked_column(column: ColumnProfile) -> ColumnProfile:
    return ColumnProfile(
        column.form, {s: value for s, value in column.stats.items() if s in SAFE_STATS}, column.sampled
    )


def _from_sample(rows: int, drawn: Mapping[str, Sampled], sample: pa.Table, hidden: Collection[str]) -> Profile:
    copies = sample[COPIES].to_numpy() if COPIES in sample.column_names else np.ones(len(sample), np.int64)
    parts = _salted(drawn)
    row_hashes, nulls = parts.sum(axis=0), sum(column.hashes == 0 for column in drawn.values())
    filled = nulls <= np.mean(nulls) + 2  # rows that have lost their values are alike for that reason
    taken, distinct, total = _taken(row_hashes, copies), len(np.unique(row_hashes)), int(copies.sum())
    drawn = {name: column.take(taken) for name, column in drawn.items()}
    described = {name: column.describe() for name, column in drawn.items()}
    shown = {name: column for name, column in drawn.items() if name not in hidden}
    related, segments, fits = _between_columns(shown, described)
    near = dict(zip(drawn, (_near_repeats(parts[:, filled]) / total).round(4).tolist(), strict=False))
    figures = dict(zip(_OF_WHOLE_ROWS, (_lone_nulls(drawn), near, fits), strict=True))
    for name, column in described.items():
        added = {stat: by_column[name] for stat, by_column in figures.items() if name in by_column}
        described[name] = replace(column, stats={**column.stats, **added})
    return Profile(
        rows,
        described,
        len(taken),
        round(1 - distinct / total, 6),
        Sketch.of(_salted(shown).sum(axis=0) if hidden else row_hashes[taken]) if shown else None,
        related,
        segments,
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


def _near_repeats(parts: Hashes) -> NDArray[np.int64]:
    """Returns, for each column, how many rows differ from another in that column alone."""
    if len(parts) < _FEWEST_COLUMNS:
        return np.empty(0, np.int64)
    short = parts.astype(np.uint32)  # sorts faster, and a sample is too small for many to collide
    whole = short.sum(axis=0, dtype=np.uint32)
    ordered = np.sort(np.vstack([whole, whole - short]))
    equal = (ordered[:, 1:] == ordered[:, :-1]).sum(axis=1)
    return np.asarray(equal[1:] - equal[0]).clip(min=0)


def _salted(columns: Mapping[str, Sampled]) -> Hashes:
    """Returns the hashes by column and row. A row's hash is their sum."""
    salts = np.array([[zlib.crc32(name.encode())] for name in columns], np.uint64)
    return mixed(np.array([column.hashes for column in columns.values()]) ^ salts)


def _taken(row_hashes: Hashes, copies: NDArray[np.int64]) -> NDArray[np.intp]:
    """Picks as many rows from every large partition, so that distinct counts compare, whatever the rows' order."""
    order = row_hashes.argsort()
    up_to = copies[order].cumsum()
    size = min(int(up_to[-1]), PROFILED_ROWS)
    taken = order[up_to.searchsorted(np.arange(size) * up_to[-1] // size, side="right")]
    return np.asarray(taken[mixed(np.arange(size, dtype=np.uint64)).argsort()])


def _between_columns(
    columns: Mapping[str, Sampled], described: Mapping[str, ColumnProfile]
) -> tuple[Relations, Segments, dict[str, float]]:
    """Returns the columns' relations and segments, and how well each is predicted by the best of the others."""
    if len(columns) < 2:
        return Relations(), Segments(), {}
    names, bands, fits = list(columns), [], dict[str, float]()
    parts = zip(*(column.relatable(relations.ROWS) for column in columns.values()), strict=True)
    numbers, ranks, hashes = map(np.array, parts)
    for start in range(0, len(names), relations.BAND):
        band = range(start, min(start + relations.BAND, len(names)))
        if len(varied := [at for at in band if described[names[at]].stats.get("commonest", 1) <= _DOMINANT]) > 1:
            bands.append(relations.relate([names[at] for at in varied], numbers[varied], ranks[varied], hashes[varied]))
            best = relations.best_fits(bands[-1], ranks[varied], hashes[varied]).round(3).tolist()
            fits |= {name: fit for name, fit in zip(bands[-1].names, best, strict=True) if not math.isnan(fit)}
    coded = [name for name in names if described[name].values and 1 < described[name].stats["distinct"] <= MOST_VALUES]
    categories = [name for name in coded if described[name].form is Form.TEXT]
    categories += [name for name in coded if name not in categories and described[name].stats["distinct"] <= _FEW_CODES]
    amounts = np.where([[described[name].form is Form.NUMBER] for name in names], numbers, np.nan)
    return Relations(tuple(bands)), segments_of(names, categories, amounts, ranks, hashes), fits
