"""Append and merge, rollback, expiry, groups of tables, the mirror of the signals, and an index of history."""

import json
import re
from datetime import UTC, datetime

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, DateTime, LargeBinary, Text, bindparam, false, text, true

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
    op.add_column("batches", Column("members", JSON))
    op.add_column("batches", Column("discarded", JSON))
    op.add_column("audits", Column("beside", JSON))
    op.add_column("publications", Column("signalled", Boolean, nullable=False, server_default=true()))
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
    op.add_column("published_partitions", Column("undone", Boolean, nullable=False, server_default=false()))
    op.add_column("published_partitions", Column("restores", Text))
    op.create_index("publications_of_group", "publications", ["group_id"])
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
    # Whether they replaced rows that no signal vouched for is not known, so a rollback looks in the table's past.
    op.execute(
        "UPDATE published_partitions SET unvouched = TRUE "
        "WHERE publication IN (SELECT id FROM publications WHERE base_version IS NOT NULL)"
    )
    op.execute("UPDATE publications SET ended_at = intended_at WHERE state <> 'intended'")
    _index_history()


def _index_history() -> None:
    """Traces are left empty: a reader derives each from its profile."""
    for name, type_ in (("table_name", Text()), ("series", Text()), ("moment", DateTime()), ("trace", LargeBinary())):
        op.add_column("verdicts", Column(name, type_))
    connection = op.get_bind()
    stored = text("SELECT v.audit, v.partition_key, a.table_name FROM verdicts v JOIN audits a ON a.id = v.audit")
    rows = [{"audit": id_, "key": key, "name": name, **_place(key)} for id_, key, name in connection.execute(stored)]
    placed = text(
        "UPDATE verdicts SET table_name = :name, series = :series, moment = :moment "
        "WHERE audit = :audit AND partition_key = :key"
    )
    if rows:
        connection.execute(placed.bindparams(bindparam("moment", type_=DateTime)), rows)
    op.create_index("verdicts_in_time", "verdicts", ["table_name", "series", "moment", "excluded"])
    op.create_index("publications_of_audit", "publications", ["audit"])


# The rest is wap.core.model.timeline as of this revision, which must not change with it.
_YEAR = r"((?:19|20|21)\d\d)"
_PART_NAMES = {"year": "year|yr|yyyy", "month": "month|mon|mth|mm", "day": "day|dd", "hour": "hour|hr|hh"}


def _place(key: str) -> dict[str, object]:
    values = json.loads(key)
    try:
        moment, spent = _time({name: value for name, value in values.items() if value})
    except ValueError:
        moment, spent = None, set()
    series = {name: value for name, value in values.items() if name not in spent}
    return {"series": json.dumps(series, ensure_ascii=False), "moment": moment}


def _time(values: dict[str, str]) -> tuple[datetime | None, set[str]]:
    """Returns a partition's time, with the columns that tell it."""
    parts = {part: name for name, value in values.items() if (part := _part(name, value))}
    numbers = {part: int(values[name]) for part, name in parts.items()}
    if dated := {name: moment for name, value in values.items() if (moment := _moment(name, value))}:
        finest = max(dated, key=lambda name: len(values[name]))
        coarser = {name for name in dated if len(values[name]) < len(values[finest])}
        return dated[finest].replace(hour=numbers.get("hour", dated[finest].hour)), {finest, *coarser, *parts.values()}
    if "year" in numbers:
        moment = datetime(numbers["year"], numbers.get("month", 1), numbers.get("day", 1), numbers.get("hour", 0))
        return moment, set(parts.values())
    return None, set()


def _part(name: str, value: str) -> str | None:
    word = re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", name)[-1].lower()
    named = (part for part, names in _PART_NAMES.items() if word in names.split("|"))
    return next(named, None) if re.fullmatch(r"[0-9]{1,4}", value) else None


def _moment(name: str, value: str) -> datetime | None:
    try:
        if found := re.fullmatch(_YEAR + r"([-/_.]?)(\d\d)\2(\d\d)(?:[-/_ T]?(\d\d))?", value):
            return datetime(int(found[1]), int(found[3]), int(found[4]), int(found[5] or 0))
        if found := re.fullmatch(_YEAR + r"(?:[-/_.](\d\d)|-?[Qq]([1-4])|-?[Ww](\d\d))", value):
            year, month, quarter, week = (int(number or 0) for number in found.groups())
            return datetime.fromisocalendar(year, week, 1) if week else datetime(year, month or 3 * quarter - 2, 1)
        names_a_month = re.search(r"month|mon|mth|ym|yyyymm|period|date|dt|ds", name, re.IGNORECASE)
        if names_a_month and (found := re.fullmatch(_YEAR + r"(\d\d)", value)):
            return datetime(int(found[1]), int(found[2]), 1)
        if re.match(r"(\d{4}-\d\d-\d\d|\d{8}[ T])", value):
            moment = datetime.fromisoformat(value)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        pass
    return None
