"""Runs the checks on a value's spelling against the text that was sent, as staging has since given it a type."""

from collections.abc import Sequence
from dataclasses import replace

from wap.adapters.staging.sealed import open_staged
from wap.core.checks.expectations import TEXT_EXPECTATIONS
from wap.core.checks.model import Check
from wap.core.checks.plan import plan_checks
from wap.core.model.batch import RAW, Batch, StagedRows, Subject
from wap.core.model.report import Kind
from wap.core.model.source_notes import AS_SENT, loses_its_spelling, text_column
from wap.core.sql.types import find_field
from wap.gate.audit.measure import Scanner
from wap.gate.write.shapes import recent_notes


def split_off_spelling(
    checks: Sequence[Check], scanner: Scanner, contents: Subject, batch: Batch | None
) -> tuple[list[Check], Scanner, list[Check]]:
    """Returns the checks that stay with the typed rows, and then a scanner of the text with the checks for it."""
    ctx, schema = scanner.ctx, contents.staged.schema
    on_text = (check for check in checks if check.kind is Kind.EXPECTATION and check.name in TEXT_EXPECTATIONS)
    fields = {check.id: find_field(schema, check.column) for check in on_text if check.column}
    typed = {id_: field.name for id_, field in fields.items() if field and loses_its_spelling(field.type)}
    apart: set[str] = set()
    spelling: list[Check] = []
    if typed and not (isinstance(contents.staged, StagedRows) and contents.total_rows):
        # The table keeps no text. That of its rows was judged when they came.
        judged = {name for notes in recent_notes(ctx) for name in notes.texts}
        apart = {id_ for id_, name in typed.items() if name in judged}
    elif typed and (texts := _texts(scanner, contents, batch)):
        apart = {id_ for id_, name in typed.items() if text_column(name) in texts.schema.names}
        scanner = replace(scanner, rows=texts, scope=replace(scanner.scope, schema=texts.schema))
        spelling = [check for check in plan_checks(ctx.resolved, scanner.scope) if check.id in apart]
    return [check for check in checks if check.id not in apart], scanner, spelling


def _texts(scanner: Scanner, contents: Subject, batch: Batch | None) -> StagedRows | None:
    """Opens the text that was sent. A repair has none of its own, so it gets that of the batch that it repairs."""
    ctx, folders = scanner.ctx, [contents.folder]
    while batch:
        folders.append(ctx.folder(batch))
        batch = ctx.ledger.batches.find(batch.repairs) if batch.repairs else None
    places = (place for folder in folders for place in (folder / AS_SENT, folder / RAW / AS_SENT))
    return next(filter(None, map(open_staged, places)), None)
