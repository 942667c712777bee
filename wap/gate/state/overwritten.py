"""Notices that another writer has put its own commit in the place of a publication's."""

import logging
from datetime import timedelta

from wap.adapters.tables.format import Snapshot
from wap.core.model.publication import Publication, Signal
from wap.gate.context import TableContext

log = logging.getLogger(__name__)
# A writer that overwrites a commit does so within moments, so one that has outlasted either limit is safe.
_WATCHED_PUBLICATIONS, _WATCHED_TIME = 5, timedelta(hours=1)


def withdraw_overwritten(ctx: TableContext, table: Snapshot) -> bool:
    """Withdraws the signals that rest on such a commit, opens their incidents, and tells whether there was one."""
    publications, found = ctx.ledger.publications, False
    for id_, version in publications.last_commits(table.id, _WATCHED_PUBLICATIONS, _WATCHED_TIME):
        if not ctx.table.was_overwritten(table, id_, version):
            continue
        publication, found = publications.get(id_), True
        reason = f"another writer overwrote version {version} of the table, which wap had committed"
        for key in publications.lose(publication, _resting_on(ctx, publication, version), reason):
            log.warning("The signal of %s, %s is withdrawn: %s", ctx.name, key, reason)
    return found


def _resting_on(ctx: TableContext, publication: Publication, version: int) -> list[Signal]:
    """Returns the signals of the publication's partitions, and of those that the other commit has changed."""
    table, signals = ctx.snapshot(), ctx.ledger.signals.current()
    if table is None or not table.is_laid_out_by(publication.columns):
        return [*signals.values()]
    commit = table.changes_since(version - 1, version)
    changed, compacted = (commit.last_changes(), commit.compacted()) if commit else (None, None)
    if changed is None or compacted is None:
        return [*signals.values()]
    # A later publication that did not see the compaction has left the compacted file in the table.
    return [
        signal
        for key, signal in signals.items()
        if key in publication.changes or key in changed or (key in compacted and signal.version > version)
    ]
