"""Incidents for data that has not come, and how far each receiver has followed the events."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, DateTime, Text, column, func, insert, select, table

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("tables", Column("watched_until", DateTime(timezone=True)))
    op.add_column("incidents", Column("awaited", JSON))
    op.add_column("incidents", Column("alarm", Text))
    op.execute("UPDATE incidents SET alarm = batch")
    _raise_open_alarms()
    op.create_table(
        "deliveries",
        Column("table_name", Text, primary_key=True),
        Column("receiver", Text, primary_key=True),
        Column("cursor", BigInteger, nullable=False),
        Column("since", DateTime(timezone=True), nullable=False),
        Column("claimed_until", DateTime(timezone=True)),
        Column("resting_until", DateTime(timezone=True)),
        Column("failure", Text),
        Column("alarms", JSON, nullable=False),
    )


def _raise_open_alarms() -> None:
    """Raises an alarm for each open incident, so that a receiver hears of what was held before there were alarms."""
    at = DateTime(timezone=True)
    own = table("incidents", *map(column, ("id", "table_name", "batch", "closed_at")), column("opened_at", at)).c
    events = table("events", column("table_name"), column("kind"), column("at", at), column("details", JSON))
    held = select(own.table_name, own.batch, func.min(own.id), func.max(own.id), func.min(own.opened_at))
    for name, batch, first, last, opened in (
        op.get_bind().execute(held.where(own.closed_at.is_(None)).group_by(own.table_name, own.batch)).all()
    ):
        details = {"batch": batch, "alarm": batch, "first": first, "last": last}
        op.get_bind().execute(insert(events).values(table_name=name, kind="alarm_raised", at=opened, details=details))
