"""Gives a batch whose staged files are damaged a new copy of them, when its rows are sent again under its id."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from wap.adapters.staging.sealed import sealed_checksums
from wap.adapters.tables.files import file_prefix
from wap.core.model.batch import Batch, Contents
from wap.core.model.partition import PartitionKey
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger
from wap.gate.state.verify import known_damage, sound_contents, verify_files


def needs_restaging(ctx: TableContext, batch: Batch) -> bool:
    """Tells whether the batch has lost staged files that it should still have."""
    return not batch.expired and sound_contents(ctx, batch) is None


def with_damaged_files(ctx: TableContext, batches: Sequence[Batch], keys: Collection[PartitionKey]) -> list[Batch]:
    """Verifies these partitions, and returns those of the batches that have published a file that is now damaged."""
    state = verify_files(ctx, sync_ledger(ctx, keys), keys)
    damaged = {
        entry.identity
        for key, damage in known_damage(ctx.ledger, state.snapshot, keys).items()
        for entry in state.past_versions.get(key, ())
        if any(each.file.path.startswith(file_prefix(entry.publication)) for each in damage)
    }
    return [batch for batch in batches if batch.identity in damaged]


def restaged(ctx: TableContext, sent: Batch, contents: Contents) -> Batch | None:
    """Gives `contents` to the earlier batch of that id and returns it, if it has lost these very rows."""
    earlier = ctx.ledger.batch(sent.id)
    if (earlier.rows, earlier.declared, earlier.schema) != (sent.rows, sent.declared, sent.schema):
        return None
    if not needs_restaging(ctx, earlier):
        return None
    old, new = (sealed_checksums(folder) for folder in (ctx.folder(earlier), contents.folder))
    is_same = (sent.content and sent.content == earlier.content) or (old and all(old) and old == new)
    if is_same and ctx.ledger.files.move_batch(earlier.id, earlier.folder, sent.folder):
        return replace(earlier, folder=sent.folder)
    return None
