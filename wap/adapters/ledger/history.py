"""Stores the history that anomaly checks compare with, and the mutes on those checks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.database import Records, chunks
from wap.adapters.ledger.schema import audits, mutes, publications, published_partitions, verdicts
from wap.core.account import current_account
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import State
from wap.core.model.report import Verdict
from wap.core.model.timeline import place
from wap.core.profile.clocks import Clock
from wap.core.profile.history import MEMORY, UNTIMED_REACH, Past, look_back, moments_by_series
from wap.core.profile.model import Profile
from wap.core.profile.mutes import Mute
from wap.core.profile.trace import Trace


@dataclass(frozen=True)
class Entry:
    """One audit of one partition."""

    key: PartitionKey
    batch: str
    audit: str
    excluded: bool  # from the baseline


@dataclass(frozen=True)
class ShadowResult:
    """A partition as its last shadow audit found it."""

    files: str
    failed: bool  # and has not been included since
    at: datetime


class History(Records):
    """The profiles of partitions, and which of them count as normal."""

    def entered(self) -> list[Entry]:
        """Returns each publication of a partition that was not rolled back, and each shadow audit, oldest first."""
        return list(map(_entry, _oldest_first(self._select(_entered(), table=self._table))))

    def is_empty(self) -> bool:
        return not self._select(_entered().limit(1), table=self._table)

    def last_entered(self, keys: Collection[PartitionKey]) -> list[Entry]:
        """Returns the last entry of each of these partitions that has one, excluded or not."""
        rows: list[sa.Row[Any]] = []
        with self._database.reading() as connection:
            for series, moments in moments_by_series(keys).items():
                span = verdicts.c.moment.between(moments[0], moments[-1]) if moments else sa.false()
                for when in (span, verdicts.c.moment.is_(None)):
                    rows += connection.execute(_of_series().where(when), {"table": self._table, "series": series})
        latest = {row.partition_key: _entry(row) for row in _oldest_first(rows)}
        return [entry for key, entry in latest.items() if key in keys]

    def needed_for(self, keys: Collection[PartitionKey], batch: str | None, zone: str | None = None) -> list[Past]:
        """Returns what `history_needed` picks from the normal entries, without those of `batch` that have no time."""
        rows: list[sa.Row[Any]] = []
        clocks = {place(key).series: Clock.of(key, zone) for key in keys}
        with self._database.reading() as connection:
            for series, judged in moments_by_series(keys).items():
                named = {"table": self._table, "series": series}
                rows += connection.execute(_last_untimed(), {**named, "batch": batch})
                moments = _moments_needed(connection, named, judged, clocks[series]) if judged else []
                for some in chunks(moments):
                    rows += connection.execute(_last_of_moments(), {**named, "moments": some})
            return [past for row in _oldest_first(rows) if (past := self._past(connection, row))]

    def audited(self) -> list[Entry]:
        """Returns every audit of a partition that made a profile, whatever its verdict, oldest first."""
        query = self._entries().where(verdicts.c.profile.is_not(None))
        return [Entry(*row) for row in self._select(query.order_by(audits.c.number))]

    def profiles(self, wanted: Sequence[Entry]) -> list[Past]:
        """Returns the profiles of those entries that have one."""
        with self._database.reading() as connection:
            rows = [(entry.key, _stored(connection, entry.audit, entry.key)) for entry in wanted]
        return [Past.of(key, Profile.from_json(row.profile), row.muted or ()) for key, row in rows if row.profile]

    def _past(self, connection: sa.Connection, row: sa.Row[Any]) -> Past | None:
        key, muted = row.partition_key, row.muted or ()
        if trace := row.trace and Trace.from_bytes(row.trace):
            return Past(key, trace, partial(self._profile, row.audit, key), muted)
        # The profile is the record. Its trace is of no use where a wap that followed other metrics stored it.
        fields = _stored(connection, row.audit, key).profile
        return Past.of(key, Profile.from_json(fields), muted) if fields else None

    def _profile(self, audit: str, key: PartitionKey) -> Profile:
        with self._database.reading() as connection:
            return Profile.from_json(_stored(connection, audit, key).profile)

    def shadow_results(self) -> dict[PartitionKey, ShadowResult]:
        query = self._entries(verdicts.c.files, verdicts.c.verdict, audits.c.audited_at).where(audits.c.shadow)
        return {
            row.partition_key: ShadowResult(row.files, row.excluded and row.verdict == Verdict.FAIL, row.audited_at)
            for row in self._select(query.order_by(audits.c.number))
        }

    def set_excluded(self, entries: Collection[Entry], excluded: bool, by: str, reason: str) -> None:
        with self._database.writing(self._table) as connection:
            mark_verdicts(connection, [(entry.audit, entry.key) for entry in entries], excluded=excluded)
            keys = dict.fromkeys(entry.key for entry in entries)
            details = ({"key": dict(key.parts), "excluded": excluded, "by": by, "reason": reason} for key in keys)
            self._event(connection, "baseline_changed", *details)

    def _entries(self, *also: sa.ColumnElement[Any]) -> sa.Select[Any]:
        query = sa.select(*_ENTRY, *also).join_from(audits, verdicts, audits.c.id == verdicts.c.audit)
        return query.where(self._ours(audits))


def history_columns(table: str, key: PartitionKey, profile: Profile | None) -> dict[str, Any]:
    """Returns the columns of a verdict's row by which later audits find it and read it."""
    at = place(key)
    trace = profile and Trace.of(profile).to_bytes()
    return {"table_name": table, "series": at.series, "moment": at.moment, "trace": trace}


def mark_covered(connection: sa.Connection, histories: Iterable[PartitionHistory], *, covering: bool) -> None:
    """Marks the appends that a later one covers, so that finding a day's last need not pass over thousands."""
    timed = [each.versions for each in histories if each.last and place(each.last.key).moment]
    grown = [own[-2] for own in timed if len(own) > 1 and own[-1].mode.adds and covering]
    mark_verdicts(connection, [(entry.audit, entry.key) for entry in grown], covered=True)
    mark_verdicts(connection, [(own[-1].audit, own[-1].key) for own in timed], covered=False)


def mark_verdicts(connection: sa.Connection, audited: Sequence[tuple[str, PartitionKey]], **flags: bool) -> None:
    named = verdicts.c.audit == sa.bindparam("id"), verdicts.c.partition_key == sa.bindparam("key")
    if audited:
        rows = [{"id": audit, "key": key} for audit, key in audited]
        connection.execute(verdicts.update().where(*named).values(flags), rows)


def _entry(row: sa.Row[Any]) -> Entry:
    return Entry(row.partition_key, row.batch, row.audit, row.excluded)


def _oldest_first(rows: Iterable[sa.Row[Any]]) -> list[sa.Row[Any]]:
    return sorted(rows, key=attrgetter("at", "turn"))


def _stored(connection: sa.Connection, audit: str, key: PartitionKey) -> Any:
    named = verdicts.c.audit == audit, verdicts.c.partition_key == key
    return connection.execute(sa.select(verdicts.c.profile, verdicts.c.muted).where(*named)).one()


def _moments_needed(
    connection: sa.Connection, named: Mapping[str, Any], judged: Sequence[datetime], clock: Clock
) -> list[datetime]:
    def before(count: int) -> Sequence[datetime]:
        return connection.scalars(_moments_before(), {**named, "first": judged[0], "count": count}).all()

    among = connection.scalars(_moments_between(), {**named, "first": judged[0], "last": judged[-1]}).all()
    count, days = look_back(judged, [*before(MEMORY), *among], clock)
    return sorted({*before(count), *among, *days})


# Each query is built once, as a table with many series runs it for each.
_ENTRY = verdicts.c.partition_key, audits.c.batch, verdicts.c.audit, verdicts.c.excluded
_AT = sa.func.coalesce(publications.c.intended_at, audits.c.audited_at)
_TURN = sa.func.coalesce(publications.c.sequence, audits.c.number)  # orders those of one instant
_NEWEST_FIRST = _AT.desc(), _TURN.desc()


@cache
def _entered() -> sa.Select[Any]:
    """Builds the query for entries. It starts from the verdicts, so that a range of their index bounds the read."""
    # Not EXISTS, for which PostgreSQL scans the whole table, or every publication of the partition, for each row.
    next_key = sa.select(sa.func.min(published_partitions.c.partition_key)).where(
        published_partitions.c.publication == publications.c.id,
        published_partitions.c.partition_key >= verdicts.c.partition_key,
        ~published_partitions.c.undone,
    )
    has_partition = next_key.correlate(publications, verdicts).scalar_subquery() == verdicts.c.partition_key
    published = sa.and_(publications.c.audit == verdicts.c.audit, publications.c.state == State.DONE, has_partition)
    return (
        sa.select(*_ENTRY, _AT.label("at"), _TURN.label("turn"))
        .select_from(verdicts.join(audits, audits.c.id == verdicts.c.audit).outerjoin(publications, published))
        .where(verdicts.c.table_name == sa.bindparam("table"), audits.c.shadow | publications.c.id.is_not(None))
    )


def _of_series() -> sa.Select[Any]:
    return _entered().where(verdicts.c.series == sa.bindparam("series"), verdicts.c.covered == sa.false())


def _normal() -> sa.Select[Any]:
    return _of_series().where(~verdicts.c.excluded)


@cache
def _moments_before() -> sa.Select[Any]:
    earlier = _normal().with_only_columns(verdicts.c.moment).where(verdicts.c.moment < sa.bindparam("first"))
    return earlier.distinct().order_by(verdicts.c.moment.desc()).limit(sa.bindparam("count"))


@cache
def _moments_between() -> sa.Select[Any]:
    span = verdicts.c.moment.between(sa.bindparam("first"), sa.bindparam("last"))
    return _normal().with_only_columns(verdicts.c.moment).where(span).distinct()


@cache
def _last_of_moments() -> sa.Select[Any]:
    age = sa.func.row_number().over(partition_by=verdicts.c.moment, order_by=_NEWEST_FIRST).label("age")
    ranked = _normal().add_columns(age).where(verdicts.c.moment.in_(sa.bindparam("moments"))).subquery()
    return _with_traces(ranked).where(ranked.c.age == 1)


@cache
def _last_untimed() -> sa.Select[Any]:
    untimed = _normal().where(verdicts.c.moment.is_(None), audits.c.batch.is_distinct_from(sa.bindparam("batch")))
    return _with_traces(untimed.order_by(*_NEWEST_FIRST).limit(UNTIMED_REACH).subquery())


def _with_traces(entries: sa.Subquery) -> sa.Select[Any]:
    same = sa.and_(verdicts.c.audit == entries.c.audit, verdicts.c.partition_key == entries.c.partition_key)
    return sa.select(entries, verdicts.c.trace, verdicts.c.muted).join_from(entries, verdicts, same)


class Mutes(Records):
    def in_force(self) -> list[Mute]:
        query = mutes.select().where(self._ours(mutes), mutes.c.until > datetime.now(UTC))
        return [Mute(r.column_name, r.until, r.muted_by, r.reason) for r in self._select(query.order_by(mutes.c.id))]

    def replace(self, mute: Mute) -> None:
        """Stores a mute in place of the column's earlier one. A mute that has already expired so lifts it."""
        with self._database.writing(self._table) as connection:
            same = mutes.c.column_name.is_not_distinct_from(mute.column)
            connection.execute(mutes.delete().where(self._ours(mutes), same))
            row = {"column_name": mute.column, "until": mute.until, "muted_by": mute.by, "reason": mute.reason}
            connection.execute(sa.insert(mutes).values(table_name=self._table, **row))
            self._event(connection, "anomalies_muted", {**mute.to_json(), "account": current_account()})
