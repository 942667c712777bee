"""Lists Delta's table features and table properties, and what the link committer does about each.

Whatever is not listed is never linked past. A test keeps `docs/reference/delta.md` equal to these lists.
"""

from dataclasses import dataclass
from enum import StrEnum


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


def _all(handling: Handling, names: str, why: str, unless: str | None = None, words: str | None = None) -> list[Entry]:
    return [Entry(name, handling, why, unless, words) for name in names.split()]


_HONOURED, _SPARK, _REFUSED = Handling
_BY_PROPERTY = "It asks nothing until its property is set."
_BY_COLUMN = "It asks nothing until a column uses it."
_NO_VARIANT = "A table that has a `VARIANT` column is refused."
_COORDINATED = "Only the table's catalog or coordinator may commit."
_REDIRECTED = "The table's commits go to another location."
_ICEBERG = "Files need Iceberg's field ids, and Spark converts each commit."
_ROW_IDS = "Each file needs row ids."
_TIMED = "Each commit needs a timestamp that follows the last one's."
_NOT_FOR_WRITES = "It bears only on commands that wap does not run."

FEATURES = (
    *_all(_HONOURED, "appendOnly changeDataFeed checkConstraints columnMapping", _BY_PROPERTY),
    *_all(_HONOURED, "generatedColumns identityColumns invariants", _BY_COLUMN),
    *_all(_HONOURED, "materializePartitionColumns", "wap's files always have their partition columns."),
    *_all(_HONOURED, "timestampNtz", "wap adds it with the first such column, and keeps the table's other features."),
    *_all(_HONOURED, "vacuumProtocolCheck", "It bears only on VACUUM."),
    *_all(_HONOURED, "variantType variantType-preview", _NO_VARIANT),
    *_all(_SPARK, "allowColumnDefaults", "A column may have a default."),
    *_all(_SPARK, "checkpointProtection", "Old checkpoints may be removed only in one piece."),
    *_all(_SPARK, "clustering", "The table is not laid out by partition."),
    *_all(_SPARK, "deletionVectors", "A file may have rows that are deleted."),
    *_all(_SPARK, "domainMetadata", "The log has state that other features keep."),
    *_all(_SPARK, "icebergCompatV1 icebergCompatV2 icebergCompatV3", _ICEBERG),
    *_all(_SPARK, "inCommitTimestamp", _TIMED),
    *_all(_SPARK, "rowTracking", _ROW_IDS),
    *_all(_SPARK, "typeWidening typeWidening-preview", "A file may have narrower types than the table."),
    *_all(_SPARK, "v2Checkpoint", "Checkpoints have another format."),
    *_all(_SPARK, "variantShredding variantShredding-preview", _NO_VARIANT),
    *_all(_REFUSED, "adaptiveMetadata-preview", "wap cannot read such a log."),
    *_all(_REFUSED, "catalogManaged catalogOwned-preview coordinatedCommits-preview", _COORDINATED),
    *_all(_REFUSED, "geospatial geospatial-dev", "wap has no such types."),
    *_all(_REFUSED, "redirectReaderWriter-preview redirectWriterOnly-preview", _REDIRECTED),
)

# Each name follows `delta.`
PROPERTIES = (
    *_all(_HONOURED, "checkpointInterval", "wap writes a checkpoint after that many commits."),
    *_all(_HONOURED, "checkpoint.writeStatsAsJson checkpoint.writeStatsAsStruct", "wap's checkpoints follow it."),
    *_all(_HONOURED, "deletedFileRetentionDuration", "A checkpoint keeps the tombstones of that long."),
    *_all(_HONOURED, "setTransactionRetentionDuration", "A checkpoint keeps the transaction ids of that long."),
    *_all(_HONOURED, "enableExpiredLogCleanup", "With `false`, wap deletes nothing from the log."),
    *_all(_HONOURED, "logRetentionDuration", "Every version of that long can still be opened."),
    *_all(
        _HONOURED,
        "checkpointRetentionDuration enableFullRetentionRollback",
        "wap keeps checkpoints for as long as their commits.",
    ),
    *_all(_HONOURED, "dataSkippingNumIndexedCols dataSkippingStatsColumns", "wap logs statistics of no other column."),
    *_all(_HONOURED, "dataSkippingStringPrefixLength", "wap logs no longer text as a bound."),
    *_all(_HONOURED, "isolationLevel", "wap's commits are serializable, which is the highest level."),
    *_all(_HONOURED, "enableMaterializePartitionColumnsFeature", "wap's files always have their partition columns."),
    *_all(
        _HONOURED,
        "autoOptimize autoOptimize.autoCompact autoOptimize.optimizeWrite targetFileSize tuneFileSizesForRewrites",
        "It is advice on file sizes. wap links the files as they were audited, and OPTIMIZE may compact them.",
    ),
    *_all(
        _HONOURED,
        "feature.* minReaderVersion minWriterVersion ignoreProtocolDefaults",
        "The table's protocol decides.",
    ),
    *_all(
        _HONOURED,
        "columnMapping.maxColumnId inCommitTimestampEnablementTimestamp inCommitTimestampEnablementVersion "
        "randomPrefixLength rowTracking.materializedRowCommitVersionColumnName rowTracking.materializedRowIdColumnName "
        "universalFormat.config.* universalFormat.iceberg.atomicConversion.supported",
        "It is a detail of another property, which decides.",
    ),
    *_all(
        _HONOURED,
        "castIcebergTimeType dropFeatureTruncateHistory.retentionDuration ignoreIcebergBucketPartition "
        "lastCommitTimestamp lastUpdateVersion sampleRetentionDuration",
        _NOT_FOR_WRITES,
    ),
    *_all(_SPARK, "appendOnly", "No row may be removed.", "false", "append-only"),
    *_all(_SPARK, "checkpointPolicy", "Checkpoints have another format.", "classic"),
    *_all(_SPARK, "columnMapping.mode", "Files have other column names than the table.", "none", "columnMapping"),
    *_all(_SPARK, "compatibility.symlinkFormatManifest.enabled", "The manifests must name the new files.", "false"),
    *_all(_SPARK, "constraints.*", "Each row must meet the condition.", None, "constraints"),
    *_all(
        _SPARK, "enableChangeDataCapture enableChangeDataFeed", "The feed needs each change.", "false", "a change feed"
    ),
    *_all(_SPARK, "enableDeletionVectors", "A file may have rows that are deleted.", "false", "deletionVectors"),
    *_all(_SPARK, "enableIcebergCompatV1 enableIcebergCompatV2 enableIcebergCompatV3", _ICEBERG, "false"),
    *_all(_SPARK, "universalFormat.enabledFormats", "Spark converts each commit.", ""),
    *_all(_SPARK, "enableInCommitTimestamps", _TIMED, "false", "inCommitTimestamp"),
    *_all(_SPARK, "enableRowTracking rowTrackingSuspended", _ROW_IDS, "false", "rowTracking"),
    *_all(_SPARK, "enableTypeWidening", "A file may have narrower types than the table.", "false", "typeWidening"),
    *_all(_SPARK, "enableVariantShredding", _NO_VARIANT, "false"),
    *_all(_SPARK, "parquet.compression.codec", "Staged files use Snappy by default.", "snappy"),
    *_all(_SPARK, "parquet.format.version", "The staged files have pages of the first version.", "1.0.0"),
    *_all(_SPARK, "randomizeFilePrefixes", "Files must be spread over folders.", "false"),
    *_all(_SPARK, "requireCheckpointProtectionBeforeVersion", "Old checkpoints may be removed only in one piece.", "0"),
    *_all(_SPARK, "writePartitionColumnsToParquet", "wap's files always have their partition columns.", "true"),
    *_all(_REFUSED, "coordinatedCommits.*", _COORDINATED),
    *_all(_REFUSED, "redirectReaderWriter-preview redirectWriterOnly-preview", _REDIRECTED),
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
