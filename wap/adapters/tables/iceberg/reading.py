"""Matches the columns of an Iceberg table's files to the table's by their ids, and reads the files with Arrow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.types import NestedField

from wap.adapters.storage import store
from wap.adapters.storage.filtering import stored_schema
from wap.adapters.storage.heads import HEAD_ROWS
from wap.adapters.storage.parquet import open_file
from wap.adapters.tables.files import TableFile, matching
from wap.adapters.tables.format import Scan
from wap.adapters.tables.iceberg.columns import FIELD_ID, children
from wap.core.errors import Gone, Unsupported
from wap.core.location import Location
from wap.core.model.partition import PartitionKey
from wap.core.sql.nesting import inner_fields, map_leaves, with_inner_fields
from wap.core.sql.relations import FILE_NAME, RESERVED_PREFIX, TableVersion
from wap.core.sql.types import delta_schema, delta_type

if TYPE_CHECKING:
    from wap.adapters.tables.iceberg.snapshot import IcebergSnapshot

_UNMAPPED = MappedField(names=[])
_stored_schema = lru_cache(maxsize=2**14)(stored_schema)  # a file's name is never used again


@dataclass(frozen=True)
class Columns:
    """The columns of some files."""

    stored: pa.Schema
    named: pa.Schema  # the same in turn, as the table now calls them. One that it has dropped has a reserved name


def columns_of(table: IcebergSnapshot, path: Location) -> Columns:
    """Matches by id or, in a file that has none, by the table's name mapping."""
    stored = _stored_schema(path)
    if (key := stored.serialize().to_pybytes()) not in table.matched:
        has_ids = any(FIELD_ID in (field.metadata or ()) for field in stored)
        if (mapping := table.metadata.name_mapping()) is None and not has_ids:
            raise Unsupported(
                f"The file {path} has no field ids, and {table.catalog} has no name mapping to tell its columns by. "
                "Set the table's property schema.name-mapping.default."
            )
        named = _matched(list(stored), table.fields.fields, None if has_ids or mapping is None else mapping.root)
        table.matched[key] = Columns(delta_schema(stored), pa.schema(named))
    return table.matched[key]


def _matched(
    stored: Sequence[pa.Field],
    fields: Sequence[NestedField],
    mapping: Sequence[MappedField] | None,
    *,
    in_turn: bool = False,
) -> Iterator[pa.Field]:
    by_id = {field.field_id: field for field in fields}
    for number, field in enumerate(stored):
        mapped = next((each for each in mapping or () if field.name in each.names), _UNMAPPED)
        id_ = mapped.field_id if mapping is not None else int((field.metadata or {}).get(FIELD_ID, -1))
        if (own := fields[number] if in_turn else by_id.get(id_ or -1)) is None:
            yield pa.field(f"{RESERVED_PREFIX}gone_{number}", delta_type(field.type, field.name))
        elif inner := inner_fields(field.type):
            within = None if mapping is None else mapped.fields
            found = _matched(inner, children(own.field_type), within, in_turn=not pa.types.is_struct(field.type))
            yield pa.field(own.name, with_inner_fields(field.type, list(found)))
        else:
            yield pa.field(own.name, delta_type(field.type, field.name))


def chosen_files(table: IcebergSnapshot, rows: TableVersion) -> tuple[dict[Columns, list[TableFile]], bool]:
    """Groups the files that may have the rows by their columns, and tells whether they have other rows too."""
    keys = [PartitionKey.of(values) for values in rows.only or ()]
    groups = defaultdict(list)
    for file in table.entries if rows.only is None else table.files_holding(keys) if keys else ():
        if obstacle := table.entries[file].obstacle:
            raise unreadable(table, obstacle)
        try:
            groups[columns_of(table, table.location_of(file))].append(file)
        except FileNotFoundError:
            raise Gone(f"The file {file.path} of {table.catalog} is not there. Repeat the call.") from None
    return groups, bool(keys) and not table.is_laid_out_by(keys[0].columns)


def unreadable(table: IcebergSnapshot, obstacle: str) -> Unsupported:
    return Unsupported(
        f"{table.catalog} has {obstacle}, which wap does not read. Rewrite them as Parquet data files, as Spark's "
        "rewrite_data_files does with the option rewrite-all, and keep its other writers from adding more."
    )


def constants(table: IcebergSnapshot, file: TableFile, columns: Columns) -> Mapping[str, object]:
    """Returns the values of the partition columns that a file lacks, if its manifest tells them."""
    key = table.entries[file].key
    values = key.values(table.schema) if key else {}
    return {name: value for name, value in values.items() if name not in columns.named.names}


def scans(table: IcebergSnapshot, rows: TableVersion) -> list[Scan]:
    """Leaves files to be read as a query needs them. Those that Arrow cannot take as they are, it reads now."""
    import pyarrow.dataset as ds

    schema = table.schema.append(pa.field(FILE_NAME, pa.string())) if rows.numbered else table.schema
    (groups, has_others), found, batches = chosen_files(table, rows), [], list[pa.RecordBatch]()
    parquet = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
    for columns, files in groups.items():
        plain = [file for file in files if _is_plain(table, file)] if _fits(columns, schema) else []
        lazy = set(plain)
        batches += (batch for file in files if file not in lazy for batch in read(table, file, schema))
        if plain:
            own = _as_stored(columns, schema)
            filesystem, paths = store(table.location_of(plain[0])).arrow(map(table.location_of, plain))
            values = ({**constants(table, file, columns), FILE_NAME: file.path} for file in plain)
            known = [matching(_under(own, schema, [each]), own) for each in values]
            found.append(ds.FileSystemDataset.from_paths(paths, own, parquet, filesystem, known))
    found += [ds.InMemoryDataset(batches, schema)] if batches or not found else []
    if has_others:
        found = [each.filter(matching(_under(each.schema, schema, rows.only or ()), each.schema)) for each in found]
    return [Scan(each, schema.names) for each in found]


def _is_plain(table: IcebergSnapshot, file: TableFile) -> bool:
    return not file.deleted and (table.entries[file].key is not None or not table.hidden_columns)


def _fits(columns: Columns, schema: pa.Schema) -> bool:
    """Tells whether the columns differ from the table's by no more than their names and widths."""
    pairs = ((stored, named) for stored, named in zip(columns.stored, columns.named, strict=True))
    nested = ((stored, named) for stored, named in pairs if named.name in schema.names and inner_fields(named.type))
    return all(stored.type == named.type == schema.field(named.name).type for stored, named in nested)


def _as_stored(columns: Columns, schema: pa.Schema) -> pa.Schema:
    """Returns the table's columns under the names that the files have for them, or under ones that they lack."""
    stored = dict(zip(columns.named.names, columns.stored.names, strict=True))
    return pa.schema(f.with_name(stored.get(f.name, f"{RESERVED_PREFIX}lacking_{n}")) for n, f in enumerate(schema))


def _under(own: pa.Schema, schema: pa.Schema, partitions: Iterable[Mapping[str, object]]) -> list[dict[str, object]]:
    names = dict(zip(schema.names, own.names, strict=True))
    return [{names[name]: value for name, value in each.items() if name in names} for each in partitions]


def read(table: IcebergSnapshot, file: TableFile, schema: pa.Schema, **options: Any) -> Iterator[pa.RecordBatch]:
    """Yields a file's rows in the table's columns, without those that are deleted."""
    path, deleted, start = table.location_of(file), table.entries[file].deleted, 0
    columns = columns_of(table, path)
    known = {**constants(table, file, columns), FILE_NAME: file.path}
    with open_file(path) as parquet:
        for batch in parquet.iter_batches(use_threads=False, **options):
            named = zip(batch.cast(columns.stored).columns, columns.named, strict=True)
            found = {field.name: array.view(field.type) for array, field in named}
            found |= {
                n: pa.repeat(pa.scalar(v, schema.field(n).type), len(batch))
                for n, v in known.items()
                if n in schema.names
            }
            for each in (each for each in table.columns if each.name in table.hidden_columns):
                source = found.get(table.fields.find_field(each.source_id).name)
                found |= {str(each.name): each.of_rows(source)} if source is not None else {}
            rows = conformed(found, len(batch), schema)
            if deleted is not None:
                rows = rows.filter(~np.isin(np.arange(start, start + len(batch)), deleted))
            start += len(batch)
            yield rows


def conformed(columns: Mapping[str, pa.Array], rows: int, schema: pa.Schema) -> pa.RecordBatch:
    """Casts columns and their fields to the schema's, by name. One that is missing is null."""

    def cast(field: pa.Field) -> pa.Array:
        if (values := columns.get(field.name)) is None:
            return pa.nulls(rows, field.type)
        return (
            values if values.type == field.type else map_leaves(values, field.type, lambda v, t, _: pc.cast(v, t), ())
        )

    return pa.RecordBatch.from_arrays(list(map(cast, schema)), schema=schema)


def heads(table: IcebergSnapshot, files: Iterable[TableFile]) -> list[pa.Table]:
    found = []
    for file in files:
        # The call that needs the rows of a lost or broken file reports it.
        with suppress(OSError, pa.ArrowException, StopIteration, Unsupported):
            found.append(pa.Table.from_batches([next(read(table, file, table.schema, batch_size=HEAD_ROWS))]))
    return found
