"""Reads the ledger across tables, for people who look at it. It never writes."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from wap.adapters.ledger.database import Database, among
from wap.adapters.ledger.incidents import IS_GIVEN_UP, incident_from
from wap.adapters.ledger.schema import audits, events, incidents, publications, signals, tables, verdicts
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import State
from wap.core.model.report import CheckResult
from wap.core.profile.model import Profile
from wap.core.profile.trace import Trace

_RECENT_VERDICTS = 300  # of a table; with many series, fewer periods are read
_CONTEXT = timedelta(days=22)  # before a day; three weeks show in which hours and weekdays partitions come
_CONTEXT_PERIODS, _CONTEXT_VERDICTS = 4, 5000  # the fewest periods, which show their step, and the most verdicts
_TABLE = sa.bindparam("table", type_=sa.Text)


class PartitionVerdict(NamedTuple):
    """One audit's verdict on one partition."""

    key: PartitionKey
    audit: str
    batch: str
    verdict: str
    rows: int
    at: datetime
    shadow: bool


class SignalSummary(NamedTuple):
    """What a signal tells of how its partition got in."""

    batch: str
    rows: int
    overridden_by: str | None
    adopted: bool


@dataclass
class Facts:
    """The verdicts, signals and open incidents of some or all of one table's partitions."""

    judged: list[PartitionVerdict] = field(default_factory=list)  # oldest first
    signals: dict[PartitionKey, SignalSummary] = field(default_factory=dict)
    incidents: list[Incident] = field(default_factory=list)  # all that are open
    published_at: datetime | None = None
    given_up: list[Incident] = field(default_factory=list)  # all that were discarded or dismissed, oldest first


# These columns lie before the profile and the checks in a row, so SQLite reads them without paging through those.
_JUDGED = (
    sa.select(verdicts.c.partition_key, audits.c.id, audits.c.batch, verdicts.c.verdict, verdicts.c.rows)
    .add_columns(audits.c.audited_at, audits.c.shadow)
    .join_from(verdicts, audits, audits.c.id == verdicts.c.audit)
)
_OF_TABLE = _JUDGED.where(audits.c.table_name == _TABLE)
_ALL_JUDGED = _OF_TABLE.order_by(audits.c.number)
_LAST_JUDGED = _OF_TABLE.order_by(audits.c.number.desc()).limit(sa.bindparam("count"))
_JUDGED_SINCE = _JUDGED.where(verdicts.c.table_name == _TABLE, verdicts.c.moment >= sa.bindparam("first"))
_LAST_MOMENTS = (
    sa.select(verdicts.c.moment, sa.func.count())
    .where(verdicts.c.table_name == _TABLE, verdicts.c.moment.is_not(None))
    .group_by(verdicts.c.moment)
    .order_by(verdicts.c.moment.desc())
    .limit(sa.bindparam("count"))
)
_SIGNALS = sa.select(signals.c.partition_key, *signals.c[SignalSummary._fields]).where(signals.c.table_name == _TABLE)
_OPEN = incidents.select().where(incidents.c.table_name == _TABLE, incidents.c.closed_at.is_(None))
_GIVEN_UP = incidents.select().where(incidents.c.table_name == _TABLE, IS_GIVEN_UP).order_by(incidents.c.id)
_PUBLISHED_AT = (
    sa.select(publications.c.ended_at)
    .where(publications.c.table_name == _TABLE, publications.c.state == State.DONE)
    .order_by(publications.c.sequence.desc())
    .limit(1)
)
_CHANGES = ("batch_audited", "shadow_audited", "signalled", "signal_withdrawn", "incident_opened", "incident_closed")
_LAST_EVENT = sa.select(sa.func.max(events.c.id)).where(events.c.table_name == tables.c.table_name)
# A kind at a time, which the index answers with no scan.
_STAMPS = sa.select(
    tables.c.table_name, *(_LAST_EVENT.where(events.c.kind == kind).scalar_subquery() for kind in _CHANGES)
)


class LedgerReader:
    def __init__(self, database: Database) -> None:
        self._database = database

    def facts(self, table: str, key: PartitionKey | None = None) -> Facts:
        query = _ALL_JUDGED if key is None else _ALL_JUDGED.where(verdicts.c.partition_key == key)
        with self._database.reading() as connection:
            judged = connection.execute(query, {"table": table}).all()
            return _facts(connection, table, judged, None if key is None else [key])

    def stamps(self) -> dict[str, object]:
        """Returns a value for each table that changes whenever its facts do."""
        with self._database.reading() as connection:
            return {row[0]: tuple(row) for row in connection.execute(_STAMPS)}

    def recent_facts(self, names: Iterable[str], periods: int) -> dict[str, Facts]:
        """Returns the facts of each table's last periods or, if its keys have no time, of its last verdicts."""
        found = {}
        with self._database.reading() as connection:
            for table in names:
                named = {"table": table, "count": periods}
                if first := _first_moment(connection.execute(_LAST_MOMENTS, named).all()):
                    rows = connection.execute(_JUDGED_SINCE, {"table": table, "first": first}).all()
                else:
                    rows = connection.execute(_LAST_JUDGED, named).all()
                judged = sorted(rows, key=lambda row: row.audited_at)
                found[table] = _facts(connection, table, judged, {row[0] for row in judged})
        return found

    def facts_around(self, table: str, start: datetime, end: datetime) -> Facts:
        """Returns the facts from `start` to `end`, with enough on each side to tell which partitions are missing."""
        moment, named = verdicts.c.moment, {"table": table, "count": _CONTEXT_VERDICTS}
        following = sa.select(sa.func.min(moment)).where(verdicts.c.table_name == table, moment >= end)
        with self._database.reading() as connection:
            first, total = start, 0
            for number, (at, count) in enumerate(connection.execute(_LAST_MOMENTS.where(moment < start), named).all()):
                if total > _CONTEXT_VERDICTS or (number >= _CONTEXT_PERIODS and start - first >= _CONTEXT):
                    break
                first, total = at, total + count
            query = _JUDGED_SINCE.where(moment <= (connection.scalar(following) or end)).order_by(audits.c.number)
            judged = connection.execute(query, {"table": table, "first": first}).all()
            return _facts(connection, table, judged, {row[0] for row in judged})

    def incidents(self, names: Collection[str], *, closed: bool, skip: int, count: int) -> tuple[list[Incident], int]:
        """Returns a page of incidents, newest first, and how many there are in all."""
        state = incidents.c.closed_at.is_not(None) if closed else incidents.c.closed_at.is_(None)
        chosen = incidents.c.table_name.in_(names), state
        query = incidents.select().where(*chosen).order_by(incidents.c.id.desc()).offset(skip).limit(count)
        with self._database.reading() as connection:
            total = connection.execute(sa.select(sa.func.count()).where(*chosen)).scalar_one()
            return list(map(incident_from, connection.execute(query))), total

    def checks(self, wanted: Sequence[PartitionVerdict]) -> list[list[CheckResult]]:
        return [list(map(CheckResult.from_json, row.checks)) for row in self._stored(wanted, "checks")]

    def profile(self, judged: PartitionVerdict) -> Profile | None:
        (row,) = self._stored([judged], "profile")
        return Profile.from_json(row.profile) if row.profile else None

    def traces(self, wanted: Sequence[PartitionVerdict]) -> list[tuple[Trace | None, list[str | None]]]:
        """Returns each verdict's trace and muted columns. A partition with no rows has no trace."""
        found = []
        for judged, row in zip(wanted, self._stored(wanted, "trace", "muted"), strict=True):
            trace = Trace.from_bytes(row.trace) if row.trace else None
            if trace is None and (profile := self.profile(judged)):
                trace = Trace.of(profile)
            found.append((trace, row.muted or []))
        return found

    def _stored(self, wanted: Sequence[PartitionVerdict], *names: str) -> list[sa.Row[Any]]:
        named = verdicts.c.audit == sa.bindparam("id"), verdicts.c.partition_key == sa.bindparam("key")
        query = sa.select(*(verdicts.c[name] for name in names)).where(*named)
        with self._database.reading() as connection:
            return [connection.execute(query, {"id": each.audit, "key": each.key}).one() for each in wanted]


def _first_moment(newest_first: Sequence[Any]) -> datetime | None:
    first, total = None, 0
    for moment, count in newest_first:
        if first and total + count > _RECENT_VERDICTS:
            break
        first, total = moment, total + count
    return first


def _facts(
    connection: sa.Connection, table: str, judged: Iterable[Any], keys: Collection[PartitionKey] | None
) -> Facts:
    named, queries = {"table": table}, (_SIGNALS.where(some) for some in among(signals.c.partition_key, keys))
    return Facts(
        [PartitionVerdict(*row) for row in judged],
        {key: SignalSummary(*rest) for query in queries for key, *rest in connection.execute(query, named).all()},
        sorted(map(incident_from, connection.execute(_OPEN, named)), key=lambda each: each.id),
        connection.scalar(_PUBLISHED_AT, named),
        list(map(incident_from, connection.execute(_GIVEN_UP, named))),
    )
