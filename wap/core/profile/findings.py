"""Decides which signs hold a partition, and words them as check results."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.words import counted, figure
from wap.core.profile.metrics import Metric, Scale
from wap.core.profile.signs import FAINTEST, Sign

_COUNTED = {"rows", "distinct", "spellings"}
_UNCONFIRMED = 0.9  # the most that a sign counts for, if it cannot hold alone
_FAMILIES = 4  # of one column that count, so that a new kind of metric does not add to every sum
_TOGETHER = 1.75  # the summed strength of one column's families of signs that holds
_ELSEWHERE = 0.9  # of the most troubled other column's sum, taken off: what moves many columns is likely the world
_SEGMENT = 1.15  # the summed strength of missing rows, and of missing values or times, that holds
_MILD = 0.7  # the strength that warns
_CAUSES_FIRST = (
    *("stale", "repeats"),  # in rows
    *("nulls", "lone_nulls", "padded", "capitals", "zeros", "commonest", "negatives", "magnitude"),  # in values
    "near_repeats",
)


def without_side_effects(signs: Sequence[Sign]) -> list[Sign]:
    """Drops a sign of repeats that lost values explain: in a narrow table, such rows become copies of each other."""
    if any(s.metric.kind == "rows" and s.seen > s.high for s in signs):
        return list(signs)
    risen = (s for s in signs if s.seen > s.high and s.strength >= 1)
    flattened = [s.seen - s.low for s in risen if s.metric.kind in ("nulls", "commonest")]
    return [s for s in signs if s.metric.kind != "repeats" or s.seen - s.high > max(flattened, default=0)]


def holding(signs: Sequence[Sign]) -> list[Sign]:
    """Returns the signs that hold the partition. A broken column shows several at once, while the others stay calm."""
    counted = [sign for sign in signs if sign.strength > FAINTEST]
    found = [sign for sign in counted if sign.alone and sign.strength >= 1]
    by_column: dict[str, list[Sign]] = defaultdict(list)
    for sign in counted:
        for column in sign.metric.columns:
            by_column[column].append(sign)
    trouble = {name: _summed(s for s in own if len(s.metric.columns) == 1) for name, own in by_column.items()}
    lost = [sign for sign in counted if sign.metric.kind == "rows" and sign.seen < sign.low]
    for name, own in by_column.items():
        absent = [sign for sign in own if sign.metric.kind in ("absent", "span", "gap")]
        elsewhere = max((each for other, each in trouble.items() if other != name), default=0)
        if absent and lost and _summed([*absent, *lost]) > _SEGMENT:
            found += [*absent, *lost]
        if _summed(own := own + lost * bool(absent)) - _ELSEWHERE * elsewhere > _TOGETHER:
            found += own
    return list(dict.fromkeys(found))


def is_worth_a_warning(sign: Sign) -> bool:
    return sign.strength >= _MILD or (sign.surprise >= 1 and sign.strength > FAINTEST)


def report_order(sign: Sign) -> tuple[int, float, Metric]:
    """Sorts causes before their effects: lost values move a column's quantiles, and repeats move the row count."""
    is_cause = sign.metric.kind in _CAUSES_FIRST and sign.strength >= _MILD
    return _CAUSES_FIRST.index(sign.metric.kind) if is_cause else len(_CAUSES_FIRST), -sign.strength, sign.metric


def _summed(signs: Iterable[Sign]) -> float:
    families: dict[str, float] = defaultdict(float)
    for sign in signs:
        strength = min(sign.strength, 1 if sign.alone else _UNCONFIRMED)
        families[sign.kind.family] = max(families[sign.kind.family], strength)
    return sum(sorted(families.values())[-_FAMILIES:])


def finding(
    sign: Sign, status: Status, learnt: Sequence[PartitionKey], remark: str, evidence: Mapping[str, Any]
) -> CheckResult:
    """Words a sign: the column, the value seen, the range expected, and the `learnt` partitions that it rests on."""
    span = "" if learnt[0] == learnt[-1] else f" ({learnt[0]} to {learnt[-1]})"
    metric, history = sign.metric, counted(sign.observations, "earlier partition") + span
    seen, low, high = (_formatted(sign, value) for value in (sign.seen, sign.low, sign.high))
    expected = f"{low if low == high else f'{low} to {high}'}{f', given {sign.given}' if sign.given else ''}"
    message = f"{metric.words} is {seen}; {history} suggest {expected}"
    if metric.kind == "outside":
        message = f"{metric.columns[0]} has times outside the partition's month, as it had in none of {history}"
    if metric.kind == "frozen":
        message = f"{metric.words} has the very values of the partition before; it changed in each of {history}"
    cause = "unknown" if metric.kind == "rows" and sign.seen > sign.high else sign.kind.cause
    facts = {
        "metric": metric.kind,
        "expected": [_tidy(sign.low), _tidy(sign.high)],
        "z": round(min(sign.z, 1e6), 1),
        "history": sign.observations,
        **({"other_column": metric.columns[1]} if metric.columns[1:] else {}),
        **({"given": sign.given} if sign.given else {}),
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


def _formatted(sign: Sign, value: float) -> str:
    if sign.kind.scale is Scale.SHARE:
        return f"{value:.1%}"
    if sign.kind.scale in (Scale.CORRELATION, Scale.DAYS, Scale.PLAIN):
        return f"{value:,.2f}"
    return f"{value:,.0f}" if sign.metric.kind in _COUNTED else figure(value, sign.high - sign.low)


def _tidy(value: float) -> float:
    return float(f"{value:.12g}")
