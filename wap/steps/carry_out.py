"""Carries out approved plans. Each is a batch that meets the audit, so it can be killed, repeated or rolled back."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from wap.batch.model import Batch, Contents, Provenance, digest
from wap.errors import CheckError, UsageError
from wap.location import Location
from wap.publication import Decision
from wap.repair.plans import Option, RepairPlan, State
from wap.repair.policy import REPLAY, RETRY, ROLLBACK
from wap.steps.audit import audit, last_parameters
from wap.steps.options import sources_at
from wap.steps.publish import Request, publish
from wap.steps.recipes import stage_repaired
from wap.steps.rollback import rollback
from wap.steps.validate import validate
from wap.steps.workspace import Workspace, clear
from wap.steps.write import Sending, batch_contents, new_folder, write
from wap.verdict.report import Report

log = logging.getLogger(__name__)
Plans = Sequence[tuple[RepairPlan, Option]]


def carry_out(workspace: Workspace, approved: Sequence[RepairPlan], quarantine: timedelta) -> Iterator[Report]:
    """Those that can share a batch do. A failure of a service leaves its plans approved, for the next call."""
    together: dict[object, list[tuple[RepairPlan, Option]]] = defaultdict(list)
    for plan in approved:
        option = plan.option
        assert option is not None
        reshaping = [each for each in option.recipe.to_json() if each["op"] in ("rename", "cast")]
        together[
            plan.incident.batch, str(reshaping) if option.recipe else (option.playbook, str(option.details))
        ].append((plan, option))
    for plans in together.values():
        option, ids = plans[0][1], [plan.id for plan, _ in plans]
        log.info("Repairing %s: %s", plans[0][0].incident.key, option.words)
        try:
            if option.only_contains:
                workspace.ledger.decisions.end(ids, State.APPLIED, "in force until the incident closes")
            else:
                yield _WAYS.get(option.playbook, _by_recipe)(workspace, plans, quarantine)
        except (UsageError, CheckError) as error:
            workspace.ledger.decisions.end(ids, State.FAILED, str(error))


def _retry(workspace: Workspace, plans: Plans, _: timedelta) -> Report:
    batch = workspace.batch(plans[0][1].details["of_batch"])
    return _through_the_gate(workspace, batch, plans, last_parameters(workspace, batch))


def _replay(workspace: Workspace, plans: Plans, _: timedelta) -> Report:
    (plan, option), held = plans[0], plans[0][0].incident.batch
    options, paths = dict(option.details["options"]), option.details["paths"]
    parameters = options.pop("parameters", None) or (last_parameters(workspace, workspace.batch(held)) if held else {})
    batch = write(workspace, sources_at(workspace, paths), Sending(**options, provenance=Provenance(paths=paths)))
    if batch.provenance.content not in (None, option.details["content"]):
        raise UsageError(f"The source changed again after plan {plan.id} was made")
    return _through_the_gate(workspace, batch, plans, parameters)


def _roll_back(workspace: Workspace, plans: Plans, _: timedelta) -> Report:
    reports = []
    for plan, _option in plans:
        decision = Decision(" and ".join(plan.approvals) or f"policy {plan.policy}", f"plan {plan.id}")
        reports.append(rollback(workspace, dict(plan.incident.key.parts), None, decision))
        workspace.ledger.decisions.end([plan.id], State.APPLIED, "rolled back")
    return replace(reports[0], partitions=tuple(each for report in reports for each in report.partitions))


def _by_recipe(workspace: Workspace, plans: Plans, quarantine: timedelta) -> Report:
    held, recipes = workspace.batch(plans[0][0].incident.batch), {plan.incident.key: o.recipe for plan, o in plans}
    id_, contents = f"repair-{digest(sorted(plan.id for plan, _ in plans))[:12]}", batch_contents(workspace, held)
    like = replace(held, id=id_, source=f"a repair of batch {held.id}", repairs=held.id)
    batch = derived_batch(
        workspace, like, lambda folder, tags: stage_repaired(workspace, contents, recipes, folder, tags)
    )
    workspace.ledger.decisions.bind([plan.id for plan, o in plans if "quarantine" in o.actions], id_, quarantine)
    return _through_the_gate(workspace, batch, plans, last_parameters(workspace, held))


def derived_batch(workspace: Workspace, like: Batch, stage: Callable[[Location, dict[str, str]], Contents]) -> Batch:
    """Its id stands for its rows, so a call that is repeated or raced finds the batch that the first one made."""
    if (earlier := workspace.ledger.batches.find(like.id)) and not earlier.expired:
        return earlier
    folder, now = new_folder(workspace), datetime.now(UTC)
    try:
        contents = stage(folder, {"batch": like.id, "written_at": now.isoformat(), "source": like.source})
    except BaseException:
        clear(folder)
        raise
    own: dict[str, Any] = {
        "schema": contents.staged.schema,
        "declared": contents.declared,
        "rows": sum(map(contents.rows, contents.keys)),
    }
    new = replace(
        like, folder=folder.name, content=None, sent_at=now, discarded=frozenset(), provenance=Provenance(), **own
    )
    if (batch := workspace.ledger.batches.add(new)) is None:
        clear(folder)
    return batch or workspace.batch(like.id)


def _through_the_gate(workspace: Workspace, batch: Batch, plans: Plans, parameters: Mapping[str, Any]) -> Report:
    """For held partitions it publishes just those. For a call that failed, all that the call would have."""
    decisions, keys = workspace.ledger.decisions, {plan.incident.key for plan, _ in plans if plan.incident.batch}
    decisions.bind([plan.id for plan, _ in plans], batch.id)
    validate(workspace, parameters, on_engine=False)
    judged = audit(workspace, batch, parameters, to_publish=keys)
    report = publish(Request(workspace, batch, judged, only=keys or None))[0]
    for plan, _ in plans:
        own = [each for each in report.partitions if set(plan.incident.key.parts) <= set(each.key.parts)]
        if any(each.published or each.superseded_by for each in own):  # where an earlier call had done it
            decisions.end([plan.id], State.APPLIED, f"published in batch {batch.id}")
            workspace.ledger.incidents.close([plan.incident.id], f"it was repaired, in batch {batch.id}")
        else:
            why = next((check.message for each in own for check in each.checks if check.holds), "it has no such rows")
            decisions.end([plan.id], State.FAILED, f"batch {batch.id} was held: {why}")
    return replace(report, partitions=tuple(each for each in report.partitions if not keys or each.key in keys))


_WAYS = {RETRY: _retry, REPLAY: _replay, ROLLBACK: _roll_back}
