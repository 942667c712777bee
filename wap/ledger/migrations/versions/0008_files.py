"""The checksums and fingerprints of published files."""

from alembic import op
from sqlalchemy import Column, DateTime, Text

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "files",
        *(Column(name, Text, primary_key=True) for name in ("table_name", "id")),
        *(Column(name, Text) for name in ("checksum", "fingerprint")),
        Column("damaged_at", DateTime(timezone=True)),
    )
