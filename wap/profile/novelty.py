"""What a partition has that the ones before it had not, and what it lacks that they had."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np

from wap.profile.model import ColumnProfile, Form, Profile
from wap.profile.sketch import Sketch

MEMORY = 35  # partitions whose values count as seen
_REGULAR = 0.9  # of the remembered partitions have a value that is regular
_HEAVY = 0.05  # of the values; one this common stands for itself, and not for others that the sketch left out
_FEW_VALUES = 32  # distinct; the shares of more than this are mostly noise
_VARIED = 8  # distinct values; fewer can come out the same twice by chance

Reading = tuple[str, float, int]  # a kind of metric, its value, and how many values it comes from


def resent_rows(profile: Profile, earlier: Sequence[Profile]) -> Iterator[Reading]:
    """The largest share of its rows that one recent partition has too."""
    others = [past.row_hashes for past in earlier if past.row_hashes]
    if (own := profile.row_hashes) and others:
        hashes = np.concatenate([other.hashes for other in others])
        owners = np.repeat(np.arange(len(others)), [len(other.hashes) for other in others])
        limits = np.array([min(own.whole_to, other.whole_to) for other in others], np.uint32)
        shared = np.bincount(owners[own.find(hashes)[1] & (hashes <= limits[owners])], minlength=len(others))
        comparable = own.hashes.searchsorted(limits, "right").clip(min=min(_VARIED, len(own.hashes)))
        yield "stale", (shared / comparable).max(), len(own.hashes)


def changed_values(column: ColumnProfile, earlier: Sequence[ColumnProfile]) -> Iterator[Reading]:
    if column.digest and earlier[-1].digest and column.stats["distinct"] >= _VARIED:
        yield "frozen", column.digest == earlier[-1].digest, int(column.stats["distinct"])
    if column.pairs and (known := reduce(or_, (past.pairs for past in earlier))):
        yield "spellings", (column.pairs & ~known).bit_count(), column.sampled
    if (own := column.values) and (others := [past.values for past in earlier if past.values]):
        hashes = np.concatenate([other.hashes for other in others])
        places, found = own.find(hashes)
        times = np.bincount(places[found], minlength=len(own.hashes))
        if column.form is Form.TEXT:
            yield from _unseen(own, others, times > 0)
        shares = np.concatenate([other.counts / other.total for other in others]) / len(others)
        if column.form is Form.TEXT and own.is_whole and len(own.hashes) <= _FEW_VALUES:
            usual = np.bincount(places[found], shares[found], len(own.hashes)) * len(others) / times.clip(min=1)
            yield "mix", (own.counts / own.total - usual)[times > 0].clip(min=0).sum(), own.total
        gone, which, times = np.unique(hashes[~found], return_inverse=True, return_counts=True)
        usual = np.bincount(which, shares[~found])
        missed = (
            (times >= _REGULAR * len(others)) & others[-1].find(gone)[1] & ((gone <= own.whole_to) | (usual > _HEAVY))
        )
        yield "absent", usual[missed].sum(), own.total


def _unseen(own: Sketch, others: Sequence[Sketch], seen: np.ndarray) -> Iterator[Reading]:
    limit = min(own.whole_to, sorted(other.whole_to for other in others)[len(others) // 2])
    heavy, fair = own.counts >= max(3, _HEAVY * own.total), own.hashes <= limit
    weights = own.counts * np.where(heavy, 1, fair * (2**32 / (limit + 1)))
    if weights.any():
        yield "unseen", weights[~seen].sum() / weights.sum(), int(own.counts[heavy | fair].sum())
