"""Audit: a verdict for each partition of a batch, recorded with its profile, and an incident for each that is held."""

import logging
import time
import uuid
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wap.core.checks.fit import emptied, overtaken
from wap.core.checks.resending import added_under_another_recipe, merged_before
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents, Mode
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.publication import Edition
from wap.core.model.report import CheckResult, PartitionReport, Report, as_bundled, plain
from wap.core.privacy.masking import masked
from wap.features.budget.choice import Controller, choose
from wap.features.budget.scheduler import Ration, may_ration
from wap.features.diagnosis.diagnose import diagnose
from wap.features.diagnosis.outside_causes import in_context
from wap.features.monitoring.upstream import barred
from wap.gate.audit.group import audits_beside
from wap.gate.audit.history import history_of
from wap.gate.audit.ingest import Awareness, awareness_of
from wap.gate.audit.join import Joining
from wap.gate.audit.judge import Judgement, Occasion, judge
from wap.gate.audit.reach import Reach, reach_of
from wap.gate.audit.related_batches import behind_results, remerged_results
from wap.gate.audit.replacing import guarded
from wap.gate.audit.restore_files import held_for_damage, ready_for
from wap.gate.audit.stale_inputs import was_made_again, with_stale_inputs
from wap.gate.context import Workspace
from wap.gate.state.row_counts import rows_present
from wap.gate.state.sync import Standing, catch_up
from wap.gate.validate import validate
from wap.gate.write.write import batch_contents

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
    if batch.is_empty:
        return earlier or _audit_of_nothing(workspace, batch, parameters)
    contents = None if earlier else batch_contents(workspace, batch)
    keys = earlier.sent if earlier else contents.keys if contents else []
    standing, published = ready_for(workspace, batch, earlier.partitions if earlier else keys), {}
    for key in keys if earlier or batch.mode.adds else ():
        if edition := standing.lineage(key).published(batch, earlier):
            published[key] = edition
    unchanged = earlier and is_current(workspace, batch, earlier) and earlier.parameters == plain(parameters)
    unchanged = earlier and unchanged and not _is_held_before_a_rollback(earlier, standing, published)
    if earlier and unchanged and all(standing.lineage(key).published(batch, earlier) for key in earlier.partitions):
        return earlier
    log.info("Auditing batch %s", batch.id, extra={"table": workspace.table, "batch": batch.id})
    contents, table = contents or batch_contents(workspace, batch), standing.snapshot
    reach = reach_of(workspace, batch, contents, standing, published, earlier)
    beside, ration, standing = audits_beside(workspace, batch), None, reach.standing
    if workspace.contract.budget and not (earlier or published or reach.vacated) and may_ration(batch, standing):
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
    judged = _judge_batch(workspace, contents, occasion, reach, published, settled)
    partitions = with_stale_inputs(workspace, batch, judged.partitions, judged.plans, standing, published)
    stated = (occasion.id, workspace.table, batch.id, terms, workspace.engine.name, occasion.now, parameters)
    delta_id, version = (table.id, table.version) if table else (None, None)
    done = Audit(*stated, partitions, batch.mode, judged.plans, delta_id, version, beside)
    decided = {*batch.discarded, *(key for key, edition in published.items() if edition.decided_by)}
    decided |= {key for key in keys if batch.is_repair or standing.lineage(key).repair_of(batch)}
    held = [key for key, partition in partitions.items() if partition.held and key not in decided]
    undiagnosed = held if ration and ration.is_tight else []
    account = ration.account(done, undiagnosed) if ration else None
    shown = (
        {} if undiagnosed else diagnose(workspace, contents, done, [key for key in held if key not in reach.vacated])
    )
    causes = in_context(workspace, batch, done, {key: shown.get(key, ()) for key in held})
    workspace.ledger.audits.add(done, judged.profiles, to_publish, decided=decided, causes=causes, account=account)
    for partition in partitions.values():
        if partition.held:
            reasons = sorted({check.check for check in partition.checks if check.holds})
            details = {"table": workspace.table, "batch": batch.id, "key": dict(partition.key.parts), "checks": reasons}
            log.info("Held %s", partition.key, extra=details)
    return done


def _is_held_before_a_rollback(earlier: Audit, standing: Standing, published: Collection[PartitionKey]) -> bool:
    """Tells whether a retry was held against rows that a rollback has since swapped for the batch's own."""
    since = (each for key in published if earlier.partitions[key].held for each in standing.lineage(key).history)
    return any(each.mode is Mode.ROLLBACK and each.at > earlier.at for each in since)


def _audit_of_nothing(workspace: Workspace, batch: Batch, parameters: Mapping[str, Any]) -> Audit:
    stated = (uuid.uuid4().hex, workspace.table, batch.id, workspace.terms.fingerprint, workspace.engine.name)
    done = Audit(*stated, datetime.now(UTC), parameters, {}, batch.mode)
    workspace.ledger.audits.add(done, {})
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
    return _judge_batch(workspace, contents, occasion, Reach(standing), {}, {}).partitions


def _judge_batch(
    workspace: Workspace,
    contents: Contents,
    occasion: Occasion,
    reach: Reach,
    published: Mapping[PartitionKey, Edition],
    settled: Mapping[PartitionKey, PartitionReport],
) -> Judgement:
    batch, standing, keys = occasion.batch, reach.standing, in_order({*contents.keys, *reach.vacated})
    assert batch is not None
    lineages = {key: standing.lineage(key) for key in keys if key not in published}
    objections = {key: [*reach.objections.get(key, ())] for key in lineages}
    for key, result in (
        remerged_results(workspace, batch, lineages) | behind_results(workspace, batch, lineages)
    ).items():
        objections[key].append(result)
    for key, lineage in lineages.items():
        objections[key] += [overtaken(newer.batch)] if (newer := lineage.overtaking(batch)) else []
    occasion = replace(occasion, objections=objections)
    if batch.mode.adds:
        contents = replace(contents, declared=contents.declared | reach.vacated)
        judged = _judge_added(workspace, contents, occasion, reach, published)
    else:
        may_shrink = guarded(workspace.contract, batch, contents.keys)
        replaced = rows_present(workspace, standing.snapshot, may_shrink, standing.signals)
        judged = judge(workspace, contents, replace(occasion, unlearnt=published, settled=settled, replaced=replaced))
        judged.partitions.update((key, PartitionReport(key, 0, (emptied(), *objections[key]))) for key in reach.vacated)
    marked = (replace(judged.partitions[k], bundle=reach.bundles.get(k), vacated=k in reach.vacated) for k in keys)
    return replace(judged, partitions={each.key: each for each in marked})


def _judge_added(
    workspace: Workspace,
    contents: Contents,
    occasion: Occasion,
    reach: Reach,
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
    partitions |= held_for_damage(workspace, reach.standing, contents, published, reach.vacated)
    if rest := [key for key in contents.keys if key not in partitions]:
        standing, moving = reach.standing, reach.bundles.keys()
        found = rows_present(workspace, standing.snapshot, rest, standing.signals)
        lineages = {key: standing.lineage(key) for key in rest}
        joining = Joining(
            workspace, occasion.batch, standing.snapshot, lineages, found, moving, reach.vacated, reach.final
        )
        judged = judge(workspace, contents.only(rest), replace(occasion, joining=joining))
    partitions |= judged.partitions
    return replace(judged, partitions={key: partitions[key] for key in contents.keys})


def _recipe_notes(went_in: Batch, again: Batch) -> list[CheckResult]:
    differs = not went_in.repairs and went_in.provenance.intake != again.provenance.intake
    return [added_under_another_recipe(went_in.id)] if differs else []


def is_current(workspace: Workspace, batch: Batch, earlier: Audit) -> bool:
    """False where the terms or its group's audits have changed since, or it was sent again in another way."""
    if batch.is_empty:
        return True
    as_complete = not batch.complete or all(earlier.plans[key].complete for key in earlier.sent if key in earlier.plans)
    now = (workspace.terms.fingerprint, batch.mode, audits_beside(workspace, batch))
    return (earlier.terms, earlier.mode, earlier.beside) == now and as_complete and not was_made_again(batch, earlier)


def report_on(batch: Batch, judged: Audit, standing: Standing) -> Report:
    def told(partition: PartitionReport) -> PartitionReport:
        lineage = standing.lineage(partition.key)
        if repair := lineage.repair_of(batch):
            return replace(partition, published=True, repaired_in=repair.batch)
        if (edition := lineage.published(batch, judged)) and lineage.signal:
            complete = lineage.signal.complete if batch.mode.adds else None
            newer = next(lineage.newer_than(batch), None) if batch.mode is Mode.MERGE else None
            is_retry = newer and edition.at < batch.sent_at
            checks = (*partition.checks, merged_before(newer.batch)) if newer and is_retry else partition.checks
            return replace(
                partition, checks=checks, published=True, overridden_by=edition.decided_by, complete=complete
            )
        newer = lineage.superseding(batch)
        return replace(
            partition, superseded_by=newer.batch if newer else None, discarded=partition.key in batch.discarded
        )

    partitions = as_bundled([told(partition) for partition in judged.partitions.values()])
    return Report(batch.table, batch.id, partitions, adds=batch.mode.adds)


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
