"""Describes samples of rows. Those of many partitions are described at once, as arrays by column, sample and row."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wap.core.profile import relations
from wap.core.profile.column_stats import PLACES, describe
from wap.core.profile.columns import Numbers, Sampled, sampled_column
from wap.core.profile.model import ColumnProfile, Form, Profile
from wap.core.profile.relations import Band, Relations
from wap.core.profile.sample import BY_TEXT, COPIES, PROFILED_ROWS
from wap.core.profile.segments import MOST_VALUES, Segments, segments_of
from wap.core.profile.sketch import Hashes, Sketch, mixed
from wap.core.profile.vectors import Flags, Places

OF_WHOLE_ROWS = ("lone_nulls", "near_repeats", "fit")
_FEW_CODES = 8  # whole numbers with more values are more likely counts than categories
_FEWEST_COLUMNS = 4  # in a narrower table, rows are nearly equal by chance
_RARELY_FILLED = 0.9  # nulls; such a column would leave no row complete
_DOMINANT = 0.8  # of the values; a column that is mostly one value agrees with any other by chance
_STACKED_CELLS, _PAIRED_CELLS = 64_000, 500_000  # of columns, and of their pairs; they stay in the processor's cache


def describe_samples(samples: Sequence[pa.Table], hidden: Collection[str]) -> list[Profile]:
    """Returns a profile of each sample, with no exact statistics and no count of rows. None depends on another."""
    found, alike = [Profile(0, {})] * len(samples), defaultdict(list)
    for place, sample in enumerate(samples):
        if len(sample) and sample.num_columns > (has_copies := COPIES in sample.column_names):
            rows = sample[COPIES].to_numpy().sum() if has_copies else len(sample)
            alike[has_copies, int(min(rows, PROFILED_ROWS) - 1).bit_length()].append(place)  # so padding is little
    for places in alike.values():
        for place, profile in zip(places, _described([samples[each] for each in places], hidden), strict=True):
            found[place] = profile
    return found


def _described(samples: Sequence[pa.Table], hidden: Collection[str]) -> Iterator[Profile]:
    first, names = samples[0], [name for name in samples[0].column_names if name != COPIES]
    rows = pa.concat_tables([*samples, pa.table([pa.nulls(1, f.type) for f in first.schema], first.column_names)])
    drawn = [sampled_column(rows[name]) for name in names]
    copies = rows[COPIES][:-1].to_numpy() if COPIES in rows.column_names else np.ones(len(rows), np.int64)
    hashes, shown = np.array([each.hashes for each in drawn]), [at for at, n in enumerate(names) if n not in hidden]
    parts = mixed(hashes ^ np.array([[zlib.crc32(name.encode())] for name in names], np.uint64))
    row_hashes, nulls = parts.sum(axis=0), (hashes == 0).sum(axis=0)

    spans = [slice(*each) for each in pairwise(accumulate(map(len, samples), initial=0))]
    picks, repeats = zip(*(_taken(row_hashes[span], copies[span]) for span in spans), strict=True)
    near = [_near_repeats(parts[:, span], nulls[span]) / copies[span].sum() for span in spans]
    sizes = np.array([len(own) for own in picks])
    taken = np.full((len(samples), sizes.max()), len(rows) - 1)  # the row of nulls pads the shorter samples
    inside = np.arange(sizes.max()) < sizes[:, None]
    taken[inside] = np.concatenate([own + span.start for own, span in zip(picks, spans, strict=True)])

    columns = [each.take(taken) for each in drawn]
    more = {"lone_nulls": _lone_nulls(columns, inside), "near_repeats": np.array(near).T.round(4)}
    described = _describe_by_type(columns, more)
    related, segments = _between_columns({names[at]: (columns[at], described[at]) for at in shown}, sizes)
    sketches = Sketch.of_each(np.sort((parts[shown].sum(axis=0) if hidden else row_hashes)[taken] * inside))
    for at, own in enumerate(zip(*described, strict=True)):
        rest = sketches[at] if shown else None, related[at], segments[at], samples[at].schema.metadata == BY_TEXT
        yield Profile(0, dict(zip(names, own, strict=True)), int(sizes[at]), repeats[at], *rest)


def _taken(row_hashes: Hashes, copies: NDArray[np.int64]) -> tuple[Places, float]:
    """Picks as many rows from every large partition, so that distinct counts compare, whatever the rows' order.

    Also returns the share of rows that are a further copy of another.
    """
    order = row_hashes.argsort()
    ordered, up_to = row_hashes[order], copies[order].cumsum()
    total, distinct = int(up_to[-1]), 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
    size = min(total, PROFILED_ROWS)
    if not size == total == len(order):
        order = order[up_to.searchsorted(np.arange(size) * total // size, side="right")]
    return order[_shuffle(size)], round(1 - distinct / total, PLACES)


@lru_cache(maxsize=256)
def _shuffle(size: int) -> Places:
    return mixed(np.arange(size, dtype=np.uint64)).argsort()


def _near_repeats(parts: Hashes, nulls: NDArray[np.int64]) -> Numbers:
    """Returns, for each column, how many rows differ from another in that column alone."""
    if len(parts) < _FEWEST_COLUMNS:
        return np.full(len(parts), np.nan)
    filled = nulls <= nulls.sum() / len(nulls) + 2  # rows that have lost their values are alike for that reason
    short = parts.astype(np.uint32).compress(filled, axis=1)  # sorts faster, and few of so small a sample collide
    whole = short.sum(axis=0, dtype=np.uint32)
    ordered = np.sort(np.concatenate([whole[None], whole - short]))
    equal = (ordered[:, 1:] == ordered[:, :-1]).sum(axis=1)
    return np.asarray(np.maximum(equal[1:] - equal[0], 0.0))


def _lone_nulls(columns: Sequence[Sampled], inside: Flags) -> Numbers:
    """Returns each column's share of nulls among rows with no other null.

    A cancelled order has no ship date and no carrier, but a broken column goes missing by itself.
    """
    nulls, sizes = np.array([column.hashes == 0 for column in columns]) & inside, inside.sum(axis=1)
    counted = nulls.sum(axis=2) / sizes < _RARELY_FILLED
    per_row = (nulls & counted[..., None]).sum(axis=0)
    lone, complete = (nulls & (per_row == 1)).sum(axis=2), ((per_row == 0) & inside).sum(axis=1)
    return np.where(counted, (lone / np.maximum(lone + complete, sizes / 4)).round(PLACES), np.nan)


def _describe_by_type(columns: Sequence[Sampled], more: Mapping[str, Numbers]) -> list[list[ColumnProfile]]:
    by_type, found, samples = defaultdict(list), [list[ColumnProfile]()] * len(columns), len(columns[0].hashes)
    for at, column in enumerate(columns):
        by_type[column.type].append(at)
    step = max(_STACKED_CELLS // columns[0].hashes.size, 1)
    for places in (own[start : start + step] for own in by_type.values() for start in range(0, len(own), step)):
        stacked = Sampled.stacked([columns[at] for at in places])
        lines = describe(stacked, {stat: each[places].ravel() for stat, each in more.items()})
        for number, at in enumerate(places):
            found[at] = lines[number * samples : (number + 1) * samples]
    return found


def _between_columns(
    columns: Mapping[str, tuple[Sampled, list[ColumnProfile]]], sizes: Places
) -> tuple[list[Relations], list[Segments]]:
    """Returns each sample's relations and segments. It also gives each column's profiles their `fit`."""
    if len(columns) < 2:
        return [Relations()] * len(sizes), [Segments()] * len(sizes)
    names, profiles = list(columns), [own for _, own in columns.values()]
    parts = zip(*(column.relatable(relations.ROWS) for column, _ in columns.values()), strict=True)
    numbers, ranks, hashes = (np.stack(each, axis=1) for each in parts)
    varied = np.array([[each.stats.get("commonest", 1) <= _DOMINANT for each in own] for own in profiles]).T
    bands: list[list[Band]] = [[] for _ in sizes]
    for some, band in _blocks(varied, hashes.shape[-1]):
        among, own_ranks, own_hashes = varied[some, band], ranks[some, band], hashes[some, band]
        percents = relations.relate_each(numbers[some, band], own_ranks, own_hashes)
        best = relations.best_fits(percents, relations.fit_each(own_ranks, own_hashes, sizes[some]), among).round(3)
        for at, own, kept, fits in zip(range(len(sizes))[some], percents, among, best.tolist(), strict=True):
            if len(places := band[kept].tolist()) > 1:
                bands[at].append(Band(tuple(names[each] for each in places), own[:, kept][:, :, kept]))
            for place, fit in zip(band.tolist(), fits, strict=True):
                if fit == fit:
                    profiles[place][at] = profiles[place][at].with_stats({"fit": fit})
    amounts = np.where([[own[0].form is Form.NUMBER] for own in profiles], numbers, np.nan)
    segments = [
        segments_of(names, _categories(names, own), *(each[at, :, : sizes[at]] for each in (amounts, ranks, hashes)))
        for at, own in enumerate(zip(*profiles, strict=True))
    ]
    return [Relations(tuple(own)) for own in bands], segments


def _blocks(varied: Flags, rows: int) -> Iterator[tuple[slice, Places]]:
    """Yields a few samples at a time, with the columns of one band that vary in any of them."""
    for start in range(0, varied.shape[1], relations.BAND):
        own = varied[:, start : start + relations.BAND]
        step = max(_PAIRED_CELLS // (own.shape[1] ** 2 * rows), 1)
        for some in (slice(first, first + step) for first in range(0, len(varied), step)):
            if len(band := start + np.flatnonzero(own[some].any(axis=0))) > 1:
                yield some, band


def _categories(names: Sequence[str], columns: Sequence[ColumnProfile]) -> list[str]:
    coded = {n: c for n, c in zip(names, columns, strict=True) if c.values and 1 < c.stats["distinct"] <= MOST_VALUES}
    texts = [name for name, column in coded.items() if column.form is Form.TEXT]
    return texts + [name for name in coded if name not in texts and coded[name].stats["distinct"] <= _FEW_CODES]
