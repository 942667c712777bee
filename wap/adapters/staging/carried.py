"""What an audit of a growing partition leaves for the next: its metrics' states, and data files of sampled rows."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from wap.adapters.storage import store
from wap.core.location import Location
from wap.core.model.batch import DataFile

CARRIED = "_carried"  # inside an audit's folder
_FILE = "carried.arrows"
_EDITION = 2  # raise it when a state or a draw changes its meaning
_LONGEST_TAIL = 512  # files; a state that is further behind is measured afresh


class Tally(NamedTuple):
    rows: int  # the partition's first, which it is the state of
    state: tuple[Any, ...]


class Drawn(NamedTuple):
    rows: int
    halvings: int
    sample: pa.Table


@dataclass
class Carried:
    """A state is behind the partition where a budget has left its check out. The tail has the rows that it lacks."""

    rows: int
    tail: tuple[DataFile, ...] = ()
    tallies: dict[str, Tally] = field(default_factory=dict)  # by metric
    samples: dict[bool, Drawn] = field(default_factory=dict)  # by whether text was hashed

    def extended(self, files: tuple[DataFile, ...]) -> "Carried":
        return Carried(self.rows + sum(file.rows for file in files), self.tail + files, self.tallies, self.samples)

    def since(self, rows: int) -> tuple[DataFile, ...]:
        """The files that came after so many rows."""
        start, lacking = len(self.tail), self.rows - rows
        while lacking > 0 and start:
            start -= 1
            lacking -= self.tail[start].rows
        return self.tail[start:]

    def save(self, folder: Location, staging: Location, schema: str) -> None:
        reach = self.rows - sum(file.rows for file in self.tail[-_LONGEST_TAIL:])
        tallies = {name: each for name, each in self.tallies.items() if each.rows >= reach}
        samples = {str(int(text)): each for text, each in self.samples.items() if each.rows >= reach}
        oldest = min([self.rows, *(each.rows for each in tallies.values()), *(each.rows for each in samples.values())])
        cells = {f"{name}/{i}": [value] for name, each in tallies.items() for i, value in enumerate(each.state)}
        for name, each in samples.items():
            store(folder).create(_sample_file(folder, name), _as_parquet(each.sample))
        told = {
            "basis": [_EDITION, schema, self.rows],
            "tail": [[str(f.path).removeprefix(f"{staging}/"), f.size, f.rows] for f in self.since(oldest)],
            "tallies": {name: [each.rows, len(each.state)] for name, each in tallies.items()},
            "samples": {name: each[:2] for name, each in samples.items()},
        }
        store(folder).create(folder / _FILE, _packed(pa.table(cells, metadata={"wap": json.dumps(told)})))

    @classmethod
    def load(cls, folder: Location, staging: Location, schema: str, rows: int) -> Self | None:
        """None unless it is whole, and is of just so many rows with these columns."""
        try:
            cells = _unpacked(store(folder).read(folder / _FILE) or b"")
        except (pa.ArrowInvalid, OSError):
            return None
        told = json.loads(cells.schema.metadata[b"wap"])
        tail = tuple(DataFile(staging / path, size, count, "") for path, size, count in told["tail"])
        whole = store(staging).sizes([file.path for file in tail]) == [file.size for file in tail]
        if told["basis"] != [_EDITION, schema, rows] or not whole:
            return None
        try:
            drawn = {name: _from_parquet(store(folder).read(_sample_file(folder, name))) for name in told["samples"]}
        except (pa.ArrowInvalid, OSError):
            return None
        values = {name: column[0] for name, column in cells.to_pydict().items()}
        tallies = {
            name: Tally(covered, tuple(values[f"{name}/{i}"] for i in range(parts)))
            for name, (covered, parts) in told["tallies"].items()
        }
        samples = {name == "1": Drawn(n, halvings, drawn[name]) for name, (n, halvings) in told["samples"].items()}
        return cls(rows, tail, tallies, samples)


def _sample_file(folder: Location, name: str) -> Location:
    return folder / f"sample-{name}.parquet"


def _as_parquet(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", use_dictionary=False, write_statistics=False)
    return bytes(sink.getvalue())


def _from_parquet(content: bytes | None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content or b"")).read(use_threads=False)


def _packed(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    ) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _unpacked(packed: bytes) -> pa.Table:
    return pa.ipc.open_stream(packed).read_all()
