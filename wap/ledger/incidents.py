from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from wap.batch.model import Mode
from wap.batch.partition import PartitionKey
from wap.ledger.database import Records
from wap.ledger.schema import batches, events, incidents, tables
from wap.publication import Publication
from wap.publication.lateness import Awaited
from wap.verdict.audit import Audit
from wap.verdict.incident import NO_BATCH, Cause, Incident, causes_of

# An alarm stands for all of a batch's open incidents, or for all that is late.
ALARM_RAISED, ALARM_CLEARED = "alarm_raised", "alarm_cleared"


class Incidents(Records):
    def open(self) -> list[Incident]:
        """As they were opened."""
        return self._find(self._is_open())

    def held(self) -> list[Incident]:
        """The open ones that have a batch, as their batches were sent."""
        own = sa.and_(batches.c.table_name == self._table, batches.c.id == incidents.c.batch)
        query = incidents.select().join(batches, own).where(self._is_open())
        return list(map(incident_from, self._select(query.order_by(batches.c.position, incidents.c.id))))

    def between(self, first: int, last: int) -> list[Incident]:
        """By id, open or not."""
        return self._find(sa.and_(incidents.c.table_name == self._table, incidents.c.id.between(first, last)))

    def ever_held(self, batches_: Collection[str], keys: Collection[PartitionKey]) -> set[str]:
        """Those of the batches that have had an incident on any of the partitions."""
        own = sa.select(incidents.c.batch, incidents.c.partition_key).where(incidents.c.table_name == self._table)
        return {batch for batch, key in self._select(own.where(incidents.c.batch.in_(batches_))) if key in keys}

    def last_held(self) -> dict[PartitionKey, datetime]:
        """When each partition was, of those that ever were."""
        own = sa.select(incidents.c.partition_key, incidents.c.opened_at).where(incidents.c.table_name == self._table)
        return dict(self._select(own.where(incidents.c.batch != NO_BATCH).order_by(incidents.c.id)))

    def watched(self) -> tuple[datetime | None, int | None]:
        """The last deadline that was looked into, and the table's last event."""
        own = sa.select(tables.c.watched_until, self._last_event().scalar_subquery())
        return next(map(tuple, self._select(own.where(tables.c.table_name == self._table))), (None, None))

    def open_late(self, late: Sequence[Awaited], deadline: datetime, last_event: int | None) -> bool:
        """False where something has happened since `last_event`, as it may be what was awaited."""
        with self._database.writing(self._table) as connection:
            if connection.scalar(self._last_event()) != last_event:
                return False
            connection.execute(tables.update().where(tables.c.table_name == self._table).values(watched_until=deadline))
            known = self._awaited(connection).values()
            new = [each for each in late if not any(each.repeats(other) for other in known)]
            rows = [{"partition_key": e.key, "causes": [e.cause.to_json()], "awaited": e.to_json()} for e in new]
            self._open(connection, NO_BATCH, rows, raising=not known)
        return True

    def close(self, ids: Collection[int], why: str) -> None:
        with self._database.writing(self._table) as connection:
            self.close_open(connection, ids, why)

    def close_open(self, connection: sa.Connection, ids: Collection[int], why: str) -> None:
        still = connection.scalars(sa.select(incidents.c.id).where(self._is_open()))
        self._close(connection, sorted(set(still) & set(ids)), why)

    def close_rechecks(self, connection: sa.Connection, keys: Collection[PartitionKey], but: str, why: str) -> None:
        """Their rows are the table's own, so a later recheck or a rollback answers them."""
        own = sa.and_(batches.c.table_name == self._table, batches.c.id == incidents.c.batch)
        query = sa.select(incidents.c.id, incidents.c.partition_key).join(batches, own).where(self._is_open())
        found = connection.execute(query.where(batches.c.mode == Mode.RECHECK, batches.c.id != but))
        self._close(connection, [id_ for id_, key in found if key in keys], why)

    def close_late(self, connection: sa.Connection, arrived: Collection[PartitionKey], why: str) -> None:
        answered = [id_ for id_, each in self._awaited(connection).items() if any(map(each.is_met_by, arrived))]
        self._close(connection, answered, why)

    def follow_audit(
        self,
        connection: sa.Connection,
        audit: Audit,
        to_publish: Collection[PartitionKey],
        decided: Collection[PartitionKey],
        diagnosed: Mapping[PartitionKey, Sequence[Cause]],
    ) -> None:
        """A partition of a batch has one open incident, however often it is audited."""
        ours = sa.select(incidents.c.partition_key, incidents.c.id).where(
            self._is_open(), incidents.c.batch == audit.batch
        )
        open_ids = {row.partition_key: row.id for row in connection.execute(ours)}
        failing = {key: partition for key, partition in audit.partitions.items() if partition.held}
        new = []
        for key in (key for key in failing if key not in decided):
            causes = [cause.to_json() for cause in diagnosed.get(key) or causes_of(failing[key].checks)]
            if key in open_ids:
                connection.execute(incidents.update().where(incidents.c.id == open_ids[key]).values(causes=causes))
            else:
                new.append({"partition_key": key, "causes": causes})
        self._open(connection, audit.batch, new, raising=not open_ids)
        passing = [id_ for key, id_ in open_ids.items() if key not in failing and key not in to_publish]
        self._close(connection, passing, "it passed a later audit")
        self.close_late(connection, failing, f"it came in batch {audit.batch}, and is held")
        if audit.mode is Mode.RECHECK:
            self.close_rechecks(connection, audit.partitions, audit.batch, "the partition was audited again")

    def follow_publication(self, connection: sa.Connection, publication: Publication, why: str) -> None:
        """Closes its own batch's, and older ones that it answers. Rows that were to be added are still missing."""
        of_table = batches.c.table_name == self._table
        position = connection.scalar(sa.select(batches.c.position).where(of_table, batches.c.id == publication.batch))
        older = sa.and_(batches.c.position < position, batches.c.mode == Mode.RECHECK)
        if not publication.mode.adds:
            older = batches.c.position < position
        answered = (
            sa.select(incidents.c.id, incidents.c.partition_key)
            .join(batches, sa.and_(of_table, batches.c.id == incidents.c.batch))
            .where(self._is_open(), sa.or_(batches.c.id == publication.batch, older))
        )
        self._close(connection, [id_ for id_, key in connection.execute(answered) if key in publication.changes], why)
        self.close_late(connection, publication.changes, why)

    def _is_open(self) -> sa.ColumnElement[bool]:
        return sa.and_(incidents.c.table_name == self._table, incidents.c.closed_at.is_(None))

    def _find(self, condition: sa.ColumnElement[bool]) -> list[Incident]:
        return list(map(incident_from, self._select(incidents.select().where(condition).order_by(incidents.c.id))))

    def _last_event(self) -> sa.Select[Any]:
        return sa.select(sa.func.max(events.c.id)).where(events.c.table_name == self._table)

    def _awaited(self, connection: sa.Connection) -> dict[int, Awaited]:
        late = connection.execute(incidents.select().where(self._is_open(), incidents.c.batch == NO_BATCH))
        return {row.id: Awaited.from_json(row.partition_key, row.awaited) for row in late}

    def _open(self, connection: sa.Connection, batch: str, rows: Sequence[dict[str, Any]], *, raising: bool) -> None:
        insert = sa.insert(incidents).values(table_name=self._table, batch=batch, opened_at=datetime.now(UTC))
        ids = [connection.scalar(insert.values(**row).returning(incidents.c.id)) for row in rows]
        told = (
            {"incident": id_, "batch": batch, "key": dict(row["partition_key"].parts)}
            for id_, row in zip(ids, rows, strict=True)
        )
        self._event(connection, "incident_opened", *told)
        if ids and raising:
            self._event(connection, ALARM_RAISED, {"batch": batch, "first": ids[0], "last": ids[-1]})

    def _close(self, connection: sa.Connection, ids: list[int], why: str) -> None:
        if not ids:
            return
        alarms = sa.select(incidents.c.batch).where(self._is_open()).distinct()
        before = set(connection.scalars(alarms))
        closing = incidents.update().where(incidents.c.id == sa.bindparam("incident"))
        rows = [{"incident": id_} for id_ in ids]
        connection.execute(closing.values(closed_at=datetime.now(UTC), closed_because=why), rows)
        self._event(connection, "incident_closed", *({**row, "because": why} for row in rows))
        cleared = sorted(before - set(connection.scalars(alarms)))
        self._event(connection, ALARM_CLEARED, *({"batch": batch, "because": why} for batch in cleared))


def incident_from(row: sa.Row[Any]) -> Incident:
    causes = tuple(map(Cause.from_json, row.causes))
    return Incident(row.id, row.table_name, row.batch, row.partition_key, causes, row.opened_at, row.closed_at)
