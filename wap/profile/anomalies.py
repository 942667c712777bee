"""Judges each partition's profile against earlier partitions only, so a backfill gets the verdicts of daily runs."""

import logging
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from wap.batch.partition import PartitionKey
from wap.contract.anomalies import AnomalySettings
from wap.profile.baseline import Baseline
from wap.profile.calendar import cadence_of
from wap.profile.distances import distances
from wap.profile.findings import Span, finding
from wap.profile.history import Past
from wap.profile.model import Profile
from wap.profile.mutes import Mute, muted_columns
from wap.profile.novelty import MEMORY
from wap.profile.readings import COMPARED, Gauge
from wap.profile.signs import Inspection, Sign
from wap.profile.timeline import place
from wap.profile.weighing import holding, is_worth_a_warning, telling_order
from wap.verdict.report import CheckResult, Status
from wap.verdict.words import counted

log = logging.getLogger(__name__)
_FIRST_GROSS, _FIRST_WARNED = 3, 7  # partitions of history; a week shows each weekday
_FINDINGS = 12  # of a partition; one fault in a wide table has hundreds of echoes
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
    for steps in _series(profiles, circumstances.history):
        series = _Series(steps, settings, circumstances.mutes)
        for step in steps:
            normal = step.published
            if step.own:
                found = results[step.key] = series.judge(step, step.own)
                passed = step.key not in circumstances.unlearnt and not any(result.holds for result in found)
                if passed or step.key in circumstances.standing:
                    normal = Past(step.key, step.own, muted_columns(found))
                if len(results) % _PROGRESS_EVERY == 0:
                    log.info("Compared %d of %d partitions with their history", len(results), len(profiles))
            if normal and not settings.holiday(step.moment):
                series.learn(step.moment, normal)
    return results


def _series(profiles: Mapping[PartitionKey, Profile], history: Sequence[Past]) -> Iterator[list[_Step]]:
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


class _Series:
    def __init__(self, steps: Sequence[_Step], settings: AnomalySettings, mutes: Sequence[Mute]) -> None:
        self._settings, self._mutes = settings, mutes
        own = [step.own for step in steps if step.own]
        self._gauge = Gauge(
            own, [*(step.published.profile for step in steps if step.published), *own], settings.ignored
        )
        first = next(position for position, step in enumerate(steps) if step.own)
        cadence = cadence_of(s.moment for s in (*steps[:first][-MEMORY:], *(s for s in steps if s.own)) if s.moment)
        self._baseline = Baseline(cadence, ~np.isin(self._gauge.kinds, COMPARED))
        self._keys: deque[PartitionKey] = deque(maxlen=cadence.record)
        self._remembered: list[Profile] = []
        self._last_read: tuple[Profile, tuple[np.ndarray, np.ndarray]] | None = None

    def _read(self, moment: datetime | None, profile: Profile) -> tuple[np.ndarray, np.ndarray]:
        if self._last_read is None or self._last_read[0] is not profile:
            self._last_read = profile, self._gauge.read(profile, moment, self._remembered)
        return self._last_read[1]

    def learn(self, moment: datetime | None, past: Past) -> None:
        profile, (values, sizes) = past.profile, self._read(moment, past.profile)
        if past.muted:
            unfit = [any(name in past.muted for name in m.columns or (None,)) for m in self._gauge.metrics]
            values = np.where(unfit, np.nan, values)
            profile = replace(profile, columns={n: c for n, c in profile.columns.items() if n not in past.muted})
        self._baseline.add(moment, values, sizes)
        self._keys.append(past.key)
        self._remembered, self._last_read = [*self._remembered[1 - MEMORY :], profile], None

    def judge(self, step: _Step, profile: Profile) -> list[CheckResult]:
        settings, known = self._settings, len(self._baseline)
        signs: list[Sign] = []
        if known >= _FIRST_GROSS:
            inspection = Inspection(self._gauge, self._baseline, step.moment, *self._read(step.moment, profile))
            signs = [self._as_sensitive(sign) for sign in inspection.signs(settings.z_factor)]
        if found := list(self._findings(step.moment, profile, signs)):
            return found
        if known < settings.min_history:
            return [CheckResult("anomaly", None, Status.SKIPPED, self._learning(known).lower())]
        return [CheckResult("anomaly", None, Status.PASS, f"in line with {counted(known, 'earlier partition')}")]

    def _as_sensitive(self, sign: Sign) -> Sign:
        factor = self._settings.sensitivity_of(sign.metric.columns)
        return replace(sign, surprise=sign.surprise * factor, strength=sign.strength * factor)

    def _findings(self, moment: datetime | None, profile: Profile, signs: Sequence[Sign]) -> Iterator[CheckResult]:
        excuses = {sign: self._excuse(sign, moment) for sign in signs}
        binding = [sign for sign in signs if not excuses[sign]]
        held = {*holding(binding), *(sign for sign in binding if sign.is_gross and sign.strength >= 1)}
        excused = {sign for sign in holding(signs) if excuses[sign]}
        warned = [s for s in signs if s in excused or (is_worth_a_warning(s) and s.observations >= _FIRST_WARNED)]
        told: dict[object, Sign] = {}
        for sign in sorted({*held, *warned}, key=lambda s: (s not in held, s not in excused, *telling_order(s))):
            told.setdefault((sign.metric.columns or sign.metric.kind, sign.kind.family), sign)
        for position, sign in enumerate(told.values()):
            muted = sign in excused and any(mute.covers(sign.metric.columns) for mute in self._mutes)
            if position < _FINDINGS or muted:
                yield finding(
                    sign,
                    Status.FAIL if sign in held else Status.WARN,
                    Span(self._keys[0], self._keys[-1]),
                    excuses[sign] if sign in excused else "",
                    {**self._drift(sign, profile), **({"muted": True} if muted else {})},
                )

    def _excuse(self, sign: Sign, moment: datetime | None) -> str:
        """Why the sign can only warn, if so."""
        settings, known = self._settings, len(self._baseline)
        if settings.accepts(moment):
            return "The contract accepts this day"
        if mute := next((mute for mute in self._mutes if mute.covers(sign.metric.columns)), None):
            return f"Muted by {mute.by} until {mute.until:%Y-%m-%d %H:%M}Z"
        if sign.kind.follows_calendar and (holiday := settings.holiday(moment)):
            return f"It is a holiday ({holiday})"
        if not sign.is_gross and (known < settings.min_history or sign.observations < settings.min_history / 2):
            return self._learning(known if known < settings.min_history else sign.observations)
        return ""

    def _learning(self, known: int) -> str:
        return f"Still learning: {known} of the {self._settings.min_history} earlier partitions that it needs"

    def _drift(self, sign: Sign, profile: Profile) -> dict[str, float]:
        """From the partition before."""
        name = next(iter(sign.metric.columns), "")
        before, after = self._remembered[-1].columns.get(name), profile.columns.get(name)
        return distances(before, after) if before and after else {}
