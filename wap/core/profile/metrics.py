"""The kinds of metric that are followed over time, and how far each must move to hold a partition."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from wap.core.profile.vectors import Vector

_ERA = 7300  # half days; a date this far out is a placeholder, such as 1970 or 9999


class Scale(Enum):
    """A transform that makes a metric's errors mean the same at any level."""

    SHARE = auto()  # the arcsine of its root
    RATIO = auto()  # its logarithm
    LOGGED = auto()  # the profile holds its logarithm
    COUNT = auto()  # its root
    CORRELATION = auto()  # Fisher's transform
    VALUE = auto()  # as it is, with sizes and noise in the column's usual spread
    DAYS = auto()  # as it is, with sizes in half days, or in less for the time of an event
    PLAIN = auto()

    def onto(self, values: Vector) -> Vector:
        match self:
            case Scale.SHARE:
                values = np.arcsin(np.sqrt(values.clip(0, 1)))
            case Scale.RATIO:
                values = np.log(np.where(values > 0, values, np.nan))
            case Scale.COUNT:
                values = np.sqrt(values)
            case Scale.CORRELATION:
                values = np.arctanh(values.clip(-0.98, 0.98))
        return values

    def back(self, value: float) -> float:
        match self:
            case Scale.SHARE:
                return float(np.sin(min(max(value, 0), np.pi / 2)) ** 2)
            case Scale.RATIO | Scale.LOGGED:
                return float(np.exp(min(value, 700)))
            case Scale.COUNT:
                return max(value, 0) ** 2
            case Scale.CORRELATION:
                return float(np.tanh(value))
        return value


@dataclass(frozen=True)
class Limits:
    """The three limits that an error must pass to hold a partition by itself."""

    z: float  # times the usual error
    reach: float  # times the top quantile of past errors in its direction
    size: float  # a change that matters: in points for a share, and otherwise on the metric's scale
    alone: bool = True  # False where the world often does this, so that a second sign must bear it out


class Support(Enum):
    """What must have changed in sufficient number for a move to count."""

    VALUES = auto()
    WHOLE_ROWS = auto()  # each counts as half of its values
    NOTHING = auto()  # the metric is exact


class Tally(Enum):
    """What a metric counts. A count is its own sample size."""

    ROWS = auto()
    VALUES = auto()  # so it may follow the rows


@dataclass(frozen=True)
class Kind:
    words: str
    scale: Scale
    family: str  # signs of one family tell the same story, and count once
    cause: str
    rise: Limits | None
    fall: Limits | None
    noise: float = 0.5  # its sampling error in one row, which falls with the root of the rows
    follows_calendar: bool = True  # a holiday can move it
    can_be_tied: bool = False  # the same metric of another column may tell what to expect of it
    support: Support = Support.VALUES
    tally: Tally | None = None
    gross: float = math.inf  # a value that holds even while the history is short
    implausible: float = math.inf  # a distance from all earlier values that does so, in the terms of a size
    wholesale: float = math.inf  # a change past which no second sign is needed
    weight_if_fixed: float = 1  # of a change, where the metric has hardly ever moved


def _tied(kind: Kind) -> Kind:
    return replace(kind, can_be_tied=True)


def _spelling(words: str, *, falls: bool = False) -> Kind:
    """Returns a kind with tight limits, for a metric that only a change in a pipeline moves."""
    limits = Limits(3.5, 2, 0.03)
    return Kind(words, Scale.SHARE, "format", "format_change", limits, limits if falls else None, 0.5, False)


def _level(words: str, family: str = "level", *, alone: bool = False) -> Kind:
    return Kind(words, Scale.VALUE, family, "shift", Limits(5, 4, 1, alone), Limits(5, 4, 1, alone), 1.5)


def _timing(words: str, family: str = "level", *, alone: bool = False) -> Kind:
    limits, words = Limits(5, 2.5, 1, alone), f"{words}, in days from the partition's own time,"
    return Kind(words, Scale.DAYS, family, "shift", limits, limits, 0.2, wholesale=_ERA)


def _in_a_segment(words: str, cause: str, size: float) -> Kind:
    words = f"the largest move of {words} within one segment"
    family = "nulls" if cause == "nulls" else "level"
    return _tied(Kind(words, Scale.PLAIN, family, cause, Limits(4, 2, size), None, 0, cause == "shift"))


def _both(words: str, scale: Scale, family: str, cause: str, limits: Limits, noise: float = 0.5) -> Kind:
    return Kind(words, scale, family, cause, limits, limits, noise)


def _rising(words: str, family: str, cause: str, limits: Limits, *, follows_calendar: bool = True) -> Kind:
    return Kind(words, Scale.SHARE, family, cause, limits, None, 0.5, follows_calendar)


KINDS = {
    # Too few rows is the commonest fault, and has no other sign. Too many are mostly a good day, or repeats.
    "rows": replace(
        Kind("the row count", Scale.RATIO, "rows", "rows_lost", Limits(5, 3, 0.4), Limits(3.2, 1.2, 0.25)),
        support=Support.NOTHING,
        tally=Tally.ROWS,
        implausible=1.5,  # under a quarter of the fewest so far
        weight_if_fixed=2,  # with a row for each sensor or shop, half the usual loss matters
    ),
    "repeats": replace(
        _rising("the share of repeated rows", "rows", "duplicates", Limits(3, 1.2, 0.02), follows_calendar=False),
        gross=0.499,  # every row twice
    ),
    "near_repeats": _rising(
        "the share of rows that repeat another but for {}",
        "rows",
        "duplicates",
        Limits(4, 2, 0.04),
        follows_calendar=False,
    ),
    "copies": _rising(
        "the share of repeated values in {}", "variety", "duplicates", Limits(3.2, 2.5, 0.08), follows_calendar=False
    ),
    "stale": replace(
        _rising("the share of rows that a recent partition has too", "rows", "stale", Limits(3.5, 1.5, 0.06)),
        follows_calendar=False,
        support=Support.WHOLE_ROWS,
        gross=0.999,  # an earlier partition sent again
    ),
    "nulls": replace(
        _rising("the share of nulls in {}", "nulls", "nulls", Limits(3.5, 2, 0.03), follows_calendar=False),
        fall=Limits(5, 4, 0.1, False),
        can_be_tied=True,
        gross=0.999,  # an emptied column
        implausible=0.6,
    ),
    "lone_nulls": _rising(
        "the share of nulls in {}, among rows with no other null,",
        "nulls",
        "nulls",
        Limits(3.5, 2, 0.06),
        follows_calendar=False,
    ),
    "frozen": _rising("{}", "frozen", "stale", Limits(3, 1, 0.5)),
    "commonest": _rising("the share of the commonest value of {}", "commonest", "default_value", Limits(5, 4, 0.04)),
    "ceiling": _rising("the share of {} at its maximum", "commonest", "default_value", Limits(2.5, 1.3, 0.1)),
    # Real values rest on a floor, such as a lowest price or a sensor's threshold, more often than on a ceiling.
    "floor": _rising("the share of {} at its minimum", "commonest", "default_value", Limits(4, 2, 0.15)),
    "step": Kind(
        "the typical step of {}",
        Scale.LOGGED,
        "format",
        "format_change",
        Limits(4, 2, 1.4),
        Limits(5, 3, 1.4, False),
        1.3,
        wholesale=4.6,  # two more digits, as arithmetic leaves
    ),
    "distinct": Kind(
        "the number of distinct values in {}",
        Scale.RATIO,
        "variety",
        "shift",
        Limits(5, 4, 0.7, False),
        Limits(5, 2.5, 0.7),
        tally=Tally.VALUES,
    ),
    "absent": _rising("the usual share of the values that {} now lacks", "absent", "segment_lost", Limits(8, 2, 0.1)),
    # Text
    "unseen": _rising("the share of values in {} that are new", "unseen", "format_change", Limits(4, 1.5, 0.1)),
    "mix": _rising("the share of {} that has moved between its usual values", "absent", "shift", Limits(5, 2.5, 0.12)),
    "spellings": Kind(
        "the number of new pairs of characters in {}",
        Scale.COUNT,
        "spellings",
        "format_change",
        Limits(5, 3, 2, False),
        None,
    ),
    "length": replace(
        _both("the mean length of {}", Scale.RATIO, "length", "format_change", Limits(6, 3, 0.2), 0.2),
        fall=Limits(4, 2, 0.2),  # text gets cut more often than it grows
        weight_if_fixed=2,  # codes of one length
    ),
    "longest": _rising("the share of {} at its greatest length", "length", "format_change", Limits(5, 3, 0.2, False)),
    "marks": _both("the share of {} with punctuation", Scale.SHARE, "format", "format_change", Limits(5, 3, 0.1)),
    "padded": _spelling("the share of {} with spaces around it"),
    "blank": _spelling("the share of {} that is blank"),
    "capitals": _spelling("the share of {} that is mostly capitals", falls=True),
    "small": _spelling("the share of {} with small letters", falls=True),
    "digits": _spelling("the share of {} with digits", falls=True),
    "foreign": _spelling("the share of {} with characters outside ASCII"),
    # Numbers. Weather and markets move these, so their limits are wide.
    "unbounded": _spelling("the share of {} that is NaN or infinite"),
    "zeros": _tied(_rising("the share of zeros in {}", "sign", "default_value", Limits(5, 3, 0.04))),
    "negatives": replace(
        _both("the share of negatives in {}", Scale.SHARE, "sign", "unit_change", Limits(5, 4, 0.03, False)),
        can_be_tied=True,
        wholesale=0.9,  # no weather changes the sign of this many
    ),
    "whole": replace(
        _both("the share of whole numbers in {}", Scale.SHARE, "format", "unit_change", Limits(4, 2.5, 0.3, False)),
        wholesale=0.6,
    ),
    "magnitude": replace(
        _tied(_both("the typical size of {}", Scale.LOGGED, "level", "unit_change", Limits(5, 4, 2), 0.2)),
        implausible=3.5,  # over thirty times
    ),
    "spread": _tied(_both("the spread of {}", Scale.LOGGED, "spread", "shift", Limits(5, 4, 1), 1)),
    "peak": Kind(
        "the largest size of {}", Scale.LOGGED, "peak", "outliers", Limits(4, 1.3, 4), None, 0, support=Support.NOTHING
    ),
    "centre": _tied(_level("the trimmed mean of {}", alone=True)),
    "p50": _tied(_level("the median of {}", alone=True)),
    "p10": _tied(_level("the 10th percentile of {}")),
    "p90": _tied(_level("the 90th percentile of {}", "top")),
    "min": _level("the minimum of {}", "bottom"),
    "max": _level("the maximum of {}", "top"),
    "true": _both("the share of {} that is true", Scale.SHARE, "level", "shift", Limits(5, 4, 0.2)),
    # Dates and times
    "lag_p50": _timing("the median of {}", alone=True),
    "lag_p10": _timing("the 10th percentile of {}"),
    "lag_p90": _timing("the 90th percentile of {}"),
    "lag_min": _timing("the earliest of {}", "span"),
    "lag_max": replace(_timing("the latest of {}", "span"), fall=Limits(4, 1.8, 1, False)),
    "outside": _rising(
        "whether {} has times outside the partition's month", "span", "shift", Limits(3, 1, 0.5), follows_calendar=False
    ),
    "span": Kind("the span of {}, in days,", Scale.RATIO, "span", "rows_lost", None, Limits(3, 1.2, 0.3), 0.2),
    "gap": _rising("the share of the span of {} that its longest gap takes", "span", "rows_lost", Limits(4, 1.7, 0.15)),
    "morning": _both("the share of {} before noon UTC", Scale.SHARE, "clock", "shift", Limits(4, 2, 0.2)),
    "daytime": _both("the share of {} from 6:00 to 18:00 UTC", Scale.SHARE, "clock", "shift", Limits(4, 2, 0.2)),
    # Segments
    "segment_nulls": _in_a_segment("the share of nulls in {}", "nulls", 0.5),
    "segment_size": _in_a_segment("the logarithm of {}", "unit_change", 1.2),
    "segment_rank": _in_a_segment("the mean rank of {}", "shift", 0.1),
    # Relations
    "fit": Kind(
        "the fit of {} to the other columns", Scale.SHARE, "relation", "misaligned", None, Limits(4.5, 1.9, 0.2), 0.7
    ),
    "correlation": _both(
        "the correlation of {} with {}", Scale.CORRELATION, "relation", "misaligned", Limits(5, 3, 1), 1
    ),
    "order": _both("the share of rows with {} below {}", Scale.SHARE, "relation", "swapped_columns", Limits(5, 3, 0.3)),
    "dependence": Kind(
        "the share of rows in which {} decides {}", Scale.SHARE, "relation", "misaligned", None, Limits(3.5, 2, 0.15)
    ),
}


class Metric(NamedTuple):
    kind: str
    columns: tuple[str, ...] = ()

    @property
    def words(self) -> str:
        return KINDS[self.kind].words.format(*self.columns)
