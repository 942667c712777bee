"""Counts over every table at once. Nothing here writes, and no query returns a row for each partition."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from wap.adapters.ledger.connections import transaction
from wap.adapters.ledger.database import Database, engine_for, is_created
from wap.adapters.ledger.schema import (
    audits,
    batches,
    deliveries,
    events,
    identity,
    incidents,
    publications,
    published_partitions,
    signals,
    verdicts,
)
from wap.core.model.batch import ADOPTED, Mode
from wap.core.model.incident import NO_BATCH
from wap.core.model.publication import State

_WRITING = (Mode.REPLACE, Mode.APPEND, Mode.MERGE)
_ITS_BATCH = sa.and_(batches.c.table_name == publications.c.table_name, batches.c.id == publications.c.batch)


def is_set_up(url: sa.URL) -> bool:
    """Tells whether the ledger exists, without opening it, which would create its tables in an empty database."""
    if url.get_backend_name() != "sqlite":
        # On a failure, opening it will tell what is wrong.
        with suppress(ImportError, SQLAlchemyError), transaction(engine_for(url)) as connection:
            return sa.inspect(connection).has_table(identity.name)
    return is_created(url)


class Totals:
    """The counts behind the metrics. Each row that a method returns starts with its table's name."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def verdicts(self) -> list[tuple[str, bool, str, int]]:
        """Counts the partitions by whether the audit was a shadow one, and by verdict. Adoptions are left out."""
        adopted = sa.select(batches.c.table_name, batches.c.id).where(batches.c.folder == ADOPTED)
        by = (audits.c.table_name, audits.c.shadow, verdicts.c.verdict)
        query = sa.select(*by, sa.func.count()).join_from(audits, verdicts, audits.c.id == verdicts.c.audit)
        return self._select(query.where(sa.tuple_(audits.c.table_name, audits.c.batch).not_in(adopted)).group_by(*by))

    def events(self, kinds: Collection[str]) -> list[tuple[str, str, int]]:
        by = (events.c.table_name, events.c.kind)
        return self._select(sa.select(*by, sa.func.count()).where(events.c.kind.in_(kinds)).group_by(*by))

    def published_rows(self) -> list[tuple[str, int]]:
        """Counts the batches' own published rows, without those that they were added to."""
        own, changes = publications.c, published_partitions.c
        judged = sa.and_(verdicts.c.audit == own.audit, verdicts.c.partition_key == changes.partition_key)
        found = sa.select(verdicts.c.plan["found"].as_float()).where(judged).scalar_subquery()
        kept = sa.select(verdicts.c.rows - verdicts.c.quarantined).where(judged).scalar_subquery()
        # The verdict on a batch of no rows counts the partition's own.
        has_rows = sa.exists().where(_ITS_BATCH, batches.c.rows > 0)
        rows = sa.case(
            (own.mode == Mode.REPLACE, changes.rows), (own.mode == Mode.APPEND, changes.rows - found), (has_rows, kept)
        )
        query = sa.select(own.table_name, sa.func.coalesce(sa.func.sum(rows), 0))
        query = query.join_from(publications, published_partitions, changes.publication == own.id)
        return self._select(query.where(own.state == State.DONE, own.mode.in_(_WRITING)).group_by(own.table_name))

    def signals(self) -> list[tuple[str, int, int, datetime]]:
        """Returns the number of signalled partitions, their rows, and the time of the latest signal."""
        own = signals.c
        query = sa.select(own.table_name, sa.func.count(), sa.func.sum(own.rows), sa.func.max(own.signalled_at))
        return self._select(query.group_by(own.table_name))

    def last_batches(self) -> list[tuple[str, datetime, datetime]]:
        """Returns when the batch that was last signalled was written, and when it was signalled."""
        own = publications.c
        lasts = sa.select(own.table_name, sa.func.max(own.sequence)).group_by(own.table_name)
        lasts = lasts.where(own.state == State.DONE, own.signalled, own.mode.in_(_WRITING), own.ended_at.is_not(None))
        query = sa.select(own.table_name, batches.c.written_at, own.ended_at)
        query = query.join_from(publications, batches, _ITS_BATCH)
        return self._select(query.where(sa.tuple_(own.table_name, own.sequence).in_(lasts.correlate(None))))

    def open_incidents(self) -> list[tuple[str, bool, int, datetime]]:
        """Counts the open incidents by whether they are for late data, with when the oldest was opened."""
        own, late = incidents.c, (incidents.c.batch == NO_BATCH).label("late")
        query = sa.select(own.table_name, late, sa.func.count(), sa.func.min(own.opened_at))
        return self._select(query.where(own.closed_at.is_(None)).group_by(own.table_name, late))

    def waiting(self, kinds: Collection[str]) -> list[tuple[str, str, str, int]]:
        """Counts the events that lie past each receiver's cursor, by receiver and kind."""
        own = deliveries.c
        past = sa.and_(events.c.table_name == own.table_name, events.c.kind.in_(kinds), events.c.id > own.cursor)
        by = (own.table_name, own.receiver, events.c.kind)
        return self._select(sa.select(*by, sa.func.count()).join_from(deliveries, events, past).group_by(*by))

    def failing(self) -> list[tuple[str, str]]:
        """Returns the receivers whose last sending failed."""
        own = deliveries.c
        return self._select(sa.select(own.table_name, own.receiver).where(own.failure.is_not(None)))

    def _select(self, query: sa.Executable) -> list[Any]:
        with self._database.reading() as connection:
            return list(map(tuple, connection.execute(query)))
