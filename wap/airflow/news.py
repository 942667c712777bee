"""Finds the partitions that have yet to be announced."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

import wap

if TYPE_CHECKING:
    from wap.core.model.partition import PartitionKey
    from wap.core.model.publication import SignalChange

MAX_EVENTS = 100  # Airflow records a task's events in one request, which by default must end within five seconds


@dataclass(frozen=True)
class Mark:
    """The last change that was announced. Its time tells it from another ledger's with the same cursor."""

    cursor: int = 0
    at: datetime | None = None

    def to_json(self) -> dict[str, Any]:
        return {"cursor": self.cursor, "at": self.at and self.at.isoformat()}

    @classmethod
    def from_json(cls, fields: Any) -> Self:
        return cls(fields["cursor"], fields["at"] and datetime.fromisoformat(fields["at"]))


@dataclass(frozen=True)
class News:
    """What has happened to a table's signals since a mark."""

    signals: list["SignalChange"]  # to announce, oldest first
    withdrawal: int  # the cursor of the last one, or 0


def news(table: "wap.Table", mark: Mark, *, complete: bool = False) -> News:
    """Returns the changes since the mark. Only a partition's last counts, so a withdrawn signal is not announced."""
    changes = _changes_since(table, mark)
    withdrawal = max((change.cursor for change in changes if change.withdrawn), default=0)
    return News(_safe(changes, complete)[:MAX_EVENTS], withdrawal)


def settled(table: "wap.Table", mark: Mark, *, complete: bool = False) -> set["PartitionKey"]:
    """Returns the partitions that have a signal, and no change after the mark that is still to be announced."""
    safe = {change.key for change in _safe(table.changes(), complete)}
    return safe - {change.key for change in _changes_since(table, mark)}


def _safe(changes: list["SignalChange"], complete: bool) -> list["SignalChange"]:
    last = {change.key: change for change in changes}
    safe = [change for change in last.values() if not change.withdrawn and (change.complete or not complete)]
    return sorted(safe, key=lambda change: change.cursor)


def _changes_since(table: "wap.Table", mark: Mark) -> list["SignalChange"]:
    if mark.cursor:
        with suppress(wap.UsageError):  # the cursor is ahead; any other cause is met again below
            changes = table.changes(mark.cursor - 1)
            if changes and Mark(changes[0].cursor, changes[0].at) == mark:
                return changes[1:]
    # It is the first time, or the ledger was restored or made anew.
    return [change for change in table.changes() if mark.at is None or change.at > mark.at]
