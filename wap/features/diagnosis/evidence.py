"""Tests a suspicion against the audit's findings: with the fault undone, would they still have been made?

A fault that destroys values cannot be undone. It is put into a normal partition instead, which must then show the same.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.timeline import place
from wap.core.profile.history import Past
from wap.core.profile.metrics import KINDS, Metric, Scale
from wap.core.profile.novelty import COMPARED
from wap.core.profile.readings import MetricReader
from wap.core.profile.segments import CONTRASTS
from wap.core.profile.vectors import Vector
from wap.features.diagnosis.case import Case, Edit, Suspicion
from wap.features.diagnosis.sample import Sample

_WARNING = 0.25  # of a finding that holds; real days have warnings too, so many count for little more than one
_ENOUGH = 0.7  # of a finding's distance from its range; a fault that accounts for this much explains it
_OF_WHOLE_ROWS = ("repeats", "near_repeats", "stale", "lone_nulls", "fit", *CONTRASTS)  # metrics that need all columns
_FEWEST_ROWS = 3  # below this, undoing a fault has left nothing to judge


@dataclass(frozen=True)
class Finding:
    """An anomaly that the audit reported. Its figures are on the metric's scale."""

    check: CheckResult
    metric: Metric
    seen: float
    low: float
    high: float

    @classmethod
    def of(cls, check: CheckResult) -> "Finding":
        facts = check.evidence
        metric = Metric(facts["metric"], tuple(filter(None, (check.column, facts.get("other_column")))))
        figures = [check.observed, *facts.get("expected", ())]
        if len(figures) < 3 or not all(isinstance(each, int | float) for each in figures):  # they were masked
            return cls(check, metric, math.nan, math.nan, math.nan)
        scale = KINDS[metric.kind].scale
        scale = Scale.RATIO if scale is Scale.LOGGED else scale  # a finding gives the value, and not its logarithm
        return cls(check, metric, *scale.onto(np.array(figures, float)).tolist())

    def outside(self, value: float) -> float:
        """Returns how far a value lies above the expected range, or below it as a negative number."""
        return value - self.high if value > self.high else value - self.low if value < self.low else 0

    @property
    def columns(self) -> set[str]:
        return {*self.metric.columns, *filter(None, [self.check.evidence.get("given")])}


class Evidence:
    def __init__(self, case: Case) -> None:
        self._case = case
        reported = (c for c in case.checks if c.kind is Kind.ANOMALY and c.status in (Status.FAIL, Status.WARN))
        self.findings = [Finding.of(check) for check in reported if check.evidence.get("metric") in KINDS]
        holds = np.array([each.check.holds for each in self.findings], bool)
        self.weights = np.where(holds, 1, _WARNING * min(1.5 * max(holds.sum(), 1) / max((~holds).sum(), 1), 1))
        self._is_compared = any(each.metric.kind in (*COMPARED, *CONTRASTS) for each in self.findings)
        is_wide = any(each.metric.kind in _OF_WHOLE_ROWS for each in self.findings)
        named = (name for each in self.findings for name in each.columns)
        self._names = frozenset(case.schema.names if is_wide else named)

    def explained_by(self, suspicion: Suspicion) -> Vector:
        """Returns how much of each finding the fault accounts for, from 0 to 1."""
        if suspicion.explains_all:
            return np.ones(len(self.findings))
        shares = np.full(len(self.findings), np.nan)
        with suppress(pa.ArrowInvalid):  # the column's type cannot hold the values
            if suspicion.undo:
                shares = np.array(self._undone(suspicion.undo), float)
            if suspicion.replay and not (shares >= _ENOUGH).all():
                shares = np.fmax(shares, self._replayed(suspicion.replay))
        guesses = [float(_is_about(suspicion, each)) for each in self.findings]
        # A range that another column's move has set is not the one that would hold without the fault.
        # Nor do the ends of one month tell of another's.
        is_loose = np.array(["given" in f.check.evidence or f.metric.kind == "outside" for f in self.findings], bool)
        # The audit's longer history knows best which values are regular.
        is_loose |= [f.metric.kind == "absent" and f.check.cause == suspicion.kind for f in self.findings]
        measured = np.clip(shares / _ENOUGH, 0, 1)
        return np.asarray(np.where(np.isnan(shares) | is_loose, np.fmax(guesses, measured), measured))

    def _undone(self, undo: Edit) -> list[float]:
        if len((undone := undo(self._case.sample)).flat) < _FEWEST_ROWS:
            return [1] * len(self.findings)
        shares, after = [], self._read(undone, self._case.neighbours)
        for each, was, now in zip(self.findings, self._own, after, strict=True):
            if not (error := each.outside(each.seen)) or not each.outside(was):
                shares.append(math.nan)  # the sample does not show it
            else:
                shares.append(1 if math.isnan(now) else 1 - abs(each.outside(each.seen + now - was) / error))
        return shares

    def _replayed(self, replay: Edit) -> list[float]:
        normal, *others = self._normal
        if not len((damaged := replay(normal)).flat):
            return [math.nan] * len(self.findings)
        shares = []
        for each, was, now in zip(self.findings, self._usual, self._read(damaged, others), strict=True):
            if not (error := each.outside(each.seen)) or math.isnan(now):
                shares.append(math.nan)
            else:  # it may move as far as the finding did, or come to lie where that does
                shares.append(float(np.fmax((now - was) / error, each.outside(now) / error)))
        return shares

    @cached_property
    def _normal(self) -> Sequence[Sample]:
        """The neighbours, starting with one that has the partition's columns and a middling size."""
        alike = [each for each in self._case.neighbours if each.names == self._case.sample.names]
        nearest = sorted((alike or self._case.neighbours)[:3], key=lambda each: each.rows)
        first = nearest[len(nearest) // 2]
        return [first, *(each for each in self._case.neighbours if each is not first)]

    @cached_property
    def _own(self) -> list[float]:
        return self._read(self._case.sample, self._case.neighbours)

    @cached_property
    def _usual(self) -> list[float]:
        return self._read(self._normal[0], self._normal[1:])

    @cached_property
    def _reader(self) -> MetricReader:
        return MetricReader([self._case.sample.past(self._names).profile], ())

    def _read(self, sample: Sample, neighbours: Sequence[Sample]) -> list[float]:
        """Measures each finding's metric on a sample, as the audit would with these neighbours for its history."""
        pasts: list[Past] = [
            each.past(self._names) for each in (*reversed(neighbours if self._is_compared else ()), sample)
        ]
        first_compared = len(pasts) - (len(pasts) > 1)
        (values,), _ = self._reader.read(pasts, [place(sample.key).moment], first_compared)
        found = []
        for metric in (each.metric for each in self.findings):
            if metric.columns[1:]:
                related = pasts[-1].profile.relations.between(metric.kind, *metric.columns)
                found.append(float(KINDS[metric.kind].scale.onto(np.array(related))))
            else:
                found.append(float(values[at]) if (at := self._reader.places.get(metric)) is not None else math.nan)
        return found


def _is_about(suspicion: Suspicion, finding: Finding) -> bool:
    """Tells whether a finding that cannot be measured again concerns what the fault struck."""
    if suspicion.columns:
        return bool(suspicion.columns & finding.columns)
    return finding.check.cause == suspicion.kind or finding.metric.kind == "rows"
