"""Writes a table's checkpoints, and cleans up its log, as its properties ask."""

import json
import logging
import math
import re
import tempfile
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from wap.adapters.storage.parquet import parquet_bytes
from wap.adapters.tables.delta import actions
from wap.adapters.tables.delta.errors import delta_errors
from wap.adapters.tables.delta.log import LOG, Listing, commit_path, encoded, overwrite, read_commit
from wap.adapters.tables.delta.properties import FILE_RETENTION, LOG_RETENTION, TRANSACTION_RETENTION, Properties
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.core.errors import WapError
from wap.core.location import Location

log = logging.getLogger(__name__)
_INTERVAL = 10  # commits between checkpoints, as is Delta's default
_FOREVER = timedelta(days=50 * 365)  # it still ends after 1970, where Delta's times start
_STATISTICS = ("delta.checkpoint.writeStatsAsJson", "delta.checkpoint.writeStatsAsStruct")
_POINTER = "_last_checkpoint"


def after_commit(before: DeltaSnapshot) -> None:
    """Checkpoints the version after `before` if that is due. A failure is only logged, as the commit has landed."""
    interval = before.properties.number("delta.checkpointInterval") or 0
    if (before.version + 1) % (interval if interval > 0 else _INTERVAL):
        return
    try:
        table = DeltaSnapshot(before.location, before.version + 1)
        _checkpoint(table)
        _clean_up(table)
    except (WapError, OSError) as error:
        log.warning("The log of %s is left for the next checkpoint: %s", before.location, error)


def _checkpoint(table: DeltaSnapshot) -> None:
    stated, folder = table.properties.stated, table.location / LOG
    # Hadoop checks a local file against the checksum beside it, and a missing one is no fault.
    if isinstance(folder, Path):
        table.store.delete([folder / f".{_POINTER}.crc"])
    if (normalized := _normalized(table.properties)).items() <= stated.items():
        with delta_errors(table.location):
            table.delta.create_checkpoint()
        return
    name = f"{table.version:020}.checkpoint.parquet"
    with tempfile.TemporaryDirectory(prefix="wap-") as local, delta_errors(table.location):
        _copy_log(table, Path(local), stated | normalized)
        DeltaTable(local).create_checkpoint()
        content = _with_configuration(Path(local, LOG, name), stated)
        pointer = json.loads(Path(local, LOG, _POINTER).read_text()) | {"sizeInBytes": len(content)}
    if table.store.create(folder / name, content):
        overwrite(folder / _POINTER, json.dumps(pointer).encode())


def _normalized(properties: Properties) -> dict[str, str]:
    """Returns the properties that affect a checkpoint, in the one spelling that delta-rs does not ignore."""
    normalized = {}
    for name in (FILE_RETENTION, TRANSACTION_RETENTION):
        if (text := properties.text(name)) is not None:
            kept = min(_FOREVER if (stated := properties.duration(name)) is None else stated, _FOREVER)
            is_plain = kept < _FOREVER and re.fullmatch(r"interval \d+ (week|day|hour|minute|second)s?", text)
            normalized[name] = text if is_plain else f"interval {math.ceil(kept.total_seconds())} seconds"
    return normalized | {name: text.lower() for name in _STATISTICS if (text := properties.text(name))}


def _copy_log(table: DeltaSnapshot, target: Path, configuration: dict[str, str]) -> None:
    """Copies what it takes to load the table's version, and gives the copy other properties."""
    (target / LOG).mkdir()
    start, names = Listing.of(table.location).checkpoint_for(table.version - 1)
    for name in (*names, *(commit_path(target, version).name for version in range(start + 1, table.version))):
        if (content := table.store.read(table.location / LOG / name)) is None:
            raise FileNotFoundError(f"{name} has just been cleaned up")
        (target / LOG / name).write_bytes(content)
    last = [action for action in read_commit(table.location, table.version) or () if "metaData" not in action]
    changed = {"metaData": actions.metadata_of(table) | {"configuration": configuration}}
    (target / LOG / commit_path(target, table.version).name).write_bytes(encoded([*last, changed]))


def _with_configuration(checkpoint: Path, configuration: dict[str, str]) -> bytes:
    rows = pq.read_table(checkpoint)
    position, field = rows.schema.get_field_index("metaData"), rows.schema.field("metaData")
    metadata = [each and each | {"configuration": configuration} for each in rows["metaData"].to_pylist()]
    return parquet_bytes(rows.set_column(position, field, pa.array(metadata, field.type)))


def _clean_up(table: DeltaSnapshot) -> None:
    """Deletes what comes before the last checkpoint that has expired, so that every later version can be opened."""
    kept, folder = table.properties.retention(LOG_RETENTION), table.location / LOG
    if kept is None or not table.properties.is_on("delta.enableExpiredLogCleanup", default=True):
        return
    cutoff = datetime.now(UTC) - min(kept, _FOREVER)
    written = {file.path: file.modified for file in table.store.files(folder) if re.fullmatch(r"\d{20}\..*", file.path)}
    listing = Listing(written)
    expired = takewhile(lambda version: written[commit_path(folder, version).name] <= cutoff, listing.commits)
    first, _ = listing.checkpoint_for(max(expired, default=-1))
    old: list[Location] = [folder / name for name in sorted(written) if int(name[:20]) < first]
    checksums = [path.with_name(f".{path.name}.crc") for path in old if isinstance(path, Path)]
    table.store.delete([*old, *checksums])
