from collections.abc import Collection
from dataclasses import asdict
from datetime import UTC, datetime

import sqlalchemy as sa

from wap.batch.model import Mode
from wap.batch.partition import PartitionKey
from wap.ledger.database import Records
from wap.ledger.schema import batches, incidents
from wap.publication import Publication
from wap.verdict.audit import Audit
from wap.verdict.incident import Cause, Incident, causes_of


class Incidents(Records):
    def open(self, *, by_batch: bool = False) -> list[Incident]:
        """As they were opened, or as their batches were sent."""
        own = sa.and_(batches.c.table_name == self._table, batches.c.id == incidents.c.batch)
        query = incidents.select().join(batches, own).where(self._is_open())
        return [
            Incident(r.id, self._table, r.batch, r.partition_key, tuple(Cause(**c) for c in r.causes), r.opened_at)
            for r in self._select(query.order_by(batches.c.position if by_batch else incidents.c.id))
        ]

    def ever_held(self, batches_: Collection[str], keys: Collection[PartitionKey]) -> set[str]:
        """Those of the batches that have had an incident on any of the partitions."""
        own = sa.select(incidents.c.batch, incidents.c.partition_key).where(incidents.c.table_name == self._table)
        return {batch for batch, key in self._select(own.where(incidents.c.batch.in_(batches_))) if key in keys}

    def close_open(self, connection: sa.Connection, ids: Collection[int], why: str) -> None:
        still = connection.scalars(sa.select(incidents.c.id).where(self._is_open()))
        self._close(connection, sorted(set(still) & set(ids)), why)

    def close_rechecks(self, connection: sa.Connection, keys: Collection[PartitionKey], but: str, why: str) -> None:
        """Their rows are the table's own, so a later recheck or a rollback answers them."""
        own = sa.and_(batches.c.table_name == self._table, batches.c.id == incidents.c.batch)
        query = sa.select(incidents.c.id, incidents.c.partition_key).join(batches, own).where(self._is_open())
        found = connection.execute(query.where(batches.c.mode == Mode.RECHECK, batches.c.id != but))
        self._close(connection, [id_ for id_, key in found if key in keys], why)

    def follow_audit(
        self,
        connection: sa.Connection,
        audit: Audit,
        to_publish: Collection[PartitionKey],
        decided: Collection[PartitionKey],
    ) -> None:
        """A partition of a batch has one open incident, however often it is audited."""
        ours = sa.select(incidents.c.partition_key, incidents.c.id).where(
            self._is_open(), incidents.c.batch == audit.batch
        )
        open_ids = {row.partition_key: row.id for row in connection.execute(ours)}
        for key, partition in audit.partitions.items():
            if partition.held and key not in decided:
                causes = [asdict(cause) for cause in causes_of(partition.checks)]
                if key in open_ids:
                    connection.execute(incidents.update().where(incidents.c.id == open_ids[key]).values(causes=causes))
                else:
                    self._open(connection, audit.batch, key, causes)
        failing = {key for key, partition in audit.partitions.items() if partition.held}
        passing = [id_ for key, id_ in open_ids.items() if key not in failing and key not in to_publish]
        self._close(connection, passing, "it passed a later audit")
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

    def _is_open(self) -> sa.ColumnElement[bool]:
        return sa.and_(incidents.c.table_name == self._table, incidents.c.closed_at.is_(None))

    def _open(self, connection: sa.Connection, batch: str, key: PartitionKey, causes: list[dict[str, str]]) -> None:
        row = {"table_name": self._table, "batch": batch, "partition_key": key, "causes": causes}
        id_ = connection.scalar(
            sa.insert(incidents).values(**row, opened_at=datetime.now(UTC)).returning(incidents.c.id)
        )
        self._event(connection, "incident_opened", {"incident": id_, "batch": batch, "key": dict(key.parts)})

    def _close(self, connection: sa.Connection, ids: list[int], why: str) -> None:
        if ids:
            closing = incidents.update().where(incidents.c.id == sa.bindparam("incident"))
            rows = [{"incident": id_} for id_ in ids]
            connection.execute(closing.values(closed_at=datetime.now(UTC), closed_because=why), rows)
            self._event(connection, "incident_closed", *({**row, "because": why} for row in rows))
