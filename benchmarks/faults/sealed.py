"""Model-written, model-labelled pipeline faults: a held-out set, written without sight of the tool."""

from __future__ import annotations

from urllib.parse import quote

import numpy as np
import pandas as pd
from faults import Damage, Fault, number, pick, text
from numpy.random import Generator
from pandas.api.types import is_integer_dtype

from benchmarks.faults.picking import (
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


def at_random(rows: pd.DataFrame, rng: Generator, low: float, high: float) -> np.ndarray:
    """Marks a random share of the rows between `low` and `high`, and at least two of them."""
    return rng.permutation(len(rows)) < max(2, round(rng.uniform(low, high) * len(rows)))


def shard_stalled(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The consumer of one shard of a keyed stream hung, so nothing arrived for the keys that hash to it."""
    key = pick(rows, rng, lambda c: (text(c) or str(c.name).endswith("_id")) and c.nunique() > 40)
    return without(rows, some_values(rows[key], rng, 1 / one_of([2, 3, 4], rng))), ()


def filter_left_in(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A condition from someone's analysis stayed in the query, and kept only the rows above a threshold."""
    figures = rows[pick(rows, rng, measure)]
    threshold = figures.quantile(rng.uniform(0.25, 0.55), interpolation="lower")
    return without(rows, ~flags(figures > threshold), least=0.25), ()


def access_narrowed(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A new row-level access policy let the loader see only its home segment, which is the largest."""
    name = pick(rows, rng, category)
    home = rows[name].value_counts().sort_index().idxmax()
    return without(rows, flags(rows[name] != home), least=0.1), (name,)


def versions_appended(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A change feed was appended and not merged, so records also appear as they were before a figure was filled in."""
    name = pick(rows, rng, measure)
    known, rest = flags(rows[name].notna()), rows.drop(columns=name)
    alone = ~flags(rest.duplicated(keep=False))
    drafts = rows[known & alone & at_random(rows, rng, 0.25, 0.7)].copy()
    require(len(drafts) >= max(3, 0.2 * len(rows)))
    drafts[name] = pd.Series(pd.NA, index=drafts.index, dtype=rows[name].dtype)
    return pd.concat([drafts, rows]).sort_index(kind="stable").reset_index(drop=True), ()


def overwrite_interrupted(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The job died while replacing the part files of a staging folder, so the later parts are the day before's."""
    reached = rng.uniform(0.3, 0.7)
    written, missed = rows.iloc[: int(reached * len(rows))], rows.iloc[int(reached * len(rows)) :]
    left = previous.iloc[int(reached * len(previous)) :].reset_index(drop=True)
    require(len(written) and len(left) >= max(3, 0.2 * len(rows)))
    require(not left[fields(rows)].equals(missed[fields(rows)].reset_index(drop=True)))
    left["day"] = rows["day"].array.take(np.zeros(len(left), dtype=int))
    return pd.concat([written, left], ignore_index=True), ()


def zeros_omitted(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A serializer began to leave out fields that hold zero, and the reader took them for missing."""
    changes = {c: rows[c].mask(flags(rows[c] == 0)) for c in fields(rows) if number(rows[c])}
    after, _ = rewritten(rows, changes)
    return after, tuple(c for c in changes if flags(rows[c] == 0).mean() >= 0.03)


def lines_cut_short(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A log shipper cut some lines short, and a lenient parser padded their last fields with nulls."""
    last = fields(rows)[-int(rng.integers(2, 5)) :]
    return rewritten(rows, dict.fromkeys(last, pd.NA), at_random(rows, rng, 0.15, 0.5), least=0.1)


def stamped_at_load(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The event time was left out of an insert, so the column's default gave every row the time of the load."""
    name = pick(rows, rng, lambda c: instant(c) and c.nunique() > 5)
    loaded = rows[name].max().ceil("D") + pd.Timedelta(seconds=int(rng.integers(1800, 5 * 3600)))
    return rewritten(rows, {name: loaded}, least=0.5)


def fleet_half_upgraded(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A rollout stopped halfway, and the upgraded servers behind the balancer report a figure in thousandths."""

    def narrow(column: pd.Series) -> bool:
        sizes = column[flags(column != 0)].abs()
        return sizes.max() < 500 * sizes.min()  # the two scales do not overlap, so each row's can be told

    name = pick(rows, rng, lambda c: measure(c) and narrow(c))
    return rewritten(rows, {name: rows[name] * 1000}, at_random(rows, rng, 0.2, 0.6))


def left_url_encoded(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A gateway stopped decoding a request parameter, so its spaces and punctuation arrived as percent escapes."""
    name = pick(rows, rng, lambda c: text(c) and flags(c.str.contains(r"[^A-Za-z0-9_.~-]")).mean() >= 0.15)
    return rewritten(rows, {name: [None if pd.isna(v) else quote(v, safe="") for v in rows[name]]})


def twelve_hour_clock(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Times were written on a twelve-hour clock with no marker, so the afternoon was read as the morning."""
    name = pick(rows, rng, lambda c: instant(c) or c.name == "hour")
    clock = rows[name]
    if not instant(clock):
        return rewritten(rows, {name: clock - 12}, flags(clock >= 12), least=0.3)
    return rewritten(rows, {name: clock - pd.Timedelta(hours=12)}, flags(clock.dt.hour >= 12), least=0.3)


def running_total_sent(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A meter stopped resetting after each report, so each source sent its total so far in place of each amount."""
    source = pick(rows, rng, lambda c: text(c) and c.notna().all() and 2 <= c.nunique() <= len(c) / 5)
    name = pick(rows, rng, lambda c: measure(c) and flags(c < 0).mean() <= 0.05)
    arrived = rows.iloc[np.argsort(progress(rows), kind="stable")]
    totals = arrived[name].astype("Float64").groupby(arrived[source]).cumsum().round(6)
    return rewritten(rows, {name: totals.reindex(rows.index)}, least=0.5)


def sorted_on_its_own(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """One column was sorted without the others, in a spreadsheet or before a join by position."""
    name = pick(rows, rng, lambda c: measure(c) or category(c))
    ordered = rows[name].sort_values(ascending=bool(rng.integers(2)))
    return rewritten(rows, {name: ordered.array}, least=0.6)


def read_as_unsigned(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A signed field was decoded as unsigned, so its few negative values wrapped round to huge ones."""
    name = pick(rows, rng, lambda c: measure(c) and 0 < flags(c < 0).mean() <= 0.25)
    column = rows[name]
    span = 2**32 if is_integer_dtype(column) else 2**16 / 10  # decimals travel as tenths in sixteen bits
    require(column.abs().max() < span / 20)
    return rewritten(rows, {name: column + span}, flags(column < 0), least=0)


FAULTS: dict[str, Fault] = {
    "shard_stalled": Fault("rows_lost", shard_stalled),
    "filter_left_in": Fault("rows_lost", filter_left_in),
    "access_narrowed": Fault("segment_lost", access_narrowed),
    "versions_appended": Fault("duplicates", versions_appended, reversible=True),
    "overwrite_interrupted": Fault("stale", overwrite_interrupted),
    "zeros_omitted": Fault("nulls", zeros_omitted),
    "lines_cut_short": Fault("nulls", lines_cut_short),
    "stamped_at_load": Fault("default_value", stamped_at_load),
    "fleet_half_upgraded": Fault("unit_change", fleet_half_upgraded, reversible=True),
    "left_url_encoded": Fault("format_change", left_url_encoded, reversible=True),
    "twelve_hour_clock": Fault("shift", twelve_hour_clock),
    "running_total_sent": Fault("shift", running_total_sent),
    "sorted_on_its_own": Fault("misaligned", sorted_on_its_own),
    "read_as_unsigned": Fault("outliers", read_as_unsigned, reversible=True),
}
