"""The view for Spark SQL."""

import pyarrow as pa

from wap.adapters.spark.hadoop import hadoop_path
from wap.adapters.views.model import ViewedTable
from wap.core.location import Location
from wap.core.sql.text import literal, quote, quote_all
from wap.core.sql.types import type_name


def select(table: ViewedTable) -> str:
    rows = _at(table.location) if table.location and not table.listed else ".".join(quote_all(table.parts))
    signals = _at(table.mirror) if table.mirror else ".".join(quote_all([*table.parts[:-1], "wap_signals"]))
    # The mirror has other tables' keys too, which a plain cast could fail on.
    same = [
        f"\n  AND {_column(table, key)} <=> try_cast(s.key[{literal(key.name)}] AS {type_name(key.type)})"
        for key in table.keys
    ]
    keys = f"SELECT table_name, from_json(partition_key, 'map<string, string>') AS key FROM {signals}"
    return (
        f"SELECT t.* FROM {rows} AS t\nLEFT SEMI JOIN (\n  {keys}\n"
        f") AS s ON s.table_name = {literal(table.name)}{''.join(same)}"
    )


def _column(table: ViewedTable, key: pa.Field) -> str:
    if hidden := table.hidden_as(key):
        return hidden[0].sql(hidden[1], f"t.{quote(hidden[0].source)}")
    return f"t.{quote(key.name)}"


def _at(location: Location) -> str:
    return f"delta.{quote(hadoop_path(location))}"
