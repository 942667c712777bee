"""Rollback: a publication whose rows are those of an earlier one."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial

from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.partition_history import Lineage
from wap.core.model.publication import Decision, Edition, Publication, new_publication_id
from wap.core.model.report import CheckResult, PartitionReport, Report, Status
from wap.core.model.undoing import Undoing, undoing
from wap.core.privacy.masking import masked
from wap.features.budget.settle import owe_again, settle_in_passing
from wap.gate.context import ATTEMPTS, Workspace, clear
from wap.gate.publish.commit import caught_up_and_finished, finish
from wap.gate.publish.restore import gather
from wap.gate.publish.undoable import require_known_past, require_unique_keys, with_bundles
from wap.gate.state.candidates import rollback_folder
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.sync import Standing, catch_up
from wap.gate.state.withdrawing import stale_partitions, with_downstream

log = logging.getLogger(__name__)


def rollback(
    workspace: Workspace, partition: Mapping[str, object] | None, batch: str | None, decision: Decision
) -> Report:
    """Of the partitions named, or of those of `batch` that it is still the last publication of."""
    keys = _named(workspace, partition, batch)
    standing = caught_up_and_finished(workspace, keys)
    undo = partial(undoing, batch=batch, stale=stale_partitions(workspace))
    standing, undone = with_bundles(workspace, standing, keys, undo)
    keys = in_order({*keys, *undone})
    # A batch that is published while this call works is not the one that the caller had in mind.
    meant = {key: standing.lineage(key).latest_publication for key in undone}
    for _ in range(ATTEMPTS):
        changed = {key for key in meant if standing.lineage(key).latest_publication != meant[key]}
        unchanged = [key for key in meant if undone[key].isdisjoint(changed)]
        if not (wanted := {key: each for key in unchanged if (each := undo(standing.lineage(key)))}):
            standing = catch_up(workspace, keys) if settle_in_passing(workspace) else standing
            mirror_signals(workspace)
            return with_downstream(workspace, _report(workspace, standing, keys, meant))
        _carry_out(workspace, standing, wanted, decision)
        standing = caught_up_and_finished(workspace, keys)
    raise workspace.overrun()


def _named(workspace: Workspace, partition: Mapping[str, object] | None, batch: str | None) -> list[PartitionKey]:
    name, columns = workspace.table, workspace.contract.partition_by
    selection = Selection.of(partition, columns)
    if columns and not selection.allowed and batch is None:
        raise UsageError(f"Name what to roll back, with --partition {columns[0]}=VALUE or --batch BATCH.")
    if batch is not None:
        workspace.batch(batch)
    if (table := catch_up(workspace, ()).snapshot) is None or not table.schema:
        raise UsageError(f"{name} has nothing published. See: wap status {name}")
    selection = selection.typed(table.schema)
    histories = workspace.ledger.editions.of(selection.whole_keys(columns) or None, table.id)
    keys = [k for k, found in histories.items() if selection.covers(k) and batch in (None, *(e.batch for e in found))]
    if (absent := selection.absent_from(keys)) or not keys:
        whose = name if batch is None else f"Batch {batch}"
        raise UsageError(f"{whose} has never published {absent[0] if absent else 'any rows'}. See: wap signals {name}")
    return in_order(keys)


def _carry_out(
    workspace: Workspace, standing: Standing, wanted: Mapping[PartitionKey, Undoing], decision: Decision
) -> None:
    table, id_ = standing.snapshot, new_publication_id()
    assert table is not None
    workspace.require_publishable(table)
    require_known_past(workspace, standing, wanted)
    log.info("Rolling back %d partitions", len(wanted), extra={"table": workspace.table})
    folder = rollback_folder(workspace, id_)
    try:
        rows = gather(workspace, table, wanted, folder)
        require_unique_keys(workspace, standing, rows, wanted)
    except BaseException:
        clear(folder)
        raise
    owe_again(workspace, (each.restored for each in wanted.values() if each.restored))
    changes = {key: each.change(rows.rows(key)) for key, each in wanted.items()}
    sequence = workspace.next_sequence(standing.sequence, table)
    publication = Publication(
        id_, workspace.table, sequence, Mode.ROLLBACK, "", "", changes, table.id, table.version, decision
    )
    if not workspace.ledger.publications.intend([(publication, standing.sequence)]):
        clear(folder)
    elif rejection := finish(workspace, publication):
        raise rejection


def _report(
    workspace: Workspace, standing: Standing, keys: Collection[PartitionKey], meant: Collection[PartitionKey]
) -> Report:
    lineages, by_audit = {key: standing.lineage(key) for key in keys}, defaultdict(list)
    for key, lineage in lineages.items():
        if lineage.signal and lineage.last:
            by_audit[lineage.last.audit].append(key)
    audits = (workspace.ledger.audits.get(audit, own) for audit, own in by_audit.items())
    judged = {partition.key: partition for audit in audits for partition in masked(audit, workspace.terms)}
    partitions = (_partition(key, lineage, judged.get(key), key in meant) for key, lineage in lineages.items())
    batches = {lineage.signal.batch for lineage in lineages.values() if lineage.signal}
    return Report(workspace.table, batches.pop() if len(batches) == 1 else None, tuple(partitions), rollback=True)


def _partition(key: PartitionKey, lineage: Lineage, judged: PartitionReport | None, acted: bool) -> PartitionReport:
    signal, rollback = lineage.signal, lineage.rollback
    told = CheckResult("rollback", None, Status.PASS, _in_words(lineage.last if signal else None, rollback, acted))
    if signal is None or judged is None:
        return PartitionReport(key, rollback.change.rows if rollback else 0, (told,))
    checks = (told, *judged.checks)
    return PartitionReport(
        key, signal.rows, checks, published=True, overridden_by=signal.overridden_by, adopted=signal.adopted
    )


def _in_words(signalled: Edition | None, rollback: Edition | None, acted: bool) -> str:
    if rollback is None:
        return f"left alone, as it now has batch {signalled.batch}" if signalled else "left alone, as it has changed"
    done = "rolled back" if acted else "was already rolled back"
    if signalled:
        further = "" if acted else f". To go further back, add --batch {signalled.batch}"
        return f"{done} to batch {signalled.batch}{further}"
    return f"{done} to {'the rows that it had before, with no signal' if rollback.change.rows else 'no rows'}"
