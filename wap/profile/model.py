"""A profile: counts from the audit's scan, and quantiles from a bounded sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wap.checks.metrics import count, present
from wap.checks.model import Aggregate, Values
from wap.checks.scope import Scope
from wap.profile.sample import COPIES
from wap.sql.types import is_number

QUANTILES = {"p10": 0.1, "p50": 0.5, "p90": 0.9}


@dataclass(frozen=True)
class Profile:
    rows: int
    columns: Mapping[str, Mapping[str, float]]

    def to_json(self) -> dict[str, Any]:
        return {"rows": self.rows, "columns": self.columns}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["rows"], fields["columns"])


def scan_metrics(scope: Scope) -> dict[str, Aggregate]:
    """Each column's count of values."""
    return {name: count(present([scope.column(name)])) for name in scope.schema.names if name not in scope.partition_by}


def build_profile(rows: int, counted: Mapping[str, Aggregate], values: Values, sample: pa.Table) -> Profile:
    columns = {name: {"nulls": 1 - values[metric] / rows} for name, metric in counted.items()}
    copies = sample[COPIES].to_numpy() if COPIES in sample.column_names else np.ones(len(sample), np.int64)
    for field in sample.schema:
        if field.name in columns and is_number(field.type):
            numbers = sample[field.name].cast(pa.float64(), safe=False).to_numpy()
            columns[field.name].update(_quantiles(numbers, copies))
    return Profile(rows, columns)


def _quantiles(numbers: NDArray[np.float64], copies: NDArray[np.int64]) -> dict[str, float]:
    """Of the finite values. np.quantile gives the same, but its overhead dominates on a sample this small."""
    order = numbers.argsort()
    order = order[np.isfinite(numbers[order])]
    if not order.size:
        return {}
    up_to = copies[order].cumsum()
    found = numbers[order[up_to.searchsorted([share * up_to[-1] for share in QUANTILES.values()])]]
    return dict(zip(QUANTILES, found.tolist(), strict=True))
