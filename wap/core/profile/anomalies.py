"""Judges each partition's profile against earlier partitions only, so a backfill gets the verdicts of daily runs."""

import logging
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from wap.core.contract.anomalies import AnomalySettings
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.timeline import is_instant, place
from wap.core.model.words import clock, counted
from wap.core.profile.baseline import Baseline, depth
from wap.core.profile.calendar import DAILY, HOURLY, Frequency, frequency_at, is_month_edge
from wap.core.profile.chance import against, bar_of
from wap.core.profile.clocks import local_moment
from wap.core.profile.distances import distances
from wap.core.profile.findings import finding, holding, is_worth_a_warning, report_order, without_side_effects
from wap.core.profile.history import MEMORY, Past
from wap.core.profile.model import Profile
from wap.core.profile.mutes import Leniency, Mute, muted_columns
from wap.core.profile.readings import MetricReader, Moments
from wap.core.profile.signs import Sign, SignFinder
from wap.core.profile.vectors import Vector

log = logging.getLogger(__name__)
_PROGRESS_EVERY = 100  # partitions
FIRST_GROSS, _FIRST_WARNED = 3, 7  # partitions of history; a week shows each weekday
_FINDINGS = 12  # of a partition; one fault in a wide table has hundreds of side effects
# A morning has other sizes, levels and categories than its whole day, but the same units and spellings.
_JUDGED_WHILE_FILLING = {"nulls", "duplicates", "stale", "format_change", "unit_change", "swapped_columns"}
_STILL_FILLING = "it has fewer rows than usual, so its size and its mix wait until it is complete"


@dataclass(frozen=True)
class AnomalyContext:
    history: Sequence[Past] = ()  # in order of publication
    unlearnt: Collection[PartitionKey] = ()  # they enter no baseline, as other checks hold them, say
    always_history: Collection[PartitionKey] = ()  # in the table whatever their verdict, so they enter it
    mutes: Sequence[Mute] = ()
    incomplete: Collection[PartitionKey] = ()  # more of their rows may come
    learnt_sensitivity: Leniency = field(default_factory=dict)
    zone: str | None = None  # whose hours, weekdays and holidays the cycles follow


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
    context = context if is_instant(steps[0].key) else replace(context, zone=None)
    steps = [replace(step, moment=local_moment(step.key, context.zone)) for step in steps] if context.zone else steps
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
                series, learnt = Series(reader, freq, settings, context), 0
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


class Series:
    """One series as it is walked in time order: it judges each partition, and learns the normal ones."""

    def __init__(
        self, reader: MetricReader, freq: Frequency, settings: AnomalySettings, context: AnomalyContext
    ) -> None:
        self.freq, self._reader, self._settings, self._context = freq, reader, settings, context
        self._baseline = Baseline(freq, reader.lasting, local=context.zone is not None)
        self._keys: deque[PartitionKey] = deque(maxlen=freq.record)
        self._remembered: list[Past] = []
        self._last_read: tuple[Past, tuple[Vector, Vector]] | None = None

    def learn(self, moments: Moments, pasts: Sequence[Past]) -> None:
        if not pasts:
            return
        if self._last_read and len(pasts) == 1 and self._last_read[0].trace is pasts[0].trace:
            values, sizes = self._last_read[1]
        else:
            values, sizes = self._read(pasts)
        self._reader.blank_muted(values, pasts)
        self._baseline.extend(moments, values, sizes)
        self._keys.extend(past.key for past in pasts)
        self._remembered, self._last_read = [*self._remembered, *pasts][-MEMORY:], None

    def judge(self, moment: datetime | None, own: Past, incomplete: bool) -> list[CheckResult]:
        known, profile = len(self._baseline), own.profile
        if known >= FIRST_GROSS:
            values, sizes = self._read([own])
            self._last_read = own, (values, sizes)
            finder = SignFinder(
                self._reader, self._baseline, moment, profile, values[0], sizes[0], None, self._knows_a_week(moment)
            )
            signs = self._signs(finder)
            filling = incomplete and any(sign.metric.kind == "rows" and sign.seen < sign.low for sign in signs)
            valid = [s for s in signs if s.strength and (not filling or _is_judged_while_filling(s))]
            found = list(self._findings(moment, profile, valid))
            if filling:
                found.append(CheckResult(Kind.ANOMALY, None, Status.SKIPPED, _STILL_FILLING))
            if found:
                return found
        if known < self._settings.min_history:
            why = "" if moment else ". Its key tells no time, so only its own earlier publications count"
            return [CheckResult(Kind.ANOMALY, None, Status.SKIPPED, self._learning(known).lower() + why)]
        return [CheckResult(Kind.ANOMALY, None, Status.PASS, f"in line with {counted(known, 'earlier partition')}")]

    def _signs(self, finder: SignFinder) -> list[Sign]:
        z_factor = self._settings.z_factor
        signs = without_side_effects(list(finder.signs(z_factor)))
        if len(self._baseline) >= self._settings.min_history and holding(list(map(self._with_sensitivity, signs))):
            past = [(ago, sign) for ago, sign in finder.past_signs(z_factor) if not self._was_month_edge(ago)]
            bar = bar_of((ago, sign) for ago, sign in past if self._settings.sensitivity_of(sign.metric.columns))
            signs = [against(bar, sign) for sign in signs]
        return list(map(self._with_sensitivity, signs))

    def _was_month_edge(self, ago: int) -> bool:
        moment = local_moment(self._keys[-min(ago, len(self._keys))], self._context.zone)
        return self.freq is DAILY and moment is not None and is_month_edge(moment)

    def _knows_a_week(self, moment: datetime | None) -> bool:
        """Tells whether the history has had the chance to show a night and a weekend."""
        first = local_moment(self._keys[0], self._context.zone)
        return len(self._keys) >= _FIRST_WARNED and not (moment and first and moment - first < timedelta(weeks=1))

    def _read(self, pasts: Sequence[Past]) -> tuple[Vector, Vector]:
        every, moments = [*self._remembered, *pasts], [place(past.key).moment for past in pasts]
        return self._reader.read(every, moments, len(every) - min(len(pasts), depth(self.freq)))

    def _with_sensitivity(self, sign: Sign) -> Sign:
        factor = self._settings.sensitivity_of(sign.metric.columns)
        factor *= self._context.learnt_sensitivity.get((sign.metric.kind, next(iter(sign.metric.columns), None)), 1)
        return replace(sign, surprise=sign.surprise * factor, strength=sign.strength * factor)

    def _findings(self, moment: datetime | None, profile: Profile, signs: Sequence[Sign]) -> Iterator[CheckResult]:
        excuses = {sign: self._excuse(sign, moment) for sign in signs}
        held = set(holding([sign for sign in signs if not excuses[sign]]))
        excused = {sign for sign in holding(signs) if excuses[sign]}
        worth_reporting = {*held, *excused, *filter(is_worth_a_warning, signs)}
        reported: dict[object, Sign] = {}
        for sign in sorted(worth_reporting, key=lambda s: (s not in held, s not in excused, *report_order(s))):
            if sign.is_gross or sign.observations >= _FIRST_WARNED or sign in held:
                reported.setdefault((sign.metric.columns or sign.metric.kind, sign.kind.family), sign)
        for position, sign in enumerate(reported.values()):
            muted = sign in excused and any(mute.covers(sign.metric.columns) for mute in self._context.mutes)
            if position < _FINDINGS or muted:
                status = Status.FAIL if sign in held else Status.WARN
                evidence = {**self._drift(sign, profile), **({"muted": True} if muted else {})}
                yield finding(sign, status, self._keys, excuses[sign] if sign in excused else "", evidence)

    def _excuse(self, sign: Sign, moment: datetime | None) -> str:
        """Returns why the sign can only warn, or an empty string if it can hold."""
        settings, known = self._settings, len(self._baseline)
        if settings.accepts(moment):
            return "The contract accepts this day"
        if mute := next((mute for mute in self._context.mutes if mute.covers(sign.metric.columns)), None):
            return f"Muted by {mute.by} until {clock(mute.until)}"
        if sign.kind.follows_calendar and (holiday := settings.holiday(moment)):
            return f"It is a holiday ({holiday})"
        if sign.kind.follows_calendar and moment and self._is_first_weekend(moment):
            return "Still learning: this is the first weekend that it sees"
        if not sign.is_gross and (known < settings.min_history or sign.observations < settings.min_history / 2):
            return self._learning(known if known < settings.min_history else sign.observations)
        return ""

    def _is_first_weekend(self, moment: datetime) -> bool:
        """Tells whether an hourly series, which fills `min_history` early, is in its first weekend or the next day.

        Monday counts, as it follows a new pattern.
        """
        first = local_moment(self._keys[0], self._context.zone) or moment
        is_young = self.freq is HOURLY and len(self._keys) < HOURLY.record and moment - first < timedelta(weeks=1)
        return is_young and moment.weekday() in (5, 6, 0) and moment.date() != first.date()

    def _learning(self, known: int) -> str:
        return f"Still learning: {known} of the {self._settings.min_history} earlier partitions that it needs"

    def _drift(self, sign: Sign, profile: Profile) -> dict[str, float]:
        """Returns the distances of the sign's column from the partition before."""
        name, last = next(iter(sign.metric.columns), ""), self._remembered[-1]
        if name in last.muted or name not in last.trace.columns or name not in profile.columns:
            return {}
        return distances(last.profile.columns[name], profile.columns[name])


def _is_judged_while_filling(sign: Sign) -> bool:
    # How far values lie apart also depends on how many have come.
    return sign.kind.cause in _JUDGED_WHILE_FILLING and sign.metric.kind != "step"
