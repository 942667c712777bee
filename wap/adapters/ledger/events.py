"""Stores a table's events, and how far each receiver has followed them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.schema import deliveries, events
from wap.core.account import current_account

_DECIDED = "decided"
_CLAIM = timedelta(minutes=1)  # far longer than one sending may take; a killed sender delays the rest by this much
_LOOK_BACK = timedelta(hours=1)  # for a new receiver, so that it gets the events of the call that first meets it


@dataclass(frozen=True)
class Event:
    id: int
    table: str
    kind: str
    at: datetime
    details: Mapping[str, Any]


@dataclass(frozen=True)
class Delivery:
    """One receiver's place among a table's events."""

    receiver: str
    cursor: int
    since: datetime  # what came before is history, from before the receiver was set up
    resting_until: datetime | None
    failure: str | None  # why the last sending failed
    alarms: frozenset[str]  # that it was told of, and that have yet to be cleared


class Events(Records):
    def after(self, cursor: int, kinds: Collection[str], limit: int | None = None) -> list[Event]:
        own = events.select().where(self._ours(events), events.c.kind.in_(kinds), events.c.id > cursor)
        found = self._select(own.order_by(events.c.id).limit(limit))
        return [Event(row.id, self._table, row.kind, row.at, row.details) for row in found]

    def last(self, kinds: Collection[str], count: int = 1) -> list[Event]:
        """Returns the last events of these kinds, oldest first."""
        own = events.select().where(self._ours(events), events.c.kind.in_(kinds))
        found = self._select(own.order_by(events.c.id.desc()).limit(count))
        return [Event(row.id, self._table, row.kind, row.at, row.details) for row in reversed(found)]

    def add(self, kind: str, details: dict[str, Any]) -> None:
        """Appends an event that goes with no change of state."""
        with self._database.writing(self._table) as connection:
            self._event(connection, kind, details)

    def note_account(self, connection: sa.Connection, subjects: Collection[str | int]) -> None:
        """Records the account that decided on these publications or incidents, which are named by their ids."""
        self._event(connection, _DECIDED, {"on": list(subjects), "account": current_account()})

    def accounts(self) -> dict[str | int, str]:
        """Returns the account that decided on each publication or incident, by its id."""
        return {id_: each.details["account"] for each in self.after(0, [_DECIDED]) for id_ in each.details["on"]}


class Deliveries(Records):
    def all(self) -> list[Delivery]:
        rows = self._select(deliveries.select().where(self._ours(deliveries)))
        return [Delivery(r.receiver, r.cursor, r.since, r.resting_until, r.failure, frozenset(r.alarms)) for r in rows]

    def of(self, receiver: str) -> Delivery:
        while not (found := [each for each in self.all() if each.receiver == receiver]):
            with self._database.writing(self._table) as connection:
                if connection.scalar(sa.select(deliveries.c.cursor).where(self._named(receiver))) is None:
                    row = {"receiver": receiver, "cursor": 0, "alarms": [], "since": datetime.now(UTC) - _LOOK_BACK}
                    connection.execute(sa.insert(deliveries).values(table_name=self._table, **row))
        return found[0]

    def claim(self, delivery: Delivery) -> bool:
        """Claims the right to send what follows the cursor. Returns False if another process has it or has moved on."""
        now, own = datetime.now(UTC), deliveries.c
        free = sa.or_(own.claimed_until.is_(None), own.claimed_until < now)
        return self._set(delivery, free, claimed_until=now + _CLAIM)

    def advance(self, delivery: Delivery, cursor: int, alarms: Collection[str]) -> None:
        self._set(delivery, cursor=cursor, alarms=sorted(alarms), claimed_until=None, resting_until=None, failure=None)

    def fail(self, delivery: Delivery, failure: str, rest: timedelta) -> None:
        self._set(delivery, claimed_until=None, resting_until=datetime.now(UTC) + rest, failure=failure)

    def _set(self, delivery: Delivery, *also: sa.ColumnElement[bool], **values: Any) -> bool:
        unmoved = deliveries.update().where(self._named(delivery.receiver), deliveries.c.cursor == delivery.cursor)
        with self._database.writing(self._table) as connection:
            return connection.execute(unmoved.where(*also).values(**values)).rowcount == 1

    def _named(self, receiver: str) -> sa.ColumnElement[bool]:
        return sa.and_(self._ours(deliveries), deliveries.c.receiver == receiver)
