"""Measures a partition that rows are appended to by scanning the new rows, and merging with the states so far."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from wap.adapters.staging.carried import MetricState, SavedStates
from wap.adapters.storage.statistics import has_bounds
from wap.core.checks.merging import Fold, Repeats
from wap.core.checks.metrics import count
from wap.core.checks.model import Aggregate, Metric
from wap.core.errors import CheckError
from wap.core.model.batch import digest
from wap.core.model.partition import PartitionKey
from wap.core.sql.text import all_of, literal
from wap.gate.audit.measure import Measured, Scanner
from wap.gate.state.candidates import Candidate

Covered = Mapping[PartitionKey, int]  # each partition's first rows, which need no reading


@dataclass(frozen=True)
class MergingScanner(Scanner):
    """A scanner that skips the rows that `carried` covers, and brings it up to date as it measures."""

    rows: Candidate
    carried: Mapping[PartitionKey, SavedStates] = field(default_factory=dict)

    def measure(self, metrics: Iterable[Metric], keys: Sequence[PartitionKey]) -> Measured:
        measured: Measured = {key: {} for key in keys}
        alike: dict[tuple[int, ...], list[Metric]] = defaultdict(list)
        for metric in dict.fromkeys(metrics):
            alike[tuple(self._covered(metric, key) for key in keys)].append(metric)
        for rows, together in alike.items():
            covered = dict(zip(keys, rows, strict=True))
            found = self.past(covered).measure([part for each in together for part in _parts(each, any(rows))], keys)
            for metric in together:
                for key, value in self._merged(metric, covered, found).items():
                    measured[key][metric] = value
        return measured

    def rows_read(self, metric: Metric, keys: Sequence[PartitionKey]) -> int:
        return sum(self.rows.rows(key) - self._covered(metric, key) for key in keys)

    def rows_sampled(self, keys: Sequence[PartitionKey]) -> int:
        drawn = (self.carried[key].samples.values() for key in keys if key in self.carried)
        return super().rows_sampled(keys) - sum(min((each.rows for each in own), default=0) for own in drawn)

    def past(self, covered: Covered) -> Scanner:
        """Returns a scanner of the rows that come after those covered."""
        new = self.rows.new
        files = {key: self.carried[key].since(n) if n else new.files.get(key, ()) for key, n in covered.items()}
        staying = {key: self.rows.staying.get(key, 0) for key, n in covered.items() if not n}
        return self.of(Candidate(replace(new, files=files), self.rows.table, staying))

    def name_of(self, metric: Aggregate) -> str:
        """Returns the name of a metric's state. It changes with the SQL, which has the clock, and the tables read."""
        tables = [self.published(table) for table in metric.tables]
        ids = [getattr(getattr(table, "snapshot", None), "id", None) for table in tables]
        return digest(metric.sql, metric.source, tables, ids)[:16]

    def _covered(self, metric: Metric, key: PartitionKey) -> int:
        if not (isinstance(metric, Aggregate) and metric.merges and key in self.carried):
            return 0
        tally = self.carried[key].tallies.get(self.name_of(metric))
        return 0 if tally is None or (isinstance(metric.merges, Repeats) and tally.state[0]) else tally.rows

    def _merged(self, metric: Metric, covered: Covered, found: Measured) -> dict[PartitionKey, Any]:
        if not (isinstance(metric, Aggregate) and (how := metric.merges)):
            return {key: found[key][metric] for key in covered}
        if isinstance(how, Repeats) and any(covered.values()):
            states = {key: (value,) for key, value in self._repeats(how, covered, found).items()}
        else:
            states = {key: tuple(found[key][part] for part in _parts(metric, False)) for key in covered}
        name, values = self.name_of(metric), {}
        for key, state in states.items():
            if faults := [value for value in state if isinstance(value, CheckError)]:
                values[key] = faults[0]
                continue
            if isinstance(how, Fold) and covered[key]:
                state = how.add(self.carried[key].tallies[name].state, state)
            values[key] = how.value(state) if isinstance(how, Fold) else state[0]
            if key in self.carried:
                self.carried[key].tallies[name] = MetricState(self.rows.rows(key), state)
        return values

    def _repeats(self, how: Repeats, covered: Covered, found: Measured) -> dict[PartitionKey, Any]:
        """Counts repeated values, and reads only the table's files whose statistics overlap the new values."""
        table, ranges, conditions = self.rows.table, {}, []
        assert table is not None
        for column in (column for column in how.columns if has_bounds(column.type)):
            lows, highs, nulls = zip(*([found[k][m] for m in _range(how, column.sql)] for k in covered), strict=True)
            if all(each == 0 for each in nulls) and not any(isinstance(v, CheckError | None) for v in lows + highs):
                ranges[column.name] = low, high = min(lows), max(highs)
                conditions.append(f"{column.sql} BETWEEN {literal(low)} AND {literal(high)}")
        table = table.pruned(ranges)
        near = table.files_of(covered) if table.is_laid_out_by(self.rows.partition_by) else covered
        rows = Candidate(self.rows.new, table, {k: n for k, n in self.rows.staying.items() if k in near})
        metric = how.among(all_of(conditions))
        return {key: values[metric] for key, values in self.of(rows).measure([metric], list(covered)).items()}


def _parts(metric: Metric, merging: bool) -> Sequence[Metric]:
    how = metric.merges if isinstance(metric, Aggregate) else None
    if isinstance(how, Repeats) and merging:
        return [part for column in how.columns if has_bounds(column.type) for part in _range(how, column.sql)]
    return (how.parts if isinstance(how, Fold) else ()) or [metric]


def _range(how: Repeats, column: str) -> list[Aggregate]:
    return [Aggregate(f"min({column})"), Aggregate(f"max({column})"), count(all_of([how.where, f"{column} IS NULL"]))]
