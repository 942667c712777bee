"""Lets an engine read a table's partitions as plain Parquet, where wap linked all of their files."""

from pathlib import Path

from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.files import LINKED_PREFIX
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import Files, TableVersion

# An engine asks storage about each file in turn. For more than these, going by the log is quicker.
_MOST_FILES, _MOST_OBJECTS = 1000, 100


def linked_files(table: TableVersion) -> Files | None:
    """Returns the partitions as files, or None unless wap linked them all, as only those have the partition columns."""
    snapshot = table.snapshot
    if not (isinstance(snapshot, DeltaSnapshot) and table.only and snapshot.is_laid_out_by(table.only[0])):
        return None
    files = snapshot.files_holding([*map(PartitionKey.of, table.only)])
    if not (snapshot.has_plain_files and all(file.path.startswith(LINKED_PREFIX) for file in files)):
        return None
    most = _MOST_FILES if isinstance(table.location, Path) else _MOST_OBJECTS
    return Files(tuple(map(snapshot.location_of, files)), table.schema) if 0 < len(files) <= most else None
