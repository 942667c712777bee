"""Takes counts and extremes from the footers of staged files, where they are exact, in place of a query."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types as kinds

from wap.adapters.storage.parquet import column_statistics, open_file
from wap.core.checks.metrics import count
from wap.core.checks.model import Aggregate
from wap.core.checks.scope import Column, Scope
from wap.core.model.batch import Rows
from wap.core.model.partition import PartitionKey
from wap.core.profile.build import column_metrics
from wap.core.schema_path import SchemaPath
from wap.core.sql.relations import Files
from wap.core.sql.text import quote

_MOST_FILES, _MOST_OBJECTS = 256, 32  # an engine scans more of them in less time than Python reads their footers
_UNKNOWN = object()
Figure = str | Callable[[int], bool]  # its name, or the test by which a count is 0


def from_footers(
    rows: Rows, scope: Scope, metrics: Collection[Aggregate], keys: Sequence[PartitionKey]
) -> dict[Aggregate, list[Any]]:
    """Returns those of the metrics that the footers give for all the partitions, with their values in that order."""
    whole = rows.relation(keys)
    if not isinstance(whole, Files) or any(isinstance(path, SchemaPath) for path in whole.paths):
        return {}
    if len(whole.paths) > (_MOST_FILES if isinstance(whole.paths[0], Path) else _MOST_OBJECTS):
        return {}
    figures = _figures_by_metric(tuple((f.name, f.type) for f in scope.schema))
    wanted = {metric: asked for metric in metrics if (asked := figures.get(metric) or metric.zero_within)}
    found: dict[Aggregate, list[Any]] = {metric: [] for metric in wanted}
    for key in keys if wanted else ():
        own = rows.relation([key])
        assert isinstance(own, Files)
        columns = dict(_statistics(own, {name for name, _ in wanted.values()}))
        for metric, (name, figure) in wanted.items():
            found[metric].append(_figure(columns[name], figure, rows.rows(key)) if name in columns else _UNKNOWN)
    counted = {count(): [rows.rows(key) for key in keys]} if count() in metrics else {}
    return counted | {metric: own for metric, own in found.items() if all(each is not _UNKNOWN for each in own)}


@lru_cache(maxsize=8)
def _figures_by_metric(columns: tuple[tuple[str, pa.DataType], ...]) -> dict[Aggregate, tuple[str, Figure]]:
    figures: dict[Aggregate, tuple[str, Figure]] = {}
    for name, type_ in columns:
        own = column_metrics(Column(name, quote(name), type_, False)) | {"nulls": count(f"({quote(name)} IS NULL)")}
        exact = (figure for figure in own if figure in ("count", "nulls") or _has_exact_bounds(type_))
        figures |= {own[figure]: (name, figure) for figure in exact}
    return figures


def _has_exact_bounds(type_: pa.DataType) -> bool:
    return bool(kinds.is_integer(type_) or kinds.is_floating(type_))


def _statistics(files: Files, names: Collection[str]) -> Iterator[tuple[str, list[pq.Statistics]]]:
    """Yields the statistics of each column that every file has them for."""
    by_file: list[Mapping[str, list[pq.Statistics]]] = []
    for path in files.paths:
        with open_file(path) as file:
            by_file.append(dict(column_statistics(file.metadata, names)))
    for name in (name for name in names if all(name in each for each in by_file)):
        yield name, [part for each in by_file for part in each[name]]


def _figure(parts: Sequence[pq.Statistics], figure: Figure, rows: int) -> Any:
    if figure in ("count", "nulls"):
        nulls = sum(part.null_count for part in parts)
        return nulls if figure == "nulls" else rows - nulls
    filled = [part for part in parts if part.num_values]
    if not all(part.has_min_max for part in filled):
        return _UNKNOWN
    # A footer leaves NaN out, as the metric does, but not the infinities. It also writes a least zero as -0.0.
    ends = [end + 0 for part in filled for end in (part.min, part.max)]
    if callable(figure):
        return 0 if all(map(figure, ends)) else _UNKNOWN
    return {"min": min, "max": max}[figure](ends, default=None) if all(map(math.isfinite, ends)) else _UNKNOWN
