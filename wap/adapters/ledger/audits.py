"""Stores audits, with their verdict on each partition."""

from collections.abc import Collection, Mapping
from datetime import datetime
from itertools import islice

import sqlalchemy as sa

from wap.adapters.ledger.budgets import Budgets
from wap.adapters.ledger.database import Records, among
from wap.adapters.ledger.erasures import require_no_erasure
from wap.adapters.ledger.history import history_columns
from wap.adapters.ledger.incidents import Incidents
from wap.adapters.ledger.schema import audits, batches, publications, verdicts
from wap.core.model.audit import Audit, JoinPlan
from wap.core.model.batch import Mode
from wap.core.model.deferred import BudgetRecord
from wap.core.model.incident import Diagnosis
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.report import CheckResult, PartitionReport, plain
from wap.core.profile.model import Profile
from wap.core.profile.mutes import muted_columns

Profiles = Mapping[PartitionKey, Profile]
_AT_ONCE = 100  # verdicts; as JSON, those of a backfill would double its memory


class Audits(Records):
    def add(
        self,
        audit: Audit,
        profiles: Profiles,
        to_publish: Collection[PartitionKey] = (),
        excluded: Collection[PartitionKey] = (),
        decided: Collection[PartitionKey] = (),
        causes: Mapping[PartitionKey, Diagnosis] | None = None,
        budget: BudgetRecord | None = None,
    ) -> None:
        """Stores an audit, and opens incidents for the held partitions that are not `decided`.

        The incidents of `to_publish` stay open until those partitions are published.
        """
        with self._database.writing(self._table) as connection:
            self._insert(connection, audit, profiles, None, excluded)
            Incidents(self._database, self._table).follow_audit(connection, audit, to_publish, decided, causes or {})
            if budget:
                Budgets(self._database, self._table).record(connection, budget, adds=audit.mode.adds)

    def add_shadow(
        self, audit: Audit, profiles: Profiles, files: Mapping[PartitionKey, str], excluded: Collection[PartitionKey]
    ) -> None:
        with self._database.writing(self._table) as connection:
            self._insert(connection, audit, profiles, files, excluded)
            incidents = Incidents(self._database, self._table)
            incidents.close_late(connection, audit.partitions, audit.batch, "a shadow audit found it")

    def _insert(
        self,
        connection: sa.Connection,
        audit: Audit,
        profiles: Profiles,
        files: Mapping[PartitionKey, str] | None,
        excluded: Collection[PartitionKey],
    ) -> None:
        require_no_erasure(connection, self._table, audit.at)
        rows = (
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
                "plan": vars(audit.plans[key]) if key in audit.plans else None,
                "bundle": partition.bundle,
                "vacated": partition.vacated,
                **history_columns(self._table, key, profiles.get(key)),
            }
            for key, partition in audit.partitions.items()
        )
        fields = {"id": audit.id, "batch": audit.batch, "terms": audit.terms, "engine": audit.engine}
        stored = {"table_name": self._table, "parameters": plain(audit.parameters), "audited_at": audit.at}
        basis = {"mode": audit.mode, "delta_id": audit.table_id, "base_version": audit.base_version}
        stored["beside"] = dict(audit.beside) or None
        connection.execute(sa.insert(audits).values(**fields, **stored, **basis, shadow=files is not None))
        while some := list(islice(rows, _AT_ONCE)):
            connection.execute(sa.insert(verdicts), some)
        held = sum(partition.held for partition in audit.partitions.values())
        kind = "batch_audited" if files is None else "shadow_audited"
        self._event(connection, kind, {**fields, "partitions": len(audit.partitions), "held": held})

    def latest(self, batch: str, only: Collection[PartitionKey] | None = None) -> Audit | None:
        """Returns the batch's last audit, if any. `only`, here and in `get`, limits the partitions that are read."""
        return self._find(audits.c.batch == batch, only)

    def get(self, id_: str, only: Collection[PartitionKey] | None = None) -> Audit:
        audit = self._find(audits.c.id == id_, only)
        assert audit is not None
        return audit

    def ids_of(self, batch: str) -> list[str]:
        return [
            id_ for (id_,) in self._select(sa.select(audits.c.id).where(self._ours(audits), audits.c.batch == batch))
        ]

    def partitions_of(self, batches: Collection[str]) -> dict[str, dict[PartitionKey, str | None]]:
        """Returns the partitions that each audited batch has rows for, with their bundles."""
        found: dict[str, dict[PartitionKey, str | None]] = {}
        own = sa.select(audits.c.batch, verdicts.c.partition_key, verdicts.c.bundle).order_by(audits.c.number)
        own = own.join(audits, audits.c.id == verdicts.c.audit).where(self._ours(audits))
        for some in among(audits.c.batch, batches):
            for batch, key, bundle in self._select(own.where(some, ~verdicts.c.vacated)):
                found.setdefault(batch, {})[key] = bundle
        return found

    def in_use(self) -> set[str]:
        """Returns the ids of each batch's last audit, and of the audits that a publication went by."""
        lasts = sa.select(sa.func.max(audits.c.number)).where(self._ours(audits)).group_by(audits.c.batch)
        published = sa.select(publications.c.audit).where(self._ours(publications))
        query = sa.union(sa.select(audits.c.id).where(audits.c.number.in_(lasts)), published)
        return {id_ for (id_,) in self._select(query)}

    def layers(self, *, only_staged: bool = False) -> set[str]:
        """Returns the layers of remembered changes that any plan names, or any of a batch that gc has not removed."""
        query = sa.select(verdicts.c.plan).join(audits, audits.c.id == verdicts.c.audit)
        query = query.where(self._ours(audits), audits.c.mode == Mode.MERGE)
        if only_staged:
            its = sa.and_(self._ours(batches), batches.c.id == audits.c.batch)
            query = query.join(batches, its).where(batches.c.expired_at.is_(None))
        return {name for (plan,) in self._select(query) for name in (plan or {}).get("remembered", ())}

    def verdicts_on(self, keys: Collection[PartitionKey] | None) -> list[tuple[PartitionKey, str, datetime, str, int]]:
        """Returns the partition, batch, time, verdict and rows of each verdict on these partitions."""
        shown = (verdicts.c.partition_key, audits.c.batch, audits.c.audited_at, verdicts.c.verdict, verdicts.c.rows)
        query = sa.select(*shown).join(audits, audits.c.id == verdicts.c.audit).where(self._ours(audits))
        return [row for some in among(verdicts.c.partition_key, keys) for row in self._select(query.where(some))]

    def _find(self, condition: sa.ColumnElement[bool], only: Collection[PartitionKey] | None = None) -> Audit | None:
        query = audits.select().where(self._ours(audits), condition)
        for row in self._select(query.order_by(audits.c.number.desc()).limit(1)):
            names = ("partition_key", "rows", "checks", "quarantined", "plan", "bundle", "vacated")
            own = sa.select(*(verdicts.c[name] for name in names)).where(verdicts.c.audit == row.id)
            found = {v[0]: v for some in among(verdicts.c.partition_key, only) for v in self._select(own.where(some))}
            judged = [found[key] for key in in_order(found)]
            partitions = {}
            for key, rows, checks, quarantined, _, bundle, vacated in judged:
                results = tuple(map(CheckResult.from_json, checks))
                partitions[key] = PartitionReport(key, rows, results, quarantined, bundle=bundle, vacated=vacated)
            plans = {each.partition_key: JoinPlan(**each.plan) for each in judged if each.plan}
            stated = (row.id, self._table, row.batch, row.terms, row.engine, row.audited_at, row.parameters)
            return Audit(*stated, partitions, Mode(row.mode), plans, row.delta_id, row.base_version, row.beside or {})
        return None
