"""Reads the version that each finished publication left of each of its partitions."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from wap.adapters.ledger.database import Records, among, chunks
from wap.adapters.ledger.erasures import last_erasure
from wap.adapters.ledger.schema import audits, batches, publications, published_partitions, tables, verdicts
from wap.adapters.tables.files import staged_checksum
from wap.core.model.audit import JoinPlan
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Change, PartitionVersion, State
from wap.core.model.report import Verdict

Histories = dict[PartitionKey, list[PartitionVersion]]
_LONG = 8  # versions; a partition with this many has them cached
_CACHED = 64  # partitions


class _Cached(NamedTuple):
    versions: list[PartitionVersion]
    sequence: int  # of the last
    writes: int  # the table's, before they were read


class PartitionVersions(Records):
    def of(self, keys: Collection[PartitionKey] | None, table_id: str | None = None) -> Histories:
        with self._database.reading() as connection:
            return self.read(connection, keys, table_id, committed=True)

    def read(
        self,
        connection: sa.Connection,
        keys: Collection[PartitionKey] | None,
        table_id: str | None,
        *,
        committed: bool = False,
    ) -> Histories:
        """Returns each partition's versions, oldest first. `table_id` leaves out those of a dropped table."""
        if keys is None or not 0 < len(keys) <= _CACHED:
            return self._read(connection, keys, table_id)[0]
        store = self._database.cached
        writes = connection.scalar(sa.select(tables.c.writes).where(self._ours(tables))) or 0
        known = {key: each for key in keys if (each := store.get((self._table, table_id, key)))}
        found, lasts = self._read(connection, [key for key in keys if key not in known], table_id)
        for key, cached in known.items():
            own, last = self._read(connection, [key], table_id, cached.sequence)
            if own.get(key, [None])[0] == cached.versions[-1] and self._is_unmoved(connection, cached):
                own[key] = cached.versions[:-1] + own[key]
            else:
                own, last = self._read(connection, [key], table_id)
            found, lasts = found | own, lasts | last
        for key in (key for key in found if committed and len(found[key]) >= _LONG):
            if len(store) >= _CACHED and key not in known:
                store.clear()
            store[self._table, table_id, key] = _Cached(list(found[key]), lasts[key], writes)
        return found

    def last_merges(self, keys: Collection[PartitionKey] | None, table_id: str | None) -> dict[PartitionKey, JoinPlan]:
        """Returns the plan of each partition's last merge that has not been rolled back."""
        own, p, found = published_partitions.c, publications.c, dict[PartitionKey, JoinPlan]()
        for some in among(own.partition_key, keys):
            merges = self._merges(table_id, own.partition_key, sa.func.max(p.sequence).label("sequence")).where(some)
            last = merges.group_by(own.partition_key).subquery()
            its = sa.and_(verdicts.c.audit == p.audit, verdicts.c.partition_key == last.c.partition_key)
            plans = sa.select(verdicts.c.partition_key, verdicts.c.plan).select_from(last)
            plans = plans.join(publications, sa.and_(self._ours(publications), p.sequence == last.c.sequence))
            found |= {key: JoinPlan(**plan) for key, plan in self._select(plans.join(verdicts, its)) if plan}
        return found

    def deleted_shares(self, table_id: str, most: int) -> list[float]:
        """Returns the share of the table's keys that each of the last merges deleted, but for one-off overrides."""
        p = publications.c
        last = self._merges(table_id, p.audit, p.sequence).where(~p.one_off).distinct()
        ids = [audit for audit, _ in self._select(last.order_by(p.sequence.desc()).limit(most))]
        share = sa.func.max(verdicts.c.plan["deleted_share"].as_float())
        query = sa.select(share).where(verdicts.c.audit.in_(ids)).group_by(verdicts.c.audit)
        return [found or 0 for (found,) in self._select(query)]

    def _merges(self, table_id: str | None, *columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
        own, p = published_partitions, publications
        query = sa.select(*columns).join_from(own, p, p.c.id == own.c.publication).where(self._ours(p), ~own.c.undone)
        query = query.where(p.c.state == State.DONE, p.c.mode == Mode.MERGE)
        return query.where(p.c.delta_id == table_id) if table_id else query

    def _is_unmoved(self, connection: sa.Connection, cached: _Cached) -> bool:
        """Tells whether cached versions still hold. One changes only by an erasure, or if its batch is resent."""
        if (erasure := last_erasure(connection, self._table)) and erasure.position > cached.writes:
            return False
        moved = sa.select(batches.c.id).where(self._ours(batches), batches.c.position > cached.writes)
        ids = set(connection.scalars(moved))
        return not (ids and any(entry.batch in ids for entry in cached.versions))

    def _read(
        self, connection: sa.Connection, keys: Collection[PartitionKey] | None, table_id: str | None, first: int = 0
    ) -> tuple[Histories, dict[PartitionKey, int]]:
        """Returns the versions from the publication numbered `first` on, and the number of each partition's last."""
        query = self._query(of_keys=keys is not None, of_table_id=bool(table_id), from_first=bool(first))
        given = {"table": self._table, "delta_id": table_id, "first": first}
        found: Histories = defaultdict(list)
        lasts = {}
        for some in [[]] if keys is None else chunks(keys):
            for row in connection.execute(query, {**given, "keys": some}):
                found[row.partition_key].append(_version(row))
                lasts[row.partition_key] = row.sequence
        return dict(found), lasts

    @staticmethod
    @cache
    def _query(*, of_keys: bool, of_table_id: bool, from_first: bool) -> sa.Select[Any]:
        own, p = published_partitions, publications
        of_publication = ("sequence", "mode", "batch", "audit", "version", "ended_at", "reason", "signalled")
        its_verdict = sa.and_(verdicts.c.audit == p.c.audit, verdicts.c.partition_key == own.c.partition_key)
        query = (
            sa.select(own, *p.c[of_publication])
            .add_columns(p.c.overridden_by, p.c.rolled_back_by, p.c.position.label("position_then"))
            .add_columns(batches.c.identity, batches.c.position, batches.c.repairs, audits.c.terms)
            .add_columns(verdicts.c.verdict, verdicts.c.quarantined, verdicts.c.bundle, verdicts.c.vacated)
            .add_columns(verdicts.c.plan)
            .join_from(own, p, p.c.id == own.c.publication)
            .outerjoin(batches, sa.and_(batches.c.table_name == p.c.table_name, batches.c.id == p.c.batch))
            .outerjoin(audits, audits.c.id == p.c.audit)
            .outerjoin(verdicts, its_verdict)
            .where(p.c.table_name == sa.bindparam("table"), p.c.state == State.DONE, p.c.mode != Mode.ERASE)
            .order_by(p.c.sequence)
        )
        if of_keys:
            query = query.where(own.c.partition_key.in_(sa.bindparam("keys", expanding=True)))
        if of_table_id:
            table_id = sa.bindparam("delta_id", type_=p.c.delta_id.type)
            query = query.where(sa.func.coalesce(p.c.delta_id, table_id) == table_id)
        return query.where(p.c.sequence >= sa.bindparam("first")) if from_first else query


def change_of(row: sa.Row[Any]) -> Change:
    return Change(row.rows, row.complete, row.unvouched, row.restores)


def _version(row: sa.Row[Any]) -> PartitionVersion:
    decided_by = row.overridden_by if row.verdict == Verdict.FAIL else row.rolled_back_by
    dropped, added = ((row.plan or {}).get(name) for name in ("dropped", "added"))
    return PartitionVersion(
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
        signalled=row.signalled and not row.refuted,
        position=row.position or 0,
        position_then=row.position_then or row.position or 0,
        decided_by=decided_by,
        reason=row.reason if decided_by or row.mode == Mode.ROLLBACK else None,
        repairs=row.repairs,
        bundle=row.bundle,
        vacated=bool(row.vacated),
        dropped=None if dropped is None else frozenset(map(staged_checksum, dropped)),
        added=None if added is None else frozenset(added),
    )
