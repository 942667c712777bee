"""Rewrites a table's records as if the erased rows had never been sent: without their values, and with new counts."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger import schema
from wap.adapters.ledger.database import Records, among, chunks
from wap.adapters.ledger.history import history_columns
from wap.adapters.ledger.incidents import Incidents
from wap.adapters.ledger.schema import (
    audits,
    batches,
    cleanings,
    decisions,
    events,
    incidents,
    published_partitions,
    tables,
    verdicts,
)
from wap.adapters.tables.files import staged_checksum
from wap.core.model.erasure import ERASED
from wap.core.model.partition import PartitionKey
from wap.core.model.recipe_step import Step
from wap.core.model.repair import RepairState
from wap.core.model.report import CheckResult, Kind
from wap.core.profile.footer_stats import FooterHistory
from wap.core.profile.model import Profile
from wap.core.redactor import QUERY_CHECK, Redactor

Edit = tuple[sa.Table, sa.Row[Any], dict[str, Any]]  # a record, and the values that it should have
Place = tuple[str, PartitionKey]  # a partition of a batch, an audit or a publication

# The columns in which a person, or an error, may have written a value.
_PROSE = {
    schema.publications: "reason",
    schema.mutes: "reason",
    schema.erasures: "reason",
    schema.deliveries: "failure",
}
_REWRITTEN = (verdicts, incidents, decisions, events, cleanings, batches, tables, *_PROSE)
_MAY_QUOTE = sa.or_(
    *(sa.cast(verdicts.c.checks, sa.Text).contains(word) for word in (Kind.RECONCILE.value, QUERY_CHECK))
)


@dataclass
class Recount:
    """The counts that records have once the rows are gone."""

    batches: dict[str, int] = field(default_factory=dict)
    verdicts: dict[Place, dict[str, Any]] = field(default_factory=dict)  # the columns to set, by audit
    versions: dict[Place, int] = field(default_factory=dict)  # by publication
    emptied: set[Place] = field(default_factory=set)  # by batch


class Redacting(Records):
    def redact(self, redactor: Redactor, *, dry_run: bool) -> int:
        """Takes the values out, and returns how many records had any. It can be repeated.

        Other tables lose them too, where their checks have read this one. Each table takes one transaction.
        """
        changed = self._apply(self._edits, redactor, dry_run)
        for name in self._readers():
            other = Redacting(self._database, name)
            changed += other._apply(other._quotations, replace(redactor, partitions=()), dry_run)
        return changed

    def _readers(self) -> list[str]:
        named = sa.select(audits.c.table_name).join_from(audits, verdicts, verdicts.c.audit == audits.c.id)
        return [name for (name,) in self._select(named.where(~self._ours(audits), _MAY_QUOTE).distinct())]

    def _apply(
        self, edits: Callable[[sa.Connection, Redactor], Iterator[Edit]], redactor: Redactor, dry_run: bool
    ) -> int:
        changed = 0
        with self._database.reading() if dry_run else self._database.writing(self._table) as connection:
            for table, row, values in edits(connection, redactor):
                if values := {name: value for name, value in values.items() if value != row._mapping[name]}:
                    changed += 1
                    if not dry_run:
                        named = (column == row._mapping[column.name] for column in table.primary_key)
                        connection.execute(table.update().where(*named).values(values))
        return changed

    def recount(self, counts: Recount) -> None:
        with self._database.writing(self._table) as connection:
            for id_, rows in counts.batches.items():
                connection.execute(batches.update().where(self._ours(batches), batches.c.id == id_).values(rows=rows))
            for (audit, key), values in counts.verdicts.items():
                named = verdicts.c.audit == audit, verdicts.c.partition_key == key
                connection.execute(verdicts.update().where(*named).values(values))
            for (id_, key), rows in counts.versions.items():
                own = published_partitions.c.publication == id_, published_partitions.c.partition_key == key
                connection.execute(published_partitions.update().where(*own).values(rows=rows))
            held = self._rows(connection, incidents, incidents.c.closed_at.is_(None))
            moot = [row.id for row in held if (row.batch, row.partition_key) in counts.emptied]
            Incidents(self._database, self._table).close_open(connection, moot, "its rows were erased")

    def follow_files(self, keys: Collection[PartitionKey], checksums: Mapping[str, str | None]) -> None:
        """Has the plans of merges know rewritten files by their new checksums. None stands for a file that is gone.

        A file that was dropped keeps its old name too, as the call may be killed before the file is replaced.
        """
        planned = sa.select(verdicts.c.audit, verdicts.c.partition_key, verdicts.c.plan)
        planned = planned.where(self._ours(verdicts), verdicts.c.plan.is_not(None))
        with self._database.writing(self._table) as connection:
            for audit, key, stored in (
                r
                for some in among(verdicts.c.partition_key, keys)
                for r in connection.execute(planned.where(some)).all()
            ):
                plan = dict(stored)
                if plan.get("added"):
                    plan["added"] = [checksums.get(old, old) for old in plan["added"] if checksums.get(old, True)]
                if plan.get("dropped"):
                    named = ((name, staged_checksum(name) or "") for name in plan["dropped"])
                    again = [name.replace(old, new) for name, old in named if (new := checksums.get(old))]
                    plan["dropped"] = list(dict.fromkeys([*plan["dropped"], *again]))
                if plan != stored:
                    own = verdicts.c.audit == audit, verdicts.c.partition_key == key
                    connection.execute(verdicts.update().where(*own).values(plan=plan))

    def compact(self) -> None:
        """Rewrites the ledger's files, whose unused space still has the records as they were."""
        self._database.compact(_REWRITTEN)

    def _quotations(self, connection: sa.Connection, redactor: Redactor) -> Iterator[Edit]:
        """Yields the results that show another table's erased rows, and the records that repeat them."""
        quoting: set[Place] = set()
        for audit, batch in connection.execute(sa.select(audits.c.id, audits.c.batch).where(self._ours(audits))).all():
            for row in connection.execute(verdicts.select().where(verdicts.c.audit == audit, _MAY_QUOTE)).all():
                results = map(CheckResult.from_json, row.checks)
                checks = [
                    redactor.result(result, touched=True) if redactor.is_quoted(result) else stored
                    for result, stored in zip(results, row.checks, strict=True)
                ]
                if checks != row.checks:
                    quoting.add((batch, row.partition_key))
                    yield verdicts, row, {"checks": checks}
        if quoting:
            yield from self._incidents(connection, redactor, quoting)

    def _incidents(self, connection: sa.Connection, redactor: Redactor, sampled: set[Place]) -> Iterator[Edit]:
        touched, failed = set(), set()
        for row in self._rows(connection, incidents):
            if (
                is_touched := redactor.touches(row.batch, row.partition_key)
                or (row.batch, row.partition_key) in sampled
            ):
                touched.add(row.id)
            causes = redactor.causes(row.causes, touched=is_touched and bool(row.batch))
            yield incidents, row, {"causes": causes, "closed_because": redactor.json(row.closed_because, is_free=True)}
        for row in self._rows(connection, decisions):
            if row.incident in touched and row.state == RepairState.FAILED:  # its outcome quotes a check
                failed.add(row.id)
            outcome = ERASED if row.id in failed else redactor.json(row.outcome, is_free=True)
            yield decisions, row, {"plan": redactor.plan(row.plan, touched=row.incident in touched), "outcome": outcome}
        for row in self._events(connection):
            has_failed = row.kind == f"repair_{RepairState.FAILED}" and failed.intersection(row.details["plans"])
            yield events, row, {"details": redactor.json(row.details) | ({"outcome": ERASED} if has_failed else {})}

    def _edits(self, connection: sa.Connection, redactor: Redactor) -> Iterator[Edit]:
        sampled: set[Place] = set()  # by batch; a sample or a message is all that tells of these
        yield from self._verdicts(connection, redactor, sampled)
        yield from self._incidents(connection, redactor, sampled)
        for row in self._rows(connection, cleanings):
            if row.partition_key in redactor.partitions:
                yield (
                    cleanings,
                    row,
                    {"steps": [Step.from_json(each).without_figures().to_json() for each in row.steps]},
                )
        for row in self._rows(connection, batches):
            if row.provenance and row.provenance.get("fault"):
                yield batches, row, {"provenance": row.provenance | {"fault": redactor.text(row.provenance["fault"])}}
        for row in self._rows(connection, tables):
            if (
                row.controller and FooterHistory.from_json(row.controller["outlines"]).audits
            ):  # recent batches' extremes
                yield tables, row, {"controller": row.controller | {"outlines": FooterHistory().to_json()}}
        for table, name in _PROSE.items():
            for row in self._rows(connection, table, table.c[name].is_not(None)):
                yield table, row, {name: redactor.text(row._mapping[name])}

    def _verdicts(self, connection: sa.Connection, redactor: Redactor, sampled: set[Place]) -> Iterator[Edit]:
        for audit, batch in connection.execute(sa.select(audits.c.id, audits.c.batch).where(self._ours(audits))).all():
            for row in connection.execute(verdicts.select().where(verdicts.c.audit == audit)).all():
                key, results = row.partition_key, [CheckResult.from_json(each) for each in row.checks]
                if (shows_row := redactor.has_erased_row(results)) or any(map(redactor.is_quoted, results)):
                    sampled.add((batch, key))
                touched = redactor.touches(batch, key) or (batch, key) in sampled
                checks, values = [redactor.result(each, touched=touched) for each in results], dict[str, Any]()
                if checks != [each.to_json() for each in results]:
                    values["checks"] = checks
                if profile := row.profile and Profile.from_json(row.profile):
                    kept = redactor.profile(profile, touched=touched, sampled=shows_row)
                    if kept != profile:
                        values |= {"profile": kept.to_json(), "trace": history_columns(self._table, key, kept)["trace"]}
                yield verdicts, row, values

    def _events(self, connection: sa.Connection) -> Iterator[sa.Row[Any]]:
        for some in chunks(connection.scalars(sa.select(events.c.id).where(self._ours(events)).order_by(events.c.id))):
            yield from self._rows(connection, events, events.c.id.between(some[0], some[-1]))
