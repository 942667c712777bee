"""Notes the shape in which each source comes, and tells what has changed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from wap.batch.model import Batch, Provenance
from wap.batch.notes import SourceNotes
from wap.batch.partition import PartitionKey, in_order
from wap.batch.shape import Change, Shape
from wap.steps.workspace import Workspace
from wap.verdict.report import CheckResult, Status, plain

_RECALLED = 50  # batches, among which a source's last is looked for


@dataclass(frozen=True)
class Version:
    """A source's move to a shape: an edge of the graph."""

    shape: Shape
    follows: str | None
    is_new: bool
    changes: tuple[Change, ...]
    batch: Batch
    at: datetime
    key: PartitionKey | None  # its first partition

    def to_json(self) -> dict[str, Any]:
        return {
            "version": self.shape.id,
            "follows": self.follows,
            "new": self.is_new,
            "changes": [change.to_json() for change in self.changes],
            "batch": self.batch.id,
            "source": self.batch.source,
            "key": self.key and dict(self.key.parts),
            "written_at": plain(self.at),
            "columns": self.shape.to_json(),
        }


def noted(workspace: Workspace, provenance: Provenance, shape: Shape) -> Provenance:
    """A source that is new to the table follows whatever came last."""
    shapes = workspace.ledger.shapes
    earlier = [each for _, _, each in shapes.sendings(_RECALLED)]
    earlier = [each for each in earlier if each.source == provenance.source] or earlier
    ids = list(dict.fromkeys(filter(None, (each.shape for each in earlier))))
    if shape.is_in_doubt:
        known = shapes.get(ids)
        for id_ in ids:
            shape = shape.settled_by(known[id_])
    if shape.id not in ids:
        shapes.add(shape)
    return replace(provenance, shape=shape.id, follows=ids[0] if ids else None)


def recent_notes(workspace: Workspace) -> list[SourceNotes]:
    """Returns what reading showed of the table's latest sources, the newest first."""
    sendings = workspace.ledger.shapes.sendings(_RECALLED) if workspace.has_ledger else []
    return [SourceNotes.from_json(provenance.notes) for _, _, provenance in sendings]


def shape_results(workspace: Workspace, batch: Batch) -> Iterator[CheckResult]:
    """The changes that the table's own columns do not show, as reading has made up for them."""
    own, before = batch.provenance.shape, batch.provenance.follows
    if own and before and own != before:
        shapes, aliases = workspace.ledger.shapes.get([own, before]), workspace.intake.aliases
        shape = shapes[own].under(aliases)
        for change in shape.changes_since(shapes[before].under(aliases)):
            if change.kind not in ("added", "removed", "reordered"):
                # Where a column stays text, consumers see its new format.
                is_seen = change.kind == "reformatted" and _is_text(shape, change)
                yield CheckResult("source", change.column, Status.WARN if is_seen else Status.PASS, str(change))


def _is_text(shape: Shape, change: Change) -> bool:
    return any((each.known_as, each.type) == (change.column, "string") for each in shape.columns)


def versions(workspace: Workspace) -> list[Version]:
    """Oldest first. Renames are those approved, or else those that the incidents name."""
    ledger = workspace.ledger
    moves = [(id_, at, each) for id_, at, each in reversed(ledger.shapes.sendings(None)) if each.shape != each.follows]
    shapes = ledger.shapes.get({id_ for _, _, each in moves for id_ in (each.shape, each.follows) if id_})
    renames: Mapping[str, str] = {**_suspected_renames(workspace), **workspace.intake.aliases}
    shapes = {id_: shape.under(renames) for id_, shape in shapes.items()}
    found: list[Version] = []
    for id_, at, each in moves:
        shape, audit, batch = shapes[each.shape or ""], ledger.audits.latest(id_), workspace.batch(id_)
        changes = tuple(shape.changes_since(shapes[each.follows])) if each.follows else ()
        is_new = all(shape.id != earlier.shape.id for earlier in found)
        keys = in_order(audit.partitions if audit else batch.declared)
        found.append(Version(shape, each.follows, is_new, changes, batch, at, next(iter(keys), None)))
    return found


def _suspected_renames(workspace: Workspace) -> dict[str, str]:
    causes = (cause for incident in workspace.ledger.incidents.open() for cause in incident.causes)
    return {cause.sent_as: cause.column for cause in causes if cause.sent_as and cause.column}
