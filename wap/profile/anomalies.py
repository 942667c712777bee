"""Judges each partition's profile against earlier partitions only, so a backfill gets the verdicts of daily runs."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from wap.batch.partition import PartitionKey
from wap.contract.anomalies import AnomalySettings
from wap.profile.calendar import cadence_of
from wap.profile.history import Past
from wap.profile.model import Profile
from wap.profile.mutes import Mute, muted_columns
from wap.profile.novelty import MEMORY
from wap.profile.readings import Gauge
from wap.profile.series import Series
from wap.profile.timeline import place
from wap.verdict.report import CheckResult

log = logging.getLogger(__name__)
_PROGRESS_EVERY = 100  # partitions


@dataclass(frozen=True)
class Circumstances:
    history: Sequence[Past] = ()  # in order of publication
    unlearnt: Collection[PartitionKey] = ()  # they enter no baseline, as other checks hold them, say
    standing: Collection[PartitionKey] = ()  # in the table whatever their verdict, so they enter it
    mutes: Sequence[Mute] = ()


@dataclass
class _Step:
    moment: datetime | None
    key: PartitionKey
    published: Past | None = None
    own: Profile | None = None


def anomaly_results(
    profiles: Mapping[PartitionKey, Profile], settings: AnomalySettings, circumstances: Circumstances
) -> dict[PartitionKey, list[CheckResult]]:
    results: dict[PartitionKey, list[CheckResult]] = {}
    for steps in _steps_by_series(profiles, circumstances.history):
        series = _series_of(steps, settings, circumstances.mutes)
        for step in steps:
            normal = step.published
            if step.own:
                found = results[step.key] = series.judge(step.moment, step.own)
                passed = step.key not in circumstances.unlearnt and not any(result.holds for result in found)
                if passed or step.key in circumstances.standing:
                    normal = Past(step.key, step.own, muted_columns(found))
                if len(results) % _PROGRESS_EVERY == 0:
                    log.info("Compared %d of %d partitions with their history", len(results), len(profiles))
            if normal and not settings.holiday(step.moment):
                series.learn(step.moment, normal)
    return results


def _steps_by_series(profiles: Mapping[PartitionKey, Profile], history: Sequence[Past]) -> Iterator[list[_Step]]:
    """Each series in time order. A partition that tells no time follows its own earlier publications."""
    series: dict[PartitionKey, dict[object, _Step]] = defaultdict(dict)
    for number, past in enumerate(history):
        at = place(past.key)
        series[at.series][past.key if at.moment else number] = _Step(at.moment, past.key, past)
    for key, profile in profiles.items():
        at = place(key)
        series[at.series].setdefault(key, _Step(at.moment, key)).own = profile
    for steps in series.values():
        if any(step.own for step in steps.values()):
            yield sorted(steps.values(), key=lambda step: step.moment or datetime.min)


def _series_of(steps: Sequence[_Step], settings: AnomalySettings, mutes: Sequence[Mute]) -> Series:
    judged, first = [step for step in steps if step.own], next(i for i, step in enumerate(steps) if step.own)
    own = [step.own for step in judged if step.own]
    gauge = Gauge(own, [*(step.published.profile for step in steps if step.published), *own])
    cadence = cadence_of(step.moment for step in (*steps[:first][-MEMORY:], *judged) if step.moment)
    return Series(gauge, cadence, settings, mutes)
