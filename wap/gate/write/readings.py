"""Remembers what each thread has read through wap, so that the next batch that it writes knows what it rests on."""

import threading
import weakref
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from wap.core.contract.project import Layout
from wap.core.model.partition import PartitionKey
from wap.core.model.reading import Reading
from wap.gate.context import TableContext

_MOST_KEYS = 1000  # of one table; past these, a batch rests on every partition that corresponds to its own


class _Reads(threading.local):
    """What this thread has read since it last wrote, by project."""

    def __init__(self) -> None:
        self.readings: dict[Path, list[Reading]] = {}


_reads = _Reads()
_frames: dict[int, tuple[Path, list[Reading]]] = {}  # by id, for the live frames that were read or sent


def reading_of(table: str, version: int, keys: Collection[PartitionKey], *, named: bool) -> Reading:
    listed = [key.to_json() for key in keys] if len(keys) <= _MOST_KEYS else None
    return Reading(table=table, version=version, at=datetime.now(UTC).isoformat(), keys=listed, named=named)


def note_read(ctx: TableContext, rows: Any, version: int, keys: Collection[PartitionKey], *, named: bool) -> None:
    """Records a read. It takes the place of the thread's earlier reads of the same partitions."""
    table, root, texts = ctx.name, ctx.layout.root, [key.to_json() for key in keys]
    reading = reading_of(table, version, keys, named=named)
    readings, again = _reads.readings.get(root, []), set(texts)
    own: list[Reading] = [
        {**each, "keys": rest}
        for each in readings
        if named and each["table"] == table and (rest := [text for text in each["keys"] or () if text not in again])
    ]
    if sum(len(each["keys"] or ()) for each in own) > _MOST_KEYS:
        own = [{**own[0], "keys": None}]
    unlisted = [each for each in readings if named and each["table"] == table and each["keys"] is None][:1]
    _reads.readings[root] = [*(each for each in readings if each["table"] != table), *(unlisted or own), reading]
    _remember(rows, root, [reading])


def readings_behind(layout: Layout, data: Any, *, last: bool = True) -> list[Reading]:
    """Returns the reads that `data` was made from. After a job's `last` batch, the thread's reads are forgotten.

    A frame that wap gave out, or was sent before, keeps its own reads: to send it again is not to build it again.
    """
    root = layout.root
    fresh = _reads.readings.pop(root, []) if last else _reads.readings.get(root, [])
    project, known = _frames.get(id(data), (root, []))
    known = known if project == root else []
    first, second = (fresh, known) if hasattr(data, "iloc") else (known, fresh)  # pandas can be refilled in place
    found = [*first, *(each for each in second if all(each["table"] != other["table"] for other in first))]
    if found:
        _remember(data, root, found)
    return found


def _remember(frame: Any, root: Path, readings: list[Reading]) -> None:
    with suppress(TypeError):  # a path or a list takes no weak reference
        if id(frame) not in _frames:
            weakref.finalize(frame, _frames.pop, id(frame), None)
        _frames[id(frame)] = root, readings
