"""Notes the shape in which each source comes, and tells what has changed."""

from collections.abc import Iterator
from dataclasses import replace

from wap.adapters.ledger import Ledger
from wap.core.model.batch import Batch, Provenance
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.shape import Change, Shape
from wap.core.model.source_notes import SourceNotes
from wap.gate.context import TableContext

_RECALLED = 50  # batches, among which a source's last is looked for


def record_shape(ledger: Ledger, provenance: Provenance, shape: Shape) -> Provenance:
    """Records a source's shape, and the one that it follows. A new source follows whatever came last."""
    shapes = ledger.shapes
    earlier = [each for _, _, each in shapes.writes(_RECALLED)]
    earlier = [each for each in earlier if each.source == provenance.source] or earlier
    ids = list(dict.fromkeys(filter(None, (each.shape for each in earlier))))
    if shape.is_in_doubt:
        known = shapes.get(ids)
        for id_ in ids:
            shape = shape.settled_by(known[id_])
    if shape.id not in ids:
        shapes.add(shape)
    return replace(provenance, shape=shape.id, follows=ids[0] if ids else None)


def recent_notes(ctx: TableContext) -> list[SourceNotes]:
    """Returns what reading showed of the table's latest sources, the newest first."""
    writes = ctx.ledger.shapes.writes(_RECALLED) if ctx.has_ledger else []
    return [SourceNotes.from_json(provenance.notes) for _, _, provenance in writes]


def shape_results(ctx: TableContext, batch: Batch) -> Iterator[CheckResult]:
    """Yields the changes of shape that the table's columns do not show, as reading has made up for them."""
    own, before = batch.provenance.shape, batch.provenance.follows
    if own and before and own != before:
        shapes, aliases = ctx.ledger.shapes.get([own, before]), ctx.transform.aliases
        shape = shapes[own].under(aliases)
        for change in shape.changes_since(shapes[before].under(aliases)):
            if change.kind not in ("added", "removed", "reordered"):
                # Where a column stays text, consumers see its new format.
                is_seen = change.kind == "reformatted" and _is_text(shape, change)
                yield CheckResult(Kind.SOURCE, change.column, Status.WARN if is_seen else Status.PASS, str(change))


def _is_text(shape: Shape, change: Change) -> bool:
    return any((each.known_as, each.type) == (change.column, "string") for each in shape.columns)
