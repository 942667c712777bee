"""Lists every place where a table's rows may be."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from wap.adapters.staging.purging import Hits, StagedFolder
from wap.adapters.storage import store
from wap.adapters.tables.files import StoredFiles
from wap.adapters.tables.format import Snapshot
from wap.core.location import Location
from wap.core.model.batch import SCRATCH, Batch
from wap.core.model.partition import PartitionKey
from wap.gate.context import TableContext
from wap.gate.privacy.search import Copies, Search
from wap.gate.state.remembered import LAYER


@dataclass(frozen=True)
class Inventory:
    """The table's files and those in its staging folder, at one moment."""

    search: Search
    table: Snapshot | None  # None unless it has columns
    stored: StoredFiles
    batches: Sequence[Batch]  # all that the ledger has
    folders: Mapping[str, StagedFolder]  # of the batches that have not expired, and of remembered changes
    abandoned: Sequence[Location]  # the files of the other folders, which no call will read again

    @classmethod
    def take(cls, ctx: TableContext, search: Search, earlier: "Inventory | None" = None) -> "Inventory":
        table, staging, names = ctx.snapshot(), ctx.staging_folder, defaultdict(list)
        table = table if table and table.schema else None
        is_alike = table and earlier and earlier.table and earlier.table.schema == table.schema
        known = {file.path: file for file in earlier.stored.files} if earlier and is_alike else {}
        for file in sorted(store(staging).files(staging)):
            folder, _, name = file.path.partition("/")
            if staging / folder != search.folder:
                names[folder].append(name)
        batches = ctx.ledger.batches.recent(None)
        used = {batch.folder for batch in batches if not batch.expired} | {n for n in names if n.startswith(LAYER)}
        folders = {
            folder: StagedFolder.open(staging / folder, own, lambda place: SCRATCH not in place)
            for folder, own in names.items()
            if folder in used
        }
        abandoned = [staging / folder / name for folder, own in names.items() if folder not in used for name in own]
        stored = ctx.table.stored_files(table, known) if table else StoredFiles()
        return cls(search, table, stored, batches, folders, abandoned)

    @property
    def paths(self) -> set[Location]:
        staged = (file for folder in self.folders.values() for file in folder.row_files())
        return {file.path for file in (*staged, *self.stored.files)}

    @cached_property
    def in_table(self) -> list[Copies]:
        return self.search.grouped(self.stored.files, self.table.schema if self.table else pa.schema([]))

    @cached_property
    def in_batches(self) -> list[Copies]:
        return self._grouped(layers=False)

    @cached_property
    def in_layers(self) -> list[Copies]:
        return self._grouped(layers=True)

    def staged(self) -> Iterator[tuple[Batch, StagedFolder]]:
        """Yields the batches that still have their rows."""
        for batch in self.batches:
            if (folder := self.folders.get(batch.folder)) and "" in folder.tables:
                yield batch, folder

    def staged_partitions(self, hits: Hits) -> set[PartitionKey]:
        """Returns the partitions that have hits in any staged copy."""
        tables = (rows for folder in self.folders.values() for rows in folder.tables.values())
        return {key for rows in tables for key, files in rows.files.items() if any(file.path in hits for file in files)}

    def leftovers(self) -> list[Location]:
        """Lists the files in staging that are deleted whatever they hold."""
        return [*self.abandoned, *(path for folder in self.folders.values() for path in folder.leftovers())]

    def _grouped(self, *, layers: bool) -> list[Copies]:
        own = (folder for name, folder in self.folders.items() if name.startswith(LAYER) == layers)
        return self.search.grouped(file for folder in own for file in folder.row_files())
