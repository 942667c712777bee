"""Stores erasures with the hashes of their keys, and keeps other calls from writing while one is unfinished."""

import json
import secrets
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.database import Records, chunks
from wap.adapters.ledger.schema import erased_keys, erasures, publications, published_partitions, tables
from wap.core.errors import ErasureUnderWay
from wap.core.model.batch import Mode
from wap.core.model.erasure import Columns, ErasedKeys
from wap.core.model.publication import Decision, State

_LAST = (
    erasures.select().where(erasures.c.table_name == sa.bindparam("table")).order_by(erasures.c.number.desc()).limit(1)
)


def last_erasure(connection: sa.Connection, table: str) -> sa.Row[Any] | None:
    return connection.execute(_LAST, {"table": table}).first()


def require_no_erasure(connection: sa.Connection, table: str, since: datetime | None = None) -> None:
    """Refuses to record work while an erasure is unfinished, or if one has ended since that work began."""
    if (last := last_erasure(connection, table)) is None:
        return
    if last.ended_at is None:
        raise ErasureUnderWay(
            f"{last.erased_by} is erasing rows of {table}, which takes no other change meanwhile. Repeat the call. If "
            f"that erasure was interrupted, first finish it with: wap erase {table} --where SQL --by NAME --reason TEXT"
        )
    if since and since < last.ended_at:
        raise ErasureUnderWay(f"Rows of {table} were erased while this call worked. Repeat the call.")


class Erasures(Records):
    def keys(self, *, unfinished: bool = False) -> ErasedKeys:
        """Returns the keys of all erasures, or of the unfinished ones. Before the first, the salt is a new one."""
        with self._database.reading() as connection:
            if (last := last_erasure(connection, self._table)) is None:
                return ErasedKeys(secrets.token_hex(16))
            own = (
                erased_keys.select()
                .join(erasures, erasures.c.number == erased_keys.c.erasure)
                .where(self._ours(erasures))
            )
            found: dict[Columns, set[str]] = defaultdict(set)
            for row in connection.execute(own.where(erasures.c.ended_at.is_(None)) if unfinished else own):
                found[tuple(map(tuple, json.loads(row.hashed)))].update(row.hashes.split())
        return ErasedKeys(last.salt, dict(found))

    def begin(self, keys: ErasedKeys, decision: Decision) -> int:
        """Records an erasure, which takes over from any that is unfinished, and returns its number."""
        with self._database.writing(self._table) as connection:
            if (last := last_erasure(connection, self._table)) and last.salt != keys.salt:
                raise self._overtaken()
            named = {"table_name": self._table, "salt": keys.salt, "erased_by": decision.by, "reason": decision.reason}
            insert = sa.insert(erasures).values(**named, position=self._next(connection), begun_at=datetime.now(UTC))
            number: int = connection.execute(insert.returning(erasures.c.number)).scalar_one()
            self._add(connection, number, keys)
        return number

    def add(self, number: int, keys: ErasedKeys) -> None:
        with self._database.writing(self._table) as connection:
            self._add(connection, number, keys)

    def require_last(self, number: int) -> None:
        """Stops an erasure that another has taken over from, as the two would rewrite the same files."""
        if self._select(_LAST, table=self._table)[0].number != number:
            raise self._overtaken()

    def end(self, number: int, rows: int) -> None:
        with self._database.writing(self._table) as connection:
            if (last := last_erasure(connection, self._table)) is None or last.number != number:
                raise self._overtaken()
            unfinished = erasures.update().where(self._ours(erasures), erasures.c.ended_at.is_(None))
            connection.execute(unfinished.values(ended_at=datetime.now(UTC), position=self._next(connection)))
            self._event(connection, "rows_erased", {"rows": rows, "by": last.erased_by, "reason": last.reason})

    def published(self) -> list[Any]:
        """Returns the key, time, rows left, version, person and reason of each erasure from a partition."""
        own, part = publications.c, published_partitions.c
        shown = sa.select(part.partition_key, own.ended_at, part.rows, own.version, own.overridden_by, own.reason)
        query = shown.join_from(publications, published_partitions, part.publication == own.id)
        return self._select(query.where(self._ours(publications), own.mode == Mode.ERASE, own.state == State.DONE))

    def _add(self, connection: sa.Connection, number: int, keys: ErasedKeys) -> None:
        # Many to a row, as every later batch reads them all.
        parts = ((columns, some) for columns, hashes in keys.hashes.items() for some in chunks(sorted(hashes)))
        if rows := [
            {"erasure": number, "hashed": json.dumps(columns), "hashes": " ".join(some)} for columns, some in parts
        ]:
            connection.execute(sa.insert(erased_keys), rows)

    def _next(self, connection: sa.Connection) -> int:
        counter = tables.update().where(self._ours(tables)).values(writes=tables.c.writes + 1)
        return int(connection.execute(counter.returning(tables.c.writes)).scalar_one())

    def _overtaken(self) -> ErasureUnderWay:
        return ErasureUnderWay(f"Another call is erasing rows of {self._table}. Repeat this one when that has ended.")
