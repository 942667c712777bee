"""Hands the states of an appended partition from the audit of its last edition to the next audit."""

from collections.abc import Collection, Iterable, Mapping

from wap.batch.model import digest, schema_version
from wap.batch.partition import PartitionKey
from wap.checks.merging import Fold
from wap.checks.model import Aggregate, Metric
from wap.lake.carried import CARRIED, Carried
from wap.location import Location
from wap.profile.sample import SAMPLE_ROWS
from wap.publication import Edition
from wap.publication.lineage import Lineage
from wap.sql.text import quote
from wap.steps.auditing.candidates import Candidate, kept_folder
from wap.steps.auditing.increments import MergingScanner
from wap.steps.auditing.measure import Scanner
from wap.steps.workspace import Workspace, clear


def merging(scanner: Scanner, lineages: Mapping[PartitionKey, Lineage]) -> Scanner:
    """For the partitions of `lineages`. A signal vouches that the rows beneath are those that were last audited."""
    workspace, rows, carried = scanner.workspace, scanner.rows, {}
    if not isinstance(rows, Candidate):
        return scanner
    for key, lineage in lineages.items():
        staying, before = rows.staying.get(key, 0), None
        if staying and lineage.signal and lineage.last:
            before = Carried.load(_left_by(workspace, lineage.last), *_basis(scanner), staying)
        if before:
            carried[key] = before.extended(rows.new.files.get(key, ()))
        elif staying or rows.rows(key) > SAMPLE_ROWS:  # a few first rows are as quick to read again
            carried[key] = Carried(rows.rows(key))
    return MergingScanner(workspace, rows, scanner.scope, scanner.published, carried) if carried else scanner


def leave_states(
    scanner: Scanner, metrics: Iterable[Metric], folder: Location, lineages: Mapping[PartitionKey, Lineage]
) -> None:
    """Those of `metrics`, in an audit's folder. Older ones go, bar the last edition's, as this may not be published."""
    if not isinstance(scanner, MergingScanner):
        return
    kept = (metric for metric in metrics if isinstance(metric, Aggregate) and metric.merges)
    names = {scanner.name_of(metric) for metric in kept if not _tells_a_secret(metric, scanner.scope.hidden)}
    for key, carried in scanner.carried.items():
        carried.tallies = {name: tally for name, tally in carried.tallies.items() if name in names}
        clear(_place(folder, key))
        carried.save(_place(folder, key), *_basis(scanner))
        for edition in lineages[key].editions[-2:-1]:
            clear(_left_by(scanner.workspace, edition))


def _tells_a_secret(metric: Aggregate, hidden: Collection[str]) -> bool:
    """Tells whether its state is a sum or an extreme of a sensitive column, which is then measured afresh each time."""
    is_count = metric.sql.startswith("count") or not isinstance(metric.merges, Fold)
    return not is_count and any(quote(name) in metric.sql + metric.source for name in hidden)


def _left_by(workspace: Workspace, edition: Edition) -> Location:
    return _place(kept_folder(workspace.folder(workspace.batch(edition.batch)), edition.audit), edition.key)


def _place(folder: Location, key: PartitionKey) -> Location:
    return folder / CARRIED / digest(key.to_json())[:16]


def _basis(scanner: Scanner) -> tuple[Location, str]:
    """The order of the columns counts, as it decides which rows are drawn."""
    workspace, schema = scanner.workspace, scanner.rows.schema
    return workspace.layout.staging(workspace.table), digest(schema.names, schema_version(schema))[:16]
