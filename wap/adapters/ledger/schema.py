"""The ledger's tables. A change here needs a migration, and `REVISION` moved to it."""

from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Boolean, Column, Float, Index, Integer, Table, Text, false, true

from wap.core.model.partition import PartitionKey

REVISION = "0009"


class Instant(sa.TypeDecorator[datetime]):
    """A time that is always read back in UTC, as SQLite keeps no zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Key(sa.TypeDecorator[PartitionKey]):
    """A partition key as JSON text in one spelling, so that equal keys are equal in SQL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: PartitionKey | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else value.to_json()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> PartitionKey | None:
        return None if value is None else PartitionKey.from_json(value)


metadata = sa.MetaData()

identity = Table("ledger", metadata, Column("id", Text, primary_key=True))

tables = Table(
    "tables",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("writes", BigInteger, nullable=False),
    Column("delta_id", Text),
    Column("reconciled_version", BigInteger),
    Column("mirrored_cursor", BigInteger),
    Column("watched_until", Instant),  # the last deadline that was looked into
    Column("failures_seen", BigInteger),  # the last failed call that was looked into
    Column("controller", JSON),  # what its budget remembers
)

files = Table(
    "files",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("id", Text, primary_key=True),  # a digest of its path in the table
    Column("checksum", Text),
    Column("fingerprint", Text),
    Column("damaged_at", Instant),
)

batches = Table(
    "batches",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),  # among the table's writes; sending it again moves it last
    Column("folder", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("content", Text),
    Column("columns", JSON, nullable=False),
    Column("schema_version", Text, nullable=False),
    Column("partition_by", JSON, nullable=False),
    Column("declared", JSON, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("written_at", Instant, nullable=False),
    Column("identity", Text),
    Column("mode", Text, nullable=False, server_default="replace"),
    Column("complete", Boolean, nullable=False, server_default=false()),
    Column("members", JSON(none_as_null=True)),  # of its group, by table
    Column("discarded", JSON(none_as_null=True)),  # partitions given up since it was last sent
    Column("sent_at", Instant),  # when it was last sent again
    Column("expired_at", Instant),
    Column("provenance", JSON(none_as_null=True)),
    Column("repairs", Text),
    Column("selection", JSON(none_as_null=True)),  # what --partition said
    Index("batches_in_order", "table_name", "position"),
    Index("batches_by_identity", "table_name", "identity"),
)

parts = Table(
    "parts",
    metadata,
    Column("table_name", Text, nullable=False),
    Column("identity", Text, nullable=False),  # of the batches that were made from it
    Column("name", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Index("parts_of_batch", "table_name", "identity"),
    Index("parts_by_name", "table_name", "name"),
    Index("parts_by_digest", "table_name", "digest"),
)

recovered = Table(
    "recovered",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("publication", Text, primary_key=True),  # that is in the table's log, and not in this ledger
    Column("batch", Text, nullable=False),
    Column("identity", Text, nullable=False),
    Column("mode", Text, nullable=False),
    Column("whole", Boolean, nullable=False),  # it published every partition of its batch
    Column("at", Instant, nullable=False),
    Column("written_at", Instant, nullable=False),  # when its batch was first sent
)

audits = Table(
    "audits",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("table_name", Text, nullable=False),
    Column("batch", Text, nullable=False),
    Column("terms", Text, nullable=False),
    Column("engine", Text, nullable=False),
    Column("parameters", JSON, nullable=False),
    Column("audited_at", Instant, nullable=False),
    Column("shadow", Boolean, nullable=False, server_default=false()),
    Column("mode", Text, nullable=False, server_default="replace"),
    Column("delta_id", Text),
    Column("base_version", BigInteger),
    Column("beside", JSON(none_as_null=True)),
    Index("audits_of_batch", "table_name", "batch"),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("audit", Text, primary_key=True),
    Column("partition_key", Key, primary_key=True),
    Column("verdict", Text, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("quarantined", BigInteger, nullable=False),
    Column("profile", JSON(none_as_null=True)),
    Column("checks", JSON, nullable=False),
    Column("excluded", Boolean, nullable=False, server_default=false()),  # from the baseline
    Column("muted", JSON(none_as_null=True)),
    Column("files", Text),  # in a shadow audit, a fingerprint of the partition's
    Column("plan", JSON(none_as_null=True)),  # none where the batch's rows simply replace the partition
    Column("table_name", Text),
    Column("series", Key),  # with `moment`, the key's place in history
    Column("moment", sa.DateTime),
    Column("trace", sa.LargeBinary),  # derived from the profile, to be read quickly
    Column("covered", Boolean, nullable=False, server_default=false()),  # a later append stands for it in history
    Column("bundle", Text),  # shared by the partitions that are published and rolled back together
    Column("vacated", Boolean, nullable=False, server_default=false()),  # the batch only takes rows out of it
    Index("verdicts_in_time", "table_name", "series", "covered", "moment", "excluded"),
)

publications = Table(
    "publications",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("batch", Text, nullable=False),
    Column("audit", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("delta_id", Text),
    Column("base_version", BigInteger),
    Column("version", BigInteger),
    Column("overridden_by", Text),
    Column("reason", Text),
    Column("one_off", Boolean, nullable=False),
    Column("intended_at", Instant, nullable=False),
    Column("mode", Text, nullable=False, server_default="replace"),
    Column("position", BigInteger),  # its batch's, at the time
    Column("group_id", Text),
    Column("rolled_back_by", Text),
    Column("ended_at", Instant),
    Column("signalled", Boolean, nullable=False, server_default=true()),
    Index("publications_of_audit", "audit"),
    Index("publications_of_group", "group_id"),
)

published_partitions = Table(
    "published_partitions",
    metadata,
    Column("publication", Text, primary_key=True),
    Column("partition_key", Key, primary_key=True),
    Column("rows", BigInteger, nullable=False, server_default="0"),
    Column("complete", Boolean, nullable=False, server_default=true()),
    Column("unvouched", Boolean, nullable=False, server_default=false()),
    Column("restores", Text),
    Column("undone", Boolean, nullable=False, server_default=false()),  # by a rollback
    Column("refuted", Boolean, nullable=False, server_default=false()),  # by a check that ran after publication
    Index("editions_of_partition", "partition_key"),
)

signals = Table(
    "signals",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("partition_key", Key, primary_key=True),
    Column("batch", Text, nullable=False),
    Column("publication", Text, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("overridden_by", Text),
    Column("signalled_at", Instant, nullable=False),
    Column("adopted", Boolean, nullable=False, server_default=false()),
    Column("complete", Boolean, nullable=False, server_default=true()),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("batch", Text, nullable=False),
    Column("partition_key", Key, nullable=False),
    Column("causes", JSON, nullable=False),
    Column("opened_at", Instant, nullable=False),
    Column("closed_at", Instant),
    Column("closed_because", Text),
    Column("awaited", JSON(none_as_null=True)),  # where nothing has come; its batch is then empty
    Column("alarm", Text),  # shared by those that make one alert
    Column("part_of", Integer),  # an upstream incident, whose alarm stands for this one too
    Column("feedback", JSON(none_as_null=True)),
    Index("open_incidents", "table_name", "closed_at"),
)

mutes = Table(
    "mutes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("column_name", Text),
    Column("until", Instant, nullable=False),
    Column("muted_by", Text, nullable=False),
    Column("reason", Text, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("at", Instant, nullable=False),
    Column("details", JSON, nullable=False),
    Index("events_of_table", "table_name", "kind", "id"),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("receiver", Text, primary_key=True),
    Column("cursor", BigInteger, nullable=False),
    Column("since", Instant, nullable=False),
    Column("claimed_until", Instant),
    Column("resting_until", Instant),
    Column("failure", Text),
    Column("alarms", JSON, nullable=False),  # that it was told of, and that have yet to be cleared
)

inputs = Table(
    "inputs",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("input", Text, primary_key=True),  # a table that its job read
    Column("seen_at", Instant, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", Text, primary_key=True),  # the plan's
    Column("table_name", Text, nullable=False),
    Column("incident", Integer, nullable=False),
    Column("partition_key", Key, nullable=False),
    Column("playbook", Text),
    Column("basis", Text, nullable=False),
    Column("plan", JSON, nullable=False),
    Column("approvals", JSON, nullable=False),
    Column("state", Text, nullable=False),
    Column("batch", Text),
    Column("outcome", Text),
    Column("made_at", Instant, nullable=False),
    Column("ended_at", Instant),
    Column("expires_at", Instant),
    Column("released_by", Text),
    Index("decisions_of_table", "table_name", "batch"),
    Index("decisions_by_playbook", "playbook", "state"),
)

spendings = Table(
    "spendings",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("batch", Text, nullable=False),
    Column("at", Instant, nullable=False),
    Column("situation", JSON, nullable=False),
    Column("choice", JSON, nullable=False),
    Column("seconds", Float, nullable=False),
    Column("controller_seconds", Float, nullable=False),
    Index("spendings_of_table", "table_name", "number"),
)

debts = Table(
    "debts",
    metadata,
    Column("audit", Text, primary_key=True),
    Column("partition_key", Key, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("batch", Text, nullable=False),
    Column("due", Instant, nullable=False),
    Index("debts_of_table", "table_name", "kind", "partition_key", "batch"),
)

shapes = Table(
    "shapes",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("columns", JSON, nullable=False),
)

cleanings = Table(
    "cleanings",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("folder", Text, nullable=False),
    Column("batch", Text, nullable=False),
    Column("partition_key", Key, nullable=False),
    Column("steps", JSON, nullable=False),
    Index("cleanings_of_batch", "table_name", "folder"),
)

erasures = Table(
    "erasures",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("salt", Text, nullable=False),  # the same for all of a table's
    Column("erased_by", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("position", BigInteger, nullable=False),  # among the table's writes
    Column("begun_at", Instant, nullable=False),
    Column("ended_at", Instant),
    Index("erasures_of_table", "table_name", "number"),
)

erased_keys = Table(
    "erased_keys",
    metadata,
    Column("erasure", Integer, nullable=False),
    Column("hashed", Text, nullable=False),  # the names and types of the columns, as JSON
    Column("hashes", Text, nullable=False),  # with spaces between them
    Index("keys_of_erasure", "erasure"),
)
