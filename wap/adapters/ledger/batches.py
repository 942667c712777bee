"""Stores batches and the files that they were made from, and decides which have expired."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from wap.adapters.ledger.database import Records, among
from wap.adapters.ledger.erasures import require_no_erasure
from wap.adapters.ledger.incidents import Incidents
from wap.adapters.ledger.partition_versions import PartitionVersions
from wap.adapters.ledger.schema import batches, decisions, incidents, parts, publications, tables
from wap.adapters.ledger.upstream import Inputs
from wap.core.model.batch import ADOPTED, Batch, Mode, Part, Provenance, schema_version
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.publication import State
from wap.core.model.retention import Retention
from wap.core.sql.types import parse_type, type_name

_BY_ID = batches.select().where(batches.c.table_name == sa.bindparam("table"), batches.c.id == sa.bindparam("id"))


class Batches(Records):
    def find(self, id_: str) -> Batch | None:
        return next(map(_batch, self._select(_BY_ID, table=self._table, id=id_)), None)

    def with_identities(self, identities: Collection[str]) -> list[Batch]:
        """Returns the batches that have any of these identities, newest first."""
        found = [batch for some in among(batches.c.identity, identities) for batch in self._newest(None, some)]
        return sorted(found, key=lambda batch: (batch.position, batch.sent_at), reverse=True)

    def ids_from(self, prefix: str) -> list[str]:
        """Returns the ids that start with the prefix."""
        return [id_ for (id_,) in self._select(self._with_prefix(batches.c.id, prefix))]

    def first_written(self, prefix: str) -> datetime | None:
        """Returns when the first batch whose id starts with the prefix was written."""
        at: datetime | None = self._scalar(self._with_prefix(sa.func.min(batches.c.written_at), prefix))
        return at

    def recent(self, limit: int | None) -> list[Batch]:
        return self._newest(limit)

    def add(self, batch: Batch, parts: Collection[Part] = ()) -> Batch | None:
        """Records a batch and returns it as recorded, or None if a batch that has not expired has its id."""
        with self._database.writing(self._table) as connection:
            require_no_erasure(connection, self._table, batch.sent_at)
            first = connection.execute(batches.select().where(self._named(batch.id))).first()
            if first and first.expired_at is None:
                return None
            tags = {"source": batch.source, "schema_version": schema_version(batch.schema), "rows": batch.rows}
            sending = self._sending(connection, batch)
            written_at = first.written_at if first else batch.sent_at
            if first:
                connection.execute(batches.delete().where(self._named(batch.id)))
            Parts(self._database, self._table).add(connection, batch.identity, parts)
            if batch.repairs:  # so that it cannot replace what has been sent since
                sending["position"] = batch.position
            Inputs(self._database, self._table).note(connection, batch.provenance.inputs)
            row = {
                "table_name": self._table,
                "id": batch.id,
                "folder": batch.folder,
                "content": batch.content,
                "identity": batch.identity,
                "columns": [[field.name, type_name(field.type)] for field in batch.schema],
                "partition_by": batch.partition_by,
                "declared": [dict(key.parts) for key in in_order(batch.declared)],
                "written_at": written_at,
                "selection": dict(batch.selection.allowed) or None,
                "provenance": vars(batch.provenance),
                "repairs": batch.repairs,
            }
            connection.execute(sa.insert(batches).values(**row, **tags, **sending))
            self._event(connection, "batch_written", {"batch": batch.id, **tags})
        return replace(batch, position=sending["position"], written_at=written_at)

    def sent_again(self, batch: Batch, parts: Collection[Part] = ()) -> Batch | None:
        """Records a retry, and returns the batch as it then is, or None where it has just expired."""
        with self._database.writing(self._table) as connection:
            Parts(self._database, self._table).add(connection, batch.identity, parts)
            live = batches.update().where(self._named(batch.id), batches.c.expired_at.is_(None))
            row = connection.execute(live.values(**self._sending(connection, batch)).returning(batches)).first()
        return row and _batch(row)

    def bind(self, group: Mapping[str, str]) -> None:
        """Makes a group of a batch of each of these tables."""
        with self._database.writing(*group) as connection:
            for table, id_ in group.items():
                named = batches.update().where(batches.c.table_name == table, batches.c.id == id_)
                connection.execute(named.values(members=dict(group)))

    def discard(self, id_: str, held: Collection[Incident], why: str) -> None:
        with self._database.writing(self._table) as connection:
            earlier = connection.scalar(sa.select(batches.c.discarded).where(self._named(id_))) or []
            keys = [*earlier, *(dict(incident.key.parts) for incident in held)]
            connection.execute(batches.update().where(self._named(id_)).values(discarded=keys))
            Incidents(self._database, self._table).give_up(connection, [incident.id for incident in held], why)

    def expire(self, retention: Retention, *, dry_run: bool) -> list[Batch]:
        """Expires old batches. It decides in the same transaction, so that no publication can start on one of them."""
        with self._database.writing(self._table) as connection:
            live = self._rows(connection, batches, batches.c.expired_at.is_(None), batches.c.folder != ADOPTED)
            found = list(map(_batch, live))
            histories = PartitionVersions(self._database, self._table).read(connection, None, None)
            versions = [entry for history in histories.values() for entry in history]
            expired = retention.expired(found, versions, self._awaited(connection, found))
            for batch in () if dry_run else expired:
                connection.execute(batches.update().where(self._named(batch.id)).values(expired_at=retention.now))
                self._event(connection, "batch_expired", {"batch": batch.id})
        return expired

    def _awaited(self, connection: sa.Connection, found: list[Batch]) -> set[str]:
        held = sa.select(incidents.c.table_name, incidents.c.batch).where(incidents.c.closed_at.is_(None))
        own = publications.c
        unfinished = sa.select(own.table_name, own.batch).where(own.state == State.INTENDED)
        repair = sa.and_(batches.c.table_name == decisions.c.table_name, batches.c.id == decisions.c.batch)
        quarantining = sa.select(batches.c.table_name, batches.c.repairs).join(decisions, repair)
        quarantining = quarantining.where(decisions.c.expires_at > datetime.now(UTC))
        waiting = {(table, batch) for table, batch in connection.execute(sa.union(held, unfinished, quarantining))}
        return {b.id for b in found if not waiting.isdisjoint([(self._table, b.id), *b.group.items()])}

    def _with_prefix(self, selected: sa.ColumnElement[Any], prefix: str) -> sa.Select[Any]:
        return sa.select(selected).where(self._ours(batches), batches.c.id.startswith(prefix, autoescape=True))

    def _named(self, id_: str) -> sa.ColumnElement[bool]:
        return sa.and_(self._ours(batches), batches.c.id == id_)

    def _sending(self, connection: sa.Connection, batch: Batch) -> dict[str, Any]:
        """Returns the columns that each sending sets. A retry moves last, but not a merge's: it would undo merges."""
        counter = tables.update().where(self._ours(tables)).values(writes=tables.c.writes + 1)
        position = connection.execute(counter.returning(tables.c.writes)).scalar_one()
        if batch.mode is Mode.MERGE:
            same = (self._ours(batches), batches.c.identity == batch.identity)
            first = sa.select(sa.func.min(batches.c.position)).where(*same, batches.c.mode == Mode.MERGE)
            position = connection.scalar(first) or position
        how = {"mode": batch.mode, "complete": batch.complete, "members": dict(batch.group) or None}
        return {"position": position, "sent_at": datetime.now(UTC), "discarded": None, **how}

    def _newest(self, limit: int | None, *conditions: sa.ColumnElement[bool]) -> list[Batch]:
        query = batches.select().where(self._ours(batches), *conditions)
        newest_first = query.order_by(batches.c.position.desc(), batches.c.written_at.desc())
        return list(map(_batch, self._select(newest_first.limit(limit))))


def _batch(row: sa.Row[Any]) -> Batch:
    return Batch(
        table=row.table_name,
        id=row.id,
        folder=row.folder,
        source=row.source,
        content=row.content,
        schema=pa.schema([(name, parse_type(type_)) for name, type_ in row.columns]),
        partition_by=tuple(row.partition_by),
        declared=frozenset(map(PartitionKey.of, row.declared)),
        rows=row.rows,
        identity=row.identity or row.id,
        sent_at=row.sent_at or row.written_at,
        mode=Mode(row.mode),
        complete=row.complete,
        group=row.members or {},
        discarded=frozenset(map(PartitionKey.of, row.discarded or ())),
        position=row.position,
        expired=row.expired_at is not None,
        provenance=Provenance(**row.provenance or {}),
        repairs=row.repairs,
        selection=Selection({name: tuple(texts) for name, texts in (row.selection or {}).items()}),
        written_at=row.written_at,
    )


class Parts(Records):
    """The parts of batches, keyed by a batch's identity so that its repairs and retries have them too."""

    def add(self, connection: sa.Connection, identity: str, sent: Collection[Part]) -> None:
        if sent and (new := set(sent) - set(self._read(connection, identity))):
            rows = [{"table_name": self._table, "identity": identity, **part._asdict()} for part in sorted(new)]
            connection.execute(sa.insert(parts), rows)

    def of(self, identity: str) -> list[Part]:
        with self._database.reading() as connection:
            return self._read(connection, identity)

    def sharing(self, names: Collection[str], digests: Collection[str]) -> dict[str, set[Part]]:
        """Returns, by identity, all the parts of each batch that has a part with one of these names or digests."""
        found: dict[str, set[Part]] = defaultdict(set)
        own, other = parts.c, parts.alias().c
        for some in (*among(other.name, names), *among(other.digest, digests)):
            identities = sa.select(other.identity).where(other.table_name == self._table, some)
            for row in self._select(parts.select().where(own.table_name == self._table, own.identity.in_(identities))):
                found[row.identity].add(Part(row.name, row.digest))
        return dict(found)

    def names_under(self, folders: Collection[str]) -> set[str]:
        """Returns the name of every file that a batch has had from these folders."""
        own = sa.select(parts.c.name).where(self._ours(parts))
        inside = (own.where(parts.c.name.startswith(f"{folder}/", autoescape=True)) for folder in folders)
        return {name for query in inside for (name,) in self._select(query)}

    def _read(self, connection: sa.Connection, identity: str) -> list[Part]:
        return [Part(row.name, row.digest) for row in self._rows(connection, parts, parts.c.identity == identity)]
