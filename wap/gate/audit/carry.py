"""Carries the metric states of a partition from the audit of its last append or merge to the next audit."""

from collections.abc import Collection, Iterable, Mapping

from wap.adapters.staging.carried import CARRIED, SavedStates
from wap.core.checks.merging import Fold
from wap.core.checks.model import Aggregate, Metric
from wap.core.location import Location
from wap.core.model.batch import digest, schema_version
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import PartitionVersion
from wap.core.profile.sample import SAMPLE_ROWS
from wap.core.schema_path import SchemaPath
from wap.core.sql.text import quote
from wap.gate.audit.increments import MergingScanner
from wap.gate.audit.join import Joined
from wap.gate.audit.measure import Scanner
from wap.gate.audit.merge.states import after_merge
from wap.gate.context import TableContext, clear
from wap.gate.state.candidates import Candidate, kept_folder


def with_saved_states(scanner: Scanner, histories: Mapping[PartitionKey, PartitionHistory]) -> Scanner:
    """Returns a scanner that reads only the new rows of the partitions in `histories`, where it has their states.

    States are used only under a signal, which vouches that the rows beneath are those that were last audited.
    """
    ctx, rows, carried = scanner.ctx, scanner.rows, {}
    if not isinstance(rows, Candidate) or ctx.table.is_by_name:  # a schema has no place for states
        return scanner
    for key, history in histories.items():
        staying, before = rows.staying.get(key, 0), None
        if staying and history.signal and history.last:
            before = SavedStates.load(_states_of(ctx, history.last), *_basis(scanner), staying)
        if before:
            carried[key] = before.extended(rows.new.files.get(key, ()))
        elif staying or rows.rows(key) > SAMPLE_ROWS:  # a few first rows are as quick to read again
            carried[key] = SavedStates(rows.rows(key))
    return MergingScanner(ctx, rows, scanner.scope, scanner.published, carried) if carried else scanner


def with_merged_states(
    scanner: Scanner, histories: Mapping[PartitionKey, PartitionHistory], joined: Joined, metrics: Iterable[Metric]
) -> Scanner:
    """Returns a scanner that reads only the rows which a merge replaces and brings, where it has the states."""
    ctx, rows, saved = scanner.ctx, joined.candidate, dict[PartitionKey, SavedStates]()
    if not histories or ctx.table.is_by_name:
        return scanner
    for key, history in histories.items():
        found = joined.plans[key].found
        if joined.replaced and found and history.signal and history.last:
            before = SavedStates.load(_states_of(ctx, history.last), *_basis(scanner), found)
            saved |= {key: before} if before else {}
    carried = {key: SavedStates(rows.rows(key)) for key in histories}
    merging = MergingScanner(ctx, rows, scanner.scope, scanner.published, carried)
    if saved and joined.replaced:
        carried |= after_merge(merging, saved, joined.replaced(), joined.brought(), metrics)
    return merging


def save_states(
    scanner: Scanner, metrics: Iterable[Metric], folder: Location, histories: Mapping[PartitionKey, PartitionHistory]
) -> None:
    """Saves the states of `metrics` in an audit's folder, and removes older ones.

    Those of the last published version stay, as this audit's rows may never be published.
    """
    if not isinstance(scanner, MergingScanner) or isinstance(folder, SchemaPath):
        return
    kept = (metric for metric in metrics if isinstance(metric, Aggregate) and metric.merges)
    names = {scanner.name_of(metric) for metric in kept if not _reveals_sensitive(metric, scanner.scope.hidden)}
    for key, carried in scanner.carried.items():
        carried.tallies = {name: tally for name, tally in carried.tallies.items() if name in names}
        clear(_place(folder, key))
        carried.save(_place(folder, key), *_basis(scanner))
        for entry in histories[key].versions[-2:-1]:
            clear(_states_of(scanner.ctx, entry))


def _reveals_sensitive(metric: Aggregate, hidden: Collection[str]) -> bool:
    """Tells whether a state is a sum or an extreme of a sensitive column, and so must be measured each time."""
    is_count = metric.sql.startswith("count") or not isinstance(metric.merges, Fold)
    return not is_count and any(quote(name) in metric.sql + metric.source for name in hidden)


def _states_of(ctx: TableContext, entry: PartitionVersion) -> Location:
    return _place(kept_folder(ctx.folder(ctx.ledger.batch(entry.batch)), entry.audit), entry.key)


def _place(folder: Location, key: PartitionKey) -> Location:
    return folder / CARRIED / digest(key.to_json())[:16]


def _basis(scanner: Scanner) -> tuple[Location, str]:
    """Returns the staging folder and a digest of the columns, whose order counts as it decides the rows drawn."""
    ctx, schema = scanner.ctx, scanner.rows.schema
    return ctx.staging_folder, digest(schema.names, schema_version(schema))[:16]
