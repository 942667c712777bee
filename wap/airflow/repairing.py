"""Previews repairs, or approves them in a person's name."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

import wap
from wap.airflow.operators import WapOperator

if TYPE_CHECKING:
    from wap.features.repair.plans import RepairReport


class WapRepairOperator(WapOperator):
    """Runs `repair`, and returns the ids of the plans that wait for approval. A dry run with none is skipped.

    XCom gets only ids and states, as a plan has rows in it. The log gets the report.
    """

    template_fields = (*WapOperator.template_fields, "table", "by", "incident", "plan", "action", "dry_run")

    def __init__(
        self,
        *,
        table: str,
        by: Any = None,
        incident: Any = None,
        plan: Any = (),
        action: str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table, self.by, self.incident, self.plan, self.action = table, by, incident, plan, action
        self.dry_run: Any = dry_run  # it hides a method of Airflow's, which Airflow 3 does not call

    def call(self, project: "wap.Project", context: Context) -> list[str]:
        from wap.core.model.repair import RepairState

        table, is_dry, plans = project.table(self.table), _boolean(self.dry_run), _plan_ids(self.plan)
        by, incident = _name(self.by), _number(self.incident)
        # Every task runs under one account of the system, and Airflow has signed the person in.
        with wap.acting_as(by) if by else nullcontext():
            report = table.repair(by=by, incident=incident, plan=plans, action=self.action or None, dry_run=is_dry)
        self.log.info("%s", report)
        context["ti"].xcom_push("states", {plan.id: plan.state.value for plan in report.plans})
        waiting = [plan for plan in report.plans if plan.state in (RepairState.PROPOSED, RepairState.APPROVED)]
        if is_dry and not waiting:
            raise AirflowSkipException(f"{self.table} has no repair to approve.")
        # Those that still wait after an approval lack only a second one.
        if self.by and not is_dry and _left_open(table, report, plans) > len({p.incident.id for p in waiting}):
            raise AirflowFailException(f"An incident stays open. See: wap explain {self.table}")
        return [plan.id for plan in waiting]


def _left_open(table: "wap.Table", report: "RepairReport", named: Sequence[str]) -> int:
    """Counts the incidents that stay open. If plans were named, the table's other incidents do not count."""
    if not named:
        return report.unresolved
    return len(
        {plan.incident.id for plan in report.plans if plan.approvals or plan.id in named}
        & {each.id for each in table.incidents()}
    )


def _plan_ids(plan: Any) -> list[str]:
    """Returns the ids of the plans. An empty output of a task is refused, or it would approve whatever is planned."""
    ids = [plan] if isinstance(plan, str) else plan
    if plan == () or (isinstance(ids, Sequence) and ids and all(isinstance(id_, str) and id_ for id_ in ids)):
        return list(ids)
    raise wap.UsageError("The plan is empty, or is no id. Nothing was approved. Give it the output of a dry run.")


def _name(by: Any) -> str | None:
    if by is None or isinstance(by, str):
        return by
    raise wap.UsageError(f"by is a {type(by).__name__}. Give a person's name, as text.")


def _number(incident: Any) -> int | None:
    if incident in (None, ""):
        return None
    if not (text := str(incident).strip()).isdecimal():
        raise wap.UsageError(f"The incident is {text}. Give its number, or leave it empty for all of them.")
    return int(text)


def _boolean(dry_run: bool | str) -> bool:
    """Reads true or false. A template gives text, and the text "False" would count as true."""
    if (text := str(dry_run).strip().lower()) not in ("true", "false"):
        raise wap.UsageError(f"dry_run is {text or 'empty'}. Give true or false.")
    return text == "true"
