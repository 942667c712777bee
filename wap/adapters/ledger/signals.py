"""Stores signals and their changes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.database import Records, among
from wap.adapters.ledger.schema import events, publications, signals, tables
from wap.core.model.batch import Mode
from wap.core.model.losses import Withdrawal
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.publication import Outcome, PartitionVersion, Publication, Signal, SignalChange, State

_GIVEN, _WITHDRAWN = "signalled", "signal_withdrawn"
_MOVED = "signals_moved"  # to a later version with the same rows, which is news to the mirror alone
EMPTIED = "partitions_emptied"  # their signals may stay, but what was made from their rows is stale


@dataclass(frozen=True)
class Marks:
    """How far the signals have been followed."""

    table_id: str | None = None  # the Delta table, and its version, that they were last checked against
    version: int | None = None
    cursor: int = 0  # of their last change
    mirrored: int = 0  # the cursor that the mirror has
    moved: int = 0  # the cursor at which some last moved to a later version


class Signals(Records):
    """A table's signals. Its transactions run one after another, so its event ids are a cursor that only grows."""

    def current(self, keys: Collection[PartitionKey] | None = None) -> dict[PartitionKey, Signal]:
        """Returns the signals of these partitions, or all that consumers see."""
        with self._database.reading() as connection:
            found = {s.key: s for s in self._read(connection, keys) if keys is not None or s.is_listed}
        return {key: found[key] for key in in_order(found)}

    def columns(self) -> list[str] | None:
        """Returns the columns that the signals' keys are made of, or None if there is no signal."""
        one = sa.select(signals.c.partition_key).where(self._ours(signals)).limit(1)
        return next((key.columns for (key,) in self._select(one)), None)

    def marks(self) -> Marks:
        for table_id, version, mirrored, given, withdrawn, moved in self._select(_marks(), table=self._table):
            return Marks(table_id, version, max(given or 0, withdrawn or 0, moved or 0), mirrored or 0, moved or 0)
        return Marks()

    def changes(self, after: int, limit: int | None = None, *, only_withdrawals: bool = False) -> list[SignalChange]:
        kinds = self._of_kinds(_WITHDRAWN) if only_withdrawals else self._of_kinds(_GIVEN, _WITHDRAWN)
        query = events.select().where(kinds, events.c.id > after).order_by(events.c.id).limit(limit)
        return [_change(row) for row in self._select(query)]

    def withdrawals(self) -> list[Withdrawal]:
        """Returns every withdrawal, oldest first."""
        query = events.select().where(self._of_kinds(_WITHDRAWN)).order_by(events.c.id)
        return [_withdrawal(row) for row in self._select(query)]

    def reconcile(
        self, overtaken: Iterable[Signal], changed: Iterable[Signal], table_id: str, version: int, sequence: int
    ) -> None:
        """Withdraws the signals, and marks the version as checked unless a publication after `sequence` is done."""
        with self._database.writing(self._table) as connection:
            self.withdraw(connection, overtaken, "its group is being published", in_passing=True)
            if keys := self.withdraw(connection, changed, "its rows were changed outside wap"):
                self._event(connection, "changed_outside", {"partitions": len(keys), "first": dict(keys[0].parts)})
            own = publications.c
            later = sa.exists().where(own.table_name == self._table, own.sequence > sequence, own.state == State.DONE)
            connection.execute(self._mark().where(~later).values(delta_id=table_id, reconciled_version=version))

    def oldest_version(self) -> int | None:
        version: int | None = self._scalar(sa.select(sa.func.min(signals.c.version)).where(self._ours(signals)))
        return version

    def older_than(self, version: int) -> list[Signal]:
        with self._database.reading() as connection:
            return self._read(connection, None, signals.c.version < version)

    def move(self, outlived: Collection[Signal], version: int) -> None:
        """Points the signals at a later version that has the same rows, unless a publication has renewed them."""
        own = signals.c
        same = (own.partition_key == sa.bindparam("key"), own.publication == sa.bindparam("id"), own.version < version)
        with self._database.writing(self._table) as connection:
            named = [{"key": signal.key, "id": signal.publication} for signal in outlived]
            connection.execute(signals.update().where(self._ours(signals), *same).values(version=version), named)
            self._event(connection, _MOVED, {"partitions": len(named), "version": version})

    def mark_mirrored(self, cursor: int) -> None:
        with self._database.writing(self._table) as connection:
            connection.execute(self._mark().values(mirrored_cursor=cursor))

    def follow_publication(
        self,
        connection: sa.Connection,
        publication: Publication,
        outcome: Outcome,
        vouched: Mapping[PartitionKey, PartitionVersion | None],
    ) -> None:
        """Signals the version that `vouched` has for each partition, and withdraws the publication's other signals."""
        self._follow_table(connection, outcome)
        unaudited = {key for key, change in publication.changes.items() if change.unvouched}
        given = {k: e for k, e in vouched.items() if e and not (publication.mode is Mode.ROLLBACK and k in unaudited)}
        lost = self._read(connection, publication.changes.keys() - given.keys())
        why = "it was rolled back" if publication.mode is Mode.ROLLBACK else f"batch {publication.batch} changed it"
        self.withdraw(connection, lost, why, in_passing=True)
        unlisted = {key for key, e in given.items() if key.has_null and not (e.change.rows or e.change.complete)}
        unlisted -= (
            {signal.key for signal in self._read(connection, unlisted) if signal.is_listed} if unlisted else set()
        )
        if emptied := [key for key, change in publication.changes.items() if not (change.rows or key in unlisted)]:
            self._event(connection, EMPTIED, {"publication": publication.id, "partitions": len(emptied)})
        if not given:
            return
        replaced = signals.delete().where(self._ours(signals), signals.c.partition_key == sa.bindparam("key"))
        connection.execute(replaced, [{"key": key} for key in given])
        shared = {"publication": publication.id, "version": outcome.version}
        stored = {"table_name": self._table, "signalled_at": datetime.now(UTC)}
        rows, details = [], []
        for key, entry in given.items():
            fields = {**shared, "batch": entry.batch, "rows": entry.change.rows, "complete": entry.change.complete}
            how = {"overridden_by": entry.decided_by, "adopted": entry.mode is Mode.ADOPT}
            rows.append({**stored, **fields, **how, "partition_key": key})
            details += [] if key in unlisted else [{**fields, "key": dict(key.parts)}]
        connection.execute(sa.insert(signals), rows)
        if details:
            self._event(connection, _GIVEN, *details)

    def follow_erasure(self, connection: sa.Connection, publication: Publication, outcome: Outcome) -> None:
        """Renews the signals of the partitions that have lost rows. It gives none that they did not have."""
        self._follow_table(connection, outcome)
        found = self._read(connection, publication.keys)
        if not outcome.vouched:
            self.withdraw(connection, found, "an erasure changed it, and its commit or a file of it is lost")
            return
        for signal in found:
            fields = {
                "publication": publication.id,
                "version": outcome.version,
                "rows": publication.changes[signal.key].rows,
            }
            connection.execute(
                signals.update().where(self._ours(signals), signals.c.partition_key == signal.key).values(fields)
            )
            kept = {"batch": signal.batch, "complete": signal.complete, "key": dict(signal.key.parts)}
            self._event(connection, _GIVEN, fields | kept)

    def _follow_table(self, connection: sa.Connection, outcome: Outcome) -> None:
        """Moves the checked version, but never past the new signals, which later commits may have overtaken."""
        marked = sa.select(tables.c.delta_id, tables.c.reconciled_version).where(self._ours(tables))
        table_id, version = connection.execute(marked).one()
        if table_id not in (None, outcome.table_id):
            self.withdraw(connection, self._read(connection, None), "another table has taken its place")
        if outcome.version is None:
            return
        if (
            table_id != outcome.table_id
            or outcome.version <= version
            or outcome.version - outcome.skipped == version + 1
        ):
            connection.execute(self._mark().values(delta_id=outcome.table_id, reconciled_version=outcome.version))

    def withdraw(
        self, connection: sa.Connection, withdrawn: Iterable[Signal], reason: str | None = None, **kind: bool
    ) -> list[PartitionKey]:
        """Withdraws the signals, and returns their keys. `kind` may set the flags of a `Withdrawal`."""
        keys = []
        for signal in withdrawn:
            # Only if no publication has renewed it meanwhile.
            same = (signals.c.partition_key == signal.key, signals.c.publication == signal.publication)
            if connection.execute(signals.delete().where(self._ours(signals), *same)).rowcount and signal.is_listed:
                details = {"key": dict(signal.key.parts), "batch": signal.batch, "reason": reason, **kind}
                self._event(connection, _WITHDRAWN, details)
                keys.append(signal.key)
        return keys

    def _read(
        self, connection: sa.Connection, keys: Collection[PartitionKey] | None, *only: sa.ColumnElement[bool]
    ) -> list[Signal]:
        names = ("partition_key", "batch", "version", "rows", "signalled_at", "overridden_by", "publication")
        query = sa.select(*(signals.c[name] for name in (*names, "adopted", "complete"))).where(self._ours(signals))
        queries = (query.where(some, *only) for some in among(signals.c.partition_key, keys))
        return [Signal(*row) for each in queries for row in connection.execute(each)]

    def _of_kinds(self, *kinds: str) -> sa.ColumnElement[bool]:
        return sa.and_(self._ours(events), events.c.kind.in_(kinds))

    def _mark(self) -> sa.Update:
        return tables.update().where(self._ours(tables))


@cache
def _marks() -> sa.Select[Any]:
    table = sa.bindparam("table", type_=tables.c.table_name.type)
    last = sa.select(sa.func.max(events.c.id)).where(events.c.table_name == table)
    lasts = [last.where(events.c.kind == kind).scalar_subquery() for kind in (_GIVEN, _WITHDRAWN, _MOVED)]
    own = (tables.c.delta_id, tables.c.reconciled_version, tables.c.mirrored_cursor)
    return sa.select(*own, *lasts).where(tables.c.table_name == table)


def _change(row: sa.Row[Any]) -> SignalChange:
    details, withdrawn = row.details, row.kind == _WITHDRAWN
    complete = None if withdrawn else details.get("complete", True)
    key = PartitionKey.of(details["key"])
    facts = (details.get("version"), details.get("rows"), complete, details.get("reason"))
    return SignalChange(row.id, key, withdrawn, details["batch"], row.at, *facts)


def _withdrawal(row: sa.Row[Any]) -> Withdrawal:
    details, key = row.details, PartitionKey.of(row.details["key"])
    return Withdrawal(key, row.at, details.get("reason"), "stale" in details, "in_passing" in details)
