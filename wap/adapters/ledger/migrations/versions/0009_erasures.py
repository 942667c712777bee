"""Erasures, and the salted hashes of the keys that they removed."""

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, Integer, Text

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "erasures",
        Column("number", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("table_name", "salt", "erased_by", "reason")),
        Column("position", BigInteger, nullable=False),
        Column("begun_at", DateTime(timezone=True), nullable=False),
        Column("ended_at", DateTime(timezone=True)),
    )
    op.create_index("erasures_of_table", "erasures", ["table_name", "number"])
    op.create_table(
        "erased_keys",
        Column("erasure", Integer, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("hashed", "hashes")),
    )
    op.create_index("keys_of_erasure", "erased_keys", ["erasure"])
