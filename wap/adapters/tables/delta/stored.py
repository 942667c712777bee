"""Lists every file of rows in a Delta table's folder: the present ones, the past ones, and those of its change feed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.storage.filtering import stored_schema
from wap.adapters.tables.delta.log import LOG, Action, Listing, of_kind, read_commit
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.files import StoredFiles, TableFile
from wap.core.errors import UsageError
from wap.core.location import Location
from wap.core.model.erasure import RowFile
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import RESERVED_PREFIX
from wap.core.sql.types import delta_schema

_CHANGE_DATA = "_change_data"
_PHYSICAL_NAME, _HIVE_NULL = "delta.columnMapping.physicalName", "__HIVE_DEFAULT_PARTITION__"


def stored_files(table: DeltaSnapshot, known: Mapping[Location, RowFile]) -> StoredFiles:
    """Reads the footer of each file that is not `known` from an earlier listing."""
    live = {table.location_of(file): key for key, files in table.files.items() for file in files}
    names = {table.location / name: name for name in data_names(table)}
    logged, schema = _logged_partitions(table) if table.partition_by else {}, table.logged_schema
    files, unreadable = [], []
    for path in {**names, **live}:
        if path in known:
            files.append(known[path])
            continue
        try:
            stored = delta_schema(stored_schema(path))
        except (pa.ArrowInvalid, FileNotFoundError) as error:
            if path in live:
                raise UsageError(
                    f"The table's file {path} is damaged or gone, so its rows cannot be searched. Restore it, or send "
                    "its partition again with --mode replace."
                ) from None
            unreadable += [path] if isinstance(error, pa.ArrowInvalid) else []
            continue
        key = live[path] if path in live else _partition(table, logged.get(path) or _in_folders(names[path]))
        files.append(RowFile(path, stored, pa.schema(_logical(pa.struct(stored), schema)), key))
    has_iceberg = any(name.startswith("icebergCompat") for name in table.writer_features)
    return StoredFiles(files, live.keys(), live.keys() - names.keys(), unreadable, has_iceberg)


def data_names(table: DeltaSnapshot) -> list[str]:
    """Lists the Parquet files in its folder. It leaves out hidden folders, as a VACUUM does, and other tables."""
    names = [file.path for file in table.store.files(table.location)]
    others = tuple({name.partition(f"/{LOG}/")[0] + "/" for name in names if f"/{LOG}/" in name})

    def is_hidden(folder: str) -> bool:
        return folder.startswith(("_", ".")) and folder != _CHANGE_DATA and "=" not in folder

    own = (name for name in names if name.endswith(".parquet") and not name.startswith(others))
    return sorted(name for name in own if not any(map(is_hidden, name.split("/")[:-1])))


def place_of(table: DeltaSnapshot, logged_path: str) -> Location:
    return table.location_of(TableFile(logged_path, 0, None))


def logged_files(table: DeltaSnapshot, *kinds: str) -> Iterator[tuple[Location, Action]]:
    """Yields each action of these kinds that the log's commits still have, with its file."""
    for commit in (read_commit(table.location, version) or [] for version in Listing.of(table.location).commits):
        yield from ((place_of(table, each["path"]), each) for kind in kinds for each in of_kind(commit, kind))


def _logged_partitions(table: DeltaSnapshot) -> dict[Location, Mapping[str, str | None]]:
    named = logged_files(table, "remove", "add", "cdc")
    return {path: values for path, action in named if (values := action.get("partitionValues"))}


def _in_folders(name: str) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in name.split("/")[:-1] if "=" in folder)
    return {unquote(column): None if text == _HIVE_NULL else unquote(text) for column, _, text in pairs}


def _partition(table: DeltaSnapshot, logged: Mapping[str, str | None]) -> PartitionKey:
    with suppress(ValueError, OverflowError):  # the table may have had other partitions then
        return table.key_of(logged) or PartitionKey()
    return PartitionKey()


def _logical(stored: pa.DataType, logged: Any) -> Any:
    """Returns a stored type under the names that the log has for its fields. A dropped one gets a reserved name."""
    kind = logged["type"] if isinstance(logged, Mapping) else None
    if kinds.is_struct(stored) and kind == "struct":
        return pa.struct(_logical_fields(stored, logged["fields"]))
    if kinds.is_map(stored) and kind == "map":
        return pa.map_(_logical(stored.key_type, logged["keyType"]), _logical(stored.item_type, logged["valueType"]))
    if kinds.is_list(stored) and kind == "array":
        return pa.list_(_logical(stored.value_type, logged["elementType"]))
    return stored


def _logical_fields(stored: pa.StructType, logged: list[Mapping[str, Any]]) -> Iterator[pa.Field]:
    by_name = {each["metadata"].get(_PHYSICAL_NAME, each["name"]).lower(): each for each in logged}
    is_mapped = any(_PHYSICAL_NAME in each["metadata"] for each in logged)
    for number, field in enumerate(stored):
        if own := by_name.get(field.name.lower()):
            yield pa.field(own["name"], _logical(field.type, own["type"]))
        else:
            yield (
                field.with_name(f"{RESERVED_PREFIX}gone_{number}")
                if is_mapped or field.name == "_change_type"
                else field
            )
