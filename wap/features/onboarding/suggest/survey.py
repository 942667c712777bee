"""Measures what each column holds in each partition. No metric grows with the number of rows."""

import string
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyarrow import types as kinds

from wap.core import column_names as names
from wap.core.checks.metrics import COUNT, VALUE, count, finite, frequencies, present
from wap.core.checks.model import Aggregate
from wap.core.checks.scope import Column, Scope
from wap.core.sql.text import literal, matches
from wap.core.sql.types import is_number

Measure = Callable[[Iterable[Aggregate]], Mapping[Aggregate, list[Any]]]  # a value for each partition, in order

ENOUGH_ROWS = 30  # what this many rows never do, under one row in ten does, at 95% confidence
_MOST_VALUES = 50  # in a set that a person will still read and keep up
_LONGEST_CODE = 64  # characters, as of a SHA-256; anything longer is prose
_PERSONAL_SHARE = 0.1  # of a column's values; a stray address in free text does not make it a personal column
_PERSONAL_VALUE = (  # an e-mail address, an international or a North American phone number, a social security number
    r"[\w.+-]@[\w-]+\.[A-Za-z]{2}|\A(\+\d[\d ()-]{8,18}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|\d{3}-\d\d-\d{4})\z"
)
_CHARACTERS = string.digits + string.ascii_uppercase + string.ascii_lowercase
_MASKS = "9" * 10 + "A" * 26 + "a" * 26


@dataclass(frozen=True)
class Facts:
    """A column's statistics. Each sequence has an entry for each partition, or is empty where it does not apply."""

    column: Column
    rows: Sequence[int]
    values: Sequence[int]  # that are not null
    negative: Sequence[int] = ()
    lowest: Sequence[Any] = ()  # finite number, or length of text
    highest: Sequence[Any] = ()
    personal: Sequence[int] = ()
    vocabulary: Sequence[Counter[str]] = ()  # only a small one
    masks: Sequence[Counter[str]] = ()  # of text of one length, as in `AA-99`

    @property
    def extremes(self) -> tuple[Any, Any] | None:
        lowest, highest = ([value for value in each if value is not None] for each in (self.lowest, self.highest))
        return (min(lowest), max(highest)) if lowest else None

    @property
    def is_sensitive(self) -> bool:
        type_ = self.column.type
        inner = [field.name for field in type_] if kinds.is_struct(type_) else []
        by_name = not kinds.is_boolean(type_) and any(map(names.is_personal, [self.column.name, *inner]))
        return self.column.hidden or by_name or sum(self.personal) > _PERSONAL_SHARE * sum(self.values)


def survey(scope: Scope, measure: Measure) -> list[Facts]:
    planned = {column: _metrics(column) for column in map(scope.column, scope.schema.names)}
    found = measure(metric for metrics in planned.values() for metric in metrics.values())
    counted = [Facts(column, **{fact: found[m] for fact, m in metrics.items()}) for column, metrics in planned.items()]
    return [_with_texts(facts, scope, measure) for facts in counted]


def _metrics(column: Column) -> dict[str, Aggregate]:
    metrics = {"rows": count(), "values": count(present([column]))}
    if is_number(column.type):
        size, metrics["negative"] = finite(column.as_double), count(f"{column.sql} < 0")
    elif kinds.is_string(column.type):
        size, metrics["personal"] = f"length({column.sql})", count(matches(column.sql, _PERSONAL_VALUE))
    else:
        return metrics
    return {**metrics, "lowest": Aggregate(f"min({size})"), "highest": Aggregate(f"max({size})")}


def _with_texts(facts: Facts, scope: Scope, measure: Measure) -> Facts:
    column, lengths = facts.column, facts.extremes
    private = facts.is_sensitive or any(facts.personal)
    if not kinds.is_string(column.type) or column.name in scope.partition_by or private:
        return facts
    if not lengths or lengths[1] > _LONGEST_CODE:
        return facts
    mask = replace(column, sql=f"translate({column.sql}, {literal(_CHARACTERS)}, {literal(_MASKS)})")
    masks = _tally(mask, scope, measure) if lengths[0] == lengths[1] else []
    vocabulary = _tally(column, scope, measure)
    has_strays = any(column.masked(value) != value for tally in vocabulary for value in tally)
    return replace(facts, vocabulary=[] if has_strays else vocabulary, masks=masks)


def _tally(column: Column, scope: Scope, measure: Measure) -> list[Counter[str]]:
    """Counts the rows of each value in each partition. Returns nothing where there are too many values."""
    place = f"row_number() {scope.over(order=VALUE)} AS _wap_place"
    ranked = f"(SELECT *, {place} FROM {frequencies(scope, [column], present([column]))})"
    entry = f"concat(CAST({COUNT} AS STRING), ' ', {VALUE})"
    metric = Aggregate(f"collect_list({entry})", f"(SELECT * FROM {ranked} WHERE _wap_place <= {_MOST_VALUES + 1})", ())
    tallies = [
        Counter({value: int(rows) for rows, _, value in (each.partition(" ") for each in entries)})
        for entries in measure([metric])[metric]
    ]
    return tallies if len(set().union(*tallies)) <= _MOST_VALUES else []
