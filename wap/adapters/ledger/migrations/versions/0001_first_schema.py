"""The first schema."""

import uuid

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, DateTime, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    instant = DateTime(timezone=True)
    ledger = op.create_table("ledger", Column("id", Text, primary_key=True))
    op.bulk_insert(ledger, [{"id": uuid.uuid4().hex}])
    op.create_table(
        "tables",
        Column("table_name", Text, primary_key=True),
        Column("writes", BigInteger, nullable=False),
        Column("delta_id", Text),
        Column("reconciled_version", BigInteger),
    )
    op.create_table(
        "batches",
        Column("table_name", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("position", BigInteger, nullable=False),
        Column("folder", Text, nullable=False),
        Column("source", Text, nullable=False),
        Column("content", Text),
        Column("columns", JSON, nullable=False),
        Column("schema_version", Text, nullable=False),
        Column("partition_by", JSON, nullable=False),
        Column("declared", JSON, nullable=False),
        Column("rows", BigInteger, nullable=False),
        Column("written_at", instant, nullable=False),
    )
    op.create_table(
        "audits",
        Column("number", Integer, primary_key=True),
        Column("id", Text, nullable=False, unique=True),
        Column("table_name", Text, nullable=False),
        Column("batch", Text, nullable=False),
        Column("terms", Text, nullable=False),
        Column("engine", Text, nullable=False),
        Column("parameters", JSON, nullable=False),
        Column("audited_at", instant, nullable=False),
    )
    op.create_index("audits_of_batch", "audits", ["table_name", "batch"])
    op.create_table(
        "verdicts",
        Column("audit", Text, primary_key=True),
        Column("partition_key", Text, primary_key=True),
        Column("verdict", Text, nullable=False),
        Column("rows", BigInteger, nullable=False),
        Column("quarantined", BigInteger, nullable=False),
        Column("profile", JSON),
        Column("checks", JSON, nullable=False),
    )
    op.create_table(
        "publications",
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
        Column("intended_at", instant, nullable=False),
    )
    op.create_table(
        "published_partitions",
        Column("publication", Text, primary_key=True),
        Column("partition_key", Text, primary_key=True),
    )
    op.create_table(
        "signals",
        Column("table_name", Text, primary_key=True),
        Column("partition_key", Text, primary_key=True),
        Column("batch", Text, nullable=False),
        Column("publication", Text, nullable=False),
        Column("version", BigInteger, nullable=False),
        Column("rows", BigInteger, nullable=False),
        Column("overridden_by", Text),
        Column("signalled_at", instant, nullable=False),
    )
    op.create_table(
        "incidents",
        Column("id", Integer, primary_key=True),
        Column("table_name", Text, nullable=False),
        Column("batch", Text, nullable=False),
        Column("partition_key", Text, nullable=False),
        Column("causes", JSON, nullable=False),
        Column("opened_at", instant, nullable=False),
        Column("closed_at", instant),
        Column("closed_because", Text),
    )
    op.create_index("open_incidents", "incidents", ["table_name", "closed_at"])
    op.create_table(
        "events",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("table_name", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("at", instant, nullable=False),
        Column("details", JSON, nullable=False),
    )
