"""Publish: intend in the ledger, commit to the table, then signal. Any step can be killed, repeated or raced."""

import logging
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from wap.core.checks.fit import clashing_columns
from wap.core.errors import PermanentError, Rejected, UsageError, WapError
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Change, Decision, Publication, new_publication_id
from wap.core.model.report import Report
from wap.gate.audit.audit import audit as audit_again
from wap.gate.audit.audit import current_audit, is_current, report_on
from wap.gate.audit.group import group_of
from wap.gate.audit.replacing import close_replaced
from wap.gate.audit.stale_inputs import has_turned_stale
from wap.gate.context import ATTEMPTS, TableContext
from wap.gate.publish.commit import finish, references_have_changed, sync_and_finish, verdicts_hold
from wap.gate.publish.widen import widen
from wap.gate.state.candidates import new_files, published_schema
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.ownership import next_sequence, require_publishable
from wap.gate.state.row_counts import rows_present
from wap.gate.state.sync import TableState
from wap.gate.state.verify import known_damage
from wap.gate.write.write import batch_contents

log = logging.getLogger(__name__)
_REFERENCE_ATTEMPTS = 3  # a table that changes during every audit must not keep those that refer to it from publishing


@dataclass(frozen=True)
class Request:
    """An audited batch that is to be published."""

    ctx: TableContext
    batch: Batch
    audit: Audit
    only: Collection[PartitionKey] | None = None
    overridden: Collection[PartitionKey] = ()


@dataclass(frozen=True)
class _Pending:
    """What is left to do for a request."""

    request: Request
    state: TableState
    keys: list[PartitionKey]  # to publish
    held: list[PartitionKey]


def publish(request: Request, decision: Decision | None = None) -> list[Report]:
    """Publishes a batch with the rest of its group, and returns a report on each, the batch's own first."""
    ctx, batch = request.ctx, request.batch
    requests = [
        replace(request, only=None) if member.table == batch.table else Request(own, member, current_audit(own, member))
        for own, member in group_of(ctx, batch)
    ]
    reports = publish_together(requests if batch.group else [request], decision)
    return sorted(reports, key=lambda report: report.table != batch.table)


def publish_together(requests: Sequence[Request], decision: Decision | None) -> list[Report]:
    """Publishes what passed, and returns a report on each request. In a group, one held partition holds them all.

    Each round finds what is left to publish, and audits again if the table has changed. Otherwise it records the intent
    and commits. The round that finds nothing left makes the reports.
    """
    own: set[str] = set()
    seen = {request.batch.table: request.audit for request in requests}
    for attempt in range(ATTEMPTS):
        requests = [_refreshed(request) if request.batch.group else request for request in requests]
        for request in requests:
            _require_no_new_failure(request, seen[request.batch.table])
        pending = [_pending(request, own) for request in requests]
        blocking = [each for each in pending if each.held] if len(requests) > 1 else []
        if blocking and decision:
            raise _rest_of_group_is_held(blocking[0])
        if blocking or not (ready := [each for each in pending if each.keys]):
            return [_report(each, blocking) for each in pending]
        watched = [each.request for each in ready if attempt < _REFERENCE_ATTEMPTS]
        if not all(map(_audit_holds, ready)) or any(references_have_changed(r.ctx, r.audit) for r in watched):
            requests = [replace(r, audit=audit_again(r.ctx, r.batch, r.audit.parameters)) for r in requests]
            continue
        if any(widen(each.request.ctx, each.state.snapshot, each.request.batch) for each in ready):
            continue
        group, ctx = uuid.uuid4().hex if len(ready) > 1 else None, ready[0].request.ctx
        intended = [(_publication(each, decision, group), each.state.sequence) for each in ready]
        if ctx.ledger.publications.intend(intended):
            for publication, _ in intended:
                own.add(publication.id)
                details = {"table": publication.table, "batch": publication.batch, "partitions": len(publication.keys)}
                log.info("Publishing %d partitions of %s", len(publication.keys), publication.table, extra=details)
            if rejection := finish(ctx, intended[0][0], [request.audit for request in requests]):
                raise _after_others_landed(rejection, ready, own) if group else rejection
    raise requests[0].ctx.too_many_races()


def foresee(requests: Sequence[Request]) -> list[tuple[Request, TableState, Publication]] | None:
    """Returns the publications that `publish_together` would make, or None if it would have to audit again first."""
    ready = [each for request in requests if (each := _pending(request, ())).keys]
    if not all(_audit_holds(e) and not references_have_changed(e.request.ctx, e.request.audit) for e in ready):
        return None
    return [(each.request, each.state, _publication(each, None, None)) for each in ready]


def _refreshed(request: Request) -> Request:
    """Audits a group member again if its audit, or one that it read, is out of date."""
    if is_current(request.ctx, request.batch, request.audit):
        return request
    return replace(request, audit=current_audit(request.ctx, request.batch))


def _require_no_new_failure(request: Request, seen: Audit) -> None:
    """Refuses to override a failure that the person was not shown."""
    for key in request.audit.partitions.keys() & request.overridden:
        known = {check.identity for check in seen.partitions[key].checks if check.holds}
        for check in request.audit.partitions[key].checks:
            if check.holds and check.identity not in known:
                raise UsageError(
                    f"The table has changed, and {key} now fails {check.check} too: {check.message}. "
                    "To override that as well, repeat the call."
                )


def _pending(request: Request, own: Collection[str]) -> _Pending:
    """Finds which partitions are left to publish, and which are held. `own` are this call's publications."""
    batch, audit = request.batch, request.audit
    state = sync_and_finish(request.ctx, audit.partitions)
    wanted = audit.partitions.keys() if request.only is None else audit.bundled_with(request.only)
    keys: list[PartitionKey] = []
    held: list[PartitionKey] = []
    left: list[PartitionKey] = []
    for key, partition in audit.partitions.items():
        history, overridden = state.history(key), key in request.overridden
        published = history.published(batch, audit)
        rolled_back = any(e.publication in own and e not in history.versions for e in state.past_versions.get(key, ()))
        # An override publishes the rows again in a person's name, unless that would wipe out later ones.
        if published and (not overridden or published.decided_by or not partition.held or history.overtaking(batch)):
            continue
        given_up = (key in batch.discarded or history.repair_of(batch)) and not overridden and not batch.group
        if rolled_back or given_up or history.superseding(batch) or key not in wanted:
            left.append(key)
            continue
        if overridden:
            _require_overridable(request, key, state)
        (held if partition.held and not overridden else keys).append(key)
    for key in audit.bundled_with(held).intersection(request.overridden):
        other = next(each for each in held if audit.partitions[each].bundle == audit.partitions[key].bundle)
        raise UsageError(f"{other} is held too, and is published only together with {key}. Override them in one call.")
    waiting = audit.bundled_with([*held, *left])
    return _Pending(request, state, [key for key in keys if key not in waiting], held)


def _audit_holds(pending: _Pending) -> bool:
    """Tells whether the audit still stands for the pending partitions. Refuses a table that cannot take them."""
    ctx, batch, audit = pending.request.ctx, pending.request.batch, pending.request.audit
    state, keys = pending.state, pending.keys
    require_publishable(ctx, state.snapshot, published_schema(ctx, audit.mode, batch.schema, state.snapshot))
    if new_files(batch_contents(ctx, batch), audit) is None:
        return False
    if audit.mode.adds and known_damage(ctx.ledger, state.snapshot, keys):
        return False
    if has_turned_stale(ctx, batch, audit, state, keys):
        return False
    for key, history in ((key, state.history(key)) for key in keys):
        # A publication of no rows, which completes a partition, leaves no trace in the partition's files.
        if history.overtaking(batch) or (key in audit.plans and audit.plans[key].after != history.latest_publication):
            return False
        # The signal may have gone for failing a check that this audit has left out too.
        if key in audit.plans and audit.plans[key].found and audit.partitions[key].deferred and not history.signal:
            return False
    removing = audit.mode in (Mode.REPLACE, Mode.MERGE) and state.snapshot and state.snapshot.is_append_only
    if removing and any(rows_present(ctx.engine, state.snapshot, keys, state.signals).values()):
        raise UsageError(f"The table at {ctx.table} is append-only. Send the rows with --mode append.")
    return verdicts_hold(ctx, audit, keys, state.snapshot, state.signals)


def _publication(pending: _Pending, decision: Decision | None, group: str | None) -> Publication:
    ctx, audit, state = pending.request.ctx, pending.request.audit, pending.state
    table, plans = state.snapshot, audit.plans
    if decision:
        decision.require_as_shown(ctx.name, {key: state.history(key).latest_publication for key in pending.keys})
    unknown = [key for key in pending.keys if key not in state.signals]
    found = {key: plans[key].found for key in unknown} if plans else rows_present(ctx.engine, table, unknown, {})
    unvouched = {key for key in unknown if found[key] or state.history(key).last}
    changes = {}
    for key in pending.keys:
        rows, complete = (plans[key].rows, plans[key].complete) if plans else (audit.kept(key), True)
        changes[key] = Change(rows, complete, key in unvouched)
    return Publication(
        id=new_publication_id(),
        table=ctx.name,
        sequence=next_sequence(ctx, state.sequence, table),
        mode=audit.mode,
        batch=audit.batch,
        audit=audit.id,
        changes=changes,
        table_id=table.id if table else None,
        base_version=table.version if table else None,
        decision=decision,
        group=group,
    )


def _report(pending: _Pending, blocking: Sequence[_Pending]) -> Report:
    ctx, batch = pending.request.ctx, pending.request.batch
    mirror_signals(ctx)
    report = report_on(ctx, batch, pending.request.audit, pending.state)
    close_replaced(ctx.ledger, ctx.contract, batch, [each.key for each in report.partitions if each.published])
    waiting, tables = set(pending.keys), tuple(each.request.batch.table for each in blocking)
    partitions = (replace(p, held_with=tables) if p.key in waiting else p for p in report.partitions)
    return replace(report, partitions=tuple(partitions))


def _require_overridable(request: Request, key: PartitionKey, state: TableState) -> None:
    batch, table = request.batch, state.snapshot
    if clashes := clashing_columns(batch.schema, table and table.schema):
        raise UsageError(
            f"{clashes[0]} has another type or spelling in batch {batch.id} than in the table, whose readers would "
            "break. Cast the column, and send the rows again."
        )
    if not batch.rows and not (table and table.schema):
        raise UsageError(f"Batch {batch.id} has no rows to give a new table its types. Publish some rows first.")
    for check in request.audit.partitions[key].checks:
        if check.bars_override:
            raise UsageError(
                f"{key} cannot be overridden, as its rows cannot be published as they are: {check.message}."
            )


def _after_others_landed(rejection: Rejected, members: Sequence[_Pending], own: Collection[str]) -> WapError:
    for each in members:
        ctx, batch = each.request.ctx, each.request.batch
        if any(history[-1].publication in own for history in ctx.ledger.versions.of(each.keys).values()):
            return PermanentError(
                f"{rejection} {batch.table} has its new rows already, with no signal. Repeat the call once that is "
                f"mended, or run: wap rollback {batch.table} --batch {batch.id}"
            )
    return rejection


def _rest_of_group_is_held(pending: _Pending) -> UsageError:
    batch = pending.request.batch
    members = " ".join(f"{table}={id_}" for table, id_ in batch.group.items())
    return UsageError(
        f"{pending.held[0]} of {batch.table} is held too, and the group is published together. To override all that "
        f"is held: wap publish-group {members} --by NAME --reason TEXT"
    )
