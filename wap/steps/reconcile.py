"""Brings the ledger level with the Delta log, which decides what has been published."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from wap.batch.partition import PartitionKey
from wap.lake.link import file_prefix
from wap.lake.snapshot import Snapshot
from wap.publication import Publication, Signal
from wap.steps.workspace import Workspace
from wap.verdict.audit import Audit
from wap.verdict.report import Report

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Standing:
    """A table and its ledger at one moment."""

    snapshot: Snapshot | None
    signals: Mapping[PartitionKey, Signal]
    sequence: int
    unfinished: Publication | None  # intended, and not in the snapshot

    def signal_for(self, audit: Audit, key: PartitionKey) -> Signal | None:
        """The signal, if the published rows are the ones that this audit judged."""
        signal, partition = self.signals.get(key), audit.partitions[key]
        if signal is None or (signal.batch, signal.rows) != (audit.batch, partition.rows - partition.quarantined):
            return None
        return signal if signal.terms == audit.terms or not partition.quarantined else None


def catch_up(workspace: Workspace) -> Standing:
    """Signals a publication whose commit has landed, and withdraws signals whose rows something else has changed."""
    ledger = workspace.ledger
    while True:
        sequence, unfinished = before = ledger.publications.last()
        snapshot = Snapshot.latest(workspace.location)
        if unfinished and record_outcome(workspace, unfinished, snapshot):
            continue
        signals, (delta_id, version) = ledger.signals.current(), ledger.signals.reconciled()
        if ledger.publications.last() == before:  # else the signals may be ahead of the snapshot
            break
    if snapshot is None:
        if signals:  # they are kept, as the cause may be a mistyped location or a dropped mount
            log.warning("%s has signals, but there is no table at %s", workspace.table, workspace.location)
        return Standing(None, {}, sequence, unfinished)
    if (snapshot.id, snapshot.version) != (delta_id, version):
        changes = snapshot.changes_since(version) if snapshot.id == delta_id and version is not None else None
        withdrawn = [signal for signal in signals.values() if not _still_holds(signal, snapshot, changes)]
        ledger.signals.reconcile(withdrawn, snapshot.id, snapshot.version, sequence)
        for signal in withdrawn:
            log.warning(
                "The signal of %s, %s is withdrawn: its rows were changed outside wap", workspace.table, signal.key
            )
            del signals[signal.key]
    return Standing(snapshot, signals, sequence, unfinished)


def record_outcome(workspace: Workspace, publication: Publication, snapshot: Snapshot | None) -> bool:
    """False where no commit carries its number yet."""
    landed = workspace.committer.landed(snapshot, publication)
    if landed is None or snapshot is None:
        return False
    files = (file for key in publication.keys for file in snapshot.files.get(key, ()))
    own = [snapshot.location / file.path for file in files if file.path.startswith(file_prefix(publication.id))]
    if landed.publication == publication.id and all(path.exists() for path in own):
        workspace.ledger.publications.mark_done(publication, landed.version)
    else:
        workspace.ledger.publications.mark_fenced(publication, landed.version)
    return True


def _still_holds(signal: Signal, snapshot: Snapshot, changes: Mapping[PartitionKey, int] | None) -> bool:
    if changes is not None:
        return changes.get(signal.key, signal.version) <= signal.version
    # The log does not tell, so the files must be the very ones that were published.
    linked = all(file.path.startswith(file_prefix(signal.publication)) for file in snapshot.files.get(signal.key, ()))
    return linked and snapshot.rows(signal.key) == signal.rows and not snapshot.features_past_plain_parquet()


def report_on(workspace: Workspace, audit: Audit) -> Report:
    standing, newer = catch_up(workspace), workspace.ledger.publications.newer_than(audit.batch)
    partitions = (
        replace(partition, published=True, overridden_by=signal.overridden_by, adopted=signal.adopted)
        if (signal := standing.signal_for(audit, key))
        else replace(partition, superseded_by=newer.get(key))
        for key, partition in audit.partitions.items()
    )
    return Report(audit.table, audit.batch, tuple(partitions))
