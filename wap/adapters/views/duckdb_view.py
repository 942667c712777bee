"""The view for DuckDB. Its delta extension cannot be downloaded everywhere, so a plain local table needs none."""

import glob
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from wap.adapters.engines.embedded.types import duckdb_type
from wap.adapters.views.model import ViewedTable, identifier, text
from wap.core.location import Location
from wap.core.sql.types import TIMESTAMP

_MIRROR = pa.schema({"table_name": pa.string(), "partition_key": pa.string()})
_ACTIONS = {
    "add": "STRUCT(path VARCHAR, partitionValues MAP(VARCHAR, VARCHAR), deletionVector STRUCT(storageType VARCHAR))",
    "remove": "STRUCT(path VARCHAR)",
    "sidecar": "STRUCT(path VARCHAR)",
    "metaData": "STRUCT(configuration MAP(VARCHAR, VARCHAR))",
}
_CHECKPOINT = pa.schema(
    {
        "add": pa.struct(
            {
                "path": pa.string(),
                "partitionValues": pa.map_(pa.string(), pa.string()),
                "deletionVector": pa.struct({"storageType": pa.string()}),
            }
        ),
        "metaData": pa.struct({"configuration": pa.map_(pa.string(), pa.string())}),
        "sidecar": pa.struct({"path": pa.string()}),
    }
)
_VERSION = "CAST(parse_filename({})[:20] AS BIGINT)"  # of a file in the log
_NOT_PLAIN = "This table now needs the delta extension. Print its view again with: wap view --extension"


def select(table: ViewedTable) -> str:
    assert table.location and table.mirror, "a table that is published by name has no files to read"
    rows = _rows(table.location, table.schema, table.laid_out_by, table.zone)
    signals = _rows(table.mirror, _MIRROR, None if table.laid_out_by is None else ["table_name"], None)
    same = [
        f"\n  AND t.{identifier(key.name)} IS NOT DISTINCT FROM "
        f"TRY_CAST(s.partition_key ->> {text(_pointer(key.name))} AS {duckdb_type(key.type)})"
        for key in table.keys
    ]
    return (
        f"SELECT t.* FROM {rows} AS t\nSEMI JOIN {signals} AS s\n  ON s.table_name = {text(table.name)}{''.join(same)}"
    )


def _pointer(name: str) -> str:
    return "/" + name.replace("~", "~0").replace("/", "~1")


def _rows(location: Location, schema: pa.Schema, laid_out_by: Sequence[str] | None, zone: str | None) -> str:
    """Returns a table's rows. Without the extension, they are those of the files that its log lists now."""
    if laid_out_by is None or not isinstance(location, Path):
        return f"delta_scan({text(location)})"
    folder = glob.escape(str(location))
    columns = [_partition_value(f, zone) if f.name in laid_out_by else f"d.{identifier(f.name)}" for f in schema]
    stored = pa.schema([field for field in schema if field.name not in laid_out_by])
    actions = ", ".join(f"{text(name)}: {text(type_)}" for name, type_ in _ACTIONS.items())
    checkpoints = text(f"{folder}/_delta_log/{'?' * 20}.checkpoint*.parquet")
    options = "filename = '_wap_file', hive_partitioning = false"
    return f"""(
  WITH log AS (
    FROM read_json({text(f"{folder}/_delta_log/{'?' * 20}.json")}, format = 'newline_delimited', {options},
      columns = {{{actions}}})
    UNION ALL BY NAME
    FROM read_parquet({checkpoints}, allow_empty = true, {options},
      schema = {_by_name(_CHECKPOINT)})
  ), actions AS (
    SELECT {_VERSION.format("_wap_file")} AS version, * FROM log
    WHERE _wap_file LIKE '%.json' OR version = (SELECT max({_VERSION.format("file")}) FROM glob({checkpoints}))
  ), files AS (
    SELECT {text(f"{location}/")} || url_decode(coalesce("add".path, "remove".path)) AS file,
      arg_max("add".partitionValues, version) AS partition_values
    FROM actions GROUP BY file
    HAVING max(version) = max(version) FILTER ("add".path IS NOT NULL) AND (
      SELECT CASE WHEN bool_or("add".deletionVector.storageType IS NOT NULL OR sidecar.path IS NOT NULL
        OR regexp_matches("add".path, '^/|^\\w+:/') OR metaData.configuration['delta.columnMapping.mode'] <> 'none')
        THEN error({text(_NOT_PLAIN)}) ELSE true END FROM actions)
  )
  SELECT {", ".join(columns)}
  FROM read_parquet([{text(f"{folder}/*.parquet")}, {text(f"{folder}/[!_.]*/**/*.parquet")}], allow_empty = true,
    can_have_nan = true, {options},
    schema = {_by_name(stored or schema)}) AS d
  JOIN files AS f ON d._wap_file = f.file
)"""


def _by_name(schema: pa.Schema) -> str:
    """Returns the columns to read from each file. One that a file lacks is null."""
    return "MAP {" + ", ".join(f"{text(field.name)}: {_column(field)}" for field in schema) + "}"


def _column(field: pa.Field) -> str:
    return f"{{name: {text(field.name)}, type: {text(duckdb_type(field.type))}, default_value: NULL}}"


def _partition_value(field: pa.Field, zone: str | None) -> str:
    """Returns a partition column from the log, as other writers leave it out of the files."""
    logged = f"nullif(f.partition_values[{text(field.name)}], '')"
    value = f"CAST({logged} AS {duckdb_type(field.type)})"
    if field.type == TIMESTAMP:
        local = f"CAST({logged} AS TIMESTAMP) AT TIME ZONE {text(zone or 'UTC')}"
        value = f"CASE WHEN regexp_matches({logged}, '(Z|[+-]\\d\\d:\\d\\d)$') THEN {value} ELSE {local} END"
    return f"{value} AS {identifier(field.name)}"
