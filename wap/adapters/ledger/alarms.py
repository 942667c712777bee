"""Raises and clears alarms. One stands for all of a batch's open incidents, or for deadlines missed in a row."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.schema import incidents

ALARM_RAISED, ALARM_CLEARED = "alarm_raised", "alarm_cleared"
HELD_UP = "held_up"  # by an incident upstream, whose alarm stands for these too


class Alarms:
    """A table's alarms before its incidents change, to tell afterwards which ones were raised or cleared."""

    def __init__(self, connection: sa.Connection, table: str, event: Callable[..., None]) -> None:
        self._connection, self._table, self._event = connection, table, event
        self._before = self._open_alarms()

    def raise_new(self) -> None:
        new = (details for alarm, details in self._open_alarms().items() if alarm not in self._before)
        self._event(self._connection, ALARM_RAISED, *new)

    def clear_ended(self, why: str) -> None:
        still = self._open_alarms()
        ended = ({**details, "because": why} for alarm, details in self._before.items() if alarm not in still)
        self._event(self._connection, ALARM_CLEARED, *ended)

    def _open_alarms(self) -> dict[str, dict[str, Any]]:
        """Returns the open alarms, each with the details for its events."""
        own = incidents.c
        ends = sa.func.min(own.id).label("first"), sa.func.max(own.id).label("last")
        is_open = (own.table_name == self._table, own.closed_at.is_(None), own.part_of.is_(None))
        query = sa.select(own.alarm, own.batch, *ends).where(*is_open).group_by(own.alarm, own.batch)
        return {row.alarm: row._asdict() for row in self._connection.execute(query.order_by("first"))}
