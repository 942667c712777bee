"""Finds the `timestamp` partition values that a log has with no zone. Delta gives those the zone of their writer."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from wap.adapters.tables.delta.log import LOG, Action, Listing, of_kind, read_checkpoint, read_commit
from wap.core.errors import Unsupported
from wap.core.location import Location


def lacks_zone(text: str | None) -> bool:
    return bool(text) and datetime.fromisoformat(text or "").tzinfo is None


def in_zone(text: str, zone: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)


def zoneless_values(table: Location, version: int, paths: Collection[str], names: Collection[str]) -> dict[str, Action]:
    """Returns these files' values that have no zone, by path. It reads the log, as delta-rs takes them for UTC."""
    pending, found = set(paths), dict[str, Action]()
    for add in _newest_adds(table, version) if pending else ():
        if add["path"] in pending:
            pending.remove(add["path"])
            logged = dict(add.get("partitionValues") or ())
            if values := {name: logged[name] for name in names if lacks_zone(logged.get(name))}:
                found[add["path"]] = values
            if not pending:
                break
    return found


def zone_unknown(table: Location, values: Mapping[str, str]) -> Unsupported:
    return Unsupported(
        f"The Delta table at {table} has the partition value {next(iter(values.values()))} with no time zone, so its "
        "hour depends on who wrote it. State that writer's zone in the contract, such as writer_timezone: Asia/Tokyo. "
        "For delta-rs it is UTC, and for Spark it is the session's."
    )


def _newest_adds(table: Location, version: int) -> Iterator[Action]:
    start, names = Listing.of(table).checkpoint_for(version)
    for number in range(version, start, -1):
        yield from of_kind(read_commit(table, number) or [], "add")
    files = [table / LOG / name for name in names]
    for file in files:  # grows by the sidecars that a file names
        yield from read_checkpoint(file, "add", ["add.path", "add.partitionValues"])
        sidecars = read_checkpoint(file, "sidecar", ["sidecar.path"])
        files += [table / LOG / "_sidecars" / each["path"].rpartition("/")[2] for each in sidecars]
