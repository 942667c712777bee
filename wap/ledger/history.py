from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from wap.batch.partition import PartitionKey
from wap.ledger.database import Records
from wap.ledger.schema import audits, publications, published_partitions, verdicts
from wap.profile.history import Past
from wap.profile.model import Profile
from wap.publication import State
from wap.verdict.report import Verdict

_KEYS_PER_QUERY = 500  # well under any database's limit on bound values


@dataclass(frozen=True)
class Entry:
    """One audit of one partition."""

    key: PartitionKey
    batch: str
    audit: str
    excluded: bool  # from the baseline


@dataclass(frozen=True)
class Sighting:
    """A partition as the last shadow audit of it found it."""

    files: str
    failed: bool  # and has not been included since


class History(Records):
    """The profiles of partitions, and which of them count as normal."""

    def entered(self) -> list[Entry]:
        """Each time that a partition entered the table, by a publication or under a shadow audit. Oldest first."""
        published = (
            self._entries(publications.c.intended_at.label("at"), publications.c.sequence.label("number"))
            .join(publications, publications.c.audit == audits.c.id)
            .join(published_partitions, published_partitions.c.publication == publications.c.id)
            .where(published_partitions.c.partition_key == verdicts.c.partition_key, publications.c.state == State.DONE)
        )
        seen = self._entries(audits.c.audited_at, audits.c.number).where(audits.c.shadow)
        return [Entry(*row[:4]) for row in self._select(sa.union_all(published, seen).order_by("at", "number"))]

    def audited(self, batch: str | None = None) -> list[Entry]:
        """Oldest first, whatever came of it."""
        query = self._entries().where(
            verdicts.c.profile.is_not(None), sa.true() if batch is None else audits.c.batch == batch
        )
        return [Entry(*row) for row in self._select(query.order_by(audits.c.number))]

    def profiles(self, wanted: Sequence[Entry]) -> list[Past]:
        found: dict[tuple[str, PartitionKey], Any] = {}
        for start in range(0, len(wanted), _KEYS_PER_QUERY):
            some = wanted[start : start + _KEYS_PER_QUERY]
            query = sa.select(verdicts.c.audit, verdicts.c.partition_key, verdicts.c.profile, verdicts.c.muted)
            named = sa.tuple_(verdicts.c.audit, verdicts.c.partition_key).in_([(e.audit, e.key) for e in some])
            indexed = verdicts.c.audit.in_({entry.audit for entry in some})
            found |= {(row.audit, row.partition_key): row for row in self._select(query.where(indexed, named))}
        rows = (found[entry.audit, entry.key] for entry in wanted)
        return [Past(row.partition_key, Profile.from_json(row.profile), row.muted or ()) for row in rows if row.profile]

    def sightings(self) -> dict[PartitionKey, Sighting]:
        query = self._entries(verdicts.c.files, verdicts.c.verdict).where(audits.c.shadow).order_by(audits.c.number)
        return {
            row.partition_key: Sighting(row.files, row.excluded and row.verdict == Verdict.FAIL)
            for row in self._select(query)
        }

    def set_excluded(self, entries: Collection[Entry], excluded: bool, by: str, reason: str) -> None:
        with self._database.writing(self._table) as connection:
            mark_excluded(connection, [(entry.audit, entry.key) for entry in entries], excluded)
            keys = dict.fromkeys(entry.key for entry in entries)
            details = ({"key": dict(key.parts), "excluded": excluded, "by": by, "reason": reason} for key in keys)
            self._event(connection, "baseline_changed", *details)

    def _entries(self, *also: sa.ColumnElement[Any]) -> sa.Select[Any]:
        return (
            sa.select(verdicts.c.partition_key, audits.c.batch, verdicts.c.audit, verdicts.c.excluded, *also)
            .join_from(audits, verdicts, audits.c.id == verdicts.c.audit)
            .where(audits.c.table_name == self._table)
        )


def mark_excluded(connection: sa.Connection, audited: Sequence[tuple[str, PartitionKey]], excluded: bool) -> None:
    named = verdicts.update().where(
        verdicts.c.audit == sa.bindparam("id"), verdicts.c.partition_key == sa.bindparam("key")
    )
    connection.execute(named.values(excluded=excluded), [{"id": audit, "key": key} for audit, key in audited])
