from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from wap.batch.partition import PartitionKey, in_order
from wap.ledger.database import Records
from wap.ledger.history import mark_excluded
from wap.ledger.incidents import Incidents
from wap.ledger.schema import batches, publications, published_partitions, tables, verdicts
from wap.ledger.signals import Signals
from wap.publication import Override, Publication, State


class Publications(Records):
    def last(self) -> tuple[int, Publication | None]:
        """The last sequence number taken, and its publication if that is unfinished."""
        for row in self._select(self._last()):
            return row.sequence, self._publication(row) if row.state == State.INTENDED else None
        return 0, None

    def intend(self, publication: Publication, after: int) -> bool:
        """False where the last sequence number is no longer `after`: what was decided on may have changed."""
        with self._database.writing(self._table) as connection:
            return self._insert(connection, publication, after)

    def mark_done(self, publication: Publication, version: int) -> None:
        with self._database.writing(self._table) as connection:
            if self._leave_intended(connection, publication, State.DONE, version):
                self._signal(connection, publication, version, adopted=False)

    def adopt(self, publication: Publication, after: int) -> bool:
        """Its rows are in its base version already, so it is done with no commit. False as for `intend`."""
        assert publication.base_version is not None
        with self._database.writing(self._table) as connection:
            if not self._insert(connection, publication, after):
                return False
            self._leave_intended(connection, publication, State.DONE, publication.base_version)
            self._signal(connection, publication, publication.base_version, adopted=True)
            # Another process may have reconciled a later commit, which these signals have yet to be checked against.
            mark = tables.update().where(tables.c.table_name == self._table)
            connection.execute(mark.values(delta_id=publication.delta_id, reconciled_version=publication.base_version))
        return True

    def _insert(self, connection: sa.Connection, publication: Publication, after: int) -> bool:
        last = connection.execute(self._last()).first()
        if (last.sequence if last else 0) != after:
            return False
        override = publication.override
        row = {
            "table_name": self._table,
            "state": State.INTENDED,
            "overridden_by": override and override.by,
            "reason": override and override.reason,
            "one_off": bool(override and override.one_off),
            "intended_at": datetime.now(UTC),
        }
        copied = ("id", "sequence", "batch", "audit", "delta_id", "base_version")
        connection.execute(sa.insert(publications).values(**row, **{c: getattr(publication, c) for c in copied}))
        keys = [{"publication": publication.id, "partition_key": key} for key in publication.keys]
        connection.execute(sa.insert(published_partitions), keys)
        return True

    def _signal(self, connection: sa.Connection, publication: Publication, version: int, *, adopted: bool) -> None:
        kept = sa.select(verdicts.c.partition_key, (verdicts.c.rows - verdicts.c.quarantined).label("rows"))
        rows = {r.partition_key: r.rows for r in connection.execute(kept.where(verdicts.c.audit == publication.audit))}
        details = {"publication": publication.id, "batch": publication.batch, "version": version}
        kind = "table_adopted" if adopted else "batch_published"
        self._event(connection, kind, {**details, "partitions": len(publication.keys)})
        why = "the table's own rows were adopted" if adopted else f"batch {publication.batch} was published"
        if override := publication.override:
            why = f"{override.by} overrode batch {publication.batch}: {override.reason}"
            self._event(connection, "verdict_overridden", {**details, "by": override.by, "reason": override.reason})
            mark_excluded(connection, [(publication.audit, key) for key in publication.keys], override.one_off)
        Signals(self._database, self._table).follow_publication(connection, publication, version, rows, adopted)
        Incidents(self._database, self._table).follow_publication(connection, publication.batch, publication.keys, why)

    def mark_fenced(self, publication: Publication, version: int) -> None:
        with self._database.writing(self._table) as connection:
            if self._leave_intended(connection, publication, State.FENCED, version):
                self._event(
                    connection, "publication_fenced", {"publication": publication.id, "batch": publication.batch}
                )

    def newer_than(self, batch: str) -> dict[PartitionKey, str]:
        """The partitions that a batch sent after this one has published, each with the last such batch."""
        of_table = batches.c.table_name == self._table
        own = batches.alias()
        position = sa.select(own.c.position).where(own.c.table_name == self._table, own.c.id == batch).scalar_subquery()
        query = (
            sa.select(published_partitions.c.partition_key, publications.c.batch)
            .join(publications, publications.c.id == published_partitions.c.publication)
            .join(batches, sa.and_(of_table, batches.c.id == publications.c.batch))
            .where(publications.c.table_name == self._table, publications.c.state == State.DONE)
            .where(batches.c.position > position)
            .order_by(publications.c.sequence)
        )
        return {row.partition_key: row.batch for row in self._select(query)}

    def _last(self) -> sa.Select[Any]:
        ours = publications.select().where(publications.c.table_name == self._table)
        return ours.order_by(publications.c.sequence.desc()).limit(1)

    def _leave_intended(self, connection: sa.Connection, publication: Publication, state: State, version: int) -> bool:
        still = publications.update().where(publications.c.id == publication.id, publications.c.state == State.INTENDED)
        return connection.execute(still.values(state=state, version=version)).rowcount == 1

    def _publication(self, row: sa.Row[Any]) -> Publication:
        named = sa.select(published_partitions.c.partition_key).where(published_partitions.c.publication == row.id)
        keys = tuple(in_order(key for (key,) in self._select(named)))
        override = Override(row.overridden_by, row.reason, row.one_off) if row.overridden_by else None
        return Publication(
            row.id, self._table, row.sequence, row.batch, row.audit, keys, row.delta_id, row.base_version, override
        )
