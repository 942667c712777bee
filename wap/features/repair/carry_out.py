"""Carries out approved plans. Each is a batch that meets the audit, so it can be killed, repeated or rolled back."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from wap.core.errors import CheckError, UsageError
from wap.core.location import Location
from wap.core.model.batch import Batch, Contents, Provenance, digest
from wap.core.model.publication import Decision
from wap.core.model.repair import REPLAY, RETRY, ROLLBACK, RepairState
from wap.core.model.report import Report
from wap.features.recipes.apply import stage_repaired
from wap.features.recipes.transform import RecipeTransform, intake_of
from wap.features.repair.options import sources_at
from wap.features.repair.plans import Option, RepairPlan
from wap.features.repair.retake import retake
from wap.gate.audit.audit import last_parameters
from wap.gate.context import TableContext, clear
from wap.gate.pipeline import audit_and_publish
from wap.gate.publish.rollback import rollback
from wap.gate.validate import validate
from wap.gate.write.intake import record_ingest
from wap.gate.write.write import WriteOptions, batch_contents, new_folder, retaken_id, write
from wap.recipe import Recipe
from wap.recipe.intake import Adaptation

log = logging.getLogger(__name__)
Plans = Sequence[tuple[RepairPlan, Option]]


def carry_out(ctx: TableContext, approved: Sequence[RepairPlan], quarantine: timedelta) -> Iterator[Report]:
    """Carries out the plans, in shared batches where it can. An outage leaves them approved, for the next call."""
    together: dict[object, list[tuple[RepairPlan, Option]]] = defaultdict(list)
    for plan in approved:
        option = plan.option
        assert option is not None
        reshaping = [each for each in option.recipe.to_json() if each["op"] in ("rename", "cast")]
        way = (option.playbook, str(option.details.get("adaptation", option.details)))
        together[plan.incident.batch, str(reshaping) if option.recipe else way].append((plan, option))
    for plans in together.values():
        option, ids = plans[0][1], [plan.id for plan, _ in plans]
        log.info("Repairing %s: %s", plans[0][0].incident.key, option.words)
        try:
            if option.only_contains:
                ctx.ledger.decisions.end(ids, RepairState.APPLIED, "in force until the incident closes")
            elif carry := _take_in_again if "adaptation" in option.details else _PLAYBOOKS.get(option.playbook):
                yield carry(ctx, plans)
            else:
                yield _by_recipe(ctx, plans, quarantine)
        except (UsageError, CheckError) as error:
            ctx.ledger.decisions.end(ids, RepairState.FAILED, str(error))


def _retry(ctx: TableContext, plans: Plans) -> Report:
    batch = ctx.ledger.batch(plans[0][1].details["of_batch"])
    return _publish_and_record(ctx, batch, plans, last_parameters(ctx.ledger, batch))


def _replay(ctx: TableContext, plans: Plans) -> Report:
    (plan, option), held = plans[0], plans[0][0].incident.batch
    options, paths = dict(option.details["options"]), option.details["paths"]
    parameters = options.pop("parameters", None) or {}
    if held and not parameters:
        parameters = last_parameters(ctx.ledger, ctx.ledger.batch(held))
    batch = write(ctx, sources_at(ctx.layout, paths), WriteOptions(**options, provenance=Provenance(paths=paths)))
    if batch.provenance.content not in (None, option.details["content"]):
        raise UsageError(f"The source changed again after plan {plan.id} was made")
    return _publish_and_record(ctx, batch, plans, parameters)


def _roll_back(ctx: TableContext, plans: Plans) -> Report:
    reports = []
    for plan, _option in plans:
        decision = Decision(" and ".join(plan.approvals) or f"policy {plan.policy}", f"plan {plan.id}")
        reports.append(rollback(ctx, dict(plan.incident.key.parts), None, decision))
        ctx.ledger.decisions.end([plan.id], RepairState.APPLIED, "rolled back")
    return replace(reports[0], partitions=tuple(each for report in reports for each in report.partitions))


def _by_recipe(ctx: TableContext, plans: Plans, quarantine: timedelta) -> Report:
    held, recipes = ctx.ledger.batch(plans[0][0].incident.batch), {plan.incident.key: o.recipe for plan, o in plans}
    id_, contents = f"repair-{digest(sorted(plan.id for plan, _ in plans))[:12]}", batch_contents(ctx, held)
    judged = ctx.ledger.audits.latest(held.id)
    waiting = judged.bundled_with(recipes).intersection(contents.keys) if judged else ()
    recipes = dict.fromkeys(waiting, Recipe()) | recipes  # they are published together
    like = replace(held, id=id_, source=f"a repair of batch {held.id}", repairs=held.id)
    batch = derived_batch(ctx, like, lambda folder, tags: stage_repaired(ctx, contents, recipes, folder, tags))
    ctx.ledger.decisions.bind([plan.id for plan, o in plans if "quarantine" in o.actions], id_, quarantine)
    return _publish_and_record(ctx, batch, plans, last_parameters(ctx.ledger, held))


def _take_in_again(ctx: TableContext, plans: Plans) -> Report:
    """Takes a held batch in again under an adaptation, which is in force once the new batch is staged."""
    (first, option), ids, ledger = plans[0], [plan.id for plan, _ in plans], ctx.ledger
    held, adaptation = ctx.ledger.batch(first.incident.batch), Adaptation.from_json(option.details["adaptation"])
    transform = RecipeTransform(ctx, intake_of(ctx).adapted(adaptation))
    like = replace(held, id=retaken_id(held, transform.id), source=f"batch {held.id}, taken in again", repairs=held.id)

    def stage(folder: Location, tags: dict[str, str]) -> Batch:
        taken = retake(ctx, held, transform, folder, tags)
        provenance = record_ingest(ctx.ledger, like.id, taken, transform, held.provenance)
        return replace(_with_contents(like, taken.contents), content=held.content, provenance=provenance)

    batch, keys = _staged_once(ctx, like, stage), {plan.incident.key for plan, _ in plans}
    ledger.decisions.bind(ids, batch.id)
    ledger.decisions.end(ids, RepairState.APPLIED, f"taken in again as batch {batch.id}")
    ctx.forget_transform()
    report = audit_and_publish(ctx, batch, last_parameters(ctx.ledger, held), only=keys)
    # If the new batch is held too, it has incidents of its own.
    ledger.incidents.close([plan.incident.id for plan, _ in plans], f"it was taken in again, as batch {batch.id}")
    return replace(report, partitions=tuple(each for each in report.partitions if each.key in keys))


def derived_batch(ctx: TableContext, like: Batch, stage: Callable[[Location, dict[str, str]], Contents]) -> Batch:
    """Stages a batch made from the rows of `like`. What reading them showed and what its recipe did still count."""
    provenance = Provenance(cleaning=like.provenance.cleaning, fault=like.provenance.fault, notes=like.provenance.notes)
    return _staged_once(
        ctx, like, lambda *place: replace(_with_contents(like, stage(*place)), content=None, provenance=provenance)
    )


def _with_contents(like: Batch, contents: Contents) -> Batch:
    rows, schema = contents.total_rows, contents.staged.schema
    return replace(like, folder=contents.folder.name, schema=schema, declared=contents.declared, rows=rows)


def _staged_once(ctx: TableContext, like: Batch, stage: Callable[[Location, dict[str, str]], Batch]) -> Batch:
    """Stages a batch unless its id exists, so that a repeated or racing call finds the one that the first made."""
    if (earlier := ctx.ledger.batches.find(like.id)) and not earlier.expired:
        return earlier
    folder, now = new_folder(ctx), datetime.now(UTC)
    try:
        new = stage(folder, {"batch": like.id, "written_at": now.isoformat(), "source": like.source})
    except BaseException:
        clear(folder)
        raise
    if (batch := ctx.ledger.batches.add(replace(new, sent_at=now, discarded=frozenset()))) is None:
        clear(folder)
    return batch or ctx.ledger.batch(like.id)


def _publish_and_record(ctx: TableContext, batch: Batch, plans: Plans, parameters: Mapping[str, Any]) -> Report:
    """Publishes the plans' held partitions, or the whole batch of a failed call, and records how each plan ended."""
    decisions, keys = ctx.ledger.decisions, {plan.incident.key for plan, _ in plans if plan.incident.batch}
    decisions.bind([plan.id for plan, _ in plans], batch.id)
    validate(ctx, parameters, on_engine=False)
    report = audit_and_publish(ctx, batch, parameters, only=keys)
    for plan, _ in plans:
        own = [each for each in report.partitions if set(plan.incident.key.parts) <= set(each.key.parts)]
        if any(each.published or each.superseded_by for each in own):  # where an earlier call had done it
            decisions.end([plan.id], RepairState.APPLIED, f"published in batch {batch.id}")
            ctx.ledger.incidents.close([plan.incident.id], f"it was repaired, in batch {batch.id}")
        else:
            why = next((check.message for each in own for check in each.checks if check.holds), "it has no such rows")
            decisions.end([plan.id], RepairState.FAILED, f"batch {batch.id} was held: {why}")
    return replace(report, partitions=tuple(each for each in report.partitions if not keys or each.key in keys))


_PLAYBOOKS = {RETRY: _retry, REPLAY: _replay, ROLLBACK: _roll_back}
