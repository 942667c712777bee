"""Audit: gives each partition of a batch a verdict, stores its profile, and opens an incident if it is held."""

import logging
import time
import uuid
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wap.adapters.ledger import Ledger
from wap.core.checks.feeds import misread_feed
from wap.core.checks.fit import overtaken
from wap.core.checks.resending import added_under_another_recipe, merged_before
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents, Mode
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import CheckResult, Kind, PartitionReport, Report, as_bundled, plain
from wap.core.privacy.masking import masked
from wap.gate.audit.affected import AffectedPartitions, affected_by
from wap.gate.audit.group import audits_beside
from wap.gate.audit.history import history_of
from wap.gate.audit.ingest import ingest_results
from wap.gate.audit.join import Joining
from wap.gate.audit.judge import AuditContext, Judgement, judge, judge_emptied
from wap.gate.audit.related_batches import RelatedBatches, behind_results, remerged_results
from wap.gate.audit.replacing import guarded_from_shrinking
from wap.gate.audit.restore_files import held_for_damage, prepare_table
from wap.gate.audit.stale_inputs import was_made_again, with_stale_inputs
from wap.gate.context import TableContext, scratch
from wap.gate.extensions import IngestResults, RunEveryCheck
from wap.gate.state.row_counts import rows_present
from wap.gate.state.sync import TableState, sync_ledger
from wap.gate.validate import validate
from wap.gate.write.write import batch_contents

log = logging.getLogger(__name__)
_TRIAL = "trial"  # the id of an audit that is not stored


def audit(
    ctx: TableContext, batch: Batch, parameters: Mapping[str, Any], to_publish: Collection[PartitionKey] = ()
) -> Audit:
    """Runs the checks on a batch, and stores a verdict for each partition and an incident for each that is held.

    Incidents of `to_publish` stay open until those partitions are published, so an interrupted call can be repeated.
    """
    began = time.perf_counter()
    earlier, terms = ctx.ledger.audits.latest(batch.id), ctx.resolved.fingerprint
    if batch.is_empty:
        return earlier or _audit_of_nothing(ctx, batch, parameters)

    # A retry may find its work done. That needs no staged rows, which gc may have removed.
    contents = None if earlier else batch_contents(ctx, batch)
    keys = earlier.sent if earlier else contents.keys if contents else []
    state = prepare_table(ctx, batch, earlier.partitions if earlier else keys)
    published = {key: entry for key in keys if (entry := state.history(key).published(batch, earlier))}
    settled: dict[PartitionKey, PartitionReport] = {}
    if earlier and _still_stands(ctx, batch, earlier, parameters, state, published):
        if all(state.history(key).published(batch, earlier) for key in earlier.partitions):
            return earlier
        settled = {key: earlier.partitions[key] for key in published}

    log.info("Auditing batch %s", batch.id, extra={"table": ctx.name, "batch": batch.id})
    contents = contents or batch_contents(ctx, batch)
    affected = affected_by(ctx, batch, contents, state, published, earlier)
    state, beside = affected.state, audits_beside(ctx, batch)
    is_first = not (earlier or published or affected.vacated)  # only then may a scheduler defer checks
    scheduler = ctx.extensions.scheduler(ctx, batch, contents, state, began) if is_first else RunEveryCheck()
    pending = [key for key in keys if key not in published]
    audit_ctx = replace(
        _audit_context(ctx, uuid.uuid4().hex, batch, parameters, state),
        contributed=[each.results(ctx, batch, pending) for each in ctx.extensions.contributors],
        ingested=ingest_results(ctx, batch, keys),
        scheduler=scheduler,
    )
    judged = _judge_batch(ctx, contents, audit_ctx, affected, published, settled)
    partitions = with_stale_inputs(ctx, batch, judged.partitions, judged.plans, state, published)

    stated = (audit_ctx.id, ctx.name, batch.id, terms, ctx.engine.name, audit_ctx.now, parameters)
    table_id, version = (state.snapshot.id, state.snapshot.version) if state.snapshot else (None, None)
    done = Audit(*stated, partitions, batch.mode, judged.plans, table_id, version, beside)
    decided = _already_decided(batch, keys, state, published)
    held = [key for key, partition in partitions.items() if partition.held and key not in decided]
    deferred = scheduler.record(done, held if scheduler.defers_diagnosis else [])
    causes = ctx.extensions.diagnoser(ctx, batch, done, held, None if scheduler.defers_diagnosis else contents)
    ctx.ledger.audits.add(done, judged.profiles, to_publish, decided=decided, causes=causes, budget=deferred)
    _log_held(done)
    return done


def _still_stands(
    ctx: TableContext,
    batch: Batch,
    earlier: Audit,
    parameters: Mapping[str, Any],
    state: TableState,
    published: Collection[PartitionKey],
) -> bool:
    """Tells whether a batch's last audit answers a call with these parameters."""
    if not is_current(ctx, batch, earlier) or earlier.parameters != plain(parameters):
        return False
    # A retry may have been held against rows that a rollback has since swapped for the batch's own.
    versions = (each for key in published if earlier.partitions[key].held for each in state.history(key).all_versions)
    return not any(each.mode is Mode.ROLLBACK and each.at > earlier.at for each in versions)


def _audit_context(
    ctx: TableContext, id_: str, batch: Batch, parameters: Mapping[str, Any], state: TableState
) -> AuditContext:
    now, history = datetime.now(UTC), partial(history_of, ctx, batch=batch.id)
    return AuditContext(id_, now, parameters, state.snapshot, history, mutes=ctx.ledger.mutes.in_force(), batch=batch)


def _already_decided(
    batch: Batch, keys: Collection[PartitionKey], state: TableState, published: Mapping[PartitionKey, PartitionVersion]
) -> set[PartitionKey]:
    """Returns the partitions that open no incident: the discarded, the overridden, the repaired, and a repair's."""
    overridden = (key for key, entry in published.items() if entry.decided_by)
    # A repair opens none, as the incident of the rows that it repairs still stands.
    repaired = (key for key in keys if batch.is_repair or state.history(key).repair_of(batch))
    return {*batch.discarded, *overridden, *repaired}


def _log_held(done: Audit) -> None:
    for partition in done.partitions.values():
        if partition.held:
            reasons = sorted({check.check for check in partition.checks if check.holds})
            details = {"table": done.table, "batch": done.batch, "key": dict(partition.key.parts), "checks": reasons}
            log.info("Held %s", partition.key, extra=details)


def _audit_of_nothing(ctx: TableContext, batch: Batch, parameters: Mapping[str, Any]) -> Audit:
    stated = (uuid.uuid4().hex, ctx.name, batch.id, ctx.resolved.fingerprint, ctx.engine.name)
    done = Audit(*stated, datetime.now(UTC), parameters, {}, batch.mode)
    ctx.ledger.audits.add(done, {})
    return done


def trial_audit(
    ctx: TableContext,
    batch: Batch,
    contents: Contents,
    parameters: Mapping[str, Any],
    ingested: IngestResults | None = None,
) -> dict[PartitionKey, PartitionReport]:
    """Returns the verdicts that `contents` would get in the batch's place. It writes only into their own folder."""
    state = sync_ledger(ctx, contents.keys)
    audit_ctx = _audit_context(ctx, _TRIAL, batch, parameters, state)
    audit_ctx = replace(audit_ctx, ingested=ingested or ingest_results(ctx, batch, contents.keys))
    return _judge_batch(ctx, contents, audit_ctx, AffectedPartitions(state), {}, {}).partitions


def _judge_batch(
    ctx: TableContext,
    contents: Contents,
    audit_ctx: AuditContext,
    affected: AffectedPartitions,
    published: Mapping[PartitionKey, PartitionVersion],
    settled: Mapping[PartitionKey, PartitionReport],
) -> Judgement:
    """Judges a batch's partitions and those that it empties, with any objections from the table's history."""
    batch, state, keys = audit_ctx.batch, affected.state, in_order({*contents.keys, *affected.vacated})
    assert batch is not None
    histories = {key: state.history(key) for key in keys if key not in published}
    objections = {key: [*affected.objections.get(key, ())] for key in histories}
    related = RelatedBatches(ctx.ledger, batch, histories)
    is_feed = batch.mode is Mode.MERGE and ctx.contract.changes  # its own order decides, and not its batches'
    for key, result in () if is_feed else (remerged_results(related) | behind_results(related)).items():
        objections[key].append(result)
    misread = misread_feed(ctx.contract, batch.mode, contents.staged.schema, state.snapshot and state.snapshot.schema)
    for key, history in histories.items():
        objections[key] += misread if contents.rows(key) else []
        objections[key] += [overtaken(newer.batch)] if (newer := history.overtaking(batch)) else []
    audit_ctx = replace(audit_ctx, objections=objections)
    if batch.mode.adds:
        contents = replace(contents, declared=contents.declared | affected.vacated)
        judged = _judge_added(ctx, contents, audit_ctx, affected, published, related)
    else:
        may_shrink = guarded_from_shrinking(ctx.contract, batch, contents.keys)
        replaced = rows_present(ctx.engine, state.snapshot, may_shrink, state.signals)
        judged = judge(ctx, contents, replace(audit_ctx, unlearnt=published, settled=settled, replaced=replaced))
        judged.partitions.update(judge_emptied(ctx, contents, affected.vacated, audit_ctx))
    marked = (
        replace(judged.partitions[k], bundle=affected.bundles.get(k), vacated=k in affected.vacated) for k in keys
    )
    return replace(judged, partitions={each.key: each for each in marked})


def _judge_added(
    ctx: TableContext,
    contents: Contents,
    audit_ctx: AuditContext,
    affected: AffectedPartitions,
    published: Mapping[PartitionKey, PartitionVersion],
    related: RelatedBatches,
) -> Judgement:
    """Judges an append or a merge. Rows that are in the table already keep the verdict that they went in with."""
    batch, state = related.batch, affected.state
    partitions: dict[PartitionKey, PartitionReport] = {}
    for id_ in {entry.audit for entry in published.values()}:
        own = [key for key, entry in published.items() if entry.audit == id_]
        earlier = ctx.ledger.audits.get(id_, own)
        notes = _recipe_notes(ctx.ledger.batch(earlier.batch), batch)
        partitions |= {p.key: replace(p, checks=(*p.checks, *notes)) for p in masked(earlier, ctx.resolved)}
    judged = Judgement({}, {}, {})
    partitions |= held_for_damage(ctx, state, contents, published, affected.vacated)
    if rest := [key for key in contents.keys if key not in partitions]:
        found = rows_present(ctx.engine, state.snapshot, rest, state.signals)
        histories, moving = {key: state.history(key) for key in rest}, affected.bundles.keys()
        joining = Joining(
            ctx, batch, state.snapshot, histories, found, related, moving, affected.vacated, affected.final
        )
        with scratch(contents.folder) if batch.mode is Mode.MERGE else nullcontext() as folder:
            joining = replace(joining, now=audit_ctx.now, scratch=folder, remembers=audit_ctx.id != _TRIAL)
            judged = judge(ctx, contents.only(rest), replace(audit_ctx, joining=joining))
    partitions |= judged.partitions
    return replace(judged, partitions={key: partitions[key] for key in contents.keys})


def _recipe_notes(went_in: Batch, again: Batch) -> list[CheckResult]:
    differs = not went_in.repairs and went_in.provenance.intake != again.provenance.intake
    return [added_under_another_recipe(went_in.id)] if differs else []


def is_current(ctx: TableContext, batch: Batch, earlier: Audit) -> bool:
    """Tells whether an audit is up to date with the contract, its group's audits and the way its batch was sent."""
    if batch.is_empty:
        return True
    # Deletes that carry only a key leave no null partition to complete.
    plans = (plan for key in earlier.sent if (plan := earlier.plans.get(key)) and (plan.rows or not key.has_null))
    as_complete = not batch.complete or all(plan.complete for plan in plans)
    now = (ctx.resolved.fingerprint, batch.mode, audits_beside(ctx, batch))
    return (earlier.terms, earlier.mode, earlier.beside) == now and as_complete and not was_made_again(batch, earlier)


def report_on(ctx: TableContext, batch: Batch, judged: Audit, state: TableState) -> Report:
    """Returns an audit's verdicts, with what has since become of each partition."""

    def described(partition: PartitionReport) -> PartitionReport:
        history = state.history(partition.key)
        if repair := history.repair_of(batch):
            return replace(partition, published=True, repaired_in=repair.batch)
        if (entry := history.published(batch, judged)) and history.signal:
            complete = history.signal.complete if batch.mode.adds else None
            newer = next(history.newer_than(batch), None) if batch.mode is Mode.MERGE else None
            is_retry = newer and entry.at < batch.sent_at
            checks = (*partition.checks, merged_before(newer.batch)) if newer and is_retry else partition.checks
            return replace(partition, checks=checks, published=True, overridden_by=entry.decided_by, complete=complete)
        newer, discarded = history.superseding(batch), partition.key in batch.discarded
        return replace(partition, superseded_by=newer.batch if newer else None, discarded=discarded)

    partitions = as_bundled([described(partition) for partition in judged.partitions.values()])
    unusual = {
        each.key for each in partitions if each.held and any(c.holds and c.kind is Kind.ANOMALY for c in each.checks)
    }
    # Under another contract, a cause may show a sensitive value.
    if unusual and judged.terms == ctx.resolved.fingerprint:
        causes = _likely_causes(ctx, batch)
        partitions = tuple(
            replace(each, cause=causes.get(each.key)) if each.key in unusual else each for each in partitions
        )
    return Report(batch.table, batch.id, partitions, adds=batch.mode.adds)


def _likely_causes(ctx: TableContext, batch: Batch) -> dict[PartitionKey, str]:
    """Returns the first cause of each of a batch's incidents, where the diagnosis has weighed one that it can name."""
    first = {each.key: each.causes[0] for each in ctx.ledger.incidents.held() if each.batch == batch.id and each.causes}
    named = {key: cause for key, cause in first.items() if cause.kind != "unknown" and 0 < (cause.confidence or 0) < 1}
    return {key: f"{cause.label}: {cause.evidence}" for key, cause in named.items()}


def current_audit(ctx: TableContext, batch: Batch) -> Audit:
    """Returns the batch's last audit, or runs a new one if that is out of date."""
    earlier = ctx.ledger.audits.latest(batch.id)
    if earlier and is_current(ctx, batch, earlier):
        return earlier
    parameters = last_parameters(ctx.ledger, batch)
    validate(ctx, parameters, on_engine=False)
    return audit(ctx, batch, parameters)


def last_parameters(ledger: Ledger, batch: Batch) -> Mapping[str, Any]:
    earlier = ledger.audits.latest(batch.id, only=())
    return earlier.parameters if earlier else {}
