"""Gives a batch whose staged files are damaged a new copy of them, when its rows are sent again under its id."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from wap.adapters.tables.delta.link import file_prefix
from wap.adapters.tables.delta.staging import sealed_checksums
from wap.core.model.batch import Batch, Contents
from wap.core.model.partition import PartitionKey
from wap.gate.context import Workspace
from wap.gate.state.sync import catch_up
from wap.gate.state.verify import known_damage, sound_contents, verified


def needs_restaging(workspace: Workspace, batch: Batch) -> bool:
    """Tells whether the batch has lost staged files that it should still have."""
    return not batch.expired and sound_contents(workspace, batch) is None


def with_damaged_files(workspace: Workspace, batches: Sequence[Batch], keys: Collection[PartitionKey]) -> list[Batch]:
    """Verifies these partitions, and returns those of the batches that have published a file that is now damaged."""
    standing = verified(workspace, catch_up(workspace, keys), keys)
    damaged = {
        edition.identity
        for key, damage in known_damage(workspace, standing.snapshot, keys).items()
        for edition in standing.histories.get(key, ())
        if any(each.file.path.startswith(file_prefix(edition.publication)) for each in damage)
    }
    return [batch for batch in batches if batch.identity in damaged]


def restaged(workspace: Workspace, sent: Batch, contents: Contents) -> Batch | None:
    """Returns the earlier batch of that id, now with `contents`. It is None unless that lost these very rows."""
    earlier = workspace.batch(sent.id)
    if (earlier.rows, earlier.declared, earlier.schema) != (sent.rows, sent.declared, sent.schema):
        return None
    if not needs_restaging(workspace, earlier):
        return None
    old, new = (sealed_checksums(folder) for folder in (workspace.folder(earlier), contents.folder))
    is_same = (sent.content and sent.content == earlier.content) or (old and all(old) and old == new)
    if is_same and workspace.ledger.files.move_batch(earlier.id, earlier.folder, sent.folder):
        return replace(earlier, folder=sent.folder)
    return None
