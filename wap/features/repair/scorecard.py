"""The scorecard of how well a table's incidents are found, explained and repaired."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from statistics import fmean, median
from typing import Any

from wap.core.model.incident import Incident
from wap.core.model.words import counted, duration
from wap.core.printable import printable

_BANDS = 5  # of confidence; more would leave most of them empty


@dataclass(frozen=True)
class Band:
    """The incidents that a person has judged, and whose first cause was given with about the same confidence."""

    confidence: float
    right: float
    incidents: int


@dataclass(frozen=True)
class Playbook:
    name: str
    kept: int
    failed: int
    acts_alone: bool


@dataclass(frozen=True)
class Scorecard:
    table: str
    incidents: int
    seconds_to_detect: float | None  # medians
    seconds_to_recover: float | None
    false_alarms: float | None  # the share of those that a person has judged
    calibration: Sequence[Band]
    playbooks: Sequence[Playbook]
    ready: Mapping[str, bool]  # whether each condition for acting alone is met

    @property
    def calibration_error(self) -> float | None:
        """The mean gap between confidence and being right."""
        bands = self.calibration
        return fmean([abs(b.confidence - b.right) for b in bands], [b.incidents for b in bands]) if bands else None

    @property
    def readiness(self) -> float:
        return fmean(self.ready.values())

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "calibration_error": self.calibration_error, "readiness": self.readiness}

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        yield f"{self.table}: readiness {self.readiness:.0%}; {counted(self.incidents, 'incident')}"
        for name, seconds in (("detect", self.seconds_to_detect), ("recover", self.seconds_to_recover)):
            yield from [f"  time to {name}: {duration(timedelta(seconds=seconds))}"] if seconds is not None else []
        if self.false_alarms is not None:
            yield f"  false alarms: {self.false_alarms:.0%} of those judged"
        for band in self.calibration:
            yield f"  causes told at {band.confidence:.0%}: right in {band.right:.0%} of {band.incidents:,}"
        for each in self.playbooks:
            yield f"  {each.name}: {each.kept:,} kept, {each.failed:,} failed{'; it acts alone' * each.acts_alone}"
        yield from (f"  it lacks {what}" for what, has in self.ready.items() if not has)


def median_seconds(spans: Sequence[timedelta]) -> float | None:
    """Returns the median, in seconds."""
    return round(median(span.total_seconds() for span in spans), 1) if spans else None


def calibration(incidents: Sequence[Incident]) -> list[Band]:
    """Returns how often the first cause was right, for each band of confidence."""
    bands: dict[int, list[tuple[float, bool]]] = defaultdict(list)
    for each in incidents:
        if each.feedback and each.feedback.cause and (confidence := each.causes[0].confidence) is not None:
            was_right = each.feedback.cause == each.causes[0].kind
            bands[min(int(confidence * _BANDS), _BANDS - 1)].append((confidence, was_right))
    return [Band(fmean(c for c, _ in own), fmean(r for _, r in own), len(own)) for _, own in sorted(bands.items())]
