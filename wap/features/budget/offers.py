"""Describes an audit's soft checks as options for the controller, each with its work and its drift."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from wap.core.checks.model import Aggregate, Check, Metric
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.profile.build import ScanMetrics
from wap.core.profile.footer_stats import ROWS
from wap.core.sql.relations import BATCH
from wap.features.budget.choice import Option
from wap.features.budget.learning import CheckRecord
from wap.gate.audit.measure import Scanner
from wap.gate.audit.sampling import HEAD_SHARE

ANOMALY = "anomaly"  # the option of the whole profile
OLD_ROWS = "anomaly of old rows"  # the part of it that looks for rows which an earlier partition has too
SCAN, SAMPLE, GLIMPSE, HISTORY = (f"({name})" for name in ("scan", "sample", "glimpse", "history"))  # shared stages
_EXPENSIVE = re.compile(r"\b(rlike|regexp|wap_)", re.IGNORECASE)
_EXPENSIVE_CELLS = 5  # that a pattern or a Python function counts as
_INDIRECT_DRIFT = 0.3  # of the batch's drift, for a check that names no column; and of its size's, for one that does


def shares_scan(metric: Metric) -> bool:
    return isinstance(metric, Aggregate) and metric.source == BATCH


def cells_of(scanner: Scanner, metrics: Iterable[Metric], keys: Sequence[PartitionKey]) -> int:
    return sum(
        scanner.rows_read(metric, keys) * (_EXPENSIVE_CELLS if _EXPENSIVE.search(getattr(metric, "sql", "")) else 1)
        for metric in dict.fromkeys(metrics)
    )


def anomaly_in(column: str | None) -> str:
    """Returns the id of the option that looks for anomalies in one column or, for None, in the row count."""
    return f"{ANOMALY} in {column}" if column else f"{ANOMALY} of size"


@dataclass(frozen=True)
class Offers:
    scanner: Scanner
    scanned: ScanMetrics
    keys: Sequence[PartitionKey]
    drift: Mapping[str, float]
    records: Mapping[str, CheckRecord]

    def of_checks(self, checks: Iterable[Check], hard: Collection[Metric]) -> Iterator[Option]:
        for check in checks:
            own = [metric for metric in check.metrics if metric not in hard]
            stages = {SCAN: filter(shares_scan, own), check.id: (each for each in own if not shares_scan(each))}
            cells = {name: count for name, some in stages.items() if (count := self._cells(some))}
            yield self._option(check.id, cells, check.column, holds=check.on_fail == "hold")

    def of_profile(self, *, judged: bool) -> Iterator[Option]:
        """Yields the option of the whole profile and, if anomalies are `judged`, one for the size and each column."""
        cells = {name: self._cells(own.values()) for name, own in self.scanned.items()}
        partitions, rows = len(self.keys), sum(map(self.scanner.rows.rows, self.keys))
        whole = {SCAN: sum(cells.values()), SAMPLE: self.sample_cells()}
        whole |= {HISTORY: partitions * (len(cells) + 1)} if judged else {}
        yield self._option(ANOMALY, whole, None, holds=judged)
        if judged:
            yield self._option(anomaly_in(None), {HISTORY: partitions}, ROWS, part_of=ANOMALY)
            for name, count in cells.items():
                own = {SCAN: count, GLIMPSE: rows, HISTORY: partitions}
                yield self._option(anomaly_in(name), own, name, part_of=ANOMALY)

    def of_old_rows(self) -> Option:
        """Returns the option that looks for old rows in a part of the batch."""
        cells = {SAMPLE: self.sample_cells() * HEAD_SHARE, HISTORY: len(self.keys)}
        return Option(OLD_ROWS, cells, drift=1, part_of=ANOMALY)

    def sample_cells(self) -> int:
        return self.scanner.rows_sampled(self.keys) * len(self.scanned)

    def _cells(self, metrics: Iterable[Metric]) -> int:
        return cells_of(self.scanner, metrics, self.keys)

    def _option(
        self, id_: str, cells: Mapping[str, int], column: str | None, *, holds: bool = True, part_of: str | None = None
    ) -> Option:
        own = _INDIRECT_DRIFT * max(self.drift.values(), default=0) if column is None else self.drift.get(column, 0)
        own = max(own, self.drift.get(ROWS, 0) * (1 if column is None else _INDIRECT_DRIFT))
        return Option(id_, cells, holds, round(own, 3), self.records.get(id_, CheckRecord()), part_of)


def anomaly_finds(results: Iterable[CheckResult], columns: Iterable[str]) -> dict[str, bool]:
    """Tells, for the options of the row count and of these columns, whether each held a partition."""
    held = {result.column for result in results if result.kind is Kind.ANOMALY and result.status is Status.FAIL}
    return {anomaly_in(column): column in held for column in (None, *columns)}
