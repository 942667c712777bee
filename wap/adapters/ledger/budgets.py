"""What a budget's controller remembers, what it chose, and what it has left for later."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.database import Records, among
from wap.adapters.ledger.history import history_columns, mark_verdicts
from wap.adapters.ledger.incidents import Incidents
from wap.adapters.ledger.schema import debts, publications, published_partitions, signals, spendings, tables, verdicts
from wap.adapters.ledger.signals import Signals
from wap.core.model.deferred import BudgetRecord, DeferredWork, WorkKind
from wap.core.model.incident import Diagnosis
from wap.core.model.publication import Signal, State
from wap.core.model.report import PartitionReport
from wap.core.profile.model import Profile
from wap.core.profile.mutes import muted_columns

Memory = Mapping[str, Any]


class Budgets(Records):
    def memory(self) -> Memory | None:
        stored: Memory | None = self._scalar(self._memory())
        return stored

    def runs(self, last: int, batch: str | None = None) -> list[Mapping[Any, Any]]:
        """Returns what the budget chose and spent in the last audits, oldest first."""
        own = spendings.select().where(self._ours(spendings))
        own = own.where(spendings.c.batch == batch) if batch else own
        return [row._mapping for row in reversed(self._select(own.order_by(spendings.c.number.desc()).limit(last)))]

    def record(self, connection: sa.Connection, budget: BudgetRecord, *, adds: bool) -> None:
        """Stores an audit's choice, memory and deferred work.

        Of two audits at once, the later one's memory stays. An append does not postpone checks that were deferred.
        """
        owed = budget.deferred
        connection.execute(sa.insert(spendings), {"table_name": self._table, **budget.run})
        self._remember(connection, budget.memory)
        if adds and owed:
            queries = (self._live().where(some) for some in among(debts.c.partition_key, {work.key for work in owed}))
            due = {row.partition_key: row.due for query in queries for row in connection.execute(query)}
            owed = [replace(work, due=min(work.due, due.get(work.key, work.due))) for work in owed]
        self._defer(connection, owed)

    def deferred(self) -> list[DeferredWork]:
        """Returns the deferred work. Checks count only for the publication that a partition's signal stands on."""
        others = debts.select().where(self._ours(debts), debts.c.kind.in_([WorkKind.DIAGNOSIS, WorkKind.INCIDENT]))
        rows = self._select(sa.union_all(self._live(), others))
        return [DeferredWork(row.audit, row.partition_key, WorkKind(row.kind), row.batch, row.due) for row in rows]

    def learn(self, update: Callable[[Memory | None], Memory]) -> None:
        with self._database.writing(self._table) as connection:
            self._remember(connection, update(connection.scalar(self._memory())))

    def passed(self, work: DeferredWork, report: PartitionReport, profile: Profile | None) -> None:
        """Puts the results of deferred checks in place of the skipped ones, and the profile into history.

        The work of the partition's earlier publications goes too. A rollback to one of those defers its checks anew.
        """
        values: dict[str, Any] = {"verdict": report.verdict.value, "checks": [c.to_json() for c in report.checks]}
        if profile:
            values |= {"profile": profile.to_json(), **history_columns(self._table, work.key, profile)}
        own = verdicts.update().where(verdicts.c.audit == work.audit, verdicts.c.partition_key == work.key)
        with self._database.writing(self._table) as connection:
            if connection.execute(debts.delete().where(self._named(work))).rowcount:
                connection.execute(own.values(**values, muted=muted_columns(report.checks) or None))
                last = sa.select(sa.func.max(publications.c.sequence)).where(publications.c.audit == work.audit)
                number = connection.scalar(last)
                earlier = sa.exists().where(publications.c.audit == debts.c.audit, publications.c.sequence < number)
                connection.execute(debts.delete().where(self._alike(work), earlier))
                self._event(connection, "checks_settled", {"batch": work.batch, "key": dict(work.key.parts)})

    def failed(self, work: DeferredWork, signal: Signal) -> bool:
        """Withdraws the signal of a partition that failed a deferred check. Returns False if it has been renewed."""
        with self._database.writing(self._table) as connection:
            if not Signals(self._database, self._table).withdraw(connection, [signal], "it failed a deferred check"):
                return False
            own, by_audit = published_partitions, sa.select(publications.c.id).where(publications.c.audit == work.audit)
            refuted = own.update().where(own.c.publication.in_(by_audit), own.c.partition_key == work.key)
            connection.execute(refuted.values(refuted=True))
            mark_verdicts(connection, [(work.audit, work.key)], excluded=True)
            self._clear(connection, [work, incident := replace(work, kind=WorkKind.INCIDENT)])
            self._defer(connection, [incident])
        return True

    def defer(self, owed: Sequence[DeferredWork]) -> None:
        with self._database.writing(self._table) as connection:
            self._clear(connection, owed)
            self._defer(connection, owed)

    def diagnosed(self, work: DeferredWork, diagnosis: Diagnosis) -> None:
        Incidents(self._database, self._table).set_causes(work.batch, work.key, diagnosis)

    def clear(self, done: Collection[DeferredWork]) -> None:
        with self._database.writing(self._table) as connection:
            self._clear(connection, done)

    def _clear(self, connection: sa.Connection, done: Collection[DeferredWork]) -> None:
        for work in done:
            connection.execute(debts.delete().where(self._named(work)))

    def _live(self) -> sa.Select[Any]:
        same = (signals.c[name] == debts.c[name] for name in ("table_name", "partition_key", "batch"))
        published = sa.exists().where(publications.c.audit == debts.c.audit, publications.c.state == State.DONE)
        own = debts.select().join(signals, sa.and_(*same))
        return own.where(self._ours(debts), debts.c.kind == WorkKind.CHECKS, published)

    def _alike(self, work: DeferredWork) -> sa.ColumnElement[bool]:
        return sa.and_(self._ours(debts), debts.c.kind == work.kind, debts.c.partition_key == work.key)

    def _named(self, work: DeferredWork) -> sa.ColumnElement[bool]:
        return sa.and_(self._alike(work), debts.c.audit == work.audit)

    def _defer(self, connection: sa.Connection, owed: Sequence[DeferredWork]) -> None:
        rows = [
            {"audit": d.audit, "partition_key": d.key, "kind": d.kind, "batch": d.batch, "due": d.due} for d in owed
        ]
        if rows:
            connection.execute(sa.insert(debts).values(table_name=self._table), rows)

    def _memory(self) -> sa.Select[Any]:
        return sa.select(tables.c.controller).where(self._ours(tables))

    def _remember(self, connection: sa.Connection, memory: Memory) -> None:
        connection.execute(tables.update().where(self._ours(tables)), {"controller": memory})
