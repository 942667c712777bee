"""Append and merge, rollback, expiry, groups of tables and the mirror of the signals."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, DateTime, Text, false, true

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("batches", "audits", "publications"):
        op.add_column(table, Column("mode", Text, nullable=False, server_default="replace"))
    for table in ("published_partitions", "signals"):
        op.add_column(table, Column("complete", Boolean, nullable=False, server_default=true()))
    op.add_column("tables", Column("mirrored_cursor", BigInteger))
    op.add_column("batches", Column("identity", Text))
    op.add_column("batches", Column("complete", Boolean, nullable=False, server_default=false()))
    op.add_column("batches", Column("group_id", Text))
    op.add_column("batches", Column("sent_at", DateTime(timezone=True)))
    op.add_column("batches", Column("expired_at", DateTime(timezone=True)))
    op.add_column("audits", Column("delta_id", Text))
    op.add_column("audits", Column("base_version", BigInteger))
    op.add_column("verdicts", Column("plan", JSON))
    op.add_column("publications", Column("position", BigInteger))
    op.add_column("publications", Column("group_id", Text))
    op.add_column("publications", Column("rolled_back_by", Text))
    op.add_column("publications", Column("ended_at", DateTime(timezone=True)))
    op.add_column("published_partitions", Column("rows", BigInteger, nullable=False, server_default="0"))
    op.add_column("published_partitions", Column("unvouched", Boolean, nullable=False, server_default=false()))
    op.add_column("published_partitions", Column("restores", Text))
    op.create_index("batches_of_group", "batches", ["group_id"])
    op.create_index("editions_of_partition", "published_partitions", ["partition_key"])
    op.create_index("events_of_table", "events", ["table_name", "kind", "id"])
    op.execute(
        "UPDATE published_partitions SET rows = (SELECT v.rows - v.quarantined FROM verdicts v "
        "JOIN publications p ON p.audit = v.audit "
        "WHERE p.id = published_partitions.publication AND v.partition_key = published_partitions.partition_key)"
    )
    op.execute(
        "UPDATE publications SET mode = 'adopt' WHERE (table_name, batch) IN "
        "(SELECT table_name, id FROM batches WHERE folder = '')"
    )
    op.execute("UPDATE publications SET ended_at = intended_at WHERE state <> 'intended'")
