"""Records a person's decisions on what counts as normal: exclusions from the anomaly history, and mutes."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, time

from wap.adapters.ledger import Ledger
from wap.core.contract.durations import parse_duration
from wap.core.errors import UsageError, did_you_mean
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.timeline import place
from wap.core.model.words import clock
from wap.core.profile.mutes import Mute
from wap.core.sql.types import find_field
from wap.gate.arguments import parse_time, require_named, select
from wap.gate.context import TableContext

_LONGEST_MUTE_DAYS = 366  # longer is a setting, and belongs in the contract


def set_excluded(
    ctx: TableContext, partition: Mapping[str, object] | None, *, excluded: bool, by: str, reason: str
) -> list[PartitionKey]:
    """Excludes partitions from the anomaly history or includes them, and returns them. A later batch counts again."""
    require_named(by, reason, "A change to the anomaly history")
    entered = ctx.ledger.history.entered()
    selection = select(ctx, partition)
    if ctx.contract.partition_by and not selection.allowed:
        raise UsageError(f"Name the partition, with --partition {ctx.contract.partition_by[0]}=VALUE.")
    latest = {entry.key: entry for entry in entered if selection.covers(entry.key)}
    if (absent := selection.absent_from(latest)) or not latest:
        named = absent[0] if absent else "its rows"
        raise UsageError(f"{ctx.name} has never published {named}. See: wap signals {ctx.name}")
    # An earlier version of a day would otherwise take its place.
    earlier = [e for e in entered if excluded and e.key in latest and place(e.key).moment]
    ctx.ledger.history.set_excluded({*earlier, *latest.values()}, excluded, by, reason)
    return in_order(latest)


def mute(ctx: TableContext, column: str | None, stated: datetime | str, by: str, reason: str) -> None:
    require_named(by, reason, "A mute")
    until, now = _mute_end(stated), datetime.now(UTC)
    if until <= now:
        raise UsageError(f"{clock(until)} has passed, so nothing would be muted. Give a later time.")
    if (until - now).days >= _LONGEST_MUTE_DAYS:
        raise UsageError("A mute lasts a year at most. For good, set the column's sensitivity to off in the contract.")
    ctx.ledger.mutes.replace(Mute(column and _known_column(ctx, column), until, by, reason))


def unmute(ledger: Ledger, column: str | None, by: str) -> None:
    require_named(by, "lifted", "Lifting a mute")
    for each in ledger.mutes.in_force():
        if (each.column or "").lower() == (column or "").lower():
            return ledger.mutes.replace(Mute(each.column, datetime.now(UTC), by, "lifted"))
    raise UsageError(f"{ledger.table} has no mute on {column or 'the whole table'}. See: wap mutes {ledger.table}")


def _mute_end(stated: datetime | str) -> datetime:
    with suppress(ValueError):
        return datetime.now(UTC) + parse_duration(str(stated).lower())
    return parse_time(stated, time(), ", or as a span such as 12h or 7d").replace(tzinfo=UTC)


def _known_column(ctx: TableContext, column: str) -> str:
    """Returns the column's name as the table spells it. Before there is any data, any name is accepted."""
    if not (schema := ctx.known_schema()):
        return column
    if (field := find_field(schema, column)) is None:
        advice = did_you_mean(column, schema.names) or " Check the name."
        raise UsageError(f"{ctx.name} has no column {column}.{advice}")
    return str(field.name)
