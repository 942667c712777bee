"""Lists Delta's table features and table properties, and what the link committer does about each.

Whatever is not listed is never linked past. A test keeps `docs/reference/delta.md` equal to these lists.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial


class Handling(StrEnum):
    HONOURED = "honoured"
    SPARK = "Spark"
    REFUSED = "refused"


@dataclass(frozen=True)
class Entry:
    """One feature, or one property. A name that ends in `*` stands for all that start so."""

    name: str
    handling: Handling
    why: str
    unless: str | None = None  # the value with which a property asks nothing
    words: str | None = None  # for a message, in place of the name


def _entries(handling: Handling, names: str, why: str, *rest: str | None) -> list[Entry]:
    return [Entry(name, handling, why, *rest) for name in names.split()]


_honoured, _spark, _refused = (partial(_entries, handling) for handling in Handling)
_BY_PROPERTY = "It asks nothing until its property is set."
_BY_COLUMN = "It asks nothing until a column uses it."
_NO_VARIANT = "A table that has a `VARIANT` column is refused."
_COORDINATED = "Only the table's catalog or coordinator may commit."
_REDIRECTED = "The table's commits go to another location."
_ICEBERG = "Files need Iceberg's field ids, and Spark converts each commit."
_ROW_IDS = "Each file needs row ids."
_TIMED = "Each commit needs a timestamp that follows the last one's."

FEATURES = (
    *_honoured("appendOnly changeDataFeed checkConstraints columnMapping", _BY_PROPERTY),
    *_honoured("generatedColumns identityColumns invariants", _BY_COLUMN),
    *_honoured("materializePartitionColumns", "wap's files always have their partition columns."),
    *_honoured("timestampNtz", "wap adds it with the first such column, and keeps the table's other features."),
    *_honoured("vacuumProtocolCheck", "It bears only on VACUUM."),
    *_honoured("variantType variantType-preview", _NO_VARIANT),
    *_spark("allowColumnDefaults", "A column may have a default."),
    *_spark("checkpointProtection", "Old checkpoints may be removed only in one piece."),
    *_spark("clustering", "The table is not laid out by partition."),
    *_spark("deletionVectors", "A file may have rows that are deleted."),
    *_spark("domainMetadata", "The log has state that other features keep."),
    *_spark("icebergCompatV1 icebergCompatV2 icebergCompatV3", _ICEBERG),
    *_spark("inCommitTimestamp", _TIMED),
    *_spark("rowTracking", _ROW_IDS),
    *_spark("typeWidening typeWidening-preview", "A file may have narrower types than the table."),
    *_spark("v2Checkpoint", "Checkpoints have another format."),
    *_spark("variantShredding variantShredding-preview", _NO_VARIANT),
    *_refused("adaptiveMetadata-preview", "wap cannot read such a log."),
    *_refused("catalogManaged catalogOwned-preview coordinatedCommits-preview", _COORDINATED),
    *_refused("geospatial geospatial-dev", "wap has no such types."),
    *_refused("redirectReaderWriter-preview redirectWriterOnly-preview", _REDIRECTED),
)

# Each name follows `delta.`
PROPERTIES = (
    *_honoured("checkpointInterval", "wap writes a checkpoint after that many commits."),
    *_honoured("checkpoint.writeStatsAsJson checkpoint.writeStatsAsStruct", "wap's checkpoints follow it."),
    *_honoured("deletedFileRetentionDuration", "A checkpoint keeps the tombstones of that long."),
    *_honoured("setTransactionRetentionDuration", "A checkpoint keeps the transaction ids of that long."),
    *_honoured("enableExpiredLogCleanup", "With `false`, wap deletes nothing from the log."),
    *_honoured("logRetentionDuration", "Every version of that long can still be opened."),
    *_honoured(
        "checkpointRetentionDuration enableFullRetentionRollback",
        "wap keeps checkpoints for as long as their commits.",
    ),
    *_honoured("dataSkippingNumIndexedCols dataSkippingStatsColumns", "wap logs statistics of no other column."),
    *_honoured("dataSkippingStringPrefixLength", "wap logs no longer text as a bound."),
    *_honoured("isolationLevel", "wap's commits are serializable, which is the highest level."),
    *_honoured("enableMaterializePartitionColumnsFeature", "wap's files always have their partition columns."),
    *_honoured(
        "autoOptimize autoOptimize.autoCompact autoOptimize.optimizeWrite targetFileSize tuneFileSizesForRewrites",
        "It is advice on file sizes. wap links the files as they were audited, and OPTIMIZE may compact them.",
    ),
    *_honoured("feature.* minReaderVersion minWriterVersion ignoreProtocolDefaults", "The table's protocol decides."),
    *_honoured(
        "columnMapping.maxColumnId inCommitTimestampEnablementTimestamp inCommitTimestampEnablementVersion "
        "randomPrefixLength rowTracking.materializedRowCommitVersionColumnName rowTracking.materializedRowIdColumnName "
        "universalFormat.config.* universalFormat.iceberg.atomicConversion.supported",
        "It is a detail of another property, which decides.",
    ),
    *_honoured(
        "castIcebergTimeType dropFeatureTruncateHistory.retentionDuration ignoreIcebergBucketPartition "
        "lastCommitTimestamp lastUpdateVersion sampleRetentionDuration",
        "It bears only on commands that wap does not run.",
    ),
    *_spark("appendOnly", "No row may be removed.", "false", "append-only"),
    *_spark("checkpointPolicy", "Checkpoints have another format.", "classic"),
    *_spark("columnMapping.mode", "Files have other column names than the table.", "none", "columnMapping"),
    *_spark("compatibility.symlinkFormatManifest.enabled", "The manifests must name the new files.", "false"),
    *_spark("constraints.*", "Each row must meet the condition.", None, "constraints"),
    *_spark("enableChangeDataCapture enableChangeDataFeed", "The feed needs each change.", "false", "a change feed"),
    *_spark("enableDeletionVectors", "A file may have rows that are deleted.", "false", "deletionVectors"),
    *_spark("enableIcebergCompatV1 enableIcebergCompatV2 enableIcebergCompatV3", _ICEBERG, "false"),
    *_spark("universalFormat.enabledFormats", "Spark converts each commit.", ""),
    *_spark("enableInCommitTimestamps", _TIMED, "false", "inCommitTimestamp"),
    *_spark("enableRowTracking rowTrackingSuspended", _ROW_IDS, "false", "rowTracking"),
    *_spark("enableTypeWidening", "A file may have narrower types than the table.", "false", "typeWidening"),
    *_spark("enableVariantShredding", _NO_VARIANT, "false"),
    *_spark("parquet.compression.codec", "Staged files use Snappy by default.", "snappy"),
    *_spark("parquet.format.version", "The staged files have pages of the first version.", "1.0.0"),
    *_spark("randomizeFilePrefixes", "Files must be spread over folders.", "false"),
    *_spark("requireCheckpointProtectionBeforeVersion", "Old checkpoints may be removed only in one piece.", "0"),
    *_spark("writePartitionColumnsToParquet", "wap's files always have their partition columns.", "true"),
    *_refused("coordinatedCommits.*", _COORDINATED),
    *_refused("redirectReaderWriter-preview redirectWriterOnly-preview", _REDIRECTED),
)

_FEATURES = {entry.name: entry for entry in FEATURES}
_PROPERTIES = {f"delta.{entry.name}".lower(): entry for entry in PROPERTIES}


def of_feature(name: str) -> Handling:
    """Returns how a feature is handled. One that is not listed is refused, as Spark is unlikely to know it either."""
    return _FEATURES[name].handling if name in _FEATURES else Handling.REFUSED


def of_property(name: str, value: str) -> tuple[Handling, str]:
    """Returns how a property with this value is handled, and what to call it in a message."""
    key = name.lower()
    families = (entry for start, entry in _PROPERTIES.items() if start.endswith("*") and key.startswith(start[:-1]))
    if (entry := _PROPERTIES.get(key) or next(families, None)) is None:
        return Handling.SPARK if key.startswith("delta.") else Handling.HONOURED, name
    return Handling.HONOURED if value.strip().lower() == entry.unless else entry.handling, entry.words or name
