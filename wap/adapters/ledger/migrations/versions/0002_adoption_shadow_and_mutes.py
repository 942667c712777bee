"""Adopted signals, shadow audits, mutes, and partitions that are kept out of the baseline."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Integer, Text, false

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("signals", Column("adopted", Boolean, nullable=False, server_default=false()))
    op.add_column("audits", Column("shadow", Boolean, nullable=False, server_default=false()))
    op.add_column("verdicts", Column("excluded", Boolean, nullable=False, server_default=false()))
    op.add_column("verdicts", Column("muted", JSON))
    op.add_column("verdicts", Column("files", Text))
    op.execute(
        "UPDATE verdicts SET excluded = TRUE WHERE (audit, partition_key) IN ("
        "SELECT audit, partition_key FROM publications JOIN published_partitions ON publication = id "
        "WHERE one_off AND state = 'done')"
    )
    op.create_table(
        "mutes",
        Column("id", Integer, primary_key=True),
        Column("table_name", Text, nullable=False),
        Column("column_name", Text),
        Column("until", DateTime(timezone=True), nullable=False),
        Column("muted_by", Text, nullable=False),
        Column("reason", Text, nullable=False),
    )
