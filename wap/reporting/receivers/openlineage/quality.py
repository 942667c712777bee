"""Builds an audit's two quality facets. Each sums up the partitions, so its size does not grow with them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from openlineage.client.generated.data_quality_assertions_dataset import Assertion, DataQualityAssertionsDatasetFacet
from openlineage.client.generated.data_quality_metrics_input_dataset import (
    ColumnMetrics,
    DataQualityMetricsInputDatasetFacet,
)

from wap.core.contract.model import Contract
from wap.core.model.audit import Audit
from wap.core.model.report import Status
from wap.core.profile.model import DECILES, ColumnProfile, Form, Profile
from wap.reporting.receivers.openlineage import PRODUCER

MAX_ASSERTIONS = 1000  # about 200 kB
# Worst first, with OpenLineage's status and severity. What was only skipped would show as a failure in older backends.
_STATUSES = {
    Status.FAIL: ("fail", "error"),
    Status.ERROR: ("error", "error"),
    Status.WARN: ("fail", "warn"),
    Status.PASS: ("pass", None),
}


def assertions(audit: Audit) -> DataQualityAssertionsDatasetFacet:
    """Builds the assertions from counts alone, as a check's message and observed value can quote any column."""
    statuses: dict[tuple[str, str | None], Counter[Status]] = defaultdict(Counter)
    unexpected: Counter[tuple[str, str | None]] = Counter()
    for result in (result for partition in audit.partitions.values() for result in partition.checks):
        statuses[result.check, result.column][result.status] += 1
        if result.unexpected is not None:
            unexpected[result.check, result.column] += result.unexpected
    worst = {check: next((s for s in _STATUSES if counts[s]), None) for check, counts in statuses.items()}
    ranked = [(check, status) for status in _STATUSES for check in worst if worst[check] is status]
    found = [
        Assertion(
            assertion=name,
            name=f"{name}:{column}" if column else name,
            column=column,
            success=status is Status.PASS,
            status=_STATUSES[status][0],
            severity=_STATUSES[status][1],
            actual=str(unexpected[name, column]) if (name, column) in unexpected else None,
            params={"results": {each.value: count for each, count in statuses[name, column].items()}},
        )
        for (name, column), status in ranked[:MAX_ASSERTIONS]
    ]
    return DataQualityAssertionsDatasetFacet(found, producer=PRODUCER)


def metrics(profiles: Iterable[Profile], contract: Contract) -> DataQualityMetricsInputDatasetFacet | None:
    """Builds the metrics that are exact. A column that the current `contract` calls sensitive gets only counts."""
    rows, columns = 0, dict[str, ColumnMetrics]()
    for profile in profiles:
        rows += profile.rows
        for name, column in profile.columns.items():
            own = _measured(column, profile.rows, sensitive=contract.is_sensitive(name))
            columns[name] = _merged(columns[name], own) if name in columns else own
    return DataQualityMetricsInputDatasetFacet(columns, rows, producer=PRODUCER) if columns else None


def _measured(column: ColumnProfile, rows: int, *, sensitive: bool) -> ColumnMetrics:
    stats = {name: value for name, value in column.stats.items() if math.isfinite(value)}
    nulls = round(stats.get("nulls", 0) * rows)
    found = ColumnMetrics(nullCount=nulls, count=rows - nulls, quantiles=None)
    if sensitive:
        return found
    unsampled = column.sampled == rows - nulls
    if unsampled and "distinct" in stats:
        found.distinctCount = int(stats["distinct"])
    if column.form is Form.NUMBER:
        found.min, found.max = stats.get("min"), stats.get("max")
        if unsampled:
            found.quantiles = {str(int(name[1:]) / 100): stats[name] for name in DECILES if name in stats} or None
    return found


def _merged(one: ColumnMetrics, other: ColumnMetrics) -> ColumnMetrics:
    """Merges two partitions' metrics. It drops distinct counts and quantiles, which do not add up."""
    return ColumnMetrics(
        nullCount=(one.nullCount or 0) + (other.nullCount or 0),
        count=(one.count or 0) + (other.count or 0),
        min=min((value for value in (one.min, other.min) if value is not None), default=None),
        max=max((value for value in (one.max, other.max) if value is not None), default=None),
        quantiles=None,
    )
