"""A check, the metrics that it needs, and its outcome."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from wap.core.checks.merging import Fold, Repeats
from wap.core.contract.model import OnFail
from wap.core.errors import CheckError
from wap.core.model.report import NAMED_KINDS, CheckResult, Kind, Status
from wap.core.sql.relations import BATCH

_BAND_COLUMNS = 24  # with three or four aggregates each, under the 100 past which Spark stops compiling a query


@dataclass(frozen=True)
class Aggregate:
    """A metric with one value per partition. Aggregates over the same source share one query."""

    sql: str
    source: str = BATCH  # rows that carry the partition columns
    empty: Any = None  # its value where the source has no rows
    tables: tuple[str, ...] = ()  # published tables that the source reads
    alone: bool = False  # the source cannot be grouped, so it is run for one partition at a time
    screen: "Aggregate | None" = None  # a cheaper one; where it is 0, this one is `empty` and need not run
    merges: Fold | Repeats | None = field(default=None, compare=False)  # None: it needs the whole partition
    # A column of whole numbers, and a test that a range of them meets. It is 0 where the column's extremes do.
    zero_within: tuple[str, Callable[[int], bool]] | None = field(default=None, compare=False)
    is_mostly_zero: bool = field(default=False, compare=False)  # it counts rows, of which a good partition has none

    def __hash__(self) -> int:
        return hash(self.sql)  # it is looked up for every partition, and text keeps its hash

    def words(self) -> Iterator[str]:
        """Yields its SQL's words in lower case. The names of the columns that it reads are among them."""
        return ((quoted or bare).lower() for quoted, bare in re.findall(r"`([^`]+)`|(\w+)", self.sql))

    def band(self, bands: Mapping[str, int]) -> int:
        """Returns the band of the first column that it reads. Bands only group work, so a wrong guess is safe."""
        return next((bands[name] for name in self.words() if name in bands), 0) if self.source == BATCH else 0


def column_bands(names: Sequence[str]) -> dict[str, int]:
    """Splits the columns into bands. A wide table is scanned a band at a time, which costs no more in Parquet."""
    return {name.lower(): position // _BAND_COLUMNS for position, name in enumerate(names)}


@dataclass(frozen=True)
class GxMetric:
    """An expectation that Great Expectations itself runs, on one partition at a time. Its value is an Outcome."""

    type: str
    kwargs: str  # JSON
    where: str = "TRUE"  # its row condition


@dataclass(frozen=True)
class PythonMetric:
    """A user's function, which gets one partition's rows at a time. Its value is an Outcome."""

    columns: tuple[str, ...]
    run: Callable[[pa.Table], "Outcome"]


@dataclass(frozen=True)
class Comparison:
    """An aggregate here beside one of another table. Unlike the rest, it is measured where there are no rows too."""

    table: str
    this: str
    that: str
    keys: tuple[tuple[str, str], ...]  # each partition column, here and there
    by: tuple[tuple[str, str], ...]
    allowed: str  # the greatest difference
    is_sensitive: bool


@dataclass(frozen=True)
class Examples:
    """A few of the rows that `counted` counts. They are fetched only where there are any, and decide no verdict."""

    counted: Aggregate


Example = Sequence[tuple[str, Any]]  # a row, as pairs of a name and a value
Metric = Aggregate | GxMetric | PythonMetric | Comparison | Examples
Values = Mapping[Metric, Any]  # a metric that could not be measured has a CheckError for its value


@dataclass(frozen=True, slots=True)
class Outcome:
    passed: bool
    message: str
    observed: Any = None
    unexpected: int | None = None
    cause: str | None = None  # where the values say more than the check's own `cause`


NO_ROWS = Outcome(True, "there are no rows to judge")  # whether there may be none is for row_count to say


@dataclass(frozen=True)
class Check:
    """A test of one partition: the metrics to measure, and a function that judges their values."""

    name: str
    column: str | None
    metrics: tuple[Metric, ...]
    judge: Callable[..., Outcome]  # takes the metrics' values, in order
    failing: str | None = None  # true for each row that fails it
    on_fail: OnFail = "hold"
    cause: str = "rule_violation"
    id: str = ""  # tells it from the table's other checks, from one audit to the next
    soft: bool = False  # a budget may leave it until after publication
    kind: Kind = Kind.RULE

    @property
    def is_by_row(self) -> bool:
        """Tells whether a row fails the check regardless of the partition's other rows."""
        return all(isinstance(metric, Aggregate) and isinstance(metric.merges, Fold) for metric in self.metrics)

    @property
    def tables(self) -> set[str]:
        compared = {metric.table for metric in self.metrics if isinstance(metric, Comparison)}
        return compared.union(*(metric.tables for metric in self.metrics if isinstance(metric, Aggregate)))

    def has_failing_rows(self, result: CheckResult) -> bool:
        # Great Expectations reports the rows that a query finds as its observed value.
        return self.failing is not None and bool(result.observed if result.unexpected is None else result.unexpected)

    def result(self, values: Values) -> CheckResult:
        measured = [values[metric] for metric in self.metrics]
        try:
            for value in measured:
                if isinstance(value, CheckError):
                    raise CheckError(str(value))
            outcome = self.judge(*measured)
        except CheckError as error:
            return self.result_of(Status.ERROR, str(error), cause="unknown")
        status = self._status(outcome)
        cause = None if status is Status.PASS else outcome.cause or self.cause
        return self.result_of(
            status, outcome.message, cause=cause, observed=outcome.observed, unexpected=outcome.unexpected
        )

    def result_of(self, status: Status, message: str, **fields: Any) -> CheckResult:
        name = self.name if self.kind in NAMED_KINDS else ""
        return CheckResult(self.kind, self.column, status, message, name=name, **fields)

    def _status(self, outcome: Outcome) -> Status:
        if not outcome.passed:
            return Status.WARN if self.on_fail == "warn" else Status.FAIL
        return Status.WARN if self.on_fail == "quarantine" and outcome.unexpected else Status.PASS
