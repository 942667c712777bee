"""Judges each partition's profile against earlier partitions only, so a backfill gets the verdicts of daily runs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from wap.batch.partition import PartitionKey
from wap.contract.model import AnomalySettings
from wap.profile.baseline import HISTORY, Baseline, Forecast, Vector
from wap.profile.model import Profile
from wap.profile.timeline import place
from wap.verdict.report import CheckResult, Status
from wap.verdict.words import counted

_FIRST_JUDGED = 7  # partitions of history; with fewer, an error has nothing to be compared with
_ROWS_THAT_MATTER = np.log(1.25)
_NULLS_THAT_MATTER = 0.02  # of the rows
_LARGEST = 1e150  # keeps the squares of differences finite


@dataclass(frozen=True)
class Past:
    key: PartitionKey
    profile: Profile


@dataclass(frozen=True)
class _Kind:
    words: str
    cause: str
    fence: float  # times the top quantile of past errors; the noisier the metric, the wider


_ROWS, _NULLS = _Kind("the row count", "rows_lost", 1), _Kind("the share of nulls in {}", "nulls", 1.5)
_KINDS = {
    "rows": _ROWS,
    "nulls": _NULLS,
    "p10": _Kind("the 10th percentile of {}", "shift", 2.5),
    "p50": _Kind("the median of {}", "shift", 2.5),
    "p90": _Kind("the 90th percentile of {}", "shift", 2.5),
}


def history_needed(published: Sequence[PartitionKey], judged: Collection[PartitionKey]) -> list[int]:
    """Which of the publications, given oldest first, can bear on these partitions."""
    spans: dict[PartitionKey, list[datetime]] = defaultdict(list)
    for at in map(place, judged):
        spans[at.series].append(at.moment or datetime.max)
    timed: dict[PartitionKey, dict[datetime | int, int]] = defaultdict(dict)
    for index, at in enumerate(map(place, published)):
        if at.series in spans:
            timed[at.series][at.moment or index] = index
    needed: list[int] = []
    for series, indexes in timed.items():
        first, last = min(spans[series]), max(spans[series])
        before = [index for index in indexes if isinstance(index, int)]
        before += [indexes[m] for m in sorted(m for m in indexes if isinstance(m, datetime) and m < first)]
        needed += before[-HISTORY:] + [i for m, i in indexes.items() if isinstance(m, datetime) and first <= m < last]
    return sorted(needed)


def anomaly_results(
    profiles: Mapping[PartitionKey, Profile],
    failed: Collection[PartitionKey],
    history: Sequence[Past],
    settings: AnomalySettings,
) -> dict[PartitionKey, list[CheckResult]]:
    """`failed` are held by other checks already, so they enter no baseline. `history` is in order of publication."""
    metrics = _metrics(profiles, settings)
    results: dict[PartitionKey, list[CheckResult]] = {}
    for series in _series(profiles, history):
        baseline = Baseline()
        for moment, key, published, own in series:
            if own:
                results[key] = list(_judge(own, metrics, baseline, moment, settings))
            accepted = own and key not in failed and not any(result.holds for result in results[key])
            if standing := own if accepted else published:
                baseline.add(moment, _vector(standing, metrics))
    return results


_Step = tuple[datetime | None, PartitionKey, Profile | None, Profile | None]
_Metric = tuple[str | None, str]


def _series(profiles: Mapping[PartitionKey, Profile], history: Sequence[Past]) -> Iterator[list[_Step]]:
    """Each series in time order: the moment, the key, its published profile and its profile in this batch."""
    published = {past.key: past.profile for past in history}
    series: dict[PartitionKey, list[_Step]] = defaultdict(list)
    for past in history:
        if place(past.key).moment is None:
            series[past.key].append((None, past.key, past.profile, None))
    for key in {**published, **profiles}:
        at = place(key)
        series[at.series].append((at.moment, key, published.get(key) if at.moment else None, profiles.get(key)))
    for steps in series.values():
        yield sorted(steps, key=lambda step: step[0] or datetime.min)


def _metrics(profiles: Mapping[PartitionKey, Profile], settings: AnomalySettings) -> list[_Metric]:
    ignored = {name.lower() for name in settings.ignore}
    found = {(column, kind): None for p in profiles.values() for column, kinds in p.columns.items() for kind in kinds}
    return [(None, "rows"), *((column, kind) for column, kind in found if column.lower() not in ignored)]


def _vector(profile: Profile, metrics: Sequence[_Metric]) -> Vector:
    """On scales where an error means the same at any level: log for rows, the arcsine of the root for shares."""
    values = np.array([profile.columns.get(c, {}).get(kind, np.nan) if c else profile.rows for c, kind in metrics])
    shares = np.array([kind == "nulls" for _, kind in metrics])
    values = values.astype(np.float64).clip(-_LARGEST, _LARGEST)
    values[shares] = np.arcsin(np.sqrt(values[shares]))
    values[0] = np.log(values[0])
    return values


def _unscaled(kind: _Kind, value: float) -> float:
    if kind is _NULLS:
        return float(np.sin(np.clip(value, 0, np.pi / 2)) ** 2)
    return float(np.exp(value)) if kind is _ROWS else float(value)


def _judge(
    profile: Profile, metrics: Sequence[_Metric], baseline: Baseline, moment: datetime | None, settings: AnomalySettings
) -> Iterator[CheckResult]:
    learning = f"still learning: {len(baseline)} of the {settings.min_history} earlier partitions that it needs"
    if len(baseline) < _FIRST_JUDGED:
        yield CheckResult("anomaly", None, Status.SKIPPED, learning)
        return
    values, forecast = _vector(profile, metrics), baseline.forecast(moment)
    kinds = [_KINDS[kind] for _, kind in metrics]
    sampling_noise = np.array([{_ROWS: 1, _NULLS: 0.5}.get(kind, 0) for kind in kinds]) / np.sqrt(profile.rows)
    z_fence = settings.z * np.hypot(forecast.usual_error, sampling_noise)
    quantile_fence = np.array([kind.fence for kind in kinds]) * forecast.top_error
    fence = np.maximum(z_fence, quantile_fence)
    found = np.flatnonzero((np.abs(values - forecast.expected) > fence) & (forecast.observations >= _FIRST_JUDGED))
    for i in found.tolist():
        yield _finding(metrics[i][0], kinds[i], values[i], fence[i], forecast, i, settings)
    if not found.size:
        usual = f"{counted(len(metrics), 'metric')} in line with {counted(len(baseline), 'earlier partition')}"
        learnt = len(baseline) >= settings.min_history
        yield CheckResult("anomaly", None, Status.PASS if learnt else Status.SKIPPED, usual if learnt else learning)


def _finding(
    column: str | None, kind: _Kind, value: float, fence: float, forecast: Forecast, i: int, settings: AnomalySettings
) -> CheckResult:
    center, observations = forecast.expected[i], int(forecast.observations[i])
    seen, expected, low, high = (_unscaled(kind, v) for v in (value, center, center - fence, center + fence))
    unheard_of = not forecast.lowest[i] <= value <= forecast.highest[i]
    if kind is _ROWS:
        matters = abs(value - center) > _ROWS_THAT_MATTER
    elif kind is _NULLS:
        matters = unheard_of and abs(seen - expected) > _NULLS_THAT_MATTER
    else:
        matters = unheard_of and not (expected != 0 and 0.5 < seen / expected < 2)
    emptied = kind is _NULLS and seen == 1 and _unscaled(kind, forecast.highest[i]) < 0.5
    holds = emptied or (matters and observations >= settings.min_history)
    spelling = {_ROWS: ",.0f", _NULLS: ".1%"}.get(kind, ",.6g")
    message = (
        f"{kind.words.format(column)} is {seen:{spelling}}; "
        f"{counted(observations, 'earlier partition')} suggest {low:{spelling}} to {high:{spelling}}"
    )
    cause = "unknown" if kind is _ROWS and seen > expected else kind.cause
    observed = round(seen) if kind is _ROWS else float(f"{seen:.12g}")
    return CheckResult("anomaly", column, Status.FAIL if holds else Status.WARN, message, observed, cause=cause)
