"""Audit: a verdict for each partition of a batch, recorded with its profile, and an incident for each that is held."""

import logging
import time
import uuid
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wap.batch.model import Batch, Contents
from wap.batch.partition import PartitionKey
from wap.budget.choice import Controller, choose
from wap.checks.fit import added_under_another_recipe, overtaken
from wap.publication import Edition
from wap.steps.auditing.awareness import Awareness, awareness_of
from wap.steps.auditing.group import audits_beside
from wap.steps.auditing.history import history_of
from wap.steps.auditing.join import Joining
from wap.steps.auditing.judge import Judgement, Occasion, judge
from wap.steps.auditing.present import rows_present
from wap.steps.budgeting.ration import Ration, may_ration
from wap.steps.diagnosing.context import in_context
from wap.steps.diagnosing.diagnose import diagnose
from wap.steps.publishing.reconcile import Standing, catch_up
from wap.steps.validate import validate
from wap.steps.watching.upstream import barred
from wap.steps.workspace import Workspace
from wap.steps.writing.write import batch_contents
from wap.verdict.audit import Audit
from wap.verdict.masking import masked
from wap.verdict.report import CheckResult, PartitionReport, Report, plain

log = logging.getLogger(__name__)


def audit(
    workspace: Workspace,
    batch: Batch,
    parameters: Mapping[str, Any],
    to_publish: Collection[PartitionKey] = (),
    controller: Controller = choose,
) -> Audit:
    """The incidents of `to_publish` stay open until then, so that a call that is killed in between can be repeated.

    A repair opens none, as that of the rows that it repairs still stands. Only a batch's first audit has a budget.
    """
    began = time.perf_counter()
    earlier, terms = workspace.ledger.audits.latest(batch.id), workspace.terms.fingerprint
    contents = None if earlier else batch_contents(workspace, batch)
    keys = list(earlier.partitions) if earlier else contents.keys if contents else []
    standing, published = catch_up(workspace, keys), {}
    for key in keys if earlier or batch.mode.adds else ():
        if edition := standing.lineage(key).published(batch, earlier):
            published[key] = edition
    unchanged = earlier and is_current(workspace, batch, earlier) and earlier.parameters == plain(parameters)
    if earlier and unchanged and len(published) == len(keys):
        return earlier
    log.info("Auditing batch %s", batch.id, extra={"table": workspace.table, "batch": batch.id})
    contents, table = contents or batch_contents(workspace, batch), standing.snapshot
    beside, ration = audits_beside(workspace, batch), None
    if workspace.contract.budget and not (earlier or published) and may_ration(batch, standing):
        ration = Ration(workspace, batch, contents, began, controller)
    occasion = Occasion(
        uuid.uuid4().hex,
        datetime.now(UTC),
        parameters,
        table,
        partial(history_of, workspace, batch=batch.id),
        mutes=workspace.ledger.mutes.in_force(),
        batch=batch,
        barred=barred(workspace, [key for key in keys if key not in published], batch.sent_at),
        awareness=awareness_of(workspace, batch, keys),
        ration=ration,
    )
    settled = {key: earlier.partitions[key] for key in published} if earlier and unchanged else {}
    judged = _judge_batch(workspace, contents, occasion, standing, published, settled)
    partitions = judged.partitions
    stated = (occasion.id, workspace.table, batch.id, terms, workspace.engine.name, occasion.now, parameters)
    delta_id, version = (table.id, table.version) if table else (None, None)
    done = Audit(*stated, partitions, batch.mode, judged.plans, delta_id, version, beside)
    decided = {*batch.discarded, *(key for key, edition in published.items() if edition.decided_by)}
    decided |= {key for key in keys if batch.is_repair or standing.lineage(key).repair_of(batch)}
    held = [key for key, partition in partitions.items() if partition.held and key not in decided]
    undiagnosed = held if ration and ration.is_tight else []
    account = ration.account(done, undiagnosed) if ration else None
    shown = {} if undiagnosed else diagnose(workspace, contents, done, held)
    causes = in_context(workspace, batch, done, {key: shown.get(key, ()) for key in held})
    workspace.ledger.audits.add(done, judged.profiles, to_publish, decided=decided, causes=causes, account=account)
    for partition in partitions.values():
        if partition.held:
            reasons = sorted({check.check for check in partition.checks if check.holds})
            details = {"table": workspace.table, "batch": batch.id, "key": dict(partition.key.parts), "checks": reasons}
            log.info("Held %s", partition.key, extra=details)
    return done


def trial(
    workspace: Workspace,
    batch: Batch,
    contents: Contents,
    parameters: Mapping[str, Any],
    awareness: Awareness | None = None,
) -> dict[PartitionKey, PartitionReport]:
    """The verdicts on `contents` if they were sent in the batch's stead. It writes only into their own folder."""
    standing, history = catch_up(workspace, contents.keys), partial(history_of, workspace, batch=batch.id)
    mutes, table = workspace.ledger.mutes.in_force(), standing.snapshot
    occasion = Occasion("trial", datetime.now(UTC), parameters, table, history, mutes=mutes, batch=batch)
    occasion = replace(occasion, awareness=awareness or awareness_of(workspace, batch, contents.keys))
    return _judge_batch(workspace, contents, occasion, standing, {}, {}).partitions


def _judge_batch(
    workspace: Workspace,
    contents: Contents,
    occasion: Occasion,
    standing: Standing,
    published: Mapping[PartitionKey, Edition],
    settled: Mapping[PartitionKey, PartitionReport],
) -> Judgement:
    batch, keys = occasion.batch, contents.keys
    assert batch is not None
    if batch.mode.adds:
        return _judge_added(workspace, contents, occasion, standing, published)
    replaced = rows_present(workspace, standing.snapshot, set(keys) - batch.declared, standing.signals)
    newer = {key: standing.lineage(key).overtaking(batch) for key in keys if key not in published}
    objections = {key: [overtaken(edition.batch)] for key, edition in newer.items() if edition}
    occasion = replace(occasion, unlearnt=published, settled=settled, replaced=replaced, objections=objections)
    return judge(workspace, contents, occasion)


def _judge_added(
    workspace: Workspace,
    contents: Contents,
    occasion: Occasion,
    standing: Standing,
    published: Mapping[PartitionKey, Edition],
) -> Judgement:
    """Rows that are in the table already keep the verdict that they went in with."""
    assert occasion.batch is not None
    partitions: dict[PartitionKey, PartitionReport] = {}
    for id_ in {edition.audit for edition in published.values()}:
        own = [key for key, edition in published.items() if edition.audit == id_]
        earlier = workspace.ledger.audits.get(id_, own)
        notes = _recipe_notes(workspace.batch(earlier.batch), occasion.batch)
        partitions |= {p.key: replace(p, checks=(*p.checks, *notes)) for p in masked(earlier, workspace.terms)}
    judged = Judgement({}, {}, {})
    if rest := [key for key in contents.keys if key not in published]:
        found = rows_present(workspace, standing.snapshot, rest, standing.signals)
        joining = Joining(workspace, occasion.batch, standing.snapshot, {k: standing.lineage(k) for k in rest}, found)
        judged = judge(workspace, contents.only(rest), replace(occasion, joining=joining))
    partitions |= judged.partitions
    return replace(judged, partitions={key: partitions[key] for key in contents.keys})


def _recipe_notes(went_in: Batch, again: Batch) -> list[CheckResult]:
    differs = not went_in.repairs and went_in.provenance.intake != again.provenance.intake
    return [added_under_another_recipe(went_in.id)] if differs else []


def is_current(workspace: Workspace, batch: Batch, earlier: Audit) -> bool:
    """False where the terms or its group's audits have changed since, or it was sent again in another way."""
    as_complete = not batch.complete or all(plan.complete for plan in earlier.plans.values())
    now = (workspace.terms.fingerprint, batch.mode, audits_beside(workspace, batch))
    return (earlier.terms, earlier.mode, earlier.beside) == now and as_complete


def report_on(batch: Batch, judged: Audit, standing: Standing) -> Report:
    def told(partition: PartitionReport) -> PartitionReport:
        lineage = standing.lineage(partition.key)
        if repair := lineage.repair_of(batch):
            return replace(partition, published=True, repaired_in=repair.batch)
        if (edition := lineage.published(batch, judged)) and lineage.signal:
            complete = lineage.signal.complete if batch.mode.adds else None
            return replace(partition, published=True, overridden_by=edition.decided_by, complete=complete)
        newer = lineage.superseding(batch)
        return replace(
            partition, superseded_by=newer.batch if newer else None, discarded=partition.key in batch.discarded
        )

    return Report(batch.table, batch.id, tuple(map(told, judged.partitions.values())), adds=batch.mode.adds)


def current_audit(workspace: Workspace, batch: Batch) -> Audit:
    """The batch's last audit, or a new one if that is out of date."""
    earlier = workspace.ledger.audits.latest(batch.id)
    if earlier and is_current(workspace, batch, earlier):
        return earlier
    parameters = last_parameters(workspace, batch)
    validate(workspace, parameters, on_engine=False)
    return audit(workspace, batch, parameters)


def last_parameters(workspace: Workspace, batch: Batch) -> Mapping[str, Any]:
    earlier = workspace.ledger.audits.latest(batch.id, only=())
    return earlier.parameters if earlier else {}
