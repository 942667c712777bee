"""Finds stored profiles to show. It reads no rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wap.adapters.ledger.history import Entry
from wap.core.errors import UsageError
from wap.core.model.timeline import in_time_order, place
from wap.core.profile.forest import isolation
from wap.core.profile.history import Past
from wap.gate.arguments import select
from wap.gate.audit.history import history_of
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger
from wap.reporting.profile_view import Difference, ProfileView


def view_profile(ctx: TableContext, partition: Mapping[str, object] | None, batch: str | None) -> ProfileView:
    """Returns the profile of the latest of the named partitions, with a score of how unusual it is."""
    entry = _named(ctx, partition, batch, *_profiled(ctx))[-1]
    view, moment = _view(ctx, entry), place(entry.key).moment
    earlier = history_of(ctx, [entry.key], entry.batch)
    if moment:
        by_key = {past.key: past for past in earlier if past.key != entry.key}
        earlier = [by_key[key] for key in in_time_order(by_key)]
    return replace(view, isolation=isolation(Past.of(entry.key, view.profile), earlier))


def compare(ctx: TableContext, partition: Mapping[str, object] | None, batch: str | None) -> Difference:
    """Compares two named partitions, or one with the rows that it replaces or else the partition before it."""
    audited, entered = _profiled(ctx)
    named = _named(ctx, partition, batch, audited, entered)
    if partition and len(named) > 2:
        raise UsageError(f"That names {len(named):,} partitions. Name one or two, with a --partition for each column.")
    after = named[-1]
    before = named[0] if partition and len(named) == 2 else _predecessor(after, entered)
    return Difference(_view(ctx, before), _view(ctx, after))


def _profiled(ctx: TableContext) -> tuple[list[Entry], list[Entry]]:
    """Returns the entries that have a profile: all that were audited, and those that entered the table."""
    sync_ledger(ctx, ())
    audited = ctx.ledger.history.audited()
    profiled = {(entry.audit, entry.key) for entry in audited}
    return audited, [entry for entry in ctx.ledger.history.entered() if (entry.audit, entry.key) in profiled]


def _named(
    ctx: TableContext,
    partition: Mapping[str, object] | None,
    batch: str | None,
    audited: Sequence[Entry],
    entered: Sequence[Entry],
) -> list[Entry]:
    """Returns the named entries in time order: from `batch`, or else from the table, or else as last audited."""
    table, selection, id_ = ctx.name, select(ctx, partition), batch and ctx.ledger.batch(batch).id
    entries = [entry for entry in audited if entry.batch == id_] if batch else [*audited, *entered]
    found = {entry.key: entry for entry in entries if selection.covers(entry.key)}
    if (absent := selection.absent_from(found)) or not found:
        advice = f"wap audit {table} {batch}" if batch else f"wap run {table} SOURCE, or wap adopt {table}"
        raise UsageError(
            f"{f'Batch {batch}' if batch else table} has no profile of {absent[0] if absent else 'any partition'}. "
            f"An audit of its rows makes one: {advice}"
        )
    return [found[key] for key in in_time_order(found)]


def _predecessor(own: Entry, entered: Sequence[Entry]) -> Entry:
    at = place(own.key)
    series = [entry for entry in entered if place(entry.key).series == at.series]
    versions = [entry for entry in series if entry.key == own.key]
    is_in = any(entry.batch == own.batch for entry in versions)
    if not at.moment and is_in:
        versions = versions[: [entry.batch for entry in versions].index(own.batch)]
    if versions and not (at.moment and is_in):
        return versions[-1]
    earlier = {e.key: e for e in series if at.moment and (place(e.key).moment or at.moment) < at.moment}
    if not earlier:
        raise UsageError(f"Nothing was published before {own.key}. Name two partitions, with --partition twice.")
    return earlier[in_time_order(earlier)[-1]]


def _view(ctx: TableContext, entry: Entry) -> ProfileView:
    (past,) = ctx.ledger.history.profiles([entry])
    return ProfileView(ctx.name, entry.key, entry.batch, past.profile).without(ctx.contract.is_sensitive)
