"""Gives a batch whose staged files are damaged a new copy of them, when its rows are sent again under its id."""

from dataclasses import replace

from wap.batch.model import Batch, Contents
from wap.lake.staging import sealed_checksums
from wap.steps.publishing.verify import sound_contents
from wap.steps.workspace import Workspace


def needs_restaging(workspace: Workspace, batch: Batch) -> bool:
    """Tells whether the batch has lost staged files that it should still have."""
    return not batch.expired and sound_contents(workspace, batch) is None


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
