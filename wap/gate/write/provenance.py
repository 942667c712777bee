"""Finds out what can be known of the job that sends a batch."""

import hashlib
import inspect
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from wap.adapters.sources import is_dataframe
from wap.adapters.sources.model import QueryResult
from wap.core.contract.project import Layout
from wap.core.errors import UsageError
from wap.core.location import is_uri
from wap.core.model.batch import Provenance
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies
from wap.gate.write.readings import readings_behind

_MOST_PATHS, _LONGEST_VERSION = 1000, 200
_PACKAGE = Path(__file__).parents[2]


def provenance_of(
    ctx: TableContext, data: Any, code: str | None, inputs: str | Sequence[str] | None, group: Sequence[str] = ()
) -> Provenance:
    """Returns what is known of the job that sends `data`. `group` has the tables that it writes together, in order.

    Rows that are sent as files were not made by this process, so its code and its reads say nothing of them.
    """
    paths, readings = _paths(ctx.layout, data), readings_behind(ctx.layout, data, last=ctx.name not in group[:-1])
    if isinstance(data, QueryResult):
        own_code, readings = data.code, list(data.readings)
    else:
        own_code = None if paths else _callers_version()
    code = code or os.environ.get("WAP_CODE_VERSION") or own_code
    if code and not (len(code) <= _LONGEST_VERSION and code.isprintable()):
        raise UsageError(f"A job's version must be up to {_LONGEST_VERSION} printable characters. Use a commit's hash.")
    dependencies = Dependencies(ctx)
    if inputs is None:
        read = set(_tables_at(ctx.layout, paths) if paths else (each["table"] for each in readings))
        # A consumer's reads in the same process are no inputs of the table that it consumes.
        inputs = [name for name in read - set(group) if ctx.name not in (name, *dependencies.upstream(name))]
    dependencies.require_known(inputs := [inputs] if isinstance(inputs, str) else inputs, "inputs")
    sources = {*inputs, *ctx.contract.upstream}
    is_stream = is_dataframe(data) and data.isStreaming  # its rows are made as they are sent
    made_at = _made_at(ctx.layout, paths).isoformat() if sources and not is_stream else None
    readings = [each for each in readings if each["table"] in sources and not paths]
    remembered = paths if len(paths) <= _MOST_PATHS else ()
    return Provenance(code, sorted(set(inputs)), remembered, made_at=made_at, readings=readings)


def _made_at(layout: Layout, paths: Sequence[str]) -> datetime:
    """Returns when the newest of the local files was written, and for any other source the present."""
    now, places = datetime.now(UTC), [layout.root / path for path in paths if not is_uri(path)]
    if len(places) < len(paths) or any((place / "_delta_log").is_dir() for place in places):
        return now
    try:
        times = [file.stat().st_mtime for place in places for file in (place, *place.rglob("*")) if file.is_file()]
    except OSError:  # reported when the source is opened
        return now
    return min(datetime.fromtimestamp(max(times), UTC), now) if times else now


def _paths(layout: Layout, data: Any) -> list[str]:
    """Returns a source's paths. Those inside the project are relative to it, so that it can be moved."""
    listed, root = data if isinstance(data, list | tuple) else [data], layout.root
    if not all(isinstance(path, str | os.PathLike) for path in listed):
        return []
    places = (layout.locate(path) if is_uri(path) else Path(path).resolve() for path in map(os.fspath, listed))
    return [str(p.relative_to(root) if isinstance(p, Path) and p.is_relative_to(root) else p) for p in places]


def _tables_at(layout: Layout, paths: Sequence[str]) -> Iterable[str]:
    """Returns the project's tables that are at the source's path."""
    if len(paths) > 1 or Path(paths[0]).suffix:
        return []
    source = layout.locate(paths[0])
    return [name for name, place in layout.table_places().items() if place == source]


def _callers_version() -> str | None:
    """Returns the name and a digest of the file that called wap."""
    frame = inspect.currentframe()
    while frame and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame = frame.f_back
    if frame is None or not (file := Path(frame.f_code.co_filename)).is_file():
        return None
    return f"{file.name[:100]}@{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}"
