"""What the controller remembers of a table: what work costs, what each soft check finds, and which sources fail."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from wap.core.profile.footer_stats import FooterHistory

_DECAY = 0.98  # of the counts at each run, so that about the last 50 runs matter
_COOLING = 0.5  # of what recent failures weigh, at each audit
_SMOOTHING = 0.7  # of a check's intensity
_COST_STEP = 0.4  # towards the last timing
_STALL = 2  # times the expected cost; a slower run is more likely a stall than a change, and counts as this
_OPTIMISM = 0.995  # of a cost, at each audit that does not measure it, so one bad timing shuts nothing out for good
_SOURCES = 50  # that are remembered
_PRIOR_FAILURES, _PRIOR_BATCHES = 1, 2  # a new source is trusted by half


class Cost(NamedTuple):
    """The cost in seconds of one stage of work, such as a query."""

    setup: float
    rate: float  # for each cell

    def after(self, seconds: float, cells: float) -> "Cost":
        seconds = min(seconds, _STALL * (self.setup + self.rate * cells))
        setup = min(self.setup / _OPTIMISM, seconds / 2)
        return Cost(setup, self.rate + _COST_STEP * ((seconds - setup) / cells - self.rate))


class CheckRecord(NamedTuple):
    """The track record of one soft check."""

    runs: float = 0
    finds: float = 0
    heat: float = 0  # 1 just after it has found something
    intensity: float = 0  # the smoothed share of audits that ran it
    idle: int = 0  # audits since one did

    def after_run(self, found: bool) -> "CheckRecord":
        runs, finds = round(self.runs * _DECAY + 1, 4), round(self.finds * _DECAY + found, 4)
        return CheckRecord(runs, finds, max(self.heat, float(found)), self.intensity, self.idle)

    def after_audit(self, ran: bool) -> "CheckRecord":
        intensity = round(_SMOOTHING * self.intensity + (1 - _SMOOTHING) * ran, 4)
        return CheckRecord(
            self.runs, self.finds, round(self.heat * _COOLING, 4), intensity, 0 if ran else self.idle + 1
        )


@dataclass
class Memory:
    audits: int = 0
    last_at: float = 0  # seconds since 1970
    level: float = 0  # of effort
    steady: int = 0  # audits since the level last moved
    recent: float = 0  # the weight of recent failures
    sources: dict[str, list[float]] = field(default_factory=dict)  # failures and batches
    costs: dict[str, Cost] = field(default_factory=dict)
    records: dict[str, CheckRecord] = field(default_factory=dict)
    outlines: FooterHistory = field(default_factory=FooterHistory)

    def distrust(self, source: str) -> float:
        failures, batches = self.sources.get(source, (0, 0))
        return round(min((failures + _PRIOR_FAILURES) / (batches + _PRIOR_BATCHES), 1), 4)

    def learn_choice(self, level: float, offered: Collection[str], chosen: Collection[str], at: float) -> None:
        self.audits, self.last_at, self.recent = self.audits + 1, at, self.recent * _COOLING
        self.steady, self.level = self.steady + 1 if level == self.level else 0, level
        self.records = {id_: self.records.get(id_, CheckRecord()).after_audit(id_ in chosen) for id_ in offered}

    def learn_costs(self, timings: Mapping[str, tuple[float, float]], stages: Collection[str]) -> None:
        """Updates the costs from `timings` of seconds and cells, and forgets those that are not among `stages`."""
        known = self.costs
        self.costs = {
            name: Cost(c.setup * _OPTIMISM, c.rate * _OPTIMISM) for name, c in known.items() if name in stages
        }
        for name, (seconds, cells) in timings.items():
            if cells and seconds > 0:
                first = Cost(seconds / 2, seconds / 2 / cells)
                self.costs[name] = known[name].after(seconds, cells) if name in known else first

    def learn_finds(self, found: Mapping[str, bool]) -> None:
        """Records whether each check that ran, before publication or after it, found a fault."""
        self.records |= {id_: self.records[id_].after_run(each) for id_, each in found.items() if id_ in self.records}

    def learn_verdict(self, source: str, failed: bool, *, revised: bool = False) -> None:
        failures, batches = self.sources.pop(source, (0, 0))
        counts = [failures + 1, batches] if revised else [failures * _DECAY + failed, batches * _DECAY + 1]
        self.sources[source] = counts
        self.sources, self.recent = dict(list(self.sources.items())[-_SOURCES:]), max(self.recent, float(failed))

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "outlines": self.outlines.to_json()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any] | None) -> Self:
        if not fields:
            return cls()
        costs = {name: Cost(*each) for name, each in fields["costs"].items()}
        records = {name: CheckRecord(*each) for name, each in fields["records"].items()}
        footers = FooterHistory.from_json(fields["outlines"])
        return cls(**{**fields, "costs": costs, "records": records, "outlines": footers})
