"""Prints or saves failing rows. They are streamed, as there may be millions."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.adapters.sources import saving
from wap.core.model.columns import ORIGIN
from wap.core.model.report import CHECKS, COLUMNS, FailingRow, plain
from wap.core.model.words import shown
from wap.core.printable import printable
from wap.core.sql.values import python_rows

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+$)")


def _rows(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[FailingRow, list[str]]]:
    for batch in batches:
        for row in python_rows(batch):
            checks, columns, origin = row.pop(CHECKS), row.pop(COLUMNS), row.pop(ORIGIN)
            yield FailingRow(tuple(checks), row, origin), columns


def as_json(batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    return (failing.to_json() for failing, _ in _rows(batches))


def as_lines(batches: Iterable[pa.RecordBatch]) -> Iterator[str]:
    heading = None
    for failing, columns in _rows(batches):
        if heading != (heading := f"{', '.join(failing.checks)}{' on ' if columns else ''}{', '.join(columns)}:"):
            yield printable(heading)
        cells = ", ".join(f"{name}={shown(value)}" for name, value in failing.row.items())
        yield printable(f"  {failing.origin + ': ' if failing.origin else ''}{cells}")
    if heading is None:
        yield "No row fails a check. A partition can also be held as a whole: wap explain has the figures."


def saver(path: Path, sources: Iterable[Path]) -> Callable[[pa.RecordBatchReader], int]:
    """Returns a function that saves rows to `path` and counts them. Refuses a path that is one of the sources."""
    saving.require_apart(path, sources)
    return saving.saver(path, {".csv": _write_csv, ".parquet": saving.write_parquet, ".jsonl": _write_json_lines})


def _write_json_lines(path: Path, _: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in as_json(batches))


def _write_csv(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, schema.names))
        for batch in batches:
            for checks, columns, *values in (row.values() for row in python_rows(batch)):
                writer.writerow(map(_cell, ["; ".join(checks), "; ".join(columns), *values]))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value  # a spreadsheet would run it
    return json.dumps(plain(value), ensure_ascii=False) if isinstance(value, list | dict) else plain(value)
