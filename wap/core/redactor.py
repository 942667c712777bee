"""Takes the values of erased rows out of the ledger's records.

The records of a partition that had such a row lose whatever could quote a value. The others lose only the values that
are known to be of those rows.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from wap.core.model.erasure import ERASED
from wap.core.model.incident import OUTSIDE
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status, plain
from wap.core.privacy.masking import without_values
from wap.core.profile.build import masked_column
from wap.core.profile.model import DECILES, ColumnProfile, Form, Profile
from wap.core.profile.sketch import hash_texts

SHORTEST_TEXT, FEWEST_DIGITS = 3, 4  # less than this is in every message, and tells of nobody
QUERY_CHECK = "unexpected_rows"  # is in the name of the expectation that runs a query
_TELLING = 6  # characters; so long a text is looked for inside words too
_QUOTED = 30  # characters, which a message keeps of a long value
_MOSTLY = 0.5  # of a column's values; with more distinct ones than this, each tells of one row

# The messages of these checks have counts, names and the contract's own text, and never a value.
_COUNTING = {
    *(Kind.KEY, Kind.REFERENCES, Kind.CONSTRAINT, Kind.SUITE, Kind.PROFILE, Kind.SCHEMA, Kind.SOURCE),
    *(Kind.CUT_OFF, Kind.TOTALS, Kind.PARTITION_VALUE, Kind.ROW_COUNT, Kind.JOINING, Kind.LATE_ROWS, Kind.RESENT),
    *(Kind.OVERTAKEN, Kind.REPLACE_BY, Kind.FILES, Kind.CIRCUIT, Kind.STALE_INPUT, Kind.ADOPTION, Kind.ERASED),
}
# The fields of stored JSON that hold prose or values. The rest are names and ids, which later calls go by.
_PLAN_PROSE = ("words", "objection", "caution", "still_held", "outcome")
_FREE_FIELDS = {
    *_PLAN_PROSE,
    *("message", "observed", "evidence", "reason", "because", "error", "fault", "diff", "why"),
    *("where", "texts", "nulls", "spellings", "value"),  # of a recipe's steps
}


@dataclass(frozen=True)
class Redactor:
    """Redacts one kind of record in each method. A record with nothing to remove comes back the same."""

    texts: Collection[str] = ()  # that only the erased rows had
    values: Mapping[str, Collection[Any]] = field(default_factory=dict)  # of those rows, by column in lower case
    identifying: Collection[str] = ()  # the columns that the rows were found by, in lower case
    is_partial: bool = False  # there were too many rows for `values` to have all
    partitions: Collection[PartitionKey] = ()  # that had such a row
    spared: Collection[str] = ()  # the batches that are known to have had none

    def touches(self, batch: str | None, key: PartitionKey) -> bool:
        return key in self.partitions and batch not in self.spared

    def text(self, text: str) -> str:
        if not (self.texts and self._pattern.search(text)):
            return text
        return ERASED.join(self._pattern.sub(ERASED, part) for part in text.split(ERASED))

    def json(self, stored: Any, *, is_free: bool = False) -> Any:
        """Replaces the known values in the fields of stored JSON that can have any."""
        if isinstance(stored, list):
            return [self.json(each, is_free=is_free) for each in stored]
        if not isinstance(stored, dict):
            return self.text(stored) if is_free and isinstance(stored, str) else stored
        fields = {name: self.json(each, is_free=is_free or name in _FREE_FIELDS) for name, each in stored.items()}
        if isinstance(spellings := fields.get("spellings"), dict):  # its keys are values too
            fields["spellings"] = {self.text(name): each for name, each in spellings.items()}
        return fields

    def has_erased_row(self, results: Iterable[CheckResult]) -> bool:
        """Tells whether a sample shows an erased row, which may be all that is left of its batch."""
        for failing in (failing for result in results for failing in result.sample):
            cells = ((name.lower(), str(value)) for name, value in failing.row.items())
            if any(value in self._identifiers.get(name, ()) for name, value in cells):
                return True
            if any(self.text(text) != text for text in map(str, _leaves([dict(failing.row), failing.origin]))):
                return True
        return False

    def is_quoted(self, result: CheckResult) -> bool:
        """Tells whether a reconciliation or a query shows an erased row, which may be of another table."""
        if result.kind is not Kind.RECONCILE and QUERY_CHECK not in result.name:
            return False
        group = result.observed.get("by", {}) if isinstance(result.observed, Mapping) else {}
        is_group = any(str(value) in self._identifiers.get(name.lower(), ()) for name, value in group.items())
        return is_group or self.text(result.message) != result.message

    def result(self, result: CheckResult, *, touched: bool) -> dict[str, Any]:
        if touched:
            is_count = result.kind in _COUNTING or (result.kind is Kind.ANOMALY and result.column is None)
            is_count |= result.kind is Kind.RULE and result.unexpected is not None  # an aggregate's shows its figure
            is_safe = result.status is Status.SKIPPED or (is_count and result.status is not Status.ERROR)
            result = replace(result if is_safe else replace(without_values(result), message=ERASED), sample=())
        return dict(self.json(result.to_json()))

    def profile(self, profile: Profile, *, touched: bool, sampled: bool) -> Profile:
        """Redacts a profile. If it is `sampled`, the row may be in no file any more, and its values unknown."""
        unknown = sampled or (touched and self.is_partial)
        columns = {name: self._column(name.lower(), each, touched, unknown) for name, each in profile.columns.items()}
        return replace(profile, columns=columns, row_hashes=None if touched else profile.row_hashes)

    def causes(self, causes: Iterable[Mapping[str, Any]], *, touched: bool) -> list[Any]:
        lose = (
            each | {"evidence": ERASED} if touched and each["kind"] not in OUTSIDE else each
            for each in map(dict, causes)
        )
        return list(self.json(list(lose)))

    def plan(self, plan: Mapping[str, Any], *, touched: bool) -> dict[str, Any]:
        """Redacts a repair plan, keeping what later calls carry out."""
        if touched:
            prose = {name: ERASED for name in _PLAN_PROSE if plan.get(name)} | {
                "words": plan.get("action") or "no repair"
            }
            plan = {**plan, **prose, "causes": self.causes(plan.get("causes", ()), touched=True), "options": []}
        return dict(self.json(dict(plan)))

    def _column(self, name: str, column: ColumnProfile, touched: bool, unknown: bool) -> ColumnProfile:
        is_identifying, own = name in self.identifying, self._numbers.get(name, set())
        figures = {column.stats[rank] for rank in ("min", *DECILES, "max") if rank in column.stats}
        is_telling = is_identifying or (touched and column.stats.get("distinct", 0) > _MOSTLY * column.sampled)
        if is_telling and figures and (unknown or figures & own):
            return masked_column(column)
        if column.values and column.form is Form.TEXT and column.values.find(self._hashes)[1].any():
            return replace(column, values=None, digest=0)
        return replace(column, values=None, digest=0) if touched and is_telling else column

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        cut = {text[:_QUOTED] for text in self.texts}
        spelt = {form for text in (*self.texts, *cut) for form in (text, repr(text)[1:-1], json.dumps(text)[1:-1])}
        ordered = sorted(spelt, key=len, reverse=True)
        long, short = (
            "|".join(re.escape(t) for t in ordered if (len(t) >= _TELLING) is wanted) for wanted in (True, False)
        )
        word = r"[\w@.+-]"
        inside = [rf"(?<!{word}){word}*?(?:{long})(?:{word}*\w)?"] if long else []
        return re.compile("|".join([*inside, *([rf"(?<!\w)(?:{short})(?!\w)"] if short else [])]), re.IGNORECASE)

    @cached_property
    def _identifiers(self) -> dict[str, set[str]]:
        return {name: {str(plain(each)) for each in self.values.get(name, ())} for name in self.identifying}

    @cached_property
    def _numbers(self) -> dict[str, set[float]]:
        return {name: {number for each in own for number in _as_figure(each)} for name, own in self.values.items()}

    @cached_property
    def _hashes(self) -> Any:
        return (hash_texts([text.encode(errors="replace") for text in self.texts]) >> np.uint64(32)).astype(np.uint32)


def _as_figure(value: object) -> Iterator[float]:
    """Yields a value as a profile has it, if a profile can."""
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        yield moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif isinstance(value, int | float | Decimal):
        yield float(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield from (
            leaf for each in ([*value, *value.values()] if isinstance(value, dict) else value) for leaf in _leaves(each)
        )
    elif value is not None:
        yield value
