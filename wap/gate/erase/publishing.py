"""Takes the erased rows out of the table, by a publication of the rows that stay. Signals keep to their partitions."""

import logging
from collections.abc import Collection, Mapping

import pyarrow as pa

from wap.adapters.staging.purging import Purger
from wap.adapters.staging.sealed import seal
from wap.adapters.storage import store
from wap.adapters.tables.files import checksum_in_name
from wap.adapters.tables.format import Snapshot
from wap.core.errors import ServiceError
from wap.core.location import Location
from wap.core.model.batch import Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Change, Decision, Publication, new_publication_id
from wap.core.sql.text import quote_all
from wap.gate.audit.in_place import partition_columns
from wap.gate.context import TableContext, clear
from wap.gate.privacy.search import Copies, Search
from wap.gate.publish.commit import finish
from wap.gate.state.candidates import rollback_folder
from wap.gate.state.ownership import next_sequence
from wap.gate.state.row_counts import rows_present
from wap.gate.state.sync import TableState
from wap.gate.state.verify import verify_files

log = logging.getLogger(__name__)


def publish_without(
    ctx: TableContext,
    search: Search,
    purger: Purger,
    state: TableState,
    erased: Mapping[PartitionKey, int],
    decision: Decision,
) -> None:
    """Replaces the partitions that have `erased` rows. If it loses a race, it changes nothing."""
    table, id_ = state.snapshot, new_publication_id()
    assert table is not None
    log.info("Erasing rows from %d partitions", len(erased), extra={"table": ctx.name})
    verify_files(ctx, state, erased, read_all=True)  # a copy of a damaged file would pass for sound
    folder = rollback_folder(ctx, id_)
    try:
        rows = _staying(ctx, search, purger, table, erased, folder)
        for key, count in rows_present(ctx.engine, table, erased, {}).items():
            if rows.rows(key) != count - erased[key]:
                raise ServiceError(f"The files of {key} changed while its rows were erased. Repeat the call.")
    except BaseException:
        clear(folder)
        raise
    changes, sequence = {key: Change(rows.rows(key)) for key in erased}, next_sequence(ctx, state.sequence, table)
    publication = Publication(id_, ctx.name, sequence, Mode.ERASE, "", "", changes, table.id, table.version, decision)
    if not ctx.ledger.publications.intend([(publication, state.sequence)]):
        clear(folder)
    elif rejection := finish(ctx, publication):
        raise rejection


def _staying(
    ctx: TableContext, search: Search, purger: Purger, table: Snapshot, keys: Collection[PartitionKey], folder: Location
) -> StagedRows:
    """Stages the rows that stay. Files that wap linked stay the same as their staged ones, which rollbacks go by."""
    columns, computed = partition_columns(ctx, table), table.computed_columns
    schema = pa.schema([field for field in table.schema if field.name not in computed or field.name in columns])
    files = table.files_of(keys) if ctx.table.can_replace_files(table, columns) else {}
    linked = {key: own for key, own in files.items() if all(file.is_link for file in own)}
    for number, file in enumerate(
        sorted((file for own in linked.values() for file in own), key=lambda file: file.path)
    ):
        path, target = table.location_of(file), folder / f"part-{number:06}.parquet"
        if path not in purger.hits:
            store(folder).link([(path, target)])
        elif len(purger.hits[path]) < table.rows_in(file):
            purger.copy(path, checksum_in_name(file.path), target)
    if rest := [key for key in keys if key not in linked]:
        query = search.query(Copies.of_table(table.relation(rest)), quote_all(schema.names), erased=False)
        ctx.engine.save(query, schema, folder / "rows=rewritten", columns)  # named so that sealing looks into it
    return seal(folder, schema, columns, {})
