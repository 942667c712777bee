"""Withdraws the signals of stale partitions, in a table and in every table downstream of it.

Each table checks itself against the ledger before it shows a signal, so no signal depends on a rollback's call living
to its end. A table that has lost rows also checks those downstream at once, for their mirrors and their alerts.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from wap.adapters.ledger import Ledger
from wap.adapters.ledger.upstream import Followed
from wap.core.errors import NotSignalled, WapError
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import CheckResult, Kind, PartitionReport, Report, Status
from wap.core.model.words import counted
from wap.gate.context import ATTEMPTS, TableContext
from wap.gate.state.dependencies import Dependencies
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.staleness import Staleness

log = logging.getLogger(__name__)


def follow_upstream(ctx: TableContext, sync_ledger: Callable[[TableContext], object]) -> bool:
    """Withdraws the table's stale signals, and tells whether it had any. `sync_ledger` reads one table's log."""
    staleness, records = Staleness(ctx), ctx.ledger.upstream
    for name in staleness.sources:
        try:
            sync_ledger(ctx.other(name))
        except (WapError, OSError) as error:  # a consumer need not have access to the tables upstream
            log.info("%s could not be reached, so only the ledger tells of it: %s", name, error)
    withdrawn = _withdraw_stale(ctx, staleness)
    if loss := records.to_pass_on():
        below = Dependencies(ctx, ever=True).made_from(ctx.name)
        checked = [_pass_on(ctx.other(name)) for name in below]
        if all(checked):
            with suppress(WapError):  # a consumer need not be allowed to write
                records.mark_passed_on(loss)
    return withdrawn


def _pass_on(ctx: TableContext) -> bool:
    try:
        _withdraw_stale(ctx, Staleness(ctx))
        mirror_signals(ctx)
    except (WapError, OSError) as error:
        log.warning("%s, downstream, will be checked when it is next used: %s", ctx.name, error)
        return False
    return True


def _withdraw_stale(ctx: TableContext, staleness: Staleness) -> bool:
    ledger, withdrawn = ctx.ledger, False
    for _ in range(ATTEMPTS):
        if not staleness.losses:
            return withdrawn
        losses = {name: loss.event for name, loss in staleness.losses.items()}
        before, marks = ledger.upstream.followed(), ledger.signals.marks()
        now = Followed(marks.cursor, losses)
        if before == now:
            return withdrawn
        # With no new loss upstream, only what has been signalled since needs a look.
        changes = Counter(c.key for c in ledger.signals.changes(before.cursor)) if before.losses == losses else None
        signals = ledger.signals.current(changes)
        past_versions = ledger.versions.of(None if changes is None else signals, marks.table_id)
        unchecked = {key: _unchecked(past_versions.get(key, []), changes[key] if changes else None) for key in signals}
        found = {signal: staleness.of_rows(ctx.name, unchecked[key]) for key, signal in signals.items()}
        stale = {signal: str(why) for signal, why in found.items() if why}
        for signal, reason in stale.items():
            log.warning("The signal of %s, %s is withdrawn: %s", ctx.name, signal.key, reason)
        if not stale:
            with suppress(WapError):  # the mark only saves work, and a consumer need not be allowed to write
                ledger.upstream.mark_followed(now)
            return withdrawn
        ledger.upstream.withdraw(stale, now)
        withdrawn, staleness = True, Staleness(ctx)
    raise ctx.too_many_races()


def _unchecked(history: list[PartitionVersion], new: int | None) -> Sequence[PartitionVersion]:
    """Returns the versions to judge: of a partition that has only been added to, just the `new` ones."""
    last = history[-new:] if new else []
    only_added = last and all(each.mode.adds and not each.change.unvouched for each in last)
    return last if only_added else PartitionHistory.of(history).versions


def stale_partitions(ledger: Ledger) -> dict[PartitionKey, str]:
    """Returns the partitions that lost their signals as stale and still have those rows, each with the reason."""
    lasts = {each.key: each for each in ledger.signals.withdrawals()}
    versions = ledger.versions.of([key for key, last in lasts.items() if last.stale])
    return {key: lasts[key].reason or "" for key in in_order(versions) if versions[key][-1].at <= lasts[key].at}


def require_not_stale(ledger: Ledger, selection: Selection) -> None:
    """Raises NotSignalled, with the reason, if one of the partitions named is stale."""
    for key, reason in stale_partitions(ledger).items():
        if selection.covers(key):
            raise NotSignalled(f"{key} of {ledger.table} has no signal: {reason}. Its job must build it again")


def with_downstream(ctx: TableContext, report: Report) -> Report:
    """Adds to a rollback's report the signals that are withdrawn as stale: downstream, and in the table itself."""
    own, notes = stale_partitions(ctx.ledger), defaultdict(list)
    for name in Dependencies(ctx, ever=True).made_from(ctx.name):
        other = ctx.other(name)
        staleness, past_versions = Staleness(other), other.ledger.versions.of(stale_partitions(other.ledger))
        by_source = defaultdict(list)
        for key in in_order(past_versions):
            stale = staleness.of_rows(name, PartitionHistory.of(past_versions[key]).versions)
            if stale and stale.table == ctx.name:
                by_source[stale.key].append(key)
        for source, keys in by_source.items():
            which = keys[0] if len(keys) == 1 else f"{counted(len(keys), 'partition')}, from {keys[0]}"
            message = f"{name} has lost its signal for {which}, until its job builds that again"
            evidence = {"table": name, "keys": [dict(key.parts) for key in keys]}
            notes[source].append(CheckResult(Kind.DOWNSTREAM, None, Status.PASS, message, evidence=evidence))

    def completed(partition: PartitionReport) -> PartitionReport:
        first, *rest = partition.checks
        if reason := own.get(partition.key):
            first = replace(first, message=f"{first.message}, as {reason}. Run its job again")
        return replace(partition, checks=(first, *rest, *notes[partition.key]))

    return replace(report, partitions=tuple(map(completed, report.partitions)))
