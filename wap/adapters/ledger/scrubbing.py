"""Rewrites a table's records without the values of columns that have become sensitive."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.history import history_columns
from wap.adapters.ledger.schema import audits, cleanings, decisions, events, incidents, tables, verdicts
from wap.core.model.incident import Cause
from wap.core.model.recipe_step import Step
from wap.core.model.repair import RepairState
from wap.core.model.report import HIDDEN, CheckResult
from wap.core.profile.footer_stats import FooterHistory
from wap.core.profile.model import Profile
from wap.core.scrubber import Scrubber

_SCRUBBED = "sensitive_columns_changed"  # the event that names the paths which the ledger has no values of


class Scrubbing(Records):
    def covered(self) -> list[str]:
        """Returns the paths that the last finished scrub was for."""
        last = self._scalar(self._last_details(_SCRUBBED))
        return list(last["paths"]) if last else []

    def scrub(self, scrubber: Scrubber) -> None:
        """Takes the values out in one transaction, and then out of the file's unused pages. It can be repeated."""
        with self._database.writing(self._table) as connection:
            found = sa.select(audits.c.id, audits.c.batch, audits.c.terms).where(self._ours(audits))
            audited = list(connection.execute(found.order_by(audits.c.number)))
            for audit in audited:
                self._verdicts(connection, scrubber, audit)
            self._incidents(connection, scrubber, audited)
            self._decisions(connection, scrubber)
            self._cleanings(connection, scrubber)
            self._footer_stats(connection, scrubber)
        with self._database.reading() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("VACUUM")

    def record(self, paths: Sequence[str]) -> None:
        with self._database.writing(self._table) as connection:
            self._event(connection, _SCRUBBED, {"paths": list(paths)})

    def _verdicts(self, connection: sa.Connection, scrubber: Scrubber, audit: Any) -> None:
        own = verdicts.c.audit == audit.id
        found = sa.select(verdicts.c.partition_key, verdicts.c.checks, verdicts.c.profile).where(own)
        for key, checks, profile in connection.execute(found).all():
            results = (scrubber.result(CheckResult.from_json(each), audit.batch, audit.terms) for each in checks)
            values: dict[str, Any] = {"checks": [result.to_json() for result in results]}
            if profile and audit.terms != scrubber.terms:
                kept = scrubber.profile(Profile.from_json(profile), audit.batch)
                values |= {"profile": kept.to_json(), "trace": history_columns(self._table, key, kept)["trace"]}
            if (values["checks"], values.get("profile", profile)) != (checks, profile):
                connection.execute(verdicts.update().where(own, verdicts.c.partition_key == key).values(values))

    def _incidents(self, connection: sa.Connection, scrubber: Scrubber, audited: Sequence[Any]) -> None:
        ever = {audit.batch for audit in audited if audit.terms != scrubber.terms}
        latest = {audit.batch: audit.terms for audit in audited}
        for row in self._rows(connection, incidents):
            # Each audit of its batch gives an open incident its causes anew.
            is_old = row.batch in ever and (row.closed_at is not None or latest[row.batch] != scrubber.terms)
            causes = [scrubber.cause(Cause.from_json(each), row.batch, is_old=is_old).to_json() for each in row.causes]
            if causes != row.causes:
                connection.execute(incidents.update().where(incidents.c.id == row.id).values(causes=causes))

    def _decisions(self, connection: sa.Connection, scrubber: Scrubber) -> None:
        failed = set()
        for row in self._rows(connection, decisions):
            if not row.basis.startswith(scrubber.terms[:16]):
                failed |= {row.id} if row.state == RepairState.FAILED else set()  # its outcome quotes a check
                values = {"plan": scrubber.plan(row.plan), "outcome": HIDDEN if row.id in failed else row.outcome}
                connection.execute(decisions.update().where(decisions.c.id == row.id).values(values))
        for row in self._rows(connection, events, events.c.kind == f"repair_{RepairState.FAILED}"):
            if failed.intersection(row.details["plans"]):
                details = {**row.details, "outcome": HIDDEN}
                connection.execute(events.update().where(events.c.id == row.id).values(details=details))

    def _cleanings(self, connection: sa.Connection, scrubber: Scrubber) -> None:
        for row in self._rows(connection, cleanings):
            if (steps := [scrubber.step(Step.from_json(each)).to_json() for each in row.steps]) != row.steps:
                connection.execute(cleanings.update().where(cleanings.c.number == row.number).values(steps=steps))

    def _footer_stats(self, connection: sa.Connection, scrubber: Scrubber) -> None:
        """Removes sensitive columns from a budget's memory, which has the extreme values of recent batches."""
        for row in self._rows(connection, tables):
            if row.controller:
                old = FooterHistory.from_json(row.controller["outlines"])
                kept = [i for i, (column, _) in enumerate(old.names) if not scrubber.is_sensitive(column)]
                new = replace(old, names=tuple(old.names[i] for i in kept), values=old.values[:, kept])
                memory = {**row.controller, "outlines": new.to_json()}
                connection.execute(tables.update().where(self._ours(tables)), {"controller": memory})
