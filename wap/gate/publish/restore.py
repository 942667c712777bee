"""Gathers the rows that a rollback brings back: from staging or, for rows that were never there, the table's past."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from wap.adapters.ledger import Ledger
from wap.adapters.staging.sealed import seal
from wap.adapters.storage import store
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import clashing_columns
from wap.core.errors import UsageError
from wap.core.location import Location
from wap.core.model.batch import DataFile, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import Share
from wap.core.model.publication import PartitionVersion
from wap.core.model.rollback_plan import RollbackPlan
from wap.core.schema_path import SchemaPath
from wap.core.sql.relations import BATCH, Files, Query, Stacked
from wap.core.sql.text import quote_all
from wap.gate.audit.in_place import partition_columns
from wap.gate.context import TableContext
from wap.gate.publish.widen import widen_files
from wap.gate.state.candidates import new_files
from wap.gate.state.verify import is_intact, sound_contents

_Staged = dict[tuple[str, PartitionKey], tuple[DataFile, ...]]
_RESEND = "Nothing was changed. Send the rows that it should have."


def gather(
    ctx: TableContext, table: Snapshot, plans: Mapping[PartitionKey, RollbackPlan], folder: Location
) -> StagedRows:
    """Stages the rows to bring back in `folder`, so that gc cannot take a file from under the publication."""
    computed, columns = table.computed_columns, partition_columns(ctx, table)
    schema = pa.schema([field for field in table.schema if field.name not in computed])
    schema = pa.schema([*schema, *(table.schema.field(name) for name in columns if name not in schema.names)])
    parts = {key: each.remaining.parts() for key, each in plans.items() if each.restored}
    require_retained(ctx.ledger, [restored for each in plans.values() if (restored := each.restored)])
    staged, schemas = _staged_files(ctx, table, [share.entry for found in parts.values() for share in found or ()])
    files: list[DataFile] = []
    by_version: dict[int | None, list[PartitionKey]] = defaultdict(list)
    for key, each in plans.items():
        if each.before:
            by_version[None if each.before.version is None else table.preceding(each.before.version)].append(key)
        elif (own := _files_of(parts.get(key), staged)) is not None:
            files += own
        elif each.restored:
            by_version[each.restored.version].append(key)
    select = f"SELECT {', '.join(quote_all(schema.names))} FROM {BATCH}"
    paths = widen_files(ctx, {file.path: schemas[file.path] for file in files}, schema, columns, folder)
    for version, keys in by_version.items():
        if past := _past(ctx.ledger, table, version, keys):
            ctx.engine.save(Query(select, {BATCH: past}), schema, folder / f"version={version}", columns)
    if not any(isinstance(place, SchemaPath) for place in (folder, *paths)):
        store(folder).link((path, folder / f"part-{number:06}.parquet") for number, path in enumerate(paths))
    elif paths:
        ctx.engine.save(Query(select, {BATCH: Files(paths, schema)}), schema, folder, columns)
    rows = seal(folder, schema, columns, {})
    for key, each in plans.items():
        if each.restored and rows.rows(key) != each.restored.change.rows:
            raise UsageError(f"The rows of {key} from batch {each.restored.batch} are no longer whole. {_RESEND}")
    return rows


def _files_of(parts: Sequence[Share] | None, staged: _Staged) -> list[DataFile] | None:
    """Returns a partition's staged files, or None if it also had others, such as those of a compaction."""
    if not parts or not all((entry.audit, entry.key) in staged for entry, _ in parts):
        return None
    if any(None in (entry.dropped or ()) for entry, _ in parts):
        return None
    files = [file for entry, gone in parts for file in staged[entry.audit, entry.key] if file.checksum not in gone]
    return files if sum(file.rows for file in files) == parts[-1].entry.change.rows else None


def require_retained(ledger: Ledger, restored: Collection[PartitionVersion]) -> None:
    for id_, key in {entry.batch: entry.key for entry in restored}.items():
        if ledger.batch(id_).expired:
            raise UsageError(f"{key} would go back to batch {id_}, which wap gc has removed. {_RESEND}")


def _staged_files(
    ctx: TableContext, table: Snapshot, versions: Collection[PartitionVersion]
) -> tuple[_Staged, dict[Location, pa.Schema]]:
    """Returns, by audit and partition, the staged files that are still as they were published, and their schemas."""
    by_audit: dict[tuple[str, str], list[PartitionKey]] = defaultdict(list)
    for entry in versions:
        by_audit[entry.batch, entry.audit].append(entry.key)
    found: _Staged = {}
    schemas: dict[Location, pa.Schema] = {}
    for (id_, audit), keys in by_audit.items():
        contents = sound_contents(ctx, ctx.ledger.batch(id_))
        if contents and (rows := new_files(contents, ctx.ledger.audits.get(audit, keys))):
            _require_same_columns(rows.schema, table, keys[0])
            schemas |= dict.fromkeys(rows.relation(keys).paths, rows.schema)
            found |= {(audit, key): rows.files.get(key, ()) for key in keys}
    return found, schemas


def _past(ledger: Ledger, table: Snapshot, version: int | None, keys: list[PartitionKey]) -> Stacked | None:
    """Returns the partitions' rows at an earlier version of the table, or None if it had none."""
    past = None if version is None else table.at(version)
    if past and not past.may_have_rows(keys):
        return None
    if past is None or not past.is_readable(keys):
        raise UsageError(f"The earlier rows of {keys[0]} were only in the table, and have been vacuumed. {_RESEND}")
    if not is_intact(ledger, past, keys):
        raise UsageError(f"A file with the earlier rows of {keys[0]} was changed outside wap. {_RESEND}")
    _require_same_columns(past.schema, table, keys[0])
    return Stacked((past.relation(keys, numbered=True),), table.schema)


def _require_same_columns(earlier: pa.Schema, table: Snapshot, key: PartitionKey) -> None:
    clashes = clashing_columns(table.schema, earlier)
    if lost := [name for name in earlier.names if name not in table.schema.names or name in clashes]:
        raise UsageError(f"The earlier rows of {key} have {lost[0]}, since renamed, retyped or dropped. {_RESEND}")
