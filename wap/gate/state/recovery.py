"""Carries on after a ledger was lost or restored: learns from the table's log, and takes the table over."""

import json
import logging
from datetime import UTC, datetime

from wap.adapters.tables.delta.committer import Committer, tags_of
from wap.adapters.tables.delta.link import LinkCommitter
from wap.adapters.tables.delta.log import of_kind, read_commit
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.adapters.tables.delta.writers import last_writer
from wap.core.errors import ServiceError
from wap.core.model.batch import Mode, Part
from wap.core.model.publication import Publication, Recovered, new_publication_id
from wap.gate.context import ATTEMPTS, TableContext

log = logging.getLogger(__name__)


def recover(ctx: TableContext, table: Snapshot, after: int | None) -> None:
    """Records the publications that the log has after that version, and the ledger lacks."""
    if after is None and last_writer(table) is None:
        return
    logged = {}
    for version in range(table.version, -1 if after is None else after, -1):
        if (commit := read_commit(table.location, version)) is None:
            break
        if {"publication", "mode"} <= (tags := tags_of(commit)).keys():
            sent = json.loads(tags.get("sent", "{}"))
            at = datetime.fromtimestamp(of_kind(commit, "commitInfo")[0]["timestamp"] / 1000, UTC)
            named = (tags["publication"], tags["batch"], sent.get("identity", tags["batch"]))
            written_at = datetime.fromisoformat(sent["written_at"]) if "written_at" in sent else at
            each = Recovered(*named, Mode(tags["mode"]), sent.get("whole", False), at, written_at)
            logged[each] = [Part(*part) for part in sent.get("parts", ())]
    if logged:
        ctx.ledger.recovered.add(logged)


def take_over(ctx: TableContext) -> None:
    """Makes this ledger the table's last writer, by an empty commit. The one before it is refused from then on."""
    for _ in range(ATTEMPTS):
        table = ctx.snapshot()
        if table is None or (other := ctx.other_writer(table)) is None:
            return
        last, unfinished = ctx.ledger.publications.last()
        # An unfinished publication's number is spent too, as its audit knew nothing of the other ledger's rows.
        number = ctx.next_sequence(last - bool(unfinished), table)
        claim = Publication(new_publication_id(), ctx.name, number, Mode.ADOPT, "", "", {}, table.id, None)
        link = LinkCommitter(table.location, ctx.ledger.writer)
        committer: Committer = ctx.rewriter(table, ctx.contract.partition_by) or link
        log.warning("Taking %s over from %s, which can no longer publish it", ctx.name, other)
        try:
            committer.fence(table, claim)
        except ServiceError:
            if table.is_latest():  # else a race was lost, or the commit has landed all the same
                raise
    raise ctx.overrun()
