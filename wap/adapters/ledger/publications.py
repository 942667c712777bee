"""Stores publications from their intent to their outcome, and those recovered from the table's log."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.batches import Parts
from wap.adapters.ledger.database import Records, among
from wap.adapters.ledger.decisions import Decisions
from wap.adapters.ledger.erasures import require_no_erasure
from wap.adapters.ledger.events import Events
from wap.adapters.ledger.history import mark_covered, mark_verdicts
from wap.adapters.ledger.incidents import Incidents
from wap.adapters.ledger.partition_versions import Histories, PartitionVersions, change_of
from wap.adapters.ledger.schema import batches, publications, published_partitions, recovered
from wap.adapters.ledger.signals import Signals
from wap.core.model.batch import Mode, Part
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import Decision, Outcome, Publication, Recovered, Signal, State

_OF_TABLE = publications.select().where(publications.c.table_name == sa.bindparam("table"))
_NEWEST_FIRST = _OF_TABLE.order_by(publications.c.sequence.desc())
_LAST = _NEWEST_FIRST.limit(1)
_LANDED = _NEWEST_FIRST.where(publications.c.state == State.DONE, publications.c.mode != Mode.ADOPT)


class Publications(Records):
    """A table's publications. `intend` and `conclude` also take other tables', as a group has one transaction."""

    def last(self) -> tuple[int, Publication | None]:
        """Returns the last sequence number taken, and its publication if that is unfinished."""
        for row in self._select(_LAST, table=self._table):
            return row.sequence, self._publication(row) if row.state == State.INTENDED else None
        return 0, None

    def get(self, id_: str) -> Publication:
        (row,) = self._select(publications.select().where(publications.c.id == id_))
        return self._publication(row)

    def intended_at(self, id_: str) -> datetime:
        at: datetime = self._select(sa.select(publications.c.intended_at).where(publications.c.id == id_))[0][0]
        return at

    def last_commits(self, table_id: str, most: int, within: timedelta) -> list[tuple[str, int]]:
        """Returns the ids and versions of the last publications that landed, up to `within` before the very last."""
        landed = self._select(_LANDED.limit(most), table=self._table)
        rows = [row for row in landed if row.delta_id == table_id and row.version is not None]
        return [(row.id, row.version) for row in rows if row.ended_at >= rows[0].ended_at - within]

    def lose(self, publication: Publication, resting: Iterable[Signal], reason: str) -> list[PartitionKey]:
        """Records that the log no longer has the commit, withdraws the signals on it, and returns their keys."""
        named = publications.update().where(publications.c.id == publication.id, publications.c.version.is_not(None))
        with self._database.writing(self._table) as connection:
            if not connection.execute(named.values(version=None)).rowcount:
                return []
            keys = Signals(self._database, self._table).withdraw(connection, resting, reason)
            Incidents(self._database, self._table).open_lost(connection, keys, publication, reason)
        return keys

    def with_its_group(self, publication: Publication) -> list[Publication]:
        if publication.group is None:
            return [publication]
        members = publications.select().where(publications.c.group_id == publication.group)
        return [self._publication(row) for row in self._select(members.order_by(publications.c.table_name))]

    def intend(self, intended: Sequence[tuple[Publication, int]]) -> bool:
        """Records publications, each to follow the given sequence number. Returns False if the state has moved on."""
        with self._database.writing(*(publication.table for publication, _ in intended)) as connection:
            if not all(self._of(each)._may_follow(connection, each, last) for each, last in intended):
                return False
            for publication, _ in intended:
                self._of(publication)._insert(connection, publication)
        return True

    def conclude(self, ended: Sequence[tuple[Publication, Outcome]]) -> None:
        """Records the outcomes, and updates the signals, incidents and history to match."""
        with self._database.writing(*(publication.table for publication, _ in ended)) as connection:
            for publication, outcome in ended:
                self._of(publication)._conclude(connection, publication, outcome)

    def adopt(self, publication: Publication, after: int) -> bool:
        """Records an adoption, which needs no commit as the table has its rows. Returns False as `intend` does."""
        assert publication.table_id is not None
        with self._database.writing(self._table) as connection:
            if not self._may_follow(connection, publication, after):
                return False
            self._insert(connection, publication)
            self._conclude(connection, publication, Outcome(publication.table_id, publication.base_version, True))
        return True

    def _of(self, publication: Publication) -> "Publications":
        return Publications(self._database, publication.table)

    def _may_follow(self, connection: sa.Connection, publication: Publication, after: int) -> bool:
        if publication.mode is not Mode.ERASE:
            require_no_erasure(connection, self._table)
        last = connection.execute(_LAST, {"table": self._table}).first()
        expired = connection.scalar(self._of_batch(batches.c.expired_at, publication))
        return (last.sequence if last else 0) == after and expired is None

    def _insert(self, connection: sa.Connection, publication: Publication) -> None:
        decision = publication.decision or Decision("", "")
        row = {
            "table_name": self._table,
            "state": State.INTENDED,
            "rolled_back_by" if publication.mode is Mode.ROLLBACK else "overridden_by": decision.by or None,
            "reason": decision.reason or None,
            "one_off": decision.one_off,
            "position": connection.scalar(self._of_batch(batches.c.position, publication)),
            "group_id": publication.group,
            "intended_at": datetime.now(UTC),
        }
        copied = ("id", "sequence", "mode", "batch", "audit", "base_version")
        row |= {"delta_id": publication.table_id}
        connection.execute(sa.insert(publications).values(**row, **{c: getattr(publication, c) for c in copied}))
        rows = [{"publication": publication.id, "partition_key": k, **vars(c)} for k, c in publication.changes.items()]
        connection.execute(sa.insert(published_partitions), rows)
        if publication.decision:
            Events(self._database, self._table).note_account(connection, [publication.id])

    def _conclude(self, connection: sa.Connection, publication: Publication, outcome: Outcome) -> None:
        still = publications.update().where(publications.c.id == publication.id, publications.c.state == State.INTENDED)
        state = State.DONE if outcome.landed else State.FENCED
        ended = {"version": outcome.version, "delta_id": outcome.table_id, "ended_at": datetime.now(UTC)}
        ending = still.values(state=state, signalled=outcome.landed and outcome.vouched, **ended)
        if connection.execute(ending).rowcount != 1:
            return
        details: dict[str, Any] = {"publication": publication.id, "batch": publication.batch}
        if not outcome.landed:
            self._event(connection, "publication_fenced", details)
            return
        if publication.mode is Mode.ERASE:
            Signals(self._database, self._table).follow_erasure(connection, publication, outcome)
            return
        details |= {"version": outcome.version, "partitions": len(publication.keys)}
        histories = PartitionVersions(self._database, self._table).read(connection, publication.keys, outcome.table_id)
        if publication.mode is Mode.ROLLBACK:
            self._record_rollback(connection, publication, histories, details)
            answer = None
        else:
            answer = self._record_publication(connection, publication, histories, details)
        live = {key: PartitionHistory.of(histories[key]) for key in publication.keys}
        if publication.mode is not Mode.ADOPT:
            alone = publication.mode is Mode.ROLLBACK or bool(publication.decision and publication.decision.one_off)
            mark_covered(connection, live.values(), covering=not alone)
        vouched = {key: history.last for key, history in live.items() if outcome.vouched}
        Signals(self._database, self._table).follow_publication(connection, publication, outcome, vouched)
        if outcome.vouched and answer:
            repaired = Decisions(self._database, self._table).follow_publication(connection, publication)
            incidents = Incidents(self._database, self._table)
            incidents.close_open(connection, repaired, f"it was repaired, in batch {publication.batch}")
            incidents.follow_publication(connection, publication, answer)

    def _record_publication(
        self, connection: sa.Connection, publication: Publication, histories: Histories, details: dict[str, Any]
    ) -> str:
        """Appends a publication's events, and returns the reason to close its incidents with."""
        if publication.mode is Mode.ADOPT:
            self._event(connection, "table_adopted", details)
            return "the table's own rows were adopted"
        self._event(connection, "batch_published", {**details, "mode": publication.mode})
        overridden = [(publication.audit, key) for key in publication.keys if histories[key][-1].decided_by]
        if not overridden or (decision := publication.decision) is None:
            return f"batch {publication.batch} was published"
        self._event(connection, "verdict_overridden", {**details, "by": decision.by, "reason": decision.reason})
        mark_verdicts(connection, overridden, excluded=decision.one_off)
        return f"{decision.by} overrode batch {publication.batch}: {decision.reason}"

    def _record_rollback(
        self, connection: sa.Connection, publication: Publication, histories: Histories, details: dict[str, Any]
    ) -> None:
        decision = publication.decision or Decision("", "")
        decided = {"by": decision.by or None, "reason": decision.reason or None}
        self._event(connection, "rolled_back", {**details, **decided})
        Incidents(self._database, self._table).close_rechecks(connection, publication.changes, "", "it was rolled back")
        undone: list[dict[str, Any]] = []
        brought_by = {e.publication: e.batch for history in histories.values() for e in history}
        for key, history in histories.items():
            before = {entry.publication for entry in PartitionHistory.of(history[:-1]).versions}
            after = {entry.publication for entry in PartitionHistory.of(history).versions}
            undone += [{"id": id_, "key": key} for id_ in before - after]
        own = published_partitions
        named = own.update().where(own.c.publication == sa.bindparam("id"), own.c.partition_key == sa.bindparam("key"))
        if undone:  # so that they leave the baseline
            connection.execute(named.values(undone=True), undone)
        taken_back = {(brought_by[each["id"]], each["key"]) for each in undone}
        unrepaired = Decisions(self._database, self._table).follow_rollback(connection, taken_back)
        Incidents(self._database, self._table).reopen(connection, unrepaired)

    def _of_batch(self, column: sa.Column[Any], publication: Publication) -> sa.Select[Any]:
        return sa.select(column).where(self._ours(batches), batches.c.id == publication.batch)

    def _publication(self, row: sa.Row[Any]) -> Publication:
        named = published_partitions.select().where(published_partitions.c.publication == row.id)
        changes = {each.partition_key: change_of(each) for each in self._select(named)}
        by = row.overridden_by or row.rolled_back_by
        return Publication(
            id=row.id,
            table=row.table_name,
            sequence=row.sequence,
            mode=Mode(row.mode),
            batch=row.batch,
            audit=row.audit,
            changes={key: changes[key] for key in in_order(changes)},
            table_id=row.delta_id,
            base_version=row.base_version,
            decision=Decision(by or "", row.reason or "", row.one_off) if by or row.reason else None,
            group=row.group_id,
        )


class RecoveredPublications(Records):
    def all(self) -> list[Recovered]:
        """Returns the publications that are known only from the table's log, oldest first."""
        rows = self._select(recovered.select().where(self._ours(recovered)).order_by(recovered.c.at))
        return [Recovered(r.publication, r.batch, r.identity, Mode(r.mode), r.whole, r.at, r.written_at) for r in rows]

    def rollbacks(self) -> list[datetime]:
        """Returns when each rollback among them was made. The log does not say what one undid."""
        return [each.at for each in self.all() if each.mode is Mode.ROLLBACK]

    def add(self, logged: Mapping[Recovered, Collection[Part]]) -> None:
        """Records those of the log's publications that the ledger does not have."""
        new = {each.publication: each for each in logged}
        with self._database.writing(self._table) as connection:
            for column in (publications.c.id, recovered.c.publication):
                for some in among(column, new):
                    for id_ in connection.scalars(sa.select(column).where(self._ours(column.table), some)):
                        del new[id_]
            for each in new.values():
                connection.execute(sa.insert(recovered), {"table_name": self._table, **vars(each)})
                Parts(self._database, self._table).add(connection, each.identity, logged[each])
