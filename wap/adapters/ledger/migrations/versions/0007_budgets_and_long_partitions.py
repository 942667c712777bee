"""What a budget chose and left for later, and indexes for partitions of many appends."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Float, Integer, Text, false

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("tables", Column("controller", JSON))
    op.add_column("verdicts", Column("covered", Boolean, nullable=False, server_default=false()))
    op.add_column("published_partitions", Column("refuted", Boolean, nullable=False, server_default=false()))
    op.drop_index("verdicts_in_time", "verdicts")
    op.create_index("verdicts_in_time", "verdicts", ["table_name", "series", "covered", "moment", "excluded"])
    op.create_index("batches_in_order", "batches", ["table_name", "position"])
    op.create_table(
        "spendings",
        Column("number", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("table_name", "batch")),
        Column("at", DateTime(timezone=True), nullable=False),
        *(Column(name, JSON, nullable=False) for name in ("situation", "choice")),
        *(Column(name, Float, nullable=False) for name in ("seconds", "controller_seconds")),
    )
    op.create_index("spendings_of_table", "spendings", ["table_name", "number"])
    op.create_table(
        "debts",
        *(Column(name, Text, primary_key=True) for name in ("audit", "partition_key", "kind")),
        *(Column(name, Text, nullable=False) for name in ("table_name", "batch")),
        Column("due", DateTime(timezone=True), nullable=False),
    )
    op.create_index("debts_of_table", "debts", ["table_name", "kind", "partition_key", "batch"])
