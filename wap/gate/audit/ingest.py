"""Turns what reading and transforming a source showed into check results for its audit."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from wap.core.model.batch import Batch
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.source_notes import SourceNotes
from wap.core.model.words import counted
from wap.gate.context import TableContext
from wap.gate.extensions import BatchTransform, Ingested, IngestResults
from wap.gate.write.shapes import shape_results


def ingest_results(ctx: TableContext, batch: Batch, keys: Collection[PartitionKey]) -> IngestResults:
    """Returns the results for a batch that the ledger has recorded."""
    folder, notes = batch.provenance.cleaning, SourceNotes.from_json(batch.provenance.notes)
    steps = ctx.ledger.cleanings.of(folder) if folder else {}
    found = ctx.transform.judge(keys, steps, batch.provenance.fault, folder or "")
    if erased := batch.provenance.erased:
        results = {key: [*found.results.get(key, ()), *_left_out(erased.get(key.to_json()))] for key in keys}
        found = replace(found, results=results)
    return _joined(keys, notes, list(shape_results(ctx, batch)), found)


def _left_out(rows: int | None) -> Iterator[CheckResult]:
    if rows:
        message = f"the source still has {counted(rows, 'row')} that wap has erased, and leaves out"
        yield CheckResult(Kind.ERASED, None, Status.WARN, message, rows)


def trial_results(transform: BatchTransform, ingested: Ingested) -> IngestResults:
    """Returns the results for rows that are not stored."""
    keys = ingested.contents.keys
    return _joined(keys, ingested.contents.notes, (), transform.judge(keys, ingested.steps, ingested.fault, ""))


def _joined(
    keys: Collection[PartitionKey], notes: SourceNotes, changes: Sequence[CheckResult], found: IngestResults
) -> IngestResults:
    results = {}
    for key in keys:
        holds = (hold for hold in notes.holds if key in hold.keys)
        flaws = (CheckResult(Kind(hold.check), None, Status.FAIL, hold.message, cause=hold.cause) for hold in holds)
        results[key] = [*flaws, *changes, *found.results.get(key, ())]
    return IngestResults(results, found.mutes)
