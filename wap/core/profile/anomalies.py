"""Judges each partition's profile against earlier partitions only, so a backfill gets the verdicts of daily runs."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from wap.core.contract.anomalies import AnomalySettings
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult
from wap.core.model.timeline import place
from wap.core.profile.calendar import frequency_at
from wap.core.profile.history import MEMORY, Past
from wap.core.profile.model import Profile
from wap.core.profile.mutes import Leniency, Mute, muted_columns
from wap.core.profile.readings import MetricReader
from wap.core.profile.series import Series

log = logging.getLogger(__name__)
_PROGRESS_EVERY = 100  # partitions


@dataclass(frozen=True)
class AnomalyContext:
    history: Sequence[Past] = ()  # in order of publication
    unlearnt: Collection[PartitionKey] = ()  # they enter no baseline, as other checks hold them, say
    always_history: Collection[PartitionKey] = ()  # in the table whatever their verdict, so they enter it
    mutes: Sequence[Mute] = ()
    incomplete: Collection[PartitionKey] = ()  # more of their rows may come
    learnt_sensitivity: Leniency = field(default_factory=dict)


@dataclass
class _Step:
    moment: datetime | None
    key: PartitionKey
    published: Past | None = None
    own: Past | None = None


def anomaly_results(
    profiles: Mapping[PartitionKey, Profile], settings: AnomalySettings, context: AnomalyContext
) -> dict[PartitionKey, list[CheckResult]]:
    results: dict[PartitionKey, list[CheckResult]] = {}
    for steps in _steps_by_series(profiles, context.history):
        for key, found in _walk(steps, settings, context):
            results[key] = found
            if len(results) % _PROGRESS_EVERY == 0:
                log.info("Compared %d of %d partitions with their history", len(results), len(profiles))
    return results


def _walk(
    steps: Sequence[_Step], settings: AnomalySettings, context: AnomalyContext
) -> Iterator[tuple[PartitionKey, list[CheckResult]]]:
    own = [step.own for step in steps if step.own]
    reader = MetricReader((each.profile for each in own), [*(step.published for step in steps if step.published), *own])
    moments: list[datetime | None] = []
    normal: list[Past] = []
    series, learnt = None, 0
    for step in steps:
        past = step.published
        if step.own:
            freq = frequency_at(step.moment, moments[-MEMORY:])
            if series is None or series.freq is not freq:
                series, learnt = Series(reader, freq, settings, context.mutes, context.learnt_sensitivity), 0
            series.learn(moments[learnt:], normal[learnt:])
            found, learnt = series.judge(step.moment, step.own, step.key in context.incomplete), len(normal)
            yield step.key, found
            passed = step.key not in context.unlearnt and not any(result.holds for result in found)
            if passed or step.key in context.always_history:
                past = replace(step.own, muted=muted_columns(found))
        if past and not settings.holiday(step.moment):
            moments.append(step.moment)
            normal.append(past)


def _steps_by_series(profiles: Mapping[PartitionKey, Profile], history: Sequence[Past]) -> Iterator[list[_Step]]:
    """Yields each series in time order. A partition with no time in its key follows its own earlier publications."""
    series: dict[PartitionKey, dict[object, _Step]] = defaultdict(dict)
    for number, past in enumerate(history):
        at = place(past.key)
        series[at.series][past.key if at.moment else number] = _Step(at.moment, past.key, past)
    for key, profile in profiles.items():
        at = place(key)
        series[at.series].setdefault(key, _Step(at.moment, key)).own = Past.of(key, profile)
    for steps in series.values():
        if any(step.own for step in steps.values()):
            yield sorted(steps.values(), key=lambda step: step.moment or datetime.min)
