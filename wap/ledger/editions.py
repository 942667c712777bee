from collections import defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from wap.batch.model import Mode
from wap.batch.partition import PartitionKey
from wap.ledger.database import Records, of_keys
from wap.ledger.schema import audits, batches, publications, published_partitions, verdicts
from wap.publication import Change, Edition, State
from wap.verdict.report import Verdict

Histories = dict[PartitionKey, list[Edition]]


class Editions(Records):
    """What each finished publication made of each of its partitions."""

    def of(self, keys: Collection[PartitionKey] | None, delta_id: str | None = None) -> Histories:
        with self._database.reading() as connection:
            return self.read(connection, keys, delta_id)

    def read(self, connection: sa.Connection, keys: Collection[PartitionKey] | None, delta_id: str | None) -> Histories:
        """Oldest first. `delta_id` leaves out those of a table that has since been dropped."""
        own, p = published_partitions, publications
        query = (
            sa.select(
                own,
                *(p.c[name] for name in ("mode", "batch", "audit", "version", "ended_at", "reason", "signalled")),
                *(p.c.overridden_by, p.c.rolled_back_by, p.c.position.label("position_then")),
                *(
                    batches.c.identity,
                    batches.c.position,
                    batches.c.repairs,
                    audits.c.terms,
                    verdicts.c.verdict,
                    verdicts.c.quarantined,
                ),
            )
            .join_from(own, p, p.c.id == own.c.publication)
            .outerjoin(batches, sa.and_(batches.c.table_name == p.c.table_name, batches.c.id == p.c.batch))
            .outerjoin(audits, audits.c.id == p.c.audit)
            .outerjoin(
                verdicts, sa.and_(verdicts.c.audit == p.c.audit, verdicts.c.partition_key == own.c.partition_key)
            )
            .where(p.c.table_name == self._table, p.c.state == State.DONE)
            .order_by(p.c.sequence)
        )
        if delta_id:
            query = query.where(sa.func.coalesce(p.c.delta_id, delta_id) == delta_id)
        found: Histories = defaultdict(list)
        for some in of_keys(own.c.partition_key, keys):
            for row in connection.execute(query.where(some)):
                found[row.partition_key].append(_edition(row))
        return dict(found)


def change_of(row: sa.Row[Any]) -> Change:
    return Change(row.rows, row.complete, row.unvouched, row.restores)


def _edition(row: sa.Row[Any]) -> Edition:
    decided_by = row.overridden_by if row.verdict == Verdict.FAIL else row.rolled_back_by
    return Edition(
        key=row.partition_key,
        publication=row.publication,
        mode=Mode(row.mode),
        batch=row.batch,
        identity=row.identity or row.batch,
        audit=row.audit,
        terms=row.terms or "",
        change=change_of(row),
        quarantined=row.quarantined or 0,
        version=row.version,
        at=row.ended_at,
        signalled=row.signalled,
        position=row.position or 0,
        position_then=row.position_then or row.position or 0,
        decided_by=decided_by,
        reason=row.reason if decided_by or row.mode == Mode.ROLLBACK else None,
        repairs=row.repairs,
    )
