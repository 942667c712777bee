"""What a Delta log tells of which partitions' rows have changed."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.storage.checksums import ROUTINE_READ_BYTES, cached_checksum
from wap.adapters.tables.delta.committer import tags_of
from wap.adapters.tables.delta.log import Action, of_kind, read_commit
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.adapters.tables.files import TableFile, checksum_in_name
from wap.core.model.partition import PartitionKey

Commits = Mapping[int, list[Action]]


def commits_after(table: Snapshot, version: int) -> Commits | None:
    """None where the log no longer tells."""
    commits = {}
    for number in range(version + 1, table.version + 1):
        if (commit := read_commit(table.location, number)) is None:
            return None
        commits[number] = commit
    return commits if version <= table.version else None


def data_changes(commit: list[Action]) -> list[Action]:
    """Its adds and removes, bar those of a compaction."""
    return [action for action in (*of_kind(commit, "add"), *of_kind(commit, "remove")) if action["dataChange"]]


def last_change(table: Snapshot) -> int:
    """Returns the oldest version that is known to have the table's present rows and columns."""
    version = table.version
    while version and (commit := read_commit(table.location, version)) is not None and not data_changes(commit):
        if of_kind(commit, "metaData") and not ((earlier := table.at(version - 1)) and earlier.schema == table.schema):
            break
        version -= 1
    return version


def has_dropped_rows(table: Snapshot, since: int) -> bool:
    """Tells whether the log shows a delete or an overwrite after that version. An update drops no row."""
    for commit in (commits_after(table, since) or {}).values():
        is_update = any(info.get("operation") in ("UPDATE", "MERGE") for info in of_kind(commit, "commitInfo"))
        # wap replaces a partition by a MERGE where the table has a change feed.
        if (not is_update or tags_of(commit)) and any(removed["dataChange"] for removed in of_kind(commit, "remove")):
            return True
    return False


def last_changes(table: Snapshot, commits: Commits) -> dict[PartitionKey, int] | None:
    """The last version that changed each partition of the table's own layout. None where a commit does not say."""
    changed = {}
    for version, commit in commits.items():
        if of_kind(commit, "metaData") and not _has_same_layout(table, table.at(version - 1)):
            return None
        for action in (*data_changes(commit), *_compacted_changes(table, commit)):
            if (key := table.key_of(action.get("partitionValues") or {})) is None:
                return None
            changed[key] = version
    return changed


def rewritten_partitions(table: Snapshot, commits: Commits) -> set[PartitionKey] | None:
    """Returns the partitions whose files a compaction has replaced, or None where a commit does not say."""
    removes = (each for commit in commits.values() for each in of_kind(commit, "remove") if not each["dataChange"])
    keys = {table.key_of(each.get("partitionValues") or {}) for each in removes}
    return None if None in keys else {key for key in keys if key is not None}


def _compacted_changes(table: Snapshot, commit: list[Action]) -> Iterator[Action]:
    """Yields a compaction's removes of files that no longer match their checksums, as it has copied their rows."""
    compacted = [
        each for each in of_kind(commit, "remove") if not each["dataChange"] and checksum_in_name(each["path"])
    ]
    stored = table.store.describe([table.location / each["path"] for each in compacted]) if compacted else []
    present = [(found, each) for found, each in zip(stored, compacted, strict=True) if found]
    allowance = ROUTINE_READ_BYTES
    for found, each in sorted(present, key=lambda pair: pair[0].modified, reverse=True):  # a changed one is the newest
        if (allowance := allowance - found.size) < 0:
            return
        if cached_checksum(table.location / each["path"], found.fingerprint) not in (
            None,
            checksum_in_name(each["path"]),
        ):
            yield each


def _has_same_layout(table: Snapshot, earlier: Snapshot | None) -> bool:
    """A value of a retyped partition column names another partition, or none."""
    return earlier is not None and all(table.schema.field(name) in earlier.schema for name in table.partition_by)


def in_changed_files(before: Snapshot, after: Snapshot, keys: Collection[PartitionKey]) -> set[PartitionKey]:
    """Those of `keys` that could have rows in a file that the two versions do not share. They may be of any layout."""
    old, new = ({file for files in table.files.values() for file in files} for table in (before, after))
    # A restored deletion vector can be another of the same size.
    differing = (old ^ new) | {file for file in old & new if file.deleted}
    return {key for table in (before, after) for _, held in _possible_keys(table, keys, differing) for key in held}


def files_holding(table: Snapshot, keys: Collection[PartitionKey]) -> list[TableFile]:
    """Those that could have rows of these partitions."""
    if table.is_laid_out_by(next(iter(keys)).columns):
        return [file for files in table.files_of(keys).values() for file in files]
    every = [file for files in table.files.values() for file in files]
    return [file for file, held in _possible_keys(table, keys, every) if any(held)]


def partitions_in(
    table: Snapshot, files: Collection[TableFile], keys: Collection[PartitionKey]
) -> dict[PartitionKey, list[TableFile]]:
    """Returns those of `keys` that could have rows in any of these files, each with its files."""
    if table.is_laid_out_by(next(iter(keys)).columns):
        own = {key: [file for file in found if file in files] for key, found in table.files_of(keys).items()}
        return {key: found for key, found in own.items() if found}
    holding: dict[PartitionKey, list[TableFile]] = {}
    for file, possible in _possible_keys(table, [key for key in keys if table.could_have(key)], files):
        for key in possible:
            holding.setdefault(key, []).append(file)
    return holding


def _possible_keys(
    table: Snapshot, keys: Collection[PartitionKey], files: Collection[TableFile]
) -> Iterator[tuple[TableFile, Iterator[PartitionKey]]]:
    """Each file, with the keys that its partition values and statistics do not rule out."""
    named, values = {file.logged_path: file for file in files}, {key: key.values(table.schema) for key in keys}

    def possible(add: Mapping[str, Any]) -> Iterator[PartitionKey]:
        for key, own in values.items():
            if all(_may_hold(add, name, table.logged_names[name], value) for name, value in own.items()):
                yield key

    paths = table.adds["path"]
    for add in table.adds.filter(pc.is_in(paths, pa.array(list(named), paths.type))).to_pylist():
        yield named[add["path"]], possible(add)


def _may_hold(add: Mapping[str, Any], name: str, logged: str, value: Any) -> bool:
    if name in (add.get("partition") or {}):
        return bool(add["partition"][name] == value)
    low, high, nulls = ((add.get(kind) or {}).get(logged) for kind in ("min", "max", "null_count"))
    if value is None:
        return nulls != 0
    if low is None or high is None:
        return True
    if isinstance(value, datetime):  # Delta cuts them to milliseconds
        return bool(low <= value <= high + timedelta(milliseconds=1))
    return bool(low <= (value[: len(high)] if isinstance(value, str) and value > high else value) <= high)
