"""Carries on after a ledger was lost or restored: learns from the table's log, and takes the table over."""

import logging

from wap.adapters.ledger import Ledger
from wap.adapters.tables.format import Snapshot
from wap.core.errors import ServiceError
from wap.core.model.batch import Mode
from wap.core.model.publication import Publication, new_publication_id
from wap.gate.context import ATTEMPTS, TableContext
from wap.gate.state.ownership import next_sequence, other_writer

log = logging.getLogger(__name__)


def recover(ledger: Ledger, table: Snapshot, after: int | None) -> None:
    """Records the publications that the log has after that version, and the ledger lacks."""
    if (after is not None or table.last_writer()) and (logged := table.publications_since(after)):
        ledger.recovered.add(logged)


def take_over(ctx: TableContext) -> None:
    """Makes this ledger the table's last writer, by an empty commit. The one before it is refused from then on."""
    for _ in range(ATTEMPTS):
        table = ctx.snapshot()
        if table is None or (other := other_writer(ctx.ledger.writer, table)) is None:
            return
        ctx.table.validate(table, ctx.contract.partition_by)
        last, unfinished = ctx.ledger.publications.last()
        # An unfinished publication's number is spent too, as its audit knew nothing of the other ledger's rows.
        number = next_sequence(ctx, last - bool(unfinished), table)
        claim = Publication(new_publication_id(), ctx.name, number, Mode.ADOPT, "", "", {}, table.id, None)
        log.warning("Taking %s over from %s, which can no longer publish it", ctx.name, other)
        try:
            ctx.table.fence(table, claim)
        except ServiceError:
            if table.is_latest():  # else a race was lost, or the commit has landed all the same
                raise
    raise ctx.too_many_races()
