"""A query's rows, with what is known of their quality."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wap.core.model.partition import PartitionKey
from wap.core.model.report import plain
from wap.core.model.words import counted, figure, shown
from wap.core.printable import printable
from wap.core.sql.values import python_rows
from wap.features.reading.quality.bias import Shift
from wap.features.reading.quality.dimensions import Dimension

_SHIFTS_SHOWN, _KEYS_SHOWN = 3, 5


@dataclass(frozen=True)
class Measure:
    dimension: Dimension
    table: str
    column: str | None
    observed: float  # the share that is sound
    wanted: float
    message: str
    bias: Sequence[Shift] = ()
    evidence: Mapping[str, Any] = field(default_factory=dict)

    @property
    def alerts(self) -> bool:
        return self.observed < self.wanted


@dataclass(frozen=True)
class PartitionStatus:
    """A partition in the asked range that did not simply pass."""

    table: str
    key: PartitionKey
    status: str  # held, missing, unsignalled, overridden, adopted, incomplete or outdated (newer rows are held)


@dataclass(frozen=True)
class Answer:
    rows: pa.Table
    truncated: bool
    measures: Sequence[Measure]
    partitions: Sequence[PartitionStatus]
    notes: Sequence[str]  # what could not be measured

    @property
    def alerts(self) -> list[Measure]:
        return sorted((each for each in self.measures if each.alerts), key=lambda each: each.observed)

    def to_json(self) -> dict[str, Any]:
        brief = ("dimension", "table", "column", "observed", "wanted")
        fields = {
            "rows": python_rows(self.rows),
            "columns": self.rows.column_names,
            "truncated": self.truncated,
            "alerts": [asdict(each) for each in self.alerts],
            "partitions": [{**vars(each), "key": dict(each.key.parts)} for each in self.partitions],
            "measures": [{name: getattr(each, name) for name in brief} for each in self.measures],
            "notes": self.notes,
        }
        return dict(plain(fields))

    def findings(self) -> Iterator[str]:
        """Returns the alerts, the partitions that did not simply pass and the notes, as lines of text."""
        return map(printable, self._findings())

    def _findings(self) -> Iterator[str]:
        for alert in self.alerts:
            share = min(round(alert.observed, 3), 0.999)
            yield f"ALERT {alert.dimension} {share:.1%}, {alert.table}: {alert.message}"
            yield from (f"      {_describe(shift)}" for shift in alert.bias[:_SHIFTS_SHOWN])
        if not self.alerts:
            yield f"No alert from {counted(len(self.measures), 'measure')}."
        keys = defaultdict(list)
        for each in self.partitions:
            keys[each.status, each.table].append(str(each.key))
        for (status, table), some in keys.items():
            more = f" and {len(some) - _KEYS_SHOWN:,} more" if some[_KEYS_SHOWN:] else ""
            yield f"{status.upper()} in {table}: {'; '.join(some[:_KEYS_SHOWN])}{more}"
        yield from (f"NOTE {note}" for note in self.notes)


def _describe(shift: Shift) -> str:
    def spelt(value: Any) -> str:
        return figure(float(value)) if isinstance(value, float | Decimal) else shown(value)

    group = "".join(f"{name}={shown(value)}, " for name, value in shift.group.items())
    if shift.without is None and shift.group:
        return f"{group}{shift.column} is {spelt(shift.answer)}: without those rows it is null, or leaves the answer"
    without = "the same" if shift.without == shift.answer else spelt(shift.without)
    bounds = "" if shift.low is None else f"; from {spelt(shift.low)} to {spelt(shift.high)} had they values"
    return f"{group}{shift.column} is {spelt(shift.answer)}: {without} without those rows{bounds}"
