from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from wap.batch.partition import PartitionKey, in_order
from wap.ledger.database import Records
from wap.ledger.incidents import Incidents
from wap.ledger.schema import audits, publications, published_partitions, verdicts
from wap.profile.anomalies import Past
from wap.profile.model import Profile
from wap.publication import Published, State
from wap.verdict.audit import Audit
from wap.verdict.report import CheckResult, PartitionReport, plain

_KEYS_PER_QUERY = 500  # well under any database's limit on bound values


class Audits(Records):
    def add(self, audit: Audit, profiles: Mapping[PartitionKey, Profile]) -> None:
        """Also opens an incident for each held partition."""
        rows = [
            {
                "audit": audit.id,
                "partition_key": key,
                "verdict": partition.verdict.value,
                "rows": partition.rows,
                "quarantined": partition.quarantined,
                "profile": profiles[key].to_json() if key in profiles else None,
                "checks": [check.to_json() for check in partition.checks],
            }
            for key, partition in audit.partitions.items()
        ]
        with self._database.writing(self._table) as connection:
            fields = {"id": audit.id, "batch": audit.batch, "terms": audit.terms, "engine": audit.engine}
            stored = {"table_name": self._table, "parameters": plain(audit.parameters), "audited_at": audit.at}
            connection.execute(sa.insert(audits).values(**fields, **stored))
            connection.execute(sa.insert(verdicts), rows)
            held = sum(partition.held for partition in audit.partitions.values())
            self._event(connection, "batch_audited", {**fields, "partitions": len(rows), "held": held})
            Incidents(self._database, self._table).follow_audit(connection, audit)

    def latest(self, batch: str) -> Audit | None:
        return self._find(audits.c.batch == batch)

    def get(self, id_: str) -> Audit:
        audit = self._find(audits.c.id == id_)
        assert audit is not None
        return audit

    def _find(self, condition: sa.ColumnElement[bool]) -> Audit | None:
        query = audits.select().where(audits.c.table_name == self._table, condition)
        for row in self._select(query.order_by(audits.c.number.desc()).limit(1)):
            columns = (verdicts.c.partition_key, verdicts.c.rows, verdicts.c.checks, verdicts.c.quarantined)
            found = {
                key: PartitionReport(key, rows, tuple(map(CheckResult.from_json, checks)), quarantined)
                for key, rows, checks, quarantined in self._select(
                    sa.select(*columns).where(verdicts.c.audit == row.id)
                )
            }
            partitions = {key: found[key] for key in in_order(found)}
            return Audit(
                row.id, self._table, row.batch, row.terms, row.engine, row.audited_at, row.parameters, partitions
            )
        return None

    def published(self) -> list[Published]:
        """Every publication of a partition that counts as normal, oldest first."""
        query = (
            sa.select(published_partitions.c.partition_key, publications.c.batch, publications.c.audit)
            .join(publications, published_partitions.c.publication == publications.c.id)
            .where(publications.c.table_name == self._table, publications.c.state == State.DONE)
            .where(~publications.c.one_off)
            .order_by(publications.c.sequence)
        )
        return [Published(*row) for row in self._select(query)]

    def profiles(self, wanted: Sequence[Published]) -> list[Past]:
        found: dict[tuple[str, PartitionKey], Any] = {}
        for start in range(0, len(wanted), _KEYS_PER_QUERY):
            some = wanted[start : start + _KEYS_PER_QUERY]
            query = sa.select(verdicts.c.audit, verdicts.c.partition_key, verdicts.c.profile).where(
                verdicts.c.audit.in_({p.audit for p in some}), verdicts.c.partition_key.in_({p.key for p in some})
            )
            found |= {(audit, key): profile for audit, key, profile in self._select(query)}
        return [Past(p.key, Profile.from_json(found[p.audit, p.key])) for p in wanted if found[p.audit, p.key]]
