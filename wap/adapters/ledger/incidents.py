"""Stores incidents, and opens and closes them as audits, publications and rollbacks happen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.alarms import HELD_UP, Alarms
from wap.adapters.ledger.database import Records, among
from wap.adapters.ledger.events import Events
from wap.adapters.ledger.schema import batches, events, incidents, tables
from wap.core.account import current_account
from wap.core.model.audit import Audit
from wap.core.model.batch import Mode
from wap.core.model.incident import (
    DISCARDED,
    DISMISSED,
    NO_BATCH,
    Cause,
    Diagnosis,
    Feedback,
    Incident,
    MissingData,
    causes_of,
)
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Publication

_RECENT = 1000  # incidents, the last of a table, that are learnt from
IS_GIVEN_UP = sa.or_(*(incidents.c.closed_because.contains(words) for words in (DISCARDED, DISMISSED)))


@dataclass(frozen=True)
class Watched:
    """The last deadline and the last failed call that were looked into, and the table's last event."""

    deadline: datetime | None = None
    failure: int | None = None
    last_event: int | None = None


class Incidents(Records):
    def open(self) -> list[Incident]:
        """Returns the open incidents, oldest first."""
        return self._find(self._is_open())

    def held(self) -> list[Incident]:
        """Returns the open incidents that have a batch, in the order in which their batches were sent."""
        query = self._open_with_batches(incidents)
        return list(map(incident_from, self._select(query.order_by(batches.c.position, incidents.c.id))))

    def between(self, first: int, last: int) -> list[Incident]:
        """Returns the incidents with ids from `first` to `last`, open or not."""
        return self._find(self._ours(incidents), incidents.c.id.between(first, last))

    def ever_held(self, keys: Collection[PartitionKey]) -> set[tuple[str, PartitionKey]]:
        """Returns each batch that has had an incident on one of the partitions, with that partition."""
        own = sa.select(incidents.c.batch, incidents.c.partition_key).where(self._ours(incidents))
        found = (row for some in among(incidents.c.partition_key, keys) for row in self._select(own.where(some)))
        return {(batch, key) for batch, key in found}

    def last_held(self) -> dict[PartitionKey, datetime]:
        """Returns when each partition that was ever held was last held."""
        own = sa.select(incidents.c.partition_key, incidents.c.opened_at).where(self._ours(incidents))
        return dict(self._select(own.where(incidents.c.batch != NO_BATCH).order_by(incidents.c.id)))

    def get(self, id_: int) -> Incident | None:
        """Returns the incident with this id, whichever table it belongs to."""
        return next(iter(self._find(incidents.c.id == id_)), None) if 0 < id_ < 2**31 else None

    def recent(self) -> list[Incident]:
        """Returns the latest incidents, open or not, oldest first."""
        return self._find(self._ours(incidents), last=_RECENT)

    def given_up(self) -> list[Incident]:
        """Returns the incidents that a person discarded or dismissed."""
        return self._find(self._ours(incidents), IS_GIVEN_UP)

    def with_feedback(self) -> list[Incident]:
        return self._find(self._ours(incidents), incidents.c.feedback.is_not(None), last=_RECENT)

    def following(self, ids: Collection[int]) -> list[Incident]:
        """Returns the open incidents, of any table, that are part of these."""
        found = self._find(incidents.c.part_of.is_not(None), incidents.c.closed_at.is_(None))
        return [each for each in found if each.part_of in ids]

    def give_feedback(self, id_: int, feedback: Feedback) -> None:
        with self._database.writing(self._table) as connection:
            connection.execute(incidents.update().where(incidents.c.id == id_).values(feedback=vars(feedback)))
            self._event(connection, "feedback_given", {"incident": id_, **vars(feedback), "account": current_account()})

    def set_causes(self, batch: str, key: PartitionKey, diagnosis: Diagnosis) -> None:
        named = (self._ours(incidents), incidents.c.batch == batch, incidents.c.partition_key == key)
        still_open = incidents.update().where(*named, incidents.c.closed_at.is_(None))
        with self._database.writing(self._table) as connection:
            connection.execute(still_open.values(causes=_columns(diagnosis)["causes"]))

    def watched(self) -> Watched:
        marks = sa.select(tables.c.watched_until, tables.c.failures_seen, self._last_event().scalar_subquery())
        return next((Watched(*row) for row in self._select(marks.where(self._ours(tables)))), Watched())

    def open_awaited(self, found: Sequence[tuple[MissingData, Diagnosis]], watched: Watched) -> bool:
        """Opens incidents for missing data, unless an event since `watched` may have brought it: then returns False."""
        with self._database.writing(self._table) as connection:
            if connection.scalar(self._last_event()) != watched.last_event:
                return False
            marks = {"watched_until": watched.deadline, "failures_seen": watched.failure}
            connection.execute(tables.update().where(self._ours(tables)).values(marks))
            known, rows = list(self._awaited(connection).values()), []
            for awaited, diagnosis in found:
                if not any(map(awaited.repeats, known)):
                    known.append(awaited)
                    rows.append({"partition_key": awaited.key, "awaited": awaited.to_json(), **_columns(diagnosis)})
            self._open(connection, NO_BATCH, rows)
        return True

    def open_stale(self, connection: sa.Connection, causes: Mapping[PartitionKey, Cause]) -> None:
        """Opens an incident for each partition that awaits being built again, unless it has one."""
        known = {each.key for each in self._awaited(connection).values() if each.stale}
        awaited = MissingData(PartitionKey(), datetime.now(UTC), stale=True).to_json()
        new = {key: _columns(Diagnosis((cause,))) for key, cause in causes.items() if key not in known}
        self._open(connection, NO_BATCH, [{"partition_key": key, "awaited": awaited, **new[key]} for key in new])

    def open_lost(self, connection: sa.Connection, keys: Collection[PartitionKey], lost: Publication, why: str) -> None:
        """Opens an incident for each partition that a lost commit has left without its signal."""
        call = {"call": "publish", "batch": lost.batch, "paths": [], "options": {}} if lost.batch else None
        cause = Cause("infrastructure", None, f"{why}, so the partition must be published again", (), 1)
        now, columns = datetime.now(UTC), _columns(Diagnosis((cause,)))
        added = lost.mode in (Mode.APPEND, Mode.MERGE)
        awaited = (
            MissingData(k, now, call=call, lost=added) if k in lost.changes else MissingData(k, now) for k in keys
        )
        self._open(connection, NO_BATCH, [{"partition_key": a.key, "awaited": a.to_json(), **columns} for a in awaited])

    def stand_alone(self, ids: Collection[int]) -> None:
        """Gives an alarm of their own to incidents that have outlasted the one that they were part of."""
        with self._database.writing(self._table) as connection:
            alarms = Alarms(connection, self._table, self._event)
            named = incidents.update().where(self._is_open(), incidents.c.id == sa.bindparam("incident"))
            connection.execute(named.values(part_of=None), [{"incident": id_} for id_ in ids])
            alarms.raise_new()

    def reopen(self, connection: sa.Connection, ids: Collection[int]) -> None:
        """Reopens each as a new incident, so that no approval carries over."""
        rows = [connection.execute(incidents.select().where(incidents.c.id == id_)).one() for id_ in sorted(ids)]
        for batch in dict.fromkeys(row.batch for row in rows if row.batch):
            again = [{"partition_key": row.partition_key, "causes": row.causes} for row in rows if row.batch == batch]
            self._open(connection, batch, again)

    def close(self, ids: Collection[int], why: str) -> None:
        with self._database.writing(self._table) as connection:
            self.close_open(connection, ids, why)

    def dismiss(self, ids: Collection[int], why: str) -> None:
        with self._database.writing(self._table) as connection:
            self.give_up(connection, ids, why)

    def give_up(self, connection: sa.Connection, ids: Collection[int], why: str) -> None:
        """Closes incidents on a person's decision."""
        self.close_open(connection, ids, why)
        Events(self._database, self._table).note_account(connection, ids)

    def close_open(self, connection: sa.Connection, ids: Collection[int], why: str) -> None:
        still = connection.scalars(sa.select(incidents.c.id).where(self._is_open()))
        self._close(connection, sorted(set(still) & set(ids)), why)

    def close_rechecks(self, connection: sa.Connection, keys: Collection[PartitionKey], but: str, why: str) -> None:
        """Closes the incidents of rechecks and of stale rows, which a later recheck or a rollback answers."""
        query = self._open_with_batches(incidents.c.id, incidents.c.partition_key)
        found = connection.execute(query.where(batches.c.mode == Mode.RECHECK, batches.c.id != but))
        stale = [(id_, each.key) for id_, each in self._awaited(connection).items() if each.stale]
        self._close(connection, [id_ for id_, key in (*found, *stale) if key in keys], why)

    def close_late(self, connection: sa.Connection, arrived: Collection[PartitionKey], batch: str, why: str) -> None:
        if not (awaited := self._awaited(connection)):
            return
        own = sa.select(batches.c.provenance, batches.c.mode).where(self._ours(batches))
        provenance, mode = connection.execute(own.where(batches.c.id == batch)).first() or (None, None)
        paths = (provenance or {}).get("paths", ())
        answered = [
            id_
            for id_, each in awaited.items()
            if (each.key in arrived if each.stale else any(each.is_met_by(key, paths) for key in arrived))
            if not (each.lost and each.call) or each.call["batch"] == batch or mode == Mode.REPLACE
        ]
        self._close(connection, answered, why)

    def follow_audit(
        self,
        connection: sa.Connection,
        audit: Audit,
        to_publish: Collection[PartitionKey],
        decided: Collection[PartitionKey],
        diagnosed: Mapping[PartitionKey, Diagnosis],
    ) -> None:
        """Opens, updates and closes incidents after an audit. A batch's partition never has two open ones."""
        own = incidents.c
        ours = sa.select(own.partition_key, own.id).where(self._is_open(), own.batch == audit.batch)
        open_ids = {row.partition_key: row.id for row in connection.execute(ours)}
        failing = {key: partition for key, partition in audit.partitions.items() if partition.held}
        new = []
        for key in (key for key in failing if key not in decided):
            columns = _columns(diagnosed.get(key) or Diagnosis(causes_of(failing[key].checks)))
            if key in open_ids:
                named = incidents.update().where(incidents.c.id == open_ids[key])
                connection.execute(named.values(causes=columns["causes"]))
            else:
                new.append({"partition_key": key, **columns})
        self._open(connection, audit.batch, new)
        awaited = audit.partitions.keys() & to_publish
        passing = [id_ for key, id_ in open_ids.items() if key not in failing and key not in awaited]
        self._close(connection, passing, "it passed a later audit")
        self.close_late(connection, failing, audit.batch, f"it came in batch {audit.batch}, and is held")
        if audit.mode is Mode.RECHECK:
            self.close_rechecks(connection, audit.partitions, audit.batch, "the partition was audited again")

    def follow_publication(self, connection: sa.Connection, publication: Publication, why: str) -> None:
        """Closes the incidents of the batch, and older ones that it answers. An append answers only rechecks."""
        named = (self._ours(batches), batches.c.id == publication.batch)
        older = batches.c.position < connection.scalar(sa.select(batches.c.position).where(*named))
        if publication.mode.adds:
            older &= batches.c.mode == Mode.RECHECK
        query = self._open_with_batches(incidents.c.id, incidents.c.partition_key)
        answered = connection.execute(query.where(sa.or_(batches.c.id == publication.batch, older)))
        self._close(connection, [row.id for row in answered if row.partition_key in publication.changes], why)
        self.close_late(connection, publication.changes, publication.batch, why)
        if unvouched := {key for key, change in publication.changes.items() if change.unvouched}:
            self.close_rechecks(connection, unvouched, "", why)  # a retried merge keeps its old position

    def _is_open(self) -> sa.ColumnElement[bool]:
        return sa.and_(self._ours(incidents), incidents.c.closed_at.is_(None))

    def _open_with_batches(self, *selected: Any) -> sa.Select[Any]:
        its_batch = sa.and_(self._ours(batches), batches.c.id == incidents.c.batch)
        return sa.select(*selected).join(batches, its_batch).where(self._is_open())

    def _find(self, *conditions: sa.ColumnElement[bool], last: int | None = None) -> list[Incident]:
        newest_first = incidents.select().where(*conditions).order_by(incidents.c.id.desc()).limit(last)
        return list(map(incident_from, reversed(self._select(newest_first))))

    def _last_event(self) -> sa.Select[Any]:
        return sa.select(sa.func.max(events.c.id)).where(self._ours(events))

    def _awaited(self, connection: sa.Connection) -> dict[int, MissingData]:
        late = connection.execute(incidents.select().where(self._is_open(), incidents.c.batch == NO_BATCH))
        return {row.id: MissingData.from_json(row.partition_key, row.awaited) for row in late}

    def _late_alarm(self, connection: sa.Connection) -> str:
        """Returns the alarm for late data. Deadlines that are missed with no publication between them share one."""
        published = self._last_event().where(events.c.kind == "batch_published")
        return f"late-{connection.scalar(published) or 0}"

    def _open(self, connection: sa.Connection, batch: str, rows: Sequence[dict[str, Any]]) -> None:
        if not rows:
            return
        alarms = Alarms(connection, self._table, self._event)
        insert = sa.insert(incidents).values(table_name=self._table, batch=batch, opened_at=datetime.now(UTC))
        insert = insert.values(alarm=batch or self._late_alarm(connection))
        ids = [connection.scalar(insert.values(**row).returning(incidents.c.id)) for row in rows]
        keys = (dict(row["partition_key"].parts) for row in rows)
        opened = ({"incident": id_, "batch": batch, "key": key} for id_, key in zip(ids, keys, strict=True))
        self._event(connection, "incident_opened", *opened)
        alarms.raise_new()
        if all(row.get("part_of") for row in rows):
            self._event(connection, HELD_UP, {"batch": batch, "first": ids[0], "last": ids[-1]})

    def _close(self, connection: sa.Connection, ids: list[int], why: str) -> None:
        if not ids:
            return
        alarms = Alarms(connection, self._table, self._event)
        closing = incidents.update().where(incidents.c.id == sa.bindparam("incident"))
        rows = [{"incident": id_} for id_ in ids]
        connection.execute(closing.values(closed_at=datetime.now(UTC), closed_because=why), rows)
        self._event(connection, "incident_closed", *({**row, "because": why} for row in rows))
        alarms.clear_ended(why)


def _columns(diagnosis: Diagnosis) -> dict[str, Any]:
    return {"causes": [cause.to_json() for cause in diagnosis.causes], "part_of": diagnosis.part_of}


def incident_from(row: sa.Row[Any]) -> Incident:
    causes, feedback = tuple(map(Cause.from_json, row.causes)), row.feedback and Feedback.from_json(row.feedback)
    course = (row.opened_at, row.closed_at, row.closed_because, row.part_of, feedback, row.awaited, row.alarm)
    return Incident(row.id, row.table_name, row.batch, row.partition_key, causes, *course)
