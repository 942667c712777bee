"""Drafts the expectations for one column. What looks like a law of the data holds a partition; a guess only warns."""

import math
import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import ROUND_UP, Context
from itertools import accumulate, groupby
from typing import Any

from pyarrow import types as kinds

from wap.core import column_names as names
from wap.core.sql.types import is_number
from wap.features.onboarding.suggest.survey import ENOUGH_ROWS, Facts

Saved = dict[str, Any]  # an expectation, as Great Expectations saves it

_RARE = 0.05  # of all rows; what happens more often is part of the data, not an exception
_MARGIN = 0.05  # of a partition's rows, allowed on top of twice the worst seen
_STEADY_MOSTLY = 0.5  # a lower one means that exceptions come in bursts, and the next may be larger
_ROWS_PER_VALUE = 5  # a value seen less often suggests others that were not seen at all
_CODES = 10  # distinct values; fewer can share a shape by chance
_RECORD_SHARE = 0.2  # of partitions; a steady series sets a new high in ever fewer of them, a growing one keeps on
_CLASSES = {"9": "0-9", "A": "A-Z", "a": "a-z"}


def expectations_for(facts: Facts, *, partitions_by: bool) -> Iterator[Saved]:
    nulls = [rows - values for rows, values in zip(facts.rows, facts.values, strict=True)]
    yield from _nearly_always(facts, "values_to_not_be_null", "null", nulls, facts.rows)
    if facts.is_sensitive or partitions_by or not facts.extremes:
        return
    if is_number(facts.column.type) and not names.is_identifier(facts.column.name):
        sure = not names.may_be_negative(facts.column.name)
        yield from _nearly_always(
            facts, "values_to_be_between", "negative", facts.negative, facts.values, sure=sure, min_value=0
        )
        yield from _range(facts, *facts.extremes)
    elif kinds.is_string(facts.column.type):
        yield from _value_set(facts)
        yield from _shape(facts, *facts.extremes)


def _saved(facts: Facts, type_: str, notes: str, *, sure: bool, **kwargs: Any) -> Saved:
    severity = "critical" if sure and sum(facts.values) >= ENOUGH_ROWS else "warning"
    kwargs = {"column": facts.column.name, **kwargs}
    return {"type": f"expect_column_{type_}", "kwargs": kwargs, "notes": notes, "severity": severity}


def _nearly_always(
    facts: Facts, type_: str, fault: str, failing: Sequence[int], among: Sequence[int], sure: bool = True, **kwargs: Any
) -> Iterator[Saved]:
    if not any(failing):
        yield _saved(facts, type_, f"Never {fault} in the data.", sure=sure, **kwargs)
    elif sum(failing) <= _RARE * sum(among):
        seen = [(failed, rows) for failed, rows in zip(failing, among, strict=True) if rows]
        worst = max(failed / rows for failed, rows in seen)
        # The one row more is for small partitions, where a single exception is a large share.
        allowed = _MARGIN + max((2 * failed + 1) / rows for failed, rows in seen)
        # Where that would allow nearly anything, half of the worst partition's share still catches a total loss.
        mostly = math.floor(100 * max(1 - allowed, (1 - worst) / 2)) / 100
        notes = f"At worst {fault} in {worst:.1%} of a partition."
        if mostly > 0:
            yield _saved(facts, type_, notes, sure=sure and mostly >= _STEADY_MOSTLY, **kwargs, mostly=mostly)


def _range(facts: Facts, low: float, high: float) -> Iterator[Saved]:
    highs = [value for value in facts.highest if value is not None]
    records = len(set(accumulate(highs, max)))
    growing = records > max(_RECORD_SHARE * len(highs), 2 * math.log(len(highs)), 1)
    reach = max(high - low, abs(low), abs(high))
    bounds = {"max_value": rounded(high + reach), **({"min_value": rounded(low - reach)} if low < 0 else {})}
    if reach and not growing and sum(facts.values) >= ENOUGH_ROWS and all(map(math.isfinite, bounds.values())):
        yield _saved(facts, "values_to_be_between", "The range seen, and as much again.", sure=False, **bounds)


def rounded(bound: float, way: str = ROUND_UP) -> float:
    """Rounds to two significant digits, by default away from zero."""
    short = float(Context(prec=2, rounding=way).create_decimal(repr(bound)))
    return int(short) if short.is_integer() and abs(short) < 2**53 else short


def _value_set(facts: Facts) -> Iterator[Saved]:
    seen = sum(facts.vocabulary, Counter[str]())
    if not seen or seen.total() < _ROWS_PER_VALUE * len(seen) or names.is_identifier(facts.column.name):
        return
    early = set().union(*facts.vocabulary[: math.ceil(len(facts.vocabulary) / 2)])
    # People, places and products are named in capitalised words, and the world keeps adding to them.
    capitalised = any(text.istitle() and text != text.upper() for text in seen)
    proper_names = capitalised and not names.is_enumeration(facts.column.name)
    closed = len(early) == len(seen) > 1 and min(seen.values()) >= _ROWS_PER_VALUE and not proper_names
    notes = "Each value came early and often." if closed else "The values seen. There may be others."
    yield _saved(facts, "values_to_be_in_set", notes, sure=closed, value_set=sorted(seen))


def _shape(facts: Facts, shortest: int, longest: int) -> Iterator[Saved]:
    few = facts.vocabulary and len(set().union(*facts.vocabulary)) < _CODES
    if shortest != longest or few:
        return
    sure = not names.is_identifier(facts.column.name)  # a serial number gains a digit one day
    if regex := _regex(set().union(*facts.masks)):
        yield _saved(facts, "values_to_match_regex", "Every value has this shape.", sure=sure, regex=regex)
    else:
        yield _saved(facts, "value_lengths_to_equal", "Every value has this length.", sure=sure, value=longest)


def _regex(masks: set[str]) -> str | None:
    """Returns a regex for the masks, if each position has only letters and digits or always the same mark."""
    places = []
    for characters in map(set, zip(*masks, strict=True)):
        if characters <= _CLASSES.keys():
            places.append(f"[{''.join(_CLASSES[each] for each in sorted(characters))}]")
        elif len(characters) == 1 and (mark := characters.pop()) in f"{string.punctuation} ":
            places.append(re.escape(mark))
        else:
            return None
    runs = [(place, len(list(run))) for place, run in groupby(places)]
    return f"^{''.join(place if n == 1 else f'{place}{{{n}}}' for place, n in runs)}$" if runs else None
