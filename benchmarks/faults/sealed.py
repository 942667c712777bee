"""Model-written, model-labelled pipeline faults, which were written without sight of the checks."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd
from faults import Damage, Fault, number, pick, text
from numpy.random import Generator
from pandas.api.types import is_float_dtype

from benchmarks.faults.picking import (
    as_today,
    category,
    fields,
    flags,
    instant,
    measure,
    one_of,
    progress,
    require,
    rewritten,
    some_values,
    without,
)


def floats(column: pd.Series) -> np.ndarray:
    """The column as plain numbers, with NaN for null."""
    return column.to_numpy(dtype=float, na_value=np.nan)


def fitted(values: np.ndarray, column: pd.Series) -> pd.Series:
    """New numbers for a column, rounded if it holds whole ones."""
    return pd.Series(values if is_float_dtype(column) else np.rint(values), index=column.index, dtype="Float64")


def filled(rows: pd.DataFrame, accept: Callable[[pd.Series], bool]) -> list[str]:
    """The accepted columns that have a value in most rows."""
    return [c for c in fields(rows) if rows[c].count() > 0.6 * len(rows) and accept(rows[c])]


def span(rows: pd.DataFrame, rng: Generator, width: float) -> np.ndarray:
    """The rows that arrived in one stretch inside the day, about `width` of all."""
    start, place = rng.uniform(0.05, 0.95 - width), progress(rows)
    return (start <= place) & (place < start + width)


def emptied(rows: pd.DataFrame, gone: np.ndarray) -> list[str]:
    """The categories in which the missing rows are mostly those of values that have vanished."""
    return [c for c in filled(rows, category) if flags(~rows[c][gone].isin(rows[c][~gone].dropna())).mean() > 0.6]


def fingerprints(rows: pd.DataFrame) -> pd.Series:
    """One number for each row's contents, apart from its day."""
    return pd.util.hash_pandas_object(rows[fields(rows)], index=False)


def collector_outage(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The collector was down for some hours in the middle of the day."""
    require(filled(rows, lambda c: (instant(c) or c.name == "hour") and c.nunique() > 5))
    return without(rows, span(rows, rng, rng.uniform(0.2, 0.5))), ()


def pages_skipped(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A paged download carried on past the pages that timed out."""
    require(len(rows) >= 20)
    page = np.arange(len(rows)) // max(2, len(rows) // 40)
    gone = (rng.random(page[-1] + 1) < rng.uniform(0.25, 0.55))[page]
    left = without(rows, gone, least=0.2)
    require(not emptied(rows, gone))
    return left, ()


def inner_join_drops(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """An inner join to a half-loaded reference table dropped the rows of the keys that it lacked."""
    key = pick(rows, rng, lambda c: category(c) and c.nunique() >= 4)
    gone = some_values(rows[key], rng, rng.uniform(0.15, 0.4))
    left = without(rows, gone)
    require(rows[key][gone].nunique() >= 2 and gone.mean() <= 0.6)
    require(flags(rows[key][gone].isin(previous[key].dropna())).mean() > 0.8)
    return left, tuple(dict.fromkeys([key, *emptied(rows, gone)]))


def checkpoint_replayed(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A consumer that kept crashing wrote the same stretch again after each restart."""
    again = rows[span(rows, rng, rng.uniform(0.15, 0.4))]
    require(len(again) >= max(3, 0.1 * len(rows)))
    return pd.concat([rows] + [again] * int(rng.integers(1, 4)), ignore_index=True), ()


def retries_restamped(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Writes that had succeeded were retried, and each retry got a later timestamp."""
    clock = pick(rows, rng, instant)
    again = rows[rng.random(len(rows)) < rng.uniform(0.25, 0.8)].copy()
    require(len(again) >= max(3, 0.2 * len(rows)))
    again[clock] = (again[clock] + pd.Timedelta(seconds=one_of([5, 30, 60, 300], rng))).astype(rows[clock].dtype)
    return pd.concat([rows, again], ignore_index=True), ()


def feeds_frozen(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Some sources sent no new file, so the loader picked up their last one."""
    source = pick(rows, rng, category)
    late = some_values(rows[source], rng, rng.uniform(0.2, 0.5))
    old = previous[flags(previous[source].isin(rows[source][late]))]
    require(0.2 <= late.mean() <= 0.8 and len(old) >= max(3, 0.7 * late.sum()))
    require(fingerprints(old).isin(fingerprints(rows)).mean() < 0.2)
    return pd.concat([rows[~late], as_today(old, rows)], ignore_index=True), ()


def watermark_behind(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """An incremental load started from an old watermark and took in the end of the previous day too."""
    old = previous[progress(previous) >= rng.uniform(0.3, 0.7)]
    require(len(old) >= max(3, 0.2 * len(rows)))
    require(fingerprints(old).isin(fingerprints(rows)).mean() < 0.2)
    return pd.concat([as_today(old, rows), rows], ignore_index=True), ()


def left_join_misses(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A left join found no match for some keys, which left the looked-up columns null."""
    links = {}
    for key in filled(rows, lambda c: text(c) and 3 <= c.nunique() <= len(c) / 2):
        others = [c for c in filled(rows, lambda c: c.nunique() > 1) if c != key]
        decided = (rows.groupby(key)[others].nunique() <= 1).mean() >= 0.9
        if decided.any():
            links[key] = list(decided.index[decided])
    key = one_of(list(links), rng)
    missed = some_values(rows[key], rng, rng.uniform(0.2, 0.6))
    return rewritten(rows, {name: [None] * len(rows) for name in links[key][:3]}, missed)


def fields_dropped_by_release(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A release during the day stopped sending a few neighbouring fields."""
    names = filled(rows, lambda c: not instant(c) and c.name != "hour")
    first = one_of(list(range(len(names))), rng)
    lost = names[first : first + int(rng.integers(1, 4))]
    return rewritten(rows, {name: [None] * len(rows) for name in lost}, progress(rows) >= rng.uniform(0.3, 0.75))


def epoch_fallback(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Timestamps that the parser could not read became the first instant of 1970."""
    clock = pick(rows, rng, instant)
    epoch = pd.Timestamp(0, tz=rows[clock].dtype.pyarrow_dtype.tz)
    return rewritten(rows, {clock: [epoch] * len(rows)}, rng.random(len(rows)) < rng.uniform(0.15, 0.7), least=0.1)


def average_served(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """While a service was down, its caller filled in the previous day's average."""
    name = pick(rows, rng, lambda c: measure(c) and previous[c.name].count() > 0)
    fallback = np.full(len(rows), round(float(previous[name].mean()), 2))
    down = span(rows, rng, rng.uniform(0.3, 0.7))
    require(down.sum() >= 5)
    return rewritten(rows, {name: fitted(fallback, rows[name])}, down, least=0.25)


def other_unit_system(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A supplier's setting changed between metric and imperial units."""
    name = pick(rows, rng, lambda c: measure(c) and is_float_dtype(c))
    scale, zero = one_of([(1.8, 32.0), (2.20462, 0.0), (3.28084, 0.0), (0.3048, 0.0), (1 / 2.54, 0.0)], rng)
    before = floats(rows[name])
    after = before * scale + zero
    require(abs(np.nanmedian(after) - np.nanmedian(before)) > np.nanstd(before))
    return rewritten(rows, {name: fitted(after, rows[name])}, least=0.5)


def cast_to_whole_numbers(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A staging table guessed an integer type and cut off the decimals."""
    name = pick(rows, rng, lambda c: is_float_dtype(c) and (floats(c) % 1 > 0).mean() >= 0.6)
    whole = np.trunc(floats(rows[name])) + 0.0
    require(pd.Series(whole).nunique() >= 3)
    return rewritten(rows, {name: fitted(whole, rows[name])}, least=0.5)


def serialised_twice(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A text field was serialised twice, so its values kept their wrapping."""
    name = pick(rows, rng, text)
    opening, closing = one_of([('"', '"'), ("b'", "'"), ('["', '"]')], rng)
    return rewritten(rows, {name: opening + rows[name] + closing}, least=0.5)


def totals_over_partial_input(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A sum ran before its input had all landed, so each figure is short by a share of its own."""
    name = pick(rows, rng, lambda c: measure(c) and c.min() >= 0 and c.median() >= 10)
    before = floats(rows[name])
    short = before * rng.uniform(0.1, 0.75, len(rows))
    places = next((n for n in range(6) if np.allclose(before, before.round(n), 0, 1e-9, equal_nan=True)), 12)
    require(previous[name].count() > 0 and np.nanmedian(short) < 0.6 * previous[name].median())
    return rewritten(rows, {name: fitted(short.round(places), rows[name])}, least=0.5)


def sorted_alone(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """One column was sorted apart from the others and pasted back by position."""
    require(len(rows) >= 15)
    name = pick(rows, rng, measure)
    ordered = rows[name].sort_values(ascending=one_of([True, False], rng)).reset_index(drop=True)
    require(np.nanmean(np.abs(floats(ordered) - floats(rows[name]))) > 0.4 * np.nanstd(floats(rows[name])))
    return rewritten(rows, {name: ordered.array}, least=0.6)


def negative_wrapped(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A few readings dipped below zero in an unsigned field and wrapped round to huge ones."""
    require(len(rows) >= 25)
    name = pick(rows, rng, lambda c: measure(c) and c.min() >= 0)
    before = floats(rows[name])
    ceiling = 2**16 if np.nanmax(before) < 2000 else 2**32
    hit = np.zeros(len(rows), dtype=bool)
    hit[rng.choice(np.flatnonzero(~np.isnan(before)), max(2, len(rows) // 100), replace=False)] = True
    wrapped = ceiling - rng.integers(1, 2000, len(rows)).astype(float)
    return rewritten(rows, {name: fitted(wrapped, rows[name])}, hit, least=0)


def union_out_of_order(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """One branch of a union by position listed two neighbouring columns the other way round."""
    source = pick(rows, rng, category)
    branch = some_values(rows[source], rng, rng.uniform(0.25, 0.5))
    require(0.2 <= branch.mean() <= 0.8)

    def apart(a: pd.Series, b: pd.Series) -> bool:
        """Whether the two columns' values are too unlike to be mistaken for each other."""
        if number(a):
            return bool(a.quantile(0.95) < b.quantile(0.05) or b.quantile(0.95) < a.quantile(0.05))
        return text(a) and not flags(a.isin(b.dropna())).any()

    names = filled(rows, lambda c: c.name != source)
    pairs = [(a, b) for a, b in pairwise(names) if rows[a].dtype == rows[b].dtype and apart(rows[a], rows[b])]
    left, right = one_of(pairs, rng)
    return rewritten(rows, {left: rows[right], right: rows[left]}, branch)


FAULTS: dict[str, Fault] = {
    "collector_outage": Fault("rows_lost", collector_outage),
    "inner_join_drops": Fault("segment_lost", inner_join_drops),
    "checkpoint_replayed": Fault("duplicates", checkpoint_replayed, reversible=True),
    "retries_restamped": Fault("duplicates", retries_restamped),
    "feeds_frozen": Fault("stale", feeds_frozen),
    "pages_skipped": Fault("rows_lost", pages_skipped),
    "left_join_misses": Fault("nulls", left_join_misses),
    "fields_dropped_by_release": Fault("nulls", fields_dropped_by_release),
    "epoch_fallback": Fault("default_value", epoch_fallback),
    "average_served": Fault("default_value", average_served),
    "other_unit_system": Fault("unit_change", other_unit_system, reversible=True),
    "cast_to_whole_numbers": Fault("format_change", cast_to_whole_numbers),
    "serialised_twice": Fault("format_change", serialised_twice, reversible=True),
    "totals_over_partial_input": Fault("shift", totals_over_partial_input),
    "sorted_alone": Fault("misaligned", sorted_alone),
    "negative_wrapped": Fault("outliers", negative_wrapped),
    "union_out_of_order": Fault("swapped_columns", union_out_of_order, reversible=True),
    "watermark_behind": Fault("stale", watermark_behind),
}
