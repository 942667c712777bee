"""Erase: the one place that puts an erasure's steps in order.

The hashes of the keys are recorded first, and the table then takes no other change until the erasure has ended. Each
later step finds what is left to do from those hashes, so a call that was killed is finished by the next.
"""

import logging
from dataclasses import replace

from wap.adapters.staging.purging import Hits, Purger, swap
from wap.adapters.staging.sealed import drop_staged_bounds
from wap.adapters.storage import store
from wap.core.errors import Unsupported, UsageError
from wap.core.model.erasure import ErasedKeys, ErasureReport
from wap.core.model.publication import Decision
from wap.gate.arguments import require_named
from wap.gate.context import ATTEMPTS, TableContext
from wap.gate.erase.choosing import Chosen, Condition, choose
from wap.gate.erase.findings import Findings, find, live_rows
from wap.gate.erase.inventory import Inventory
from wap.gate.erase.publishing import publish_without
from wap.gate.erase.recounting import recount
from wap.gate.erase.unreachable import unreachable
from wap.gate.privacy.search import Search, searching
from wap.gate.publish.commit import sync_and_finish
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.ownership import require_publishable
from wap.gate.state.sync import sync_ledger

log = logging.getLogger(__name__)


def erase(ctx: TableContext, where: str, decision: Decision, *, dry_run: bool) -> ErasureReport:
    """Removes the rows that meet a condition, and all other rows of their keys, from every copy that wap keeps."""
    if not dry_run:
        require_named(decision.by, decision.reason, "An erasure")
    condition, ledger = Condition.parse(where), ctx.ledger
    _require_erasable(ctx)
    (sync_ledger if dry_run else sync_and_finish)(ctx, ())
    with searching(ctx, ctx.engine) as blank:
        log.info("Searching the table and its batches")
        inventory, unfinished = Inventory.take(ctx, blank), ledger.erasures.keys(unfinished=True)
        chosen = choose(ctx, condition, inventory, unfinished.salt)
        search = replace(blank, keys=_together(unfinished, chosen.keys))
        found = find(ctx, search, inventory, condition)
        if found.live and inventory.table and inventory.table.is_append_only:
            raise _append_only(ctx)
        if dry_run:
            records = ledger.redacting.redact(found.redactor, dry_run=True)
            return replace(_report(ctx, condition, inventory, chosen, found, records), dry_run=True)

        decision = replace(decision, reason=found.redactor.text(decision.reason))
        number = ledger.erasures.begin(chosen.keys, decision)
        sync_and_finish(ctx, ())
        before, inventory = inventory, Inventory.take(ctx, blank, inventory)
        if _state(inventory) != _state(before):  # another call came between the search and the record
            chosen = choose(ctx, condition, inventory, unfinished.salt)
            ledger.erasures.add(number, chosen.keys)
            search = replace(blank, keys=ledger.erasures.keys(unfinished=True))
            found = find(ctx, search, inventory, condition)

        # The records come first, as only the rows can tell which values and counts they must lose.
        log.info("Redacting the ledger")
        records = ledger.redacting.redact(found.redactor, dry_run=False)
        ledger.redacting.recount(recount(ctx, inventory, found))
        report = _report(ctx, condition, inventory, chosen, found, records)
        purger = _purge_staging(ctx, number, inventory, found.hits)
        _purge_table(ctx, number, search, purger, inventory, found, decision)
    log.info("Compacting the ledger")
    ledger.redacting.compact()
    ledger.erasures.end(number, report.rows)
    return report


def _require_erasable(ctx: TableContext) -> None:
    if ctx.table.is_by_name:
        raise Unsupported(
            f"{ctx.table} is published by name, so wap can reach neither its old files nor its log, and cannot erase "
            "from it. DELETE the rows from it and from its staging tables, and then VACUUM them all."
        )
    if (table := ctx.snapshot()) and table.is_append_only and not ctx.engine.spark:  # Spark would refuse it too
        raise _append_only(ctx)
    require_publishable(ctx, table)


def _append_only(ctx: TableContext) -> UsageError:
    return UsageError(f"The table at {ctx.table} is append-only. Set delta.appendOnly to false, and erase again.")


def _purge_staging(ctx: TableContext, number: int, inventory: Inventory, hits: Hits) -> Purger:
    log.info("Rewriting the staged files")
    purger = Purger(hits)
    ctx.ledger.erasures.require_last(number)
    store(ctx.staging_folder).delete(inventory.leftovers())
    copies = {old: new for folder in inventory.folders.values() for old, new in purger.rewrite(folder).items()}
    checksums = {old.checksum: new.checksum if new else None for old, new in copies.items() if old.checksum}
    ctx.ledger.redacting.follow_files(inventory.staged_partitions(hits), checksums)
    for folder in (folder for folder in inventory.folders.values() if folder.has(hits)):
        ctx.ledger.erasures.require_last(number)
        swap(folder, copies)
    drop_staged_bounds(ctx.staging_folder)
    return purger


def _purge_table(
    ctx: TableContext,
    number: int,
    search: Search,
    purger: Purger,
    inventory: Inventory,
    found: Findings,
    decision: Decision,
) -> None:
    """Commits until no present file has an erased row, and then takes those rows out of the table's past."""
    hits, live, has_purged = dict(found.hits), found.live, False
    files, seen = inventory.stored, inventory.table
    purger.hits = hits
    for _ in range(ATTEMPTS):
        ctx.ledger.erasures.require_last(number)
        if (table := (state := sync_and_finish(ctx)).snapshot) is None or seen is None:
            return
        if table.version != seen.version:
            known = {file.path: file for file in files.files}
            files, seen = ctx.table.stored_files(table, known), table
            hits |= search.hits(search.grouped((file for file in files.files if file.path not in known), table.schema))
            live = live_rows(ctx, search, table) if hits.keys() & files.live else {}
        if live:
            publish_without(ctx, search, purger, state, live, decision)
        elif hits.keys() & files.live:
            if has_purged or not ctx.table.purge_deleted(table, ctx.contract.sensitive):
                raise UsageError(
                    f"A file of {ctx.table} has erased rows that the table does not show. OPTIMIZE it, and erase again."
                )
            has_purged = True
        else:
            log.info("Deleting the table's old files")
            old = {file.path: hits[file.path] for file in files.files if file.path in hits}
            behind = ctx.ledger.signals.older_than(table.version)
            if old and behind:  # their versions are about to lose files
                ctx.ledger.signals.move(behind, table.version)
            mirror_signals(ctx)
            ctx.table.purge_past(table, old, found.redactor.text)
            return
    raise ctx.too_many_races()


def _together(first: ErasedKeys, second: ErasedKeys) -> ErasedKeys:
    columns = {**first.hashes, **second.hashes}
    return replace(
        first, hashes={each: {*first.hashes.get(each, ()), *second.hashes.get(each, ())} for each in columns}
    )


def _state(inventory: Inventory) -> object:
    return inventory.paths, inventory.table and inventory.table.version


def _report(
    ctx: TableContext, condition: Condition, inventory: Inventory, chosen: Chosen, found: Findings, records: int
) -> ErasureReport:
    hits, in_table = found.hits, {file.path for file in inventory.stored.files}
    batches = {batch.id: rows for batch, folder in inventory.staged() if (rows := sum(folder.erased(hits).values()))}
    whole = (path for folder in inventory.folders.values() for path in folder.unsearched(hits))
    staged = len({*(hits.keys() - in_table), *whole})
    left = list(unreachable(ctx, inventory, found, condition))
    return ErasureReport(ctx.name, found.live, batches, len(hits.keys() & in_table), staged, records, chosen.kept, left)
