"""Lets an engine read a table's partitions as plain Parquet, where wap linked all of their files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import Files, TableVersion

if TYPE_CHECKING:
    from wap.adapters.tables.delta.snapshot import DeltaSnapshot

# An engine asks storage about each file in turn. For more than these, going by the log is quicker.
_MOST_FILES, _MOST_OBJECTS = 1000, 100
_FEW_FILES = 16


def linked_files(
    snapshot: DeltaSnapshot, table: TableVersion, worth_bytes: int, most_local: int | None
) -> Files | None:
    """Returns the partitions as files, or None unless wap linked them all, as only those have the partition columns.

    It also returns None for many files that are on average smaller than `worth_bytes`.
    """
    if not snapshot.has_plain_files:
        return None
    most = (most_local or _MOST_FILES) if isinstance(table.location, Path) else _MOST_OBJECTS
    if table.only is None and len(snapshot.adds) <= most:
        files = [file for own in snapshot.files.values() for file in own]
    elif table.only and snapshot.is_laid_out_by(table.only[0]):
        files = snapshot.files_holding([*map(PartitionKey.of, table.only)])
    else:
        return None
    if not 0 < len(files) <= most or sum(file.size for file in files) < worth_bytes * (len(files) - _FEW_FILES):
        return None
    are_linked = all(file.is_link for file in files)
    return Files(tuple(map(snapshot.location_of, files)), table.schema, table.numbered) if are_linked else None
