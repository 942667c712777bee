from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

import sqlalchemy as sa

from wap.batch.partition import PartitionKey, in_order
from wap.ledger.database import Records
from wap.ledger.schema import audits, publications, signals, tables
from wap.publication import Publication, Signal


class Signals(Records):
    def current(self) -> dict[PartitionKey, Signal]:
        query = (
            sa.select(signals, audits.c.terms)
            .join(publications, publications.c.id == signals.c.publication)
            .join(audits, audits.c.id == publications.c.audit)
        )
        found = {
            r.partition_key: Signal(
                r.partition_key,
                r.batch,
                r.version,
                r.rows,
                r.signalled_at,
                r.overridden_by,
                r.publication,
                r.terms,
                r.adopted,
            )
            for r in self._select(query.where(signals.c.table_name == self._table))
        }
        return {key: found[key] for key in in_order(found)}

    def reconciled(self) -> tuple[str | None, int | None]:
        """The Delta table, and its version, that the signals were last checked against."""
        query = sa.select(tables.c.delta_id, tables.c.reconciled_version).where(tables.c.table_name == self._table)
        return next(((id_, version) for id_, version in self._select(query)), (None, None))

    def reconcile(self, withdrawn: Iterable[Signal], delta_id: str, version: int, sequence: int) -> None:
        """`sequence` is the last publication whose signals were checked."""
        with self._database.writing(self._table) as connection:
            for signal in withdrawn:
                # Only if no publication has renewed it meanwhile.
                same = (signals.c.partition_key == signal.key, signals.c.publication == signal.publication)
                if connection.execute(signals.delete().where(signals.c.table_name == self._table, *same)).rowcount:
                    self._event(connection, "signal_withdrawn", {"key": dict(signal.key.parts), "batch": signal.batch})
            later = sa.exists().where(publications.c.table_name == self._table, publications.c.sequence > sequence)
            mark = tables.update().where(tables.c.table_name == self._table, ~later)
            connection.execute(mark.values(delta_id=delta_id, reconciled_version=version))

    def follow_publication(
        self,
        connection: sa.Connection,
        publication: Publication,
        version: int,
        rows: Mapping[PartitionKey, int],
        adopted: bool,
    ) -> None:
        replaced = signals.delete().where(
            signals.c.table_name == self._table, signals.c.partition_key == sa.bindparam("key")
        )
        connection.execute(replaced, [{"key": key} for key in publication.keys])
        shared = {"batch": publication.batch, "publication": publication.id, "version": version}
        by = publication.override and publication.override.by
        stored = {
            **shared,
            "table_name": self._table,
            "overridden_by": by,
            "adopted": adopted,
            "signalled_at": datetime.now(UTC),
        }
        connection.execute(
            sa.insert(signals), [{**stored, "partition_key": k, "rows": rows[k]} for k in publication.keys]
        )
        self._event(
            connection, "signalled", *({**shared, "key": dict(k.parts), "rows": rows[k]} for k in publication.keys)
        )
