"""The metric states and row samples that one audit of a growing partition saves for the next."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from wap.adapters.storage import store
from wap.adapters.storage.parquet import parquet_bytes
from wap.core.location import Location
from wap.core.model.batch import DataFile

CARRIED = "_carried"  # inside an audit's folder
_FILE = "carried.arrows"
_FORMAT_VERSION = 3  # raise it when a state or a sample changes its meaning
_LONGEST_TAIL = 512  # files; a state that is further behind is measured afresh
_SAMPLE_OPTIONS = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}


class MetricState(NamedTuple):
    rows: int  # how many of the partition's first rows the state covers
    state: tuple[Any, ...]


class SavedSample(NamedTuple):
    rows: int
    halvings: int
    sample: pa.Table


@dataclass
class SavedStates:
    """One partition's saved states and samples.

    A state lags behind the partition if a budget has skipped its check. `tail` has the files that it lacks.
    """

    rows: int
    tail: tuple[DataFile, ...] = ()
    tallies: dict[str, MetricState] = field(default_factory=dict)  # by metric
    samples: dict[bool, SavedSample] = field(default_factory=dict)  # by whether text was hashed

    def extended(self, files: tuple[DataFile, ...]) -> "SavedStates":
        return SavedStates(self.rows + sum(file.rows for file in files), self.tail + files, self.tallies, self.samples)

    def since(self, rows: int) -> tuple[DataFile, ...]:
        """Returns the files that came after the partition's first `rows` rows."""
        start, lacking = len(self.tail), self.rows - rows
        while lacking > 0 and start:
            start -= 1
            lacking -= self.tail[start].rows
        return self.tail[start:]

    def save(self, folder: Location, staging: Location, schema: str) -> None:
        first_kept = self.rows - sum(file.rows for file in self.tail[-_LONGEST_TAIL:])
        tallies = {name: each for name, each in self.tallies.items() if each.rows >= first_kept}
        samples = {str(int(text)): each for text, each in self.samples.items() if each.rows >= first_kept}
        oldest = min([self.rows, *(each.rows for each in tallies.values()), *(each.rows for each in samples.values())])
        cells = {f"{name}/{i}": [value] for name, each in tallies.items() for i, value in enumerate(each.state)}
        for name, each in samples.items():
            store(folder).create(_sample_file(folder, name), parquet_bytes(each.sample, **_SAMPLE_OPTIONS))
        header = {
            "basis": [_FORMAT_VERSION, schema, self.rows],
            "tail": [[str(f.path).removeprefix(f"{staging}/"), f.size, f.rows] for f in self.since(oldest)],
            "tallies": {name: [each.rows, len(each.state)] for name, each in tallies.items()},
            "samples": {name: each[:2] for name, each in samples.items()},
        }
        store(folder).create(folder / _FILE, _ipc_bytes(pa.table(cells, metadata={"wap": json.dumps(header)})))

    @classmethod
    def load(cls, folder: Location, staging: Location, schema: str, rows: int) -> Self | None:
        """Reads what was saved. Returns None if any of it is lost, or it is for other rows or columns."""
        try:
            cells = pa.ipc.open_stream(store(folder).read(folder / _FILE) or b"").read_all()
            header = json.loads(cells.schema.metadata[b"wap"])
            if header["basis"] != [_FORMAT_VERSION, schema, rows]:
                return None
            drawn = {name: _read_sample(_sample_file(folder, name)) for name in header["samples"]}
        except (pa.ArrowInvalid, OSError):
            return None
        tail = tuple(DataFile(staging / path, size, count, "") for path, size, count in header["tail"])
        if store(staging).sizes([file.path for file in tail]) != [file.size for file in tail]:
            return None
        values = {name: column[0] for name, column in cells.to_pydict().items()}
        tallies = {
            name: MetricState(covered, tuple(values[f"{name}/{i}"] for i in range(parts)))
            for name, (covered, parts) in header["tallies"].items()
        }
        samples = {
            name == "1": SavedSample(n, halvings, drawn[name]) for name, (n, halvings) in header["samples"].items()
        }
        return cls(rows, tail, tallies, samples)


def _sample_file(folder: Location, name: str) -> Location:
    return folder / f"sample-{name}.parquet"


def _read_sample(path: Location) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(store(path).read(path) or b"")).read(use_threads=False)


def _ipc_bytes(table: pa.Table) -> bytes:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
