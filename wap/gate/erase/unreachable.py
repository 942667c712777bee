"""Names the copies that an erasure cannot reach."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wap.adapters.ledger.database import ledger_url
from wap.core.location import HDFS, ObjectPath
from wap.core.model.batch import Batch
from wap.core.model.erasure import Unreachable
from wap.core.model.partition import in_order
from wap.core.model.words import first_few
from wap.core.schema_path import IN_SCHEMA
from wap.gate.context import TableContext
from wap.gate.erase.choosing import Condition
from wap.gate.erase.findings import Findings
from wap.gate.erase.inventory import Inventory
from wap.gate.state.dependencies import Dependencies
from wap.gate.state.row_counts import rows_present


def unreachable(
    ctx: TableContext, inventory: Inventory, found: Findings, condition: Condition
) -> Iterator[Unreachable]:
    staged, stored, graph = list(inventory.staged()), inventory.stored, Dependencies(ctx, ever=True)
    having = (batch for batch, folder in reversed(staged) if folder.has(found.hits) and not batch.repairs)
    sources = [name for batch in having for name in _sources(ctx, batch)]
    yield from (Unreachable("source", f"The source {name}") for name in dict.fromkeys(sources))
    if any(batch.expired for batch in inventory.batches):
        yield Unreachable("source", "The sources of the batches that wap gc has removed")
    for name in graph.sources(ctx.name):
        yield Unreachable("upstream", f"The table {name}, which this one is made from. Erase from it too")
    for name in graph.downstream(ctx.name):
        yield Unreachable(
            "downstream", f"The table {name}, which is made from this one or refers to it. Erase from it too"
        )
    for name in ctx.contract.consumers:
        yield Unreachable("downstream", f"Whatever the consumer {name} has copied")
    stated, is_read = (
        set(map(str, condition.literals)),
        any(name.lower() in condition.columns for name in ctx.contract.partition_by),
    )
    present = rows_present(ctx.engine, inventory.table, found.live, {}) if inventory.table and found.live else {}
    emptied = {key for key, rows in found.live.items() if key.parts and rows == present[key]}  # the value was theirs
    keys = [
        key
        for key in in_order(found.redactor.partitions)
        if is_read or key in emptied or stated.intersection(dict(key.parts).values())
    ]
    if keys:
        named = first_few(keys)
        yield Unreachable(
            "partition", f"The partition value {named}, which stays in the ledger, the mirror and the log"
        )
    untested = defaultdict(list)
    for batch, _ in staged:
        if batch.rows and (lacking := " or ".join(condition.lacking(batch.schema))):
            untested[lacking].append(batch.id)
    for lacking, names in untested.items():
        yield Unreachable("batch", f"Rows of an unknown key in batch {first_few(names)}, which has no column {lacking}")
    if names := [batch.id for batch in inventory.batches if batch.folder.endswith(IN_SCHEMA) and not batch.expired]:
        yield Unreachable("batch", f"Batch {first_few(names)}, which is staged in a catalog's schema")
    if names := [str(path) for path in stored.borrowed if path in found.hits]:
        yield Unreachable("file", f"The file {first_few(names)}, which may be another table's too")
    if stored.unreadable:
        yield Unreachable("file", f"The file {first_few(stored.unreadable)}, which is no whole Parquet file")
    if stored.has_other_metadata:
        yield Unreachable("file", "The statistics in the table's Iceberg metadata")
    places = (place for place in (ctx.table.location, ctx.staging_folder) if isinstance(place, ObjectPath))
    for service, bucket in dict.fromkeys((place.service, place.bucket) for place in places):
        kept = (
            "The snapshots of HDFS" if service == HDFS else f"Old versions of the objects in {bucket}, if it keeps any"
        )
        yield Unreachable("versions", kept)
    if ledger_url(ctx.layout).get_backend_name() == "postgresql":
        yield Unreachable("backups", "PostgreSQL's write-ahead log, until it is recycled")
    yield Unreachable("backups", "Backups, and the reports, alerts and rows that were sent or saved elsewhere")


def _sources(ctx: TableContext, batch: Batch) -> Sequence[str]:
    return (
        [part.name for part in ctx.ledger.parts.of(batch.identity)]
        or batch.provenance.paths
        or [f"of batch {batch.id}"]
    )
