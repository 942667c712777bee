"""The link committer: publishes by linking audited files into the table. It moves no rows and needs no Spark."""

import logging
from collections.abc import Iterator, Sequence
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.storage import store
from wap.adapters.tables.delta import actions
from wap.adapters.tables.delta.checkpoints import after_commit
from wap.adapters.tables.delta.committer import user_metadata
from wap.adapters.tables.delta.demands import new_name_needing_mapping, require_linkable
from wap.adapters.tables.delta.log import Action, write_commit
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.delta.statistics import with_asked_statistics
from wap.adapters.tables.files import (
    Replacement,
    attempt_in_name,
    file_prefix,
    linked_name,
    new_attempt,
    numbered_files,
)
from wap.adapters.tables.tags import commit_tags
from wap.core.location import Location
from wap.core.model.batch import DataFile, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import CommitChanges, Publication, new_publication_id

log = logging.getLogger(__name__)


class LinkCommitter:
    """Publishes by linking files. Every commit is a compare-and-swap on the snapshot that it is given."""

    def __init__(self, location: Location, writer: str) -> None:
        self._location, self._writer = location, writer
        self._attempt = new_attempt()  # part of each file's name

    def commit(self, table: DeltaSnapshot | None, publication: Publication, changes: CommitChanges) -> None:
        adds = self.place(publication, changes.rows)
        commit = actions.create_or_extend(table, changes.rows.schema, changes.rows.partition_by)
        if commit and (name := new_name_needing_mapping(table, changes.rows.schema)):
            log.warning(
                "With a column named %r, Spark can read and write the table at %s, but cannot alter it. To allow that, "
                "set its property delta.columnMapping.mode to name, after which wap needs --engine spark for it",
                name,
                self._location,
            )
        if table:
            replaced = dict(table.files_of(changes.replaced))
            for key, files in table.files_of(changes.dropped).items():
                replaced[key] = [file for file in files if file.logged_path in changes.dropped[key]]
            commit += [actions.remove(file, key, table.schema) for key, files in replaced.items() for file in files]
        self.swap(table, publication, changes, commit + adds)

    def fence(self, table: DeltaSnapshot | None, publication: Publication) -> None:
        self.swap(table, publication, None, [] if table else actions.placeholder())

    def place(self, publication: Publication, rows: StagedRows) -> list[Action]:
        """Links the files in, and returns their adds. No name is reused, so no race or vacuum can confuse two."""
        return _link(self._location, list(_named(publication, self._attempt, rows)), rows.schema)

    def swap(
        self, table: DeltaSnapshot | None, publication: Publication, changes: CommitChanges | None, commit: list[Action]
    ) -> None:
        """Commits under the publication's number, unless the table has moved on. A fence has no `changes`."""
        number = actions.transaction(self._writer, publication.sequence)
        tags = {name: tag for name, tag in commit_tags(publication, changes).items() if name != "sent"}  # it is long
        info = actions.commit_info(tags, userMetadata=user_metadata(publication, changes, self._writer))
        commit_after(self._location, table, [info, number, *commit])


def commit_after(location: Location, table: DeltaSnapshot | None, commit: list[Action]) -> bool:
    """Writes the next commit, and returns False if `table` is no longer the latest version.

    Every commit that wap itself writes to a table comes through here, so none can skip the table's demands.
    """
    if table is None:
        return write_commit(location, 0, commit)
    require_linkable(table)
    # The name alone is no proof: a clean-up of the log frees those of old versions.
    if not table.is_latest() or not write_commit(location, table.version + 1, with_asked_statistics(table, commit)):
        return False
    after_commit(table)
    return True


def lost_files(table: DeltaSnapshot, publication: Publication) -> list[str]:
    """Lists the publication's files that the table names, but that a vacuum deleted just before the commit."""
    if not (publication.keys and table.is_laid_out_by(publication.columns)):
        return []
    paths = table.adds["path"]
    own = paths.filter(pc.starts_with(paths.cast(pa.string()), file_prefix(publication.id))).to_pylist()
    sizes = table.store.sizes([table.location / name for name in own])
    return [name for name, size in zip(own, sizes, strict=True) if size is None]


def link_again(table: DeltaSnapshot, publication: Publication, rows: StagedRows, lost: list[str]) -> None:
    """Links the lost files from staging again, under the names that the commit has for them."""
    attempt = attempt_in_name(lost[0], publication.id)
    _link(table.location, [each for each in _named(publication, attempt, rows) if each[0] in lost], rows.schema)


def replace_files(table: DeltaSnapshot, replacements: Sequence[Replacement]) -> bool:
    """Swaps some files of the table for staged ones, in one commit. Returns False where the table has moved on."""
    attempt, numbers = new_attempt(), count()
    named = [
        (linked_name(r.publication, attempt, next(numbers), file), r.key, file) for r in replacements for file in r.new
    ]
    adds = _link(table.location, named, table.schema)
    removes = [actions.remove(file, each.key, table.schema) for each in replacements for file in each.old]
    return commit_after(table.location, table, [actions.commit_info({"restored": str(len(removes))}), *removes, *adds])


def widen(table: DeltaSnapshot, rows: StagedRows) -> None:
    """Swaps all of the table's files for the same rows in wider types, unless the table has moved on.

    Delta's typeWidening would spare the rewrite, but neither delta-rs nor Delta 3 can read such a table.
    """
    id_, attempt, numbers = new_publication_id(), new_attempt(), count()
    named = [(linked_name(id_, attempt, next(numbers), f), key, f) for key, own in rows.files.items() for f in own]
    adds = _link(table.location, named, rows.schema)
    removes = [actions.remove(file, key, table.schema) for key, files in table.files.items() for file in files]
    # As in a compaction no row changes, so signals stay and streams read nothing twice.
    swaps = [{kind: {**fields, "dataChange": False}} for each in (*removes, *adds) for kind, fields in each.items()]
    commit = [actions.commit_info({}, "CHANGE COLUMN"), *actions.with_columns(table, rows.schema), *swaps]
    if commit_after(table.location, table, commit):
        _link(table.location, named, rows.schema)  # a vacuum may have taken a file just before the commit


def _named(publication: Publication, attempt: str, rows: StagedRows) -> Iterator[tuple[str, PartitionKey, DataFile]]:
    for number, key, file in numbered_files(publication, rows):
        yield linked_name(publication.id, attempt, number, file), key, file


def _link(table: Location, named: list[tuple[str, PartitionKey, DataFile]], schema: pa.Schema) -> list[Action]:
    """Links the files that are not in the table's folder yet, and returns the add actions of all."""
    pairs = [(file.path, table / name) for name, _, file in named]
    sizes = store(table).sizes([target for _, target in pairs])
    store(table).link(pair for pair, size in zip(pairs, sizes, strict=True) if size is None)
    return [actions.add(name, file, key, schema) for name, key, file in named]
