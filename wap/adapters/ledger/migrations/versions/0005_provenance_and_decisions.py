"""Where batches come from, which incidents follow from which, and what was decided about them."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, DateTime, Integer, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("tables", Column("failures_seen", BigInteger))
    op.add_column("batches", Column("provenance", JSON))
    op.add_column("batches", Column("repairs", Text))
    op.add_column("incidents", Column("part_of", Integer))
    op.add_column("incidents", Column("feedback", JSON))
    op.create_table(
        "inputs",
        Column("table_name", Text, primary_key=True),
        Column("input", Text, primary_key=True),
        Column("seen_at", DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "decisions",
        Column("id", Text, primary_key=True),
        Column("incident", Integer, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("table_name", "partition_key", "basis", "state")),
        *(Column(name, JSON, nullable=False) for name in ("plan", "approvals")),
        *(Column(name, Text) for name in ("playbook", "batch", "outcome", "released_by")),
        Column("made_at", DateTime(timezone=True), nullable=False),
        *(Column(name, DateTime(timezone=True)) for name in ("ended_at", "expires_at")),
    )
    op.create_index("decisions_of_table", "decisions", ["table_name", "batch"])
    op.create_index("decisions_by_playbook", "decisions", ["playbook", "state"])
