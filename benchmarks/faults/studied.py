"""Model-written, model-labelled pipeline faults: those that were studied while the checks were written."""

from __future__ import annotations

import re
from urllib.parse import quote

import numpy as np
import pandas as pd
from faults import Damage, Fault, number, pick, text
from numpy.random import Generator
from pandas.api.types import is_float_dtype, is_integer_dtype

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


def row_limit(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The export did not follow the next-page token, so it ended at a round number of rows."""
    limits = [n for n in (2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 5000) if n <= 0.75 * len(rows)]
    require(limits)
    return rows.head(limits[-1]), ()


def collector_outage(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The collector was down for some hours in the middle of the day, and nothing was buffered."""
    pick(rows, rng, lambda c: (instant(c) or c.name == "hour") and c.nunique() > 5)
    start, place = rng.uniform(0.15, 0.45), progress(rows)
    return without(rows, (place >= start) & (place < start + rng.uniform(0.2, 0.45))), ()


def resent_with_new_stamp(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A producer retried after lost acknowledgements, and each retry was stamped with its own time."""
    name = pick(rows, rng, instant)
    start = rng.uniform(0, 0.4)
    place = progress(rows)
    again = rows[(place >= start) & (place < start + rng.uniform(0.3, 0.6))].copy()
    require(len(again) >= max(3, 0.2 * len(rows)))
    again[name] = (again[name] + pd.Timedelta(seconds=int(rng.choice([30, 60, 300])))).astype(rows[name].dtype)
    return pd.concat([rows, again], ignore_index=True), ()


def watermark_rewound(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The incremental load restarted from an old watermark, and took in the end of the day before as well."""
    old = as_today(previous[progress(previous) >= rng.uniform(0.3, 0.7)], rows)
    require(len(old) >= max(3, 0.2 * len(rows)))
    both = pd.concat([old, rows], ignore_index=True)
    require(both.duplicated().sum() == old.duplicated().sum() + rows.duplicated().sum())
    return both, ()


def one_feed_stale(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Some suppliers sent no new file, and the loader picked up their files of the day before."""
    name = pick(rows, rng, category)
    late = some_values(rows[name], rng, rng.uniform(0.2, 0.5))
    old = as_today(previous[flags(previous[name].isin(rows.loc[late, name]))], rows)
    require(len(old) >= 0.15 * len(rows))
    require(not old.reset_index(drop=True).equals(rows[late].reset_index(drop=True)))
    return pd.concat([without(rows, late), old], ignore_index=True), ()


def figures_not_refreshed(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The job that computes the figures failed, and a snapshot went out with the last ones under fresh timestamps."""
    keys = [c for c in fields(rows) if (text(rows[c]) or c == "hour") and rows[c].notna().all()]
    keys = [c for c in keys if rows[c].isin(previous[c].dropna()).mean() >= 0.9 and c != "wd"]
    require(keys and not rows.duplicated(keys).any() and not previous.duplicated(keys).any())
    old = rows[keys].merge(previous, on=keys, how="left")
    changes = {c: old[c].array for c in fields(rows) if measure(rows[c])}
    return rewritten(rows, changes, flags(old["day"].notna()), least=0.4)[0], ()


def lookup_half_loaded(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A dimension was read while it was being rebuilt, so the missing keys lost all their looked-up attributes."""
    key = pick(rows, rng, lambda c: text(c) and 3 <= c.nunique() <= 0.7 * len(c))
    groups = rows.groupby(key)
    others = [c for c in fields(rows) if c != key and rows[c].nunique() > 1]
    attributes = [c for c in others if (groups[c].nunique() <= 1).mean() >= 0.98]
    return rewritten(rows, dict.fromkeys(attributes, pd.NA), some_values(rows[key], rng, rng.uniform(0.25, 0.6)))


def epoch_timestamps(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Some clients left the time unset, and it was decoded as the start of 1970."""
    name = pick(rows, rng, instant)
    epoch = pd.Timestamp(0, tz=rows[name].dtype.pyarrow_dtype.tz)
    return rewritten(rows, {name: epoch}, rng.random(len(rows)) < rng.uniform(0.1, 0.5), least=0.08)


def time_of_day_cut(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A timestamp passed through a date column, and came out as midnight."""
    name = pick(rows, rng, instant)
    return rewritten(rows, {name: rows[name].dt.floor("D")}, least=0.5)


def enum_as_ordinal(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A serializer upgrade wrote an enumeration's ordinals in place of its labels."""
    name = pick(rows, rng, category)
    ordinals = {label: str(i) for i, label in enumerate(sorted(rows[name].dropna().unique()))}
    return rewritten(rows, {name: [ordinals.get(v) for v in rows[name]]}, least=0.5)


def day_and_month_exchanged(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Dates written day first were parsed month first, wherever that gave a valid date."""
    name = pick(rows, rng, instant)
    misread = [t.replace(month=t.day, day=t.month) if pd.notna(t) and t.day <= 12 else t for t in rows[name]]
    return rewritten(rows, {name: pd.array(misread, dtype=rows[name].dtype)}, least=0.5)


def totals_added_twice(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """An additive merge ran twice, so the counts doubled while the rows and their other figures stayed as they were."""
    names = [c for c in fields(rows) if measure(rows[c]) and is_integer_dtype(rows[c])]
    counts = [c for c in names if not re.search("delay|time|dir|distance", c)]
    return rewritten(rows, {c: rows[c] * 2 for c in counts}, least=0.4)


def pasted_one_row_off(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Columns were joined by position after a skipped line, so each row has its neighbour's value."""
    name = pick(rows, rng, lambda c: (measure(c) or text(c)) and flags(c != c.shift()).mean() >= 0.7)
    return rewritten(rows, {name: rows[name].array.take(np.roll(np.arange(len(rows)), 1))}, least=0.6)


def one_writer_reordered(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Some suppliers moved a field to the end of a run of like columns, in files that are read by position."""
    by = pick(rows, rng, category)
    names = fields(rows)
    runs = [names[i : i + 3] for i in range(len(names) - 2)]
    run = one_of([r for r in runs if by not in r and len({rows[c].dtype for c in r}) == 1], rng)
    hit = some_values(rows[by], rng, rng.uniform(0.2, 0.5))
    return rewritten(rows, {a: rows[b] for a, b in zip(run, run[1:] + run[:1], strict=True)}, hit)


def null_keys_dropped(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A left join became an inner join, which drops every row whose optional field is empty."""
    name = one_of([c for c in fields(rows) if 0.15 <= rows[c].isna().mean() <= 0.7], rng)
    return without(rows, flags(rows[name].isna())), ()


def merged_on_short_key(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """An upsert matched on too few key columns, so distinct rows overwrote one another."""
    keys = [c for c in fields(rows) if not measure(rows[c]) and rows[c].notna().all()]
    options = [rows.duplicated([a, b], keep="last") for i, a in enumerate(keys) for b in keys[:i]]
    return without(rows, flags(one_of([gone for gone in options if 0.2 <= gone.mean() <= 0.7], rng))), ()


def key_range_lost(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """One file of a range-partitioned export never arrived, and took a run of neighbouring categories with it."""
    name = pick(rows, rng, lambda c: category(c) and c.nunique() >= 6)
    ranges = np.array_split(sorted(rows[name].dropna().unique()), 3)
    return without(rows, flags(rows[name].isin(one_of(ranges, rng).tolist()))), (name,)


def cursor_ignored(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The source ignored the paging offset and served its first page every time, up to the expected row count."""
    require(len(rows) >= 12)
    page = len(rows) // int(rng.choice([2, 3, 5]))
    return rows.iloc[np.arange(len(rows)) % page].reset_index(drop=True), ()


def field_lost_at_release(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A release during the day renamed a field of the payload, which the parser has read as empty since."""
    name = pick(rows, rng, lambda c: c.notna().mean() >= 0.9 and not instant(c) and c.name != "hour")
    return rewritten(rows, {name: pd.NA}, progress(rows) >= rng.uniform(0.4, 0.8))


def too_wide_for_cast(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A lenient cast to a narrower decimal turned every value with too many digits into null."""
    options = [
        (c, wide)
        for c in fields(rows)
        if measure(rows[c])
        for digits in range(1, 8)
        if 0.1 <= (wide := flags(rows[c].abs() >= 10**digits)).mean() <= 0.6
    ]
    name, wide = one_of(options, rng)
    return rewritten(rows, {name: pd.NA}, wide, least=0.1)


def gaps_filled(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A new writer has no notion of null, and gave every missing value its type's empty value."""
    changes = {c: rows[c].fillna(0 if number(rows[c]) else "") for c in fields(rows) if not instant(rows[c])}
    return rewritten(rows, changes)


def reading_stuck(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A source stopped updating one figure during the day, and the last good value was carried forward."""
    name = pick(rows, rng, measure)
    place, since = progress(rows), rng.uniform(0.3, 0.7)
    good = rows[name].iloc[np.argsort(place, kind="stable")][np.sort(place) < since].dropna()
    require(len(good))
    return rewritten(rows, {name: good.iloc[-1]}, place >= since, least=0.25)


def other_system_of_units(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The provider's account fell back to other units: Fahrenheit or Kelvin, miles, feet or pounds."""
    name = pick(rows, rng, lambda c: measure(c) and is_float_dtype(c))
    thermal = name in ("temp", "dewp")
    scale, zero = one_of([(1.8, 32), (1, 273.15)] if thermal else [(0.621371, 0), (3.28084, 0), (2.20462, 0)], rng)
    return rewritten(rows, {name: rows[name] * scale + zero}, least=0.5)


def decimal_mark_dropped(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A parser in another locale took the decimal point for a thousands separator, so 4.95 became 495."""
    name = pick(rows, rng, lambda c: measure(c) and is_float_dtype(c))
    misread = [None if pd.isna(v) else float(f"{v:.3f}".rstrip("0").replace(".", "")) for v in rows[name]]
    return rewritten(rows, {name: misread}, least=0.3)


def fractions_cut(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A staging table declared its decimals with no scale, which cut the fraction off every number."""
    names = [c for c in fields(rows) if is_float_dtype(rows[c])]
    return rewritten(rows, {c: np.trunc(rows[c].astype(float)) for c in names}, least=0.4)


def codes_read_as_numbers(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """Type inference took a text code for a number, so it lost its leading zeros and gained a '.0'."""
    name = pick(rows, rng, lambda c: text(c) and flags(c.str.fullmatch(r"\d+")).mean() >= 0.6)
    return rewritten(rows, {name: rows[name].str.replace(r"^0*(\d+)$", r"\1.0", regex=True)}, least=0.5)


def quotes_kept(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """The exporter began to quote its text fields, and the reader kept the quotes as part of each value."""
    return rewritten(rows, {c: '"' + rows[c] + '"' for c in fields(rows) if text(rows[c])})


def subtotals_loaded(rows: pd.DataFrame, previous: pd.DataFrame, rng: Generator) -> Damage:
    """A report's subtotal lines were loaded as data, with the labels above them filled down."""
    groups = rows.groupby(pick(rows, rng, lambda c: category(c) and len(c) >= 6 * c.nunique()), sort=False)
    names = [c for c in fields(rows) if measure(rows[c])]
    totals = rows.loc[groups.tail(1).index].copy()
    for name in names:
        totals[name] = groups[name].transform("sum").astype(rows[name].dtype)
    blamed = tuple(c for c in names if totals[c].abs().fillna(0).max() > 3 * rows[c].abs().max())
    require(blamed)
    return pd.concat([rows, totals]).sort_index(kind="stable").reset_index(drop=True), blamed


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
    return pd.concat([written, as_today(left, rows)], ignore_index=True), ()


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
    "row_limit": Fault("rows_lost", row_limit),
    "collector_outage": Fault("rows_lost", collector_outage),
    "resent_with_new_stamp": Fault("duplicates", resent_with_new_stamp),
    "watermark_rewound": Fault("stale", watermark_rewound, reversible=True),
    "one_feed_stale": Fault("stale", one_feed_stale),
    "figures_not_refreshed": Fault("stale", figures_not_refreshed),
    "lookup_half_loaded": Fault("nulls", lookup_half_loaded),
    "epoch_timestamps": Fault("default_value", epoch_timestamps),
    "time_of_day_cut": Fault("format_change", time_of_day_cut),
    "enum_as_ordinal": Fault("format_change", enum_as_ordinal),
    "day_and_month_exchanged": Fault("shift", day_and_month_exchanged, reversible=True),
    "totals_added_twice": Fault("shift", totals_added_twice),
    "pasted_one_row_off": Fault("misaligned", pasted_one_row_off),
    "one_writer_reordered": Fault("swapped_columns", one_writer_reordered),
    "null_keys_dropped": Fault("rows_lost", null_keys_dropped),
    "merged_on_short_key": Fault("rows_lost", merged_on_short_key),
    "key_range_lost": Fault("segment_lost", key_range_lost),
    "cursor_ignored": Fault("duplicates", cursor_ignored),
    "field_lost_at_release": Fault("nulls", field_lost_at_release),
    "too_wide_for_cast": Fault("nulls", too_wide_for_cast),
    "gaps_filled": Fault("default_value", gaps_filled),
    "reading_stuck": Fault("default_value", reading_stuck),
    "other_system_of_units": Fault("unit_change", other_system_of_units, reversible=True),
    "decimal_mark_dropped": Fault("unit_change", decimal_mark_dropped),
    "fractions_cut": Fault("format_change", fractions_cut),
    "codes_read_as_numbers": Fault("format_change", codes_read_as_numbers),
    "quotes_kept": Fault("format_change", quotes_kept, reversible=True),
    "subtotals_loaded": Fault("outliers", subtotals_loaded),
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
