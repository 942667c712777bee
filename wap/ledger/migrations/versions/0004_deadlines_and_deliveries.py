"""Incidents for data that has not come, and how far each receiver has followed the events."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, DateTime, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("tables", Column("watched_until", DateTime(timezone=True)))
    op.add_column("incidents", Column("awaited", JSON))
    op.create_table(
        "deliveries",
        Column("table_name", Text, primary_key=True),
        Column("receiver", Text, primary_key=True),
        Column("cursor", BigInteger, nullable=False),
        Column("since", DateTime(timezone=True), nullable=False),
        Column("claimed_until", DateTime(timezone=True)),
        Column("resting_until", DateTime(timezone=True)),
        Column("failure", Text),
    )
