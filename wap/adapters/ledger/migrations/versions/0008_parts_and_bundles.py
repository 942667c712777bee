"""The files that each batch was made from, partitions that are published together, and recovered publications."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Text, column, false, select, table

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("batches", Column("selection", JSON(none_as_null=True)))
    op.create_index("batches_by_identity", "batches", ["table_name", "identity"])
    op.add_column("verdicts", Column("bundle", Text))
    op.add_column("verdicts", Column("vacated", Boolean, nullable=False, server_default=false()))
    op.create_table(
        "recovered",
        *(Column(name, Text, primary_key=True) for name in ("table_name", "publication")),
        *(Column(name, Text, nullable=False) for name in ("batch", "identity", "mode")),
        Column("whole", Boolean, nullable=False),
        *(Column(name, DateTime(timezone=True), nullable=False) for name in ("at", "written_at")),
    )
    names = ("table_name", "identity", "name", "digest")
    parts = op.create_table("parts", *(Column(name, Text, nullable=False) for name in names))
    for index, name in (("parts_of_batch", "identity"), ("parts_by_name", "name"), ("parts_by_digest", "digest")):
        op.create_index(index, "parts", ["table_name", name])

    # Only the digest of a whole source was kept. It is a part's own where the source was one file.
    batches = table("batches", column("table_name"), column("identity"), column("provenance", JSON))
    known = {
        (row.table_name, row.identity, path, row.provenance.get("content") or "")
        for row in op.get_bind().execute(select(batches))
        if row.identity and row.provenance
        for path in row.provenance.get("paths", ())
    }
    op.bulk_insert(parts, [dict(zip(names, row, strict=True)) for row in known])
    op.create_table(
        "files",
        *(Column(name, Text, primary_key=True) for name in ("table_name", "id")),
        *(Column(name, Text) for name in ("checksum", "fingerprint")),
        Column("damaged_at", DateTime(timezone=True)),
    )
