"""The shapes in which sources have come, and what each step of a standing recipe did."""

from alembic import op
from sqlalchemy import JSON, Column, Integer, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "shapes",
        *(Column(name, Text, primary_key=True) for name in ("table_name", "id")),
        Column("columns", JSON, nullable=False),
    )
    op.create_table(
        "cleanings",
        Column("number", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("table_name", "folder", "batch", "partition_key")),
        Column("steps", JSON, nullable=False),
    )
    op.create_index("cleanings_of_batch", "cleanings", ["table_name", "folder"])
