"""Foresees what a decision would do to the tables that depend on its partitions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.preview import DownstreamEffect
from wap.core.model.publication import Change, PartitionVersion
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies, corresponds
from wap.gate.state.staleness import Staleness

Coming = Mapping[str, Sequence[PartitionVersion]]  # by table


def coming_versions(mode: Mode, batch: str, changes: Mapping[PartitionKey, Change]) -> list[PartitionVersion]:
    """Returns the versions that a publication would leave, with as much as it takes to tell what they make stale."""
    now = datetime.now(UTC)
    return [
        PartitionVersion(key, "coming", mode, batch, batch, "", "", change, 0, None, now, True, 0, 0, None, None)
        for key, change in changes.items()
    ]


def downstream_effects(ctx: TableContext, coming: Coming, closing: Collection[int]) -> tuple[DownstreamEffect, ...]:
    """Returns an effect for each table downstream, even one where nothing changes."""
    dependencies = Dependencies(ctx, ever=True)
    following, found = ctx.ledger.incidents.following(closing), []
    for name in dict.fromkeys(name for table in coming or [ctx.name] for name in dependencies.downstream(table)):
        if name not in coming:
            above = {table: coming[table] for table in dependencies.sources(name) if table in coming}
            waiting = tuple(each.id for each in following if each.table == name)
            found.append(DownstreamEffect(name, *_signals_affected(ctx.other(name), above), waiting))
    return tuple(found)


def consumers_of(ctx: TableContext, tables: Iterable[str]) -> tuple[str, ...]:
    found: list[str] = []
    for table in tables:
        with suppress(UsageError):  # a broken contract is reported when its own table is used
            found += ctx.other(table).contract.consumers
    return tuple(dict.fromkeys(found))


def _signals_affected(ctx: TableContext, above: Coming) -> tuple[tuple[PartitionKey, ...], tuple[PartitionKey, ...]]:
    """Returns the partitions that would lose their signals, and those that would only lack the new rows."""
    if not above:
        return (), ()
    staleness, signals = Staleness(ctx), ctx.ledger.signals.current()
    for table, versions in above.items():
        staleness.suppose(table, versions)
    past = ctx.ledger.versions.of(None, ctx.ledger.signals.marks().table_id)
    stale = {key: staleness.of_rows(ctx.name, PartitionHistory.of(past.get(key, [])).versions) for key in signals}
    losing = tuple(key for key, why in stale.items() if why and why.table in above)
    new = [each.key for versions in above.values() for each in versions if each.mode is not Mode.ROLLBACK]
    kept = (key for key, why in stale.items() if not why)
    return losing, tuple(key for key in kept if any(corresponds(key, each) is not False for each in new))
