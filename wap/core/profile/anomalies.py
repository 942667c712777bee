"""Judges each partition's profile against earlier partitions only, so a backfill gets the verdicts of daily runs."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from wap.core.contract.anomalies import AnomalySettings
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.timeline import is_instant, place
from wap.core.model.words import clock, counted
from wap.core.profile.calendar import DAILY, HOURLY, is_month_edge
from wap.core.profile.chance import bar_of
from wap.core.profile.clocks import local_moment
from wap.core.profile.distances import distances
from wap.core.profile.findings import finding, holding, is_worth_a_warning, report_order, without_side_effects
from wap.core.profile.history import Past
from wap.core.profile.model import Profile
from wap.core.profile.mutes import Leniency, Mute, muted_columns
from wap.core.profile.readings import MetricReader
from wap.core.profile.screen import Screen
from wap.core.profile.signs import Sign, SignFinder
from wap.core.profile.walk import FIRST_GROSS, Step, Stretch, walk

log = logging.getLogger(__name__)
_PROGRESS_EVERY = 100  # partitions
_FIRST_WARNED = 7  # partitions of history; a week shows each weekday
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
class _Slot:
    """One partition of a series, with what the table has of it and what the batch has."""

    key: PartitionKey
    published: Past | None = None
    own: Past | None = None


def anomaly_results(
    profiles: Mapping[PartitionKey, Profile], settings: AnomalySettings, context: AnomalyContext
) -> dict[PartitionKey, list[CheckResult]]:
    results: dict[PartitionKey, list[CheckResult]] = {}
    series = list(_slots_by_series(profiles, context.history))
    pasts = [past for slots in series for slot in slots for past in (slot.published, slot.own) if past]
    reader = MetricReader(profiles.values(), pasts)
    for slots in series:
        own = context if is_instant(slots[0].key) else replace(context, zone=None)
        for key, found in _judged(slots, reader, settings, own):
            results[key] = found
            if len(results) % _PROGRESS_EVERY == 0:
                log.info("Compared %d of %d partitions with their history", len(results), len(profiles))
    return results


def _slots_by_series(profiles: Mapping[PartitionKey, Profile], history: Sequence[Past]) -> Iterator[list[_Slot]]:
    """Yields each series in time order. A partition with no time in its key follows its own earlier publications."""
    series: dict[PartitionKey, dict[object, _Slot]] = defaultdict(dict)
    for number, past in enumerate(history):
        at = place(past.key)
        series[at.series][past.key if at.moment else number] = _Slot(past.key, past)
    for key, profile in profiles.items():
        series[place(key).series].setdefault(key, _Slot(key)).own = Past.of(key, profile)
    for slots in series.values():
        if any(slot.own for slot in slots.values()):
            yield sorted(slots.values(), key=lambda slot: place(slot.key).moment or datetime.min)


def _judged(
    slots: Sequence[_Slot], reader: MetricReader, settings: AnomalySettings, context: AnomalyContext
) -> Iterator[tuple[PartitionKey, list[CheckResult]]]:
    def step_of(slot: _Slot) -> Step:
        moment = local_moment(slot.key, context.zone)
        may_enter = slot.own and (slot.key not in context.unlearnt or slot.key in context.always_history)
        return Step(moment, slot.own, None if settings.holiday(moment) else slot.own if may_enter else slot.published)

    published = {slot.key: slot.published for slot in slots if slot.own}
    highest = max([settings.sensitivity, *settings.columns.values()]) * max([1, *context.learnt_sensitivity.values()])
    for stretch in walk(list(map(step_of, slots)), reader, local=context.zone is not None):
        screen = Screen(stretch, settings.z_factor, highest) if len(stretch.positions) else None
        for position, step in stretch.steps.items():
            own = stretch.pasts[position]
            found = _Verdict(stretch, position, settings, context).results(screen)
            yield own.key, found
            if step.normal is own and any(each.holds for each in found) and own.key not in context.always_history:
                step.normal = published[own.key]
            elif step.normal is own and (muted := muted_columns(found)):
                step.normal = replace(own, muted=muted)
            if step.normal is not own:
                break


class _Verdict:
    """The results of one partition of a stretch."""

    def __init__(self, stretch: Stretch, position: int, settings: AnomalySettings, context: AnomalyContext) -> None:
        self._stretch, self._position, self._settings, self._context = stretch, position, settings, context
        self._freq, self._own = stretch.baseline.freq, stretch.pasts[position]
        self._moment, self._known = stretch.baseline.moments[position], min(position, self._freq.record)
        self._first = stretch.baseline.moments[position - self._known]

    def results(self, screen: Screen | None) -> list[CheckResult]:
        known = self._known
        if screen and known >= FIRST_GROSS and (signs := self._signs(screen)):
            lacks_rows = any(sign.metric.kind == "rows" and sign.seen < sign.low for sign in signs)
            filling = lacks_rows and self._own.key in self._context.incomplete
            valid = [s for s in signs if s.strength and (not filling or _is_judged_while_filling(s))]
            found = list(self._findings(valid))
            if filling:
                found.append(CheckResult(Kind.ANOMALY, None, Status.SKIPPED, _STILL_FILLING))
            if found:
                return found
        if known < self._settings.min_history:
            why = "" if self._moment else ". Its key tells no time, so only its own earlier publications count"
            return [CheckResult(Kind.ANOMALY, None, Status.SKIPPED, self._learning(known).lower() + why)]
        return [CheckResult(Kind.ANOMALY, None, Status.PASS, f"in line with {counted(known, 'earlier partition')}")]

    def _signs(self, screen: Screen) -> list[Sign]:
        if not (suspects := screen.suspects(self._position)):
            return []
        (forecast, outside), z_factor = suspects, self._settings.z_factor
        finder = SignFinder(self._stretch, self._position, forecast, knows_a_week=self._knows_a_week())
        signs = without_side_effects(list(finder.signs(outside, z_factor)))
        if self._known >= self._settings.min_history and holding(list(map(self._with_sensitivity, signs))):
            forecast, errors = screen.past_errors(self._position)
            found = SignFinder(self._stretch, self._position, forecast).past_signs(errors, z_factor)
            past = [(ago, sign) for ago, sign in found if not self._was_month_edge(ago)]
            bar = bar_of((ago, sign) for ago, sign in past if self._settings.sensitivity_of(sign.metric.columns))
            signs = [sign.times(1 / bar) for sign in signs]
        return list(map(self._with_sensitivity, signs))

    def _was_month_edge(self, ago: int) -> bool:
        moment = self._stretch.baseline.moments[self._position - ago]
        return self._freq is DAILY and moment is not None and is_month_edge(moment)

    def _knows_a_week(self) -> bool:
        """Tells whether the history has had the chance to show a night and a weekend."""
        moment, first = self._moment, self._first
        return self._known >= _FIRST_WARNED and not (moment and first and moment - first < timedelta(weeks=1))

    def _with_sensitivity(self, sign: Sign) -> Sign:
        factor = self._settings.sensitivity_of(sign.metric.columns)
        factor *= self._context.learnt_sensitivity.get((sign.metric.kind, next(iter(sign.metric.columns), None)), 1)
        return sign.times(factor)

    def _findings(self, signs: Sequence[Sign]) -> Iterator[CheckResult]:
        excuses = {sign: self._excuse(sign) for sign in signs}
        held = set(holding([sign for sign in signs if not excuses[sign]]))
        excused = {sign for sign in holding(signs) if excuses[sign]}
        worth_reporting = {*held, *excused, *filter(is_worth_a_warning, signs)}
        reported: dict[object, Sign] = {}
        for sign in sorted(worth_reporting, key=lambda s: (s not in held, s not in excused, *report_order(s))):
            if sign.is_gross or sign.observations >= _FIRST_WARNED or sign in held:
                reported.setdefault((sign.metric.columns or sign.metric.kind, sign.kind.family), sign)
        learnt = self._stretch.pasts[self._position - self._known].key, self._stretch.pasts[self._position - 1].key
        for position, sign in enumerate(reported.values()):
            muted = sign in excused and any(mute.covers(sign.metric.columns) for mute in self._context.mutes)
            if position < _FINDINGS or muted:
                status = Status.FAIL if sign in held else Status.WARN
                evidence = {**self._drift(sign), **({"muted": True} if muted else {})}
                yield finding(sign, status, learnt, excuses[sign] if sign in excused else "", evidence)

    def _excuse(self, sign: Sign) -> str:
        """Returns why the sign can only warn, or an empty string if it can hold."""
        settings, known, moment = self._settings, self._known, self._moment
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
        first = self._first or moment
        is_young = self._freq is HOURLY and self._known < HOURLY.record and moment - first < timedelta(weeks=1)
        return is_young and moment.weekday() in (5, 6, 0) and moment.date() != first.date()

    def _learning(self, known: int) -> str:
        return f"Still learning: {known} of the {self._settings.min_history} earlier partitions that it needs"

    def _drift(self, sign: Sign) -> dict[str, float]:
        """Returns the distances of the sign's column from the partition before."""
        name, last = next(iter(sign.metric.columns), ""), self._stretch.pasts[self._position - 1]
        profile = self._own.profile
        if name in last.muted or name not in last.trace.columns or name not in profile.columns:
            return {}
        return distances(last.profile.columns[name], profile.columns[name])


def _is_judged_while_filling(sign: Sign) -> bool:
    # How far values lie apart also depends on how many have come.
    return sign.kind.cause in _JUDGED_WHILE_FILLING and sign.metric.kind != "step"
