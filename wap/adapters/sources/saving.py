"""Saves rows to a file, in the format that its name tells. They are streamed, as there may be millions."""

import csv
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wap.core.errors import UsageError
from wap.core.model.cells import as_text
from wap.core.model.report import plain
from wap.core.model.words import counted
from wap.core.sql.values import python_rows, python_values

log = logging.getLogger(__name__)
Writer = Callable[[Path, pa.Schema, Iterable[pa.RecordBatch]], None]
# These rows are read again as data, so +44 20 and @name must stay. Only what would compute or call something is marked.
_CALL = re.compile(r"\s*(=.|[-+@].*(\w\(|\|.*!))", re.DOTALL)


def require_apart(path: Path, sources: Iterable[str | os.PathLike[str]]) -> None:
    """Refuses a path that is one of the sources, or inside one."""
    if any(path.resolve().is_relative_to(Path(source).resolve()) for source in sources):
        raise UsageError(f"{path} is the source, or inside it, and the source is never changed. Name another file.")


def saver(path: Path, writers: Mapping[str, Writer]) -> Callable[[pa.RecordBatchReader], int]:
    """Returns a function that writes rows to the file and counts them. A bad path is refused at once."""
    writer = writers.get(path.suffix.lower())
    if writer is None or not path.parent.is_dir() or path.is_dir():
        *others, last = writers
        raise UsageError(f"Cannot save to {path}. Name a {', '.join(others)} or {last} file in a folder that exists.")

    def save(rows: pa.RecordBatchReader) -> int:
        sizes: list[int] = []

        def counting() -> Iterator[pa.RecordBatch]:
            for batch in rows:
                sizes.append(len(batch))
                yield batch

        beside = path.with_name(f".{path.name}.partial")  # a failure midway must not pass for all the rows
        try:
            writer(beside, rows.schema, counting())
            beside.replace(path)
        finally:
            beside.unlink(missing_ok=True)
        return sum(sizes)

    return save


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(path, schema) as file:
        for batch in batches:
            file.write_batch(batch)


def _write_json_lines(path: Path, _: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for batch in batches:
            file.writelines(json.dumps(plain(row), ensure_ascii=False) + "\n" for row in python_rows(batch))


def _write_delimited(delimiter: str, path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    marked = 0

    def cell(value: Any) -> str | None:
        nonlocal marked
        if isinstance(value, str) and _CALL.match(value):
            marked += 1
            return f"'{value}"
        return as_text(value)

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(cell, schema.names))
        for batch in batches:
            writer.writerows(zip(*(map(cell, python_values(column)) for column in batch.columns), strict=True))
    if marked:
        advice = "Save as .parquet or .jsonl to have them as they are."
        log.warning("A spreadsheet would run %s, so each now starts with '. %s", counted(marked, "value"), advice)


TABLE_WRITERS: Mapping[str, Writer] = {
    ".csv": partial(_write_delimited, ","),
    ".tsv": partial(_write_delimited, "\t"),
    ".jsonl": _write_json_lines,
    ".parquet": write_parquet,
}
