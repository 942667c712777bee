"""How well a table's incidents are found, named and mended, and how ready it is to mend them alone."""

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
    """Incidents whose first cause was told with about the same confidence, and that a person has judged."""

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
    ready: Mapping[str, bool]  # by what it takes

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


def middle(spans: Sequence[timedelta]) -> float | None:
    return round(median(span.total_seconds() for span in spans), 1) if spans else None


def calibration(incidents: Sequence[Incident]) -> list[Band]:
    bands: dict[int, list[tuple[float, bool]]] = {}
    for each in incidents:
        if each.feedback and each.feedback.cause and (told := each.causes[0].confidence) is not None:
            bands.setdefault(min(int(told * _BANDS), _BANDS - 1), []).append(
                (told, each.feedback.cause == each.causes[0].kind)
            )
    return [Band(fmean(t for t, _ in own), fmean(r for _, r in own), len(own)) for _, own in sorted(bands.items())]
