"""A sign as a sentence: the column, the value seen, the range expected, and from what history."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.words import counted, figure
from wap.core.profile.metrics import Scale
from wap.core.profile.signs import Sign

_COUNTED = {"rows", "distinct", "spellings"}


@dataclass(frozen=True)
class Span:
    """The partitions that a verdict rests on."""

    first: PartitionKey
    last: PartitionKey

    def __str__(self) -> str:
        return "" if self.first == self.last else f" ({self.first} to {self.last})"


def finding(sign: Sign, status: Status, span: Span, remark: str, evidence: Mapping[str, Any]) -> CheckResult:
    metric, history = sign.metric, counted(sign.observations, "earlier partition") + str(span)
    seen, low, high = (_spelt(sign, value) for value in (sign.seen, sign.low, sign.high))
    expected = f"{low if low == high else f'{low} to {high}'}{f', given {sign.given}' if sign.given else ''}"
    message = f"{metric.words} is {seen}; {history} suggest {expected}"
    if metric.kind == "frozen":
        message = f"{metric.words} has the very values of the partition before; it changed in each of {history}"
    cause = "unknown" if metric.kind == "rows" and sign.seen > sign.high else sign.kind.cause
    facts = {
        "metric": metric.kind,
        "expected": [_tidy(sign.low), _tidy(sign.high)],
        "z": round(min(sign.z, 1e6), 1),
        "history": sign.observations,
        **({"other_column": metric.columns[1]} if metric.columns[1:] else {}),
    }
    return CheckResult(
        Kind.ANOMALY,
        next(iter(metric.columns), None),
        status,
        f"{message}. {remark}" if remark else message,
        round(sign.seen) if metric.kind in _COUNTED else _tidy(sign.seen),
        cause=cause,
        evidence={**facts, **evidence},
    )


def _spelt(sign: Sign, value: float) -> str:
    if sign.kind.scale is Scale.SHARE:
        return f"{value:.1%}"
    if sign.kind.scale in (Scale.CORRELATION, Scale.DAYS):
        return f"{value:,.2f}"
    return f"{value:,.0f}" if sign.metric.kind in _COUNTED else figure(value, sign.high - sign.low)


def _tidy(value: float) -> float:
    return float(f"{value:.12g}")
