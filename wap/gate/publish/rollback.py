"""Rollback: a publication whose rows are those of an earlier one."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial

from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import Decision, PartitionVersion, Publication, new_publication_id
from wap.core.model.report import CheckResult, Kind, PartitionReport, Report, Status
from wap.core.model.rollback_plan import RollbackPlan, plan_rollback
from wap.core.privacy.masking import masked
from wap.gate.context import ATTEMPTS, TableContext, clear
from wap.gate.publish.commit import finish, sync_and_finish
from wap.gate.publish.restore import gather
from wap.gate.publish.undoable import require_known_past, require_unique_keys, with_bundles
from wap.gate.state.candidates import rollback_folder
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.ownership import next_sequence, require_publishable
from wap.gate.state.sync import TableState, sync_ledger
from wap.gate.state.withdrawing import stale_partitions, with_downstream

log = logging.getLogger(__name__)


def rollback(
    ctx: TableContext, partition: Mapping[str, object] | None, batch: str | None, decision: Decision
) -> Report:
    """Undoes the last publication of the named partitions, or of those that `batch` was the last to publish."""
    keys = named_partitions(ctx, partition, batch)
    state = sync_and_finish(ctx, keys)
    undo = partial(plan_rollback, batch=batch, stale=stale_partitions(ctx.ledger))
    state, undone = with_bundles(ctx.ledger, state, keys, undo)
    keys = in_order({*keys, *undone})
    # A batch that is published while this call works is not the one that the caller had in mind.
    meant = {key: state.history(key).latest_publication for key in undone}
    for _ in range(ATTEMPTS):
        changed = {key for key in meant if state.history(key).latest_publication != meant[key]}
        unchanged = [key for key in meant if undone[key].isdisjoint(changed)]
        if not (plans := {key: each for key in unchanged if (each := undo(state.history(key)))}):
            revised = [hook.after_rollback(ctx) for hook in ctx.extensions.hooks]
            state = sync_ledger(ctx, keys) if any(revised) else state
            mirror_signals(ctx)
            return with_downstream(ctx, _report(ctx, state, keys, meant))
        _carry_out(ctx, state, plans, decision)
        state = sync_and_finish(ctx, keys)
    raise ctx.too_many_races()


def named_partitions(
    ctx: TableContext, partition: Mapping[str, object] | None, batch: str | None
) -> list[PartitionKey]:
    name, columns = ctx.name, ctx.contract.partition_by
    selection = Selection.of(partition, columns)
    if columns and not selection.allowed and batch is None:
        raise UsageError(f"Name what to roll back, with --partition {columns[0]}=VALUE or --batch BATCH.")
    if batch is not None:
        ctx.ledger.batch(batch)
    if (table := sync_ledger(ctx, ()).snapshot) is None or not table.schema:
        raise UsageError(f"{name} has nothing published. See: wap status {name}")
    selection = selection.typed(table.schema)
    versions = ctx.ledger.versions.of(selection.whole_keys(columns) or None, table.id)
    keys = [key for key, own in versions.items() if selection.covers(key) and batch in (None, *(e.batch for e in own))]
    if (absent := selection.absent_from(keys)) or not keys:
        whose = name if batch is None else f"Batch {batch}"
        raise UsageError(f"{whose} has never published {absent[0] if absent else 'any rows'}. See: wap signals {name}")
    return in_order(keys)


def _carry_out(
    ctx: TableContext, state: TableState, plans: Mapping[PartitionKey, RollbackPlan], decision: Decision
) -> None:
    table, id_ = state.snapshot, new_publication_id()
    assert table is not None
    decision.require_as_shown(ctx.name, {key: state.history(key).latest_publication for key in plans})
    require_publishable(ctx, table)
    require_known_past(ctx.ledger, state, plans)
    log.info("Rolling back %d partitions", len(plans), extra={"table": ctx.name})
    folder = rollback_folder(ctx, id_)
    try:
        rows = gather(ctx, table, plans, folder)
        require_unique_keys(ctx, state, rows, plans)
    except BaseException:
        clear(folder)
        raise
    for hook in ctx.extensions.hooks:
        hook.before_rollback(ctx, [each.restored for each in plans.values() if each.restored])
    changes = {key: each.change(rows.rows(key)) for key, each in plans.items()}
    sequence = next_sequence(ctx, state.sequence, table)
    publication = Publication(
        id_, ctx.name, sequence, Mode.ROLLBACK, "", "", changes, table.id, table.version, decision
    )
    if not ctx.ledger.publications.intend([(publication, state.sequence)]):
        clear(folder)
    elif rejection := finish(ctx, publication):
        raise rejection


def _report(
    ctx: TableContext, state: TableState, keys: Collection[PartitionKey], meant: Collection[PartitionKey]
) -> Report:
    histories, by_audit = {key: state.history(key) for key in keys}, defaultdict(list)
    for key, history in histories.items():
        if history.signal and history.last:
            by_audit[history.last.audit].append(key)
    audits = (ctx.ledger.audits.get(audit, own) for audit, own in by_audit.items())
    judged = {partition.key: partition for audit in audits for partition in masked(audit, ctx.resolved)}
    partitions = (_partition_report(key, history, judged.get(key), key in meant) for key, history in histories.items())
    batches = {history.signal.batch for history in histories.values() if history.signal}
    return Report(ctx.name, batches.pop() if len(batches) == 1 else None, tuple(partitions), rollback=True)


def _partition_report(
    key: PartitionKey, history: PartitionHistory, judged: PartitionReport | None, acted: bool
) -> PartitionReport:
    signal, rollback = history.signal, history.rollback
    result = CheckResult(Kind.ROLLBACK, None, Status.PASS, _describe(history.last if signal else None, rollback, acted))
    if signal is None or judged is None:
        return PartitionReport(key, rollback.change.rows if rollback else 0, (result,))
    checks = (result, *judged.checks)
    return PartitionReport(
        key, signal.rows, checks, published=True, overridden_by=signal.overridden_by, adopted=signal.adopted
    )


def _describe(signalled: PartitionVersion | None, rollback: PartitionVersion | None, acted: bool) -> str:
    if rollback is None:
        return f"left alone, as it now has batch {signalled.batch}" if signalled else "left alone, as it has changed"
    done = "rolled back" if acted else "was already rolled back"
    if signalled:
        further = "" if acted else f". To go further back, add --batch {signalled.batch}"
        return f"{done} to batch {signalled.batch}{further}"
    return f"{done} to {'the rows that it had before, with no signal' if rollback.change.rows else 'no rows'}"
