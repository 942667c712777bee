"""Works out what an Iceberg table's delete files take from each of its data files."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestEntry

from wap.adapters.tables.iceberg.manifests import Positions, deleted_positions


@dataclass
class Deletes:
    """Those that apply to one data file."""

    entries: list[ManifestEntry] = field(default_factory=list)
    found: list[Positions] = field(default_factory=list)
    obstacle: str | None = None  # the kind of delete file that wap does not read

    @property
    def positions(self) -> Positions | None:
        return np.unique(np.concatenate(self.found)) if self.found else None


def is_data(entry: ManifestEntry) -> bool:
    return entry.data_file.content == DataFileContent.DATA


def deletes_by_file(io: FileIO, live: Mapping[str, ManifestEntry]) -> Mapping[str, Deletes]:
    data, applying = {path: each for path, each in live.items() if is_data(each)}, defaultdict[str, Deletes](Deletes)
    for deletes in (each for each in live.values() if not is_data(each)):
        file = deletes.data_file
        obstacle = "equality delete files" if file.content == DataFileContent.EQUALITY_DELETES else obstacle_of(file)
        found = {} if obstacle else deleted_positions(io, file)
        for path in (path for path in (data if obstacle else found) if path in data and _applies(deletes, data[path])):
            own = applying[path]
            own.entries.append(deletes)
            own.found += [] if obstacle else [found[path]]
            own.obstacle = own.obstacle or obstacle
    return applying


def obstacle_of(file: DataFile) -> str | None:
    """Names the kind of a file that is not Parquet."""
    kind = "data" if file.content == DataFileContent.DATA else "delete"
    return None if file.file_format == FileFormat.PARQUET else f"{kind} files in {file.file_format.name}"


def _applies(deletes: ManifestEntry, data: ManifestEntry) -> bool:
    own, other = deletes.data_file, data.data_file
    is_in_reach = not len(own.partition) or (own.spec_id, own.partition) == (other.spec_id, other.partition)
    is_by_position = own.content == DataFileContent.POSITION_DELETES
    return is_in_reach and (data.sequence_number or 0) < (deletes.sequence_number or 0) + is_by_position
