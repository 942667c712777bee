from collections.abc import Collection, Mapping

import sqlalchemy as sa

from wap.batch.partition import PartitionKey, in_order
from wap.ledger.database import Records
from wap.ledger.history import history_columns
from wap.ledger.incidents import Incidents
from wap.ledger.schema import audits, verdicts
from wap.profile.model import Profile
from wap.profile.mutes import muted_columns
from wap.verdict.audit import Audit
from wap.verdict.report import CheckResult, PartitionReport, plain

Profiles = Mapping[PartitionKey, Profile]


class Audits(Records):
    def add(
        self,
        audit: Audit,
        profiles: Profiles,
        to_publish: Collection[PartitionKey] = (),
        excluded: Collection[PartitionKey] = (),
    ) -> None:
        """Also opens an incident for each held partition. Those of `to_publish` stay open until they are published."""
        with self._database.writing(self._table) as connection:
            self._insert(connection, audit, profiles, None, excluded)
            Incidents(self._database, self._table).follow_audit(connection, audit, to_publish)

    def add_shadow(
        self, audit: Audit, profiles: Profiles, files: Mapping[PartitionKey, str], excluded: Collection[PartitionKey]
    ) -> None:
        with self._database.writing(self._table) as connection:
            self._insert(connection, audit, profiles, files, excluded)

    def _insert(
        self,
        connection: sa.Connection,
        audit: Audit,
        profiles: Profiles,
        files: Mapping[PartitionKey, str] | None,
        excluded: Collection[PartitionKey],
    ) -> None:
        rows = [
            {
                "audit": audit.id,
                "partition_key": key,
                "verdict": partition.verdict.value,
                "rows": partition.rows,
                "quarantined": partition.quarantined,
                "profile": profiles[key].to_json() if key in profiles else None,
                "checks": [check.to_json() for check in partition.checks],
                "excluded": key in excluded,
                "muted": muted_columns(partition.checks) or None,
                "files": files and files[key],
                **history_columns(self._table, key, profiles.get(key)),
            }
            for key, partition in audit.partitions.items()
        ]
        fields = {"id": audit.id, "batch": audit.batch, "terms": audit.terms, "engine": audit.engine}
        stored = {"table_name": self._table, "parameters": plain(audit.parameters), "audited_at": audit.at}
        connection.execute(sa.insert(audits).values(**fields, **stored, shadow=files is not None))
        connection.execute(sa.insert(verdicts), rows)
        held = sum(partition.held for partition in audit.partitions.values())
        kind = "batch_audited" if files is None else "shadow_audited"
        self._event(connection, kind, {**fields, "partitions": len(rows), "held": held})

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
