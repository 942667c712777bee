"""The view for Trino, which reaches a Delta table only by a name in its own catalog."""

import pyarrow as pa

from wap.adapters.views.model import ViewedTable, identifier, text
from wap.core.location import Location, ObjectPath
from wap.core.printable import printable
from wap.core.sql.types import type_name


def select(table: ViewedTable) -> str:
    schema = table.trino_parts[:-1]
    mirror = "wap_signals" if table.mirror is None or not table.listed else "wap_warehouse_signals"
    unnamed = {table.name: None if table.listed else table.location, mirror: table.mirror}
    notes = [_registration(schema, name, location) for name, location in unnamed.items() if location]
    rows, signals = (".".join(map(identifier, [*schema, name])) for name in (table.parts[-1], mirror))
    same = [f"\n    AND {_column(table, key)} IS NOT DISTINCT FROM {_value(key)}" for key in table.keys]
    return (
        f"{''.join(notes)}SELECT t.* FROM {rows} AS t\n"
        f"WHERE EXISTS (\n  SELECT 1 FROM {signals} AS s\n  WHERE s.table_name = {text(table.name)}{''.join(same)}\n)"
    )


def _registration(schema: list[str], name: str, location: Location) -> str:
    address = location if isinstance(location, ObjectPath) else f"file://{location}"
    arguments = ", ".join(map(text, (schema[0] if schema else "SCHEMA", name, address)))
    return printable(f"-- First, once: CALL system.register_table({arguments})") + "\n"


def _column(table: ViewedTable, key: pa.Field) -> str:
    if (hidden := table.hidden_as(key)) is None:
        return f"t.{identifier(key.name)}"
    partition, source = hidden
    time = f"t.{identifier(partition.source)}" + " AT TIME ZONE 'UTC'" * (type_name(source) == "timestamp")
    start = f"date_trunc({text(partition.unit)}, {time})"
    return start if partition.unit == "hour" else f"CAST({start} AS DATE)"


def _value(key: pa.Field) -> str:
    spelt = f"element_at(CAST(json_parse(s.partition_key) AS MAP(VARCHAR, VARCHAR)), {text(key.name)})"
    match type_name(key.type):
        case "string":
            return spelt
        case "timestamp":
            return f"TRY(from_iso8601_timestamp({spelt}))"
        case "timestamp_ntz":
            return f"TRY_CAST(replace({spelt}, 'T', ' ') AS TIMESTAMP(6))"
        case name:
            return f"TRY_CAST({spelt} AS {name.upper()})"
