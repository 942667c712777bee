"""Lists the changes to the columns that a table's sources have sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wap.adapters.ledger import Ledger
from wap.core.model.batch import Batch
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.report import plain
from wap.core.model.shape import Change, Shape
from wap.gate.context import TableContext


@dataclass(frozen=True)
class SchemaVersion:
    """A source's change from one schema to another."""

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


def versions(ctx: TableContext) -> list[SchemaVersion]:
    """Returns the schema changes, oldest first. Renames are those approved, or else those that incidents suspect."""
    ledger = ctx.ledger
    moves = [(id_, at, each) for id_, at, each in reversed(ledger.shapes.writes(None)) if each.shape != each.follows]
    shapes = ledger.shapes.get({id_ for _, _, each in moves for id_ in (each.shape, each.follows) if id_})
    renames: Mapping[str, str] = {**_suspected_renames(ledger), **ctx.transform.aliases}
    shapes = {id_: shape.under(renames) for id_, shape in shapes.items()}
    found: list[SchemaVersion] = []
    for id_, at, each in moves:
        shape, audit, batch = shapes[each.shape or ""], ledger.audits.latest(id_), ledger.batch(id_)
        changes = tuple(shape.changes_since(shapes[each.follows])) if each.follows else ()
        is_new = all(shape.id != earlier.shape.id for earlier in found)
        keys = in_order(audit.partitions if audit else batch.declared)
        found.append(SchemaVersion(shape, each.follows, is_new, changes, batch, at, next(iter(keys), None)))
    return found


def _suspected_renames(ledger: Ledger) -> dict[str, str]:
    causes = (cause for incident in ledger.incidents.open() for cause in incident.causes)
    return {cause.sent_as: cause.column for cause in causes if cause.sent_as and cause.column}
