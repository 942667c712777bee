"""Refuses an Iceberg table that wap cannot publish to, and names what stands in the way."""

from collections.abc import Sequence

import pyarrow as pa

from wap.adapters.tables.iceberg.columns import NARROW
from wap.adapters.tables.iceberg.partitions import described, fields_of
from wap.adapters.tables.iceberg.reading import unreadable
from wap.adapters.tables.iceberg.snapshot import IcebergSnapshot
from wap.core.contract.model import Contract
from wap.core.contract.time_partitions import as_stated
from wap.core.errors import Unsupported
from wap.core.sql.nesting import dotted, fields_within
from wap.core.sql.types import a_type


def require_storable(contract: Contract) -> None:
    for path, field in fields_within(pa.schema(contract.table_columns.items())):
        if field.type in NARROW:
            raise Unsupported(f"{dotted(path)} is {a_type(field.type)}, which Iceberg lacks. State int under columns.")


def require_writable(table: IcebergSnapshot, partition_by: Sequence[str]) -> None:
    name, stated = table.catalog, table.metadata.properties
    if "encryption.key-id" in stated:
        raise Unsupported(f"{name} has encryption.key-id, and wap cannot encrypt files. Use a table without it.")
    if (kind := stated.get("write.format.default", "parquet")).lower() != "parquet":
        raise Unsupported(f"{name} has write.format.default {kind}, and wap writes Parquet. Set that to parquet.")
    for obstacle in filter(None, (entry.obstacle for entry in table.entries.values())):
        raise unreadable(table, obstacle)
    if not table.schema:
        return
    spec = ", ".join(described(table.spec, table.fields))
    if len(table.columns) < len(fields_of(table.spec)):
        raise Unsupported(
            f"{name} has the partition spec [{spec}]. wap publishes only by columns, and by the years, months, days or "
            "hours of a column. Drop the other fields from the spec, and rewrite the table's files."
        )
    own, wanted = (sorted(map(str.lower, as_stated(n))) for n in ([each.name for each in table.columns], partition_by))
    if own != wanted:
        raise Unsupported(
            f"{name} has the partition spec [{spec}], and the contract says [{', '.join(as_stated(partition_by))}]. "
            f"State partition_by: [{spec}], or change the spec and rewrite the table's files."
        )
    if not table.is_laid_out_by(partition_by):
        raise Unsupported(
            f"{name} has files from an earlier partition spec than [{spec}], which may hold several partitions. "
            "Rewrite them, as Spark's rewrite_data_files does with the option rewrite-all."
        )
