"""Lets an engine read a table's partitions as plain Parquet, where wap linked all of their files."""

from pathlib import Path

from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.files import LINKED_PREFIX
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import Files, TableVersion

# An engine asks storage about each file in turn. For more than these, going by the log is quicker.
_MOST_FILES, _MOST_OBJECTS = 1000, 100
_FEW_FILES = 16


def linked_files(table: TableVersion, *, worth_bytes: int = 0, most_local: int = _MOST_FILES) -> Files | None:
    """Returns the partitions as files, or None unless wap linked them all, as only those have the partition columns.

    It also returns None for many files that are on average smaller than `worth_bytes`.
    """
    snapshot = table.snapshot
    if not (isinstance(snapshot, DeltaSnapshot) and snapshot.has_plain_files):
        return None
    most = most_local if isinstance(table.location, Path) else _MOST_OBJECTS
    if table.only is None and len(snapshot.adds) <= most:
        files = [file for own in snapshot.files.values() for file in own]
    elif table.only and snapshot.is_laid_out_by(table.only[0]):
        files = snapshot.files_holding([*map(PartitionKey.of, table.only)])
    else:
        return None
    if not 0 < len(files) <= most or sum(file.size for file in files) < worth_bytes * (len(files) - _FEW_FILES):
        return None
    are_linked = all(file.path.startswith(LINKED_PREFIX) for file in files)
    return Files(tuple(map(snapshot.location_of, files)), table.schema, table.numbered) if are_linked else None
