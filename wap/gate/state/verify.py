"""Verifies a table's data files, and withdraws the signals of partitions that have a changed or missing one.

A fingerprint (the times of a file on disk, its ETag on S3) that is as it was spares reading the file. One that differs
is no proof of damage, as a copy or a restore changes it too, so the checksum then decides.
"""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from wap.adapters.ledger import Ledger
from wap.adapters.ledger.files import FileState
from wap.adapters.storage import store
from wap.adapters.storage.checksums import ROUTINE_READ_BYTES, checksums
from wap.adapters.storage.file_info import FileInfo
from wap.adapters.tables.files import TableFile, checksum_in_name
from wap.adapters.tables.format import Snapshot
from wap.core.errors import ServiceError
from wap.core.model.batch import Batch, Contents
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.publication import Signal
from wap.gate.context import TableContext
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.sync import TableState

log = logging.getLogger(__name__)
MEND_ADVICE = "Run its source again, restore the file, or send the whole partition with --mode replace"


@dataclass(frozen=True)
class Damage:
    file: TableFile
    state: FileState

    def __str__(self) -> str:
        return f"the table's file {self.file.path} was {'changed' if self.state.fingerprint else 'deleted'} outside wap"


def verify_files(
    ctx: TableContext, state: TableState, keys: Collection[PartitionKey] | None = None, *, read_all: bool = False
) -> TableState:
    """Verifies these partitions, or all that are signalled, and returns `state` without the damaged ones' signals.

    `read_all` trusts no fingerprint.
    """
    keys = state.signals if keys is None else keys
    if (table := state.snapshot) is None or not (files := _files_of(table, keys)):
        return state
    signalled_at = (state.signals[key].signalled_at for key in keys if key in state.signals)
    known = ctx.ledger.files.states(file.path for file in files)
    states = _examine(table, files, known, None if read_all else max(signalled_at, default=datetime.now(UTC)), read_all)
    damage = _by_partition(table, state.signals, _damaged(files, states))
    changed = {path: each for path, each in states.items() if each != known.get(path)}
    if changed or damage:
        _record(ctx, changed, {state.signals[key]: found[0] for key, found in damage.items()})
    return replace(state, signals={key: s for key, s in state.signals.items() if key not in damage})


def verified_in_full(ctx: TableContext, state: TableState, partition: Mapping[str, object] | None) -> TableState:
    """Reads every file of the signalled partitions that `partition` names, and compares it with its checksum."""
    if state.snapshot is None or not state.signals:
        return state
    selection = Selection.of(partition, ctx.contract.partition_by).typed(state.snapshot.schema)
    return verify_files(ctx, state, [key for key in state.signals if selection.covers(key)], read_all=True)


def sound_contents(ctx: TableContext, batch: Batch) -> Contents | None:
    """Returns the batch's rows unless they may be damaged.

    Staged files with no checksum are in doubt while the table has a changed file, which may be a link to one of them.
    """
    contents = ctx.contents(batch)
    unsummed = contents and any(not file.checksum for files in contents.staged.files.values() for file in files)
    is_linked = contents and isinstance(contents.folder, Path)
    return None if unsummed and is_linked and ctx.ledger.files.any_damaged(only_changed=True) else contents


def known_damage(
    ledger: Ledger, table: Snapshot | None, keys: Collection[PartitionKey]
) -> dict[PartitionKey, list[Damage]]:
    """Returns the damage that has been found in these partitions. It looks at no data file."""
    if table is None or not keys or not ledger.files.any_damaged():
        return {}
    files = _files_of(table, keys)
    return _by_partition(table, keys, _damaged(files, ledger.files.states(file.path for file in files)))


def is_intact(ledger: Ledger, table: Snapshot, keys: Collection[PartitionKey]) -> bool:
    """Tells whether a version of the table still has these partitions' files as they were. It records nothing."""
    files = _files_of(table, keys)
    known = ledger.files.states(file.path for file in files)
    return not _damaged(files, _examine(table, files, known, None, False))


def _files_of(table: Snapshot, keys: Collection[PartitionKey]) -> list[TableFile]:
    possible = [key for key in keys if table.is_laid_out_by(key.columns) or table.could_have(key)]
    files = table.files_holding(possible) if possible and table.schema else []
    # A shallow clone's files may be in a store that wap cannot reach.
    return [file for file in files if "://" not in file.path]


def _examine(
    table: Snapshot, files: list[TableFile], known: Mapping[str, FileState], trusted: datetime | None, read_all: bool
) -> dict[str, FileState]:
    """Returns the files' states. Past `ROUTINE_READ_BYTES`, a new file that is no newer than `trusted` has to wait."""
    places = {file: table.location_of(file) for file in files}
    described = store(next(iter(places.values()))).describe(list(places.values())) if places else []
    states, doubtful, allowance = {}, dict[TableFile, FileInfo | None](), ROUTINE_READ_BYTES
    for file, stored in zip(places, described, strict=True):
        before = known.get(file.path)
        if before and not read_all and before.fingerprint == (stored and stored.fingerprint):
            states[file.path] = before
        elif before or not (stored and stored.size == file.size and trusted and stored.modified <= trusted):
            doubtful[file] = stored
        elif file.size <= allowance:
            doubtful[file], allowance = stored, allowance - file.size
    found = checksums([places[file] for file, stored in doubtful.items() if stored and stored.size == file.size])
    for file, stored in doubtful.items():
        states[file.path] = _state(file, stored, found.get(places[file]), known.get(file.path))
    return states


def _state(file: TableFile, stored: FileInfo | None, found: str | None, before: FileState | None) -> FileState:
    """Returns a file's state. One with no checksum in its name must keep the first that it was seen with."""
    expected = checksum_in_name(file.path) or (before.checksum if before else None) or found
    damaged_at = None if found and found == expected else (before and before.damaged_at) or datetime.now(UTC)
    return FileState(expected, stored.fingerprint if stored else None, damaged_at)


def _damaged(files: Collection[TableFile], states: Mapping[str, FileState]) -> list[Damage]:
    return [Damage(file, state) for file in files if (state := states.get(file.path)) and state.damaged_at]


def _by_partition(
    table: Snapshot, keys: Collection[PartitionKey], damage: Collection[Damage]
) -> dict[PartitionKey, list[Damage]]:
    of_file = {each.file: each for each in damage}
    found = table.partitions_in(of_file, keys) if damage and keys else {}
    return {key: [of_file[file] for file in files] for key, files in found.items()}


def _record(ctx: TableContext, states: Mapping[str, FileState], damaged: Mapping[Signal, Damage]) -> None:
    # An OPTIMIZE and a VACUUM may have replaced the file since the caller took its snapshot.
    latest = ctx.snapshot() if damaged else None
    live = {file.path for file in _files_of(latest, [signal.key for signal in damaged])} if latest else set()
    reasons = {signal: str(damage) for signal, damage in damaged.items() if damage.file.path in live}
    for signal, reason in reasons.items():
        log.warning("The signal of %s, %s is withdrawn: %s", ctx.name, signal.key, reason)
    try:
        ctx.ledger.files.record(states, reasons)
        if reasons:
            mirror_signals(ctx)
    except (ServiceError, OSError) as error:  # a consumer need not be allowed to write
        log.info("What was found in the files of %s is not recorded: %s", ctx.name, error)
