"""Finds stored profiles to show. It reads no rows."""

from collections.abc import Mapping
from dataclasses import replace

from wap.batch.partition import PartitionKey
from wap.errors import UsageError
from wap.ledger.history import Entry
from wap.profile.forest import isolation
from wap.profile.history import Past
from wap.profile.portrait import Difference, Portrait
from wap.profile.timeline import in_time_order, place
from wap.steps.history import history_of, select
from wap.steps.reconcile import catch_up
from wap.steps.workspace import Workspace


def portray(workspace: Workspace, partition: Mapping[str, object] | None, batch: str | None) -> Portrait:
    """Of the partitions named, the latest."""
    entry = _named(workspace, partition, batch)[-1]
    portrait, moment = _portrait(workspace, entry), place(entry.key).moment
    earlier = history_of(workspace, [entry.key], entry.batch)
    if moment:
        by_key = {past.key: past for past in earlier if past.key != entry.key}
        earlier = [by_key[key] for key in in_time_order(by_key)]
    return replace(portrait, isolation=isolation(Past(entry.key, portrait.profile), earlier))


def compare(workspace: Workspace, partition: Mapping[str, object] | None, batch: str | None) -> Difference:
    """Two partitions that are named. Or one, with the rows that it replaces or else the partition before it."""
    named = _named(workspace, partition, batch)
    if partition and len(named) > 2:
        raise UsageError(f"That names {len(named):,} partitions. Name one or two, with a --partition for each column.")
    after = named[-1]
    before = named[0] if partition and len(named) == 2 else _predecessor(workspace, after)
    return Difference(_portrait(workspace, before), _portrait(workspace, after))


def _named(workspace: Workspace, partition: Mapping[str, object] | None, batch: str | None) -> list[Entry]:
    """In time order. With no batch: as they are in the table or, failing that, as they were last audited."""
    catch_up(workspace)
    history, table, selection = workspace.ledger.history, workspace.table, select(workspace, partition)
    audited = history.audited(batch and workspace.batch(batch).id)
    profiled = {(entry.audit, entry.key) for entry in audited}
    entered = [] if batch else [entry for entry in history.entered() if (entry.audit, entry.key) in profiled]
    found = {entry.key: entry for entry in (*audited, *entered) if selection.covers(entry.key)}
    if (absent := selection.absent_from(found)) or not found:
        advice = f"wap audit {table} {batch}" if batch else f"wap run {table} SOURCE, or wap adopt {table}"
        raise UsageError(
            f"{f'Batch {batch}' if batch else table} has no profile of {absent[0] if absent else 'any partition'}. "
            f"An audit of its rows makes one: {advice}"
        )
    return [found[key] for key in in_time_order(found)]


def _predecessor(workspace: Workspace, own: Entry) -> Entry:
    at, history = place(own.key), workspace.ledger.history
    profiled = {(entry.audit, entry.key) for entry in history.audited()}
    series = [e for e in history.entered() if place(e.key).series == at.series and (e.audit, e.key) in profiled]
    versions = [entry for entry in series if entry.key == own.key]
    is_in = any(entry.batch == own.batch for entry in versions)
    if not at.moment and is_in:
        versions = versions[: [entry.batch for entry in versions].index(own.batch)]
    if versions and not (at.moment and is_in):
        return versions[-1]
    earlier: dict[PartitionKey, Entry] = {
        e.key: e for e in series if at.moment and (place(e.key).moment or at.moment) < at.moment
    }
    if not earlier:
        raise UsageError(f"Nothing was published before {own.key}. Name two partitions, with --partition twice.")
    return earlier[in_time_order(earlier)[-1]]


def _portrait(workspace: Workspace, entry: Entry) -> Portrait:
    (past,) = workspace.ledger.history.profiles([entry])
    return Portrait(workspace.table, entry.key, entry.batch, past.profile).without(workspace.contract.is_sensitive)
