"""Stores each repair plan that was ruled on: its evidence, options and policy, who approved it, and how it ended."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.schema import decisions, events, incidents
from wap.core.account import current_account
from wap.core.errors import UsageError
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Publication
from wap.core.model.repair import ADAPTING, CONTAINING, REPLAY, RETRY, RepairProposal, RepairRecord, RepairState

ESCALATED = "escalated"
_APPROVED = "repair_approved"
_WAITING = (RepairState.PROPOSED, RepairState.APPROVED)
_WITH_INCIDENTS = decisions.select().join(incidents, incidents.c.id == decisions.c.incident)


class Decisions(Records):
    def all(self) -> list[RepairRecord]:
        query = decisions.select().where(self._ours(decisions))
        return list(map(_record, self._select(query.order_by(decisions.c.made_at, decisions.c.incident))))

    def accounts(self) -> dict[str, dict[str, str | None]]:
        """Returns the account of each approver, by plan and name. An approval that an older wap stored has none."""
        with self._database.reading() as connection:
            return self._accounts(connection)

    def adaptations(self) -> list[RepairRecord]:
        """Returns the adaptations that are in force, in the order in which they were applied."""
        own = self._ours(decisions), decisions.c.playbook.in_(ADAPTING)
        query = decisions.select().where(*own, decisions.c.state == RepairState.APPLIED)
        return list(map(_record, self._select(query.order_by(decisions.c.ended_at, decisions.c.incident))))

    def has_approved(self) -> bool:
        """Tells whether an open incident has an approved plan, or an adaptation, which is applied before it closes."""
        query = _WITH_INCIDENTS.where(self._ours(decisions), incidents.c.closed_at.is_(None))
        adapted = sa.and_(decisions.c.state == RepairState.APPLIED, decisions.c.playbook.in_(ADAPTING))
        return bool(self._select(query.where(sa.or_(decisions.c.state == RepairState.APPROVED, adapted)).limit(1)))

    def containing(self, playbook: str, since: datetime) -> list[tuple[str, RepairRecord]]:
        """Returns the playbook's plans, of every table, that were in force at some time since, each with its table."""
        query = _WITH_INCIDENTS.where(decisions.c.playbook == playbook, decisions.c.state == RepairState.APPLIED)
        query = query.where(sa.or_(incidents.c.closed_at.is_(None), incidents.c.closed_at > since))
        return [(row.table_name, _record(row)) for row in self._select(query)]

    def enter(self, plans: Sequence[RepairProposal], basis: str, by: str | None) -> dict[str, RepairRecord]:
        """Records the plans that are new, adds the approval, and returns them all as they then stand."""
        with self._database.writing(self._table) as connection:
            new = [plan for plan in plans if self._insert(connection, plan, basis)]
            self._tell_owner(connection, [plan.incident for plan in new if plan.state is RepairState.ESCALATED])
            return {plan.id: self._approve(connection, plan, by) for plan in plans}

    def bind(self, ids: Collection[str], batch: str, quarantine: timedelta | None = None) -> None:
        """Ties plans to the batch that carries them out, so that its publication ends them in the same transaction."""
        with self._database.writing(self._table) as connection:
            expiry = {} if quarantine is None else {"expires_at": datetime.now(UTC) + quarantine}
            self._set(connection, ids, _WAITING, batch=batch, **expiry)

    def end(self, ids: Collection[str], state: RepairState, outcome: str) -> None:
        with self._database.writing(self._table) as connection:
            self._end(connection, ids, state, outcome)

    def mark_released(self, id_: str, by: str, reason: str) -> None:
        with self._database.writing(self._table) as connection:
            self._set(connection, [id_], [RepairState.APPLIED, RepairState.UNDONE], released_by=by)
            self._event(connection, "quarantine_released", {"plan": id_, "by": by, "reason": reason})

    def follow_publication(self, connection: sa.Connection, publication: Publication) -> list[int]:
        """Marks the plans that the publication carries out as applied, and returns their incidents."""
        approved = (decisions.c.batch == publication.batch, decisions.c.state == RepairState.APPROVED)
        rows = self._rows(connection, decisions, *approved)
        done = [row for row in rows if any(set(row.partition_key.parts) <= set(k.parts) for k in publication.changes)]
        self._end(connection, [row.id for row in done], RepairState.APPLIED, f"published in batch {publication.batch}")
        return [row.incident for row in done]

    def follow_rollback(self, connection: sa.Connection, undone: Collection[tuple[str, PartitionKey]]) -> list[int]:
        """Marks the repairs that made these batches' partitions as undone, and returns their incidents."""
        applied = (decisions.c.state == RepairState.APPLIED, decisions.c.batch.is_not(None))
        rows = self._rows(connection, decisions, *applied)
        changing = (row for row in rows if row.playbook not in (RETRY, REPLAY, *CONTAINING))
        found = [row for row in changing if (row.batch, row.partition_key) in undone]
        self._end(connection, [row.id for row in found], RepairState.UNDONE, "it was rolled back")
        return [row.incident for row in found]

    def _insert(self, connection: sa.Connection, plan: RepairProposal, basis: str) -> bool:
        """Stores the plan, and returns False if it is there already."""
        if self._rows(connection, decisions, decisions.c.id == plan.id):
            return False
        named = {"id": plan.id, "incident": plan.incident.id, "partition_key": plan.incident.key, "basis": basis}
        stated = {"playbook": plan.playbook, "plan": plan.details}
        new = {"table_name": self._table, "approvals": [], "state": plan.state, "made_at": datetime.now(UTC)}
        connection.execute(sa.insert(decisions).values(**named, **stated, **new))
        return True

    def _approve(self, connection: sa.Connection, plan: RepairProposal, by: str | None) -> RepairRecord:
        (row,) = self._rows(connection, decisions, decisions.c.id == plan.id)
        if row.state != RepairState.PROPOSED:
            return _record(row)
        approvals = list(row.approvals)
        if by and _person(by) not in map(_person, approvals):
            if 0 < len(approvals) < plan.approvers:
                self._require_other_account(connection, plan.id)
            approvals.append(by.strip())
            approval = {"plan": plan.id, "incident": plan.incident.id, "by": by, "account": current_account()}
            self._event(connection, _APPROVED, approval)
        # The ruling can differ from the one first stored, as a playbook earns or loses autonomy.
        state = RepairState.APPROVED if len(approvals) >= plan.approvers else RepairState.PROPOSED
        self._set(connection, [plan.id], _WAITING, approvals=approvals, state=state, plan=plan.details)
        return _record(self._rows(connection, decisions, decisions.c.id == plan.id)[0])

    def _require_other_account(self, connection: sa.Connection, plan: str) -> None:
        own = current_account()
        for name, account in self._accounts(connection).get(plan, {}).items():
            if account and _person(account) == _person(own):
                raise UsageError(
                    f"The account {own} has approved plan {plan} already, as {name}, and the plan needs two people. "
                    "Nothing was approved. Have the other person approve from an account of their own, or signed in "
                    "as themselves on the page."
                )

    def _accounts(self, connection: sa.Connection) -> dict[str, dict[str, str | None]]:
        found: dict[str, dict[str, str | None]] = {}
        for row in self._rows(connection, events, events.c.kind == _APPROVED):
            found.setdefault(row.details["plan"], {})[row.details["by"].strip()] = row.details.get("account")
        return found

    def _tell_owner(self, connection: sa.Connection, escalated: Sequence[Incident]) -> None:
        own = [each for each in escalated if each.part_of is None]
        for batch, alarm in dict.fromkeys((each.batch, each.alarm) for each in own):
            ids = [each.id for each in own if each.alarm == alarm]
            details = {"batch": batch, "alarm": alarm, "first": min(ids), "last": max(ids), "count": len(ids)}
            self._event(connection, ESCALATED, details)

    def _end(self, connection: sa.Connection, ids: Collection[str], state: RepairState, outcome: str) -> None:
        before = [RepairState.APPLIED] if state is RepairState.UNDONE else _WAITING
        if ended := self._set(connection, ids, before, state=state, outcome=outcome, ended_at=datetime.now(UTC)):
            self._event(connection, f"repair_{state}", {"plans": ended, "outcome": outcome})

    def _set(
        self, connection: sa.Connection, ids: Collection[str], while_: Collection[RepairState], **values: Any
    ) -> list[str]:
        still = decisions.update().where(decisions.c.state.in_(while_)).values(**values)
        return [id_ for id_ in ids if connection.execute(still.where(decisions.c.id == id_)).rowcount]


def _person(name: str) -> str:
    return " ".join(name.casefold().split())


def _record(row: sa.Row[Any]) -> RepairRecord:
    converted = {"key": row.partition_key, "approvals": tuple(row.approvals), "state": RepairState(row.state)}
    stored = {**row._mapping, **converted}
    return RepairRecord(**{field.name: stored[field.name] for field in fields(RepairRecord)})
