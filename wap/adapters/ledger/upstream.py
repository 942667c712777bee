"""What a table's signals rest on in other tables, and how far that has been checked."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.incidents import Incidents
from wap.adapters.ledger.schema import batches, events, inputs, publications, published_partitions
from wap.adapters.ledger.signals import EMPTIED, Signals
from wap.core.model.batch import Batch, Mode, Provenance
from wap.core.model.incident import Cause
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Signal, State

_LOSSES = ("signal_withdrawn", "rolled_back", EMPTIED)
_FOLLOWED, _PASSED_ON = "upstream_followed", "loss_passed_on"
_RECENT = 50  # events of one kind that are looked at; more than these count as any change
_REMEMBERED = timedelta(days=100)  # past a quarterly job's next run


class Inputs(Records):
    """The tables that jobs were seen to read."""

    def note(self, connection: sa.Connection, tables: Collection[str]) -> None:
        if tables:
            connection.execute(inputs.delete().where(self._ours(inputs), inputs.c.input.in_(tables)))
            insert = sa.insert(inputs).values(table_name=self._table, seen_at=datetime.now(UTC))
            connection.execute(insert, [{"input": table} for table in tables])

    def of_all(self, *, ever: bool = False) -> dict[str, set[str]]:
        """Returns the inputs of each table: those seen lately, or with `ever` all of them."""
        found, lately = defaultdict(set), inputs.c.seen_at > datetime.now(UTC) - _REMEMBERED
        for row in self._select(inputs.select().where(sa.true() if ever else lately)):
            found[row.table_name].add(row.input)
        return dict(found)


class LastLoss(NamedTuple):
    """A table's last rollback, withdrawal or emptying of a partition."""

    event: int
    at: datetime


@dataclass(frozen=True)
class Followed:
    """The cursor up to which a table's signals were checked, and the upstream losses that they were checked against."""

    cursor: int = 0
    losses: Mapping[str, int] = field(default_factory=dict)


class UpstreamRecords(Records):
    def last_losses(self, tables: Collection[str]) -> dict[str, LastLoss]:
        """Returns the last loss of each of these tables that has had one."""
        own = (events.c.table_name.in_(tables), events.c.kind.in_(_LOSSES))
        lasts = sa.select(sa.func.max(events.c.id)).where(*own).group_by(events.c.table_name)
        found = self._select(sa.select(events.c.table_name, events.c.id, events.c.at).where(events.c.id.in_(lasts)))
        return {table: LastLoss(id_, at) for table, id_, at in found}

    def changes_since(self, at: datetime) -> set[str]:
        """Returns how the table's signalled rows have changed since: each publication's mode, and each kind of loss."""
        found = set()
        for kind in ("batch_published", "table_adopted", *_LOSSES):
            own = sa.select(events.c.at, events.c.details).where(self._ours(events))
            last = self._select(own.where(events.c.kind == kind).order_by(events.c.id.desc()).limit(_RECENT))
            later = [each for each in last if each.at >= at]
            found |= {each.details.get("mode", kind) for each in later} | ({kind} if len(later) == _RECENT else set())
        return found

    def to_pass_on(self) -> int | None:
        """Returns the table's last loss, unless the tables downstream have been checked against it."""
        own = sa.select(events.c.id, events.c.kind, events.c.details).where(self._ours(events))
        last = own.where(events.c.kind.in_((*_LOSSES, _PASSED_ON))).order_by(events.c.id.desc()).limit(1)
        return next((id_ for id_, kind, _ in self._select(last) if kind != _PASSED_ON), None)

    def mark_passed_on(self, loss: int) -> None:
        """Records that the tables downstream were checked against this loss, unless there has been another."""
        with self._database.writing(self._table) as connection:
            later = (self._ours(events), events.c.kind.in_(_LOSSES), events.c.id > loss)
            if not connection.scalar(sa.select(sa.exists().where(*later))):
                self._event(connection, _PASSED_ON, {"loss": loss})

    def followed(self) -> Followed:
        return Followed(**self._scalar(self._last_details(_FOLLOWED)) or {})

    def mark_followed(self, followed: Followed) -> None:
        with self._database.writing(self._table) as connection:
            self._event(connection, _FOLLOWED, vars(followed))

    def withdraw(self, stale: Mapping[Signal, str], followed: Followed) -> None:
        """Withdraws each signal for its reason, and opens its incident. One that was renewed is left to be checked."""
        with self._database.writing(self._table) as connection:
            signals = Signals(self._database, self._table)
            causes = {
                signal.key: Cause("upstream", None, f"{reason}, so it has no signal until it is built again", (), 1)
                for signal, reason in stale.items()
                if signals.withdraw(connection, [signal], reason, stale=True)
            }
            Incidents(self._database, self._table).open_stale(connection, causes)
            if len(causes) == len(stale):
                self._event(connection, _FOLLOWED, vars(followed))

    def published_keys(self, *, undone: bool = False) -> set[PartitionKey]:
        """Returns the partitions that were ever published, or only those that were ever rolled back or emptied."""
        own, p = published_partitions, publications
        query = sa.select(own.c.partition_key).distinct().join_from(own, p, p.c.id == own.c.publication)
        query = query.where(self._ours(p), p.c.state == State.DONE)
        query = query.where(sa.or_(p.c.mode == Mode.ROLLBACK, own.c.rows == 0)) if undone else query
        return {key for (key,) in self._select(query)}

    def made_again(self, batch: Batch, provenance: Provenance) -> None:
        """Records that a job has made a batch's very rows again, so that they rest on what it read this time."""
        if not (provenance.made_at or batch.provenance.made_at):
            return
        inputs = sorted({*batch.provenance.inputs, *provenance.inputs})
        details = {"inputs": inputs, "made_at": provenance.made_at, "readings": provenance.readings}
        named = batches.update().where(self._ours(batches), batches.c.id == batch.id)
        with self._database.writing(self._table) as connection:
            Inputs(self._database, self._table).note(connection, provenance.inputs)
            connection.execute(named.values(provenance=vars(batch.provenance) | details))
