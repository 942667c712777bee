"""Proposes updates of a contract's assertions, from the latest partition as it was sent."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from wap.core.errors import UsageError
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import in_time_order
from wap.core.sql.values import python_values
from wap.features.cleaning.updates import Update, updates
from wap.features.recipes.stated import stated_by
from wap.gate.audit.runner import scanner_of
from wap.gate.audit.sampling import samples_of
from wap.gate.context import TableContext
from wap.gate.write.intake import raw_contents
from wap.gate.write.write import batch_contents

_RECALLED = 50  # batches, among which the last with rows of its own is looked for


@dataclass(frozen=True)
class Updates:
    batch: str
    key: PartitionKey
    found: tuple[Update, ...]

    def to_json(self) -> dict[str, Any]:
        return {"batch": self.batch, "key": dict(self.key.parts), "updates": list(map(vars, self.found))}


def proposed_updates(ctx: TableContext) -> Updates:
    """Held or not, and before the standing recipe, which would hide what has moved."""
    recent = ctx.ledger.batches.recent(_RECALLED)
    sent = next((each for each in recent if each.provenance.shape and each.rows and not each.expired), None)
    raw = raw_contents(batch_contents(ctx, sent)) if sent else None
    if not (sent and raw and raw.staged.files):
        raise UsageError(f"{ctx.name} has no staged rows to go by. Send some: wap write {ctx.name} SOURCE")
    key, stated = in_time_order(raw.staged.files)[-1], stated_by(ctx.resolved)
    scanner = scanner_of(ctx, raw.staged, datetime.now(UTC), {})
    ((_, sample),) = samples_of(scanner, [key], raw.folder)
    names = (name for name in sample.column_names if name.lower() in stated and name not in scanner.scope.hidden)
    names = (name for name in names if not scanner.scope.secrets.is_tainted(name, python_values(sample[name])))
    return Updates(sent.id, key, tuple(u for name in names for u in updates(name, sample[name], stated[name.lower()])))
