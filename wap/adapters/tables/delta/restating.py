"""Takes least and greatest values out of the statistics in Delta logs."""

import json
import logging
from collections.abc import Collection
from functools import partial

import pyarrow.compute as pc

from wap.adapters.storage.parquet import indexed_columns
from wap.adapters.storage.statistics import statistics_of
from wap.adapters.tables.delta import actions
from wap.adapters.tables.delta.log import Action
from wap.adapters.tables.delta.pruning import bounds_of
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.files import LINKED_PREFIX
from wap.core.model.batch import DataFile

log = logging.getLogger(__name__)


def adds_without_bounds(table: DeltaSnapshot, columns: Collection[str]) -> list[Action]:
    """Returns an add action without these columns' bounds for each of wap's files that has them.

    Delta forbids changing a commit, so the earlier ones keep theirs until the log's retention removes them.
    """
    logged = {
        name: set(table.adds["path"].filter(pc.is_valid(least)).to_pylist())
        for name in table.schema.names
        if (least := bounds_of(table.adds, "min", name)) is not None
    }
    stale = {path for name in columns for path in logged.get(name, ()) if path.startswith(LINKED_PREFIX)}
    indexed, adds = indexed_columns(table.schema, table.partition_by), []
    for key, files in table.files.items() if stale else ():
        for file in (file for file in files if file.logged_path in stale):
            kept = {name for name, paths in logged.items() if file.logged_path in paths and name not in columns}
            stats = statistics_of(table.place_of(file), indexed, partial(_is_among, kept))
            restated = DataFile(table.place_of(file), file.size, stats["numRecords"], json.dumps(stats))
            adds.append(actions.add(file.path, restated, key, table.schema, dataChange=False))
    if adds:
        log.warning(
            "Earlier commits of %s keep the least and greatest values of %s until its log is cleaned up. To hasten "
            "that, shorten delta.logRetentionDuration.",
            table.location,
            ", ".join(sorted(logged.keys() & set(columns))),
        )
    return adds


def _is_among(columns: Collection[str], name: str, _: object) -> bool:
    return name in columns
