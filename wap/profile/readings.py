"""Reads a profile as the metrics that are followed over time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from wap.profile.baseline import Vector
from wap.profile.columns import LARGEST
from wap.profile.metrics import KINDS, Metric, Scale
from wap.profile.model import DECILES, ColumnProfile, Form, Profile
from wap.profile.novelty import Reading, changed_values, resent_rows
from wap.profile.relations import ROWS, is_strong

COMPARED = ("stale", "frozen", "spellings", "unseen", "absent", "mix")  # read from earlier partitions too
_KINDS_OF = {
    Form.NUMBER: (
        *("commonest", "distinct", "frozen", "absent", "unbounded", "zeros", "negatives", "whole", "magnitude"),
        *("spread", "peak", "centre", "p10", "p50", "p90", "min", "max"),
    ),
    Form.TEXT: (
        *("commonest", "distinct", "frozen", "absent", "unseen", "mix", "spellings", "length", "padded", "blank"),
        *("capitals", "small", "digits", "foreign"),
    ),
    Form.TIME: ("commonest", "distinct", "frozen", "lag_min", "lag_p10", "lag_p50", "lag_p90", "lag_max"),
    Form.FLAG: ("true",),
    Form.OTHER: (),
}


class Gauge:
    """A place for each metric of some profiles, so that each profile reads as one vector."""

    def __init__(self, judged: Iterable[Profile], earlier: Iterable[Profile]) -> None:
        forms = {(name, column.form): None for profile in judged for name, column in profile.columns.items()}
        own = [Metric(kind, (name,)) for name, form in forms for kind in ("nulls", "lone_nulls", *_KINDS_OF[form])]
        # A relation that was never strong is never judged.
        pairs = {pair: None for profile in earlier for pair in profile.relations.where(is_strong)}
        every = [*map(Metric, ("rows", "repeats", "stale")), *own, *(Metric(kind, (a, b)) for kind, a, b in pairs)]
        self.metrics = list(dict.fromkeys(every))
        self.places: dict[tuple[str, tuple[str, ...]], int] = {m: place for place, m in enumerate(self.metrics)}
        self.kinds = np.array([metric.kind for metric in self.metrics])
        self._scales = {scale: np.flatnonzero([KINDS[m.kind].scale is scale for m in self.metrics]) for scale in Scale}

    def read(self, profile: Profile, moment: datetime | None, earlier: Sequence[Profile]) -> tuple[Vector, Vector]:
        """Each metric on its scale, and the number of values that it comes from. NaN where it has none."""
        values, sizes = [math.nan] * len(self.metrics), [math.nan] * len(self.metrics)
        for columns, readings in _readings(profile, moment, earlier):
            for kind, value, size in readings:
                if (place := self.places.get((kind, columns))) is not None:
                    values[place], sizes[place] = value, size
        scaled = np.array(values, np.float64).clip(-LARGEST, LARGEST)
        for scale, places in self._scales.items():
            scaled[places] = scale.onto(scaled[places])
        return scaled, np.array(sizes, np.float64).clip(min=1)


def _readings(
    profile: Profile, moment: datetime | None, earlier: Sequence[Profile]
) -> Iterator[tuple[tuple[str, ...], Iterable[Reading]]]:
    yield (), [("rows", profile.rows, profile.rows), *resent_rows(profile, earlier)]
    if profile.repeats is not None:
        yield (), [("repeats", profile.repeats, profile.sampled)]
    for name, column in profile.columns.items():
        yield (name,), _of_column(column, profile.rows, moment)
        if column.digest and (before := [past for p in earlier if (past := p.columns.get(name)) and past.digest]):
            yield (name,), changed_values(column, before)
    for kind, first, second, value in profile.relations:
        rows = min(ROWS, profile.columns[first].sampled, profile.columns[second].sampled)
        yield (first, second), [(kind, value, rows)]


def _of_column(column: ColumnProfile, rows: int, moment: datetime | None) -> Iterator[Reading]:
    stats, size = column.stats, column.sampled or rows
    nonzero = round(size * (1 - stats.get("zeros", 0)))
    for kind, value in stats.items():
        yield kind, value, rows if kind == "nulls" else nonzero if kind in ("magnitude", "whole") else size
    if column.form is Form.TIME and moment and "p50" in stats:
        start = moment.replace(tzinfo=UTC).timestamp()
        yield from (
            (f"lag_{rank}", (stats[rank] - start) / 86_400, size) for rank in ("min", "p10", "p50", "p90", "max")
        )
    if DECILES[1] in stats:
        yield "centre", sum(stats[rank] / len(DECILES) for rank in DECILES), size
    if peak := max(abs(stats.get("min", 0)), abs(stats.get("max", 0))):
        yield "peak", math.log(peak), size
