"""Stores how batches were taken in: their sources' shapes, what the recipe did, and the columns that they brought."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import pyarrow as pa
import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.schema import batches, cleanings, publications, published_partitions, shapes
from wap.core.model.batch import Mode, Provenance
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import State
from wap.core.model.recipe_step import Step
from wap.core.model.shape import Shape
from wap.core.sql.nesting import dotted, fields_within
from wap.core.sql.types import parse_type

Steps = Mapping[PartitionKey, Sequence[Step]]


class Shapes(Records):
    """Each shape in which the table's sources have come. The batches tell which followed which."""

    def get(self, ids: Collection[str]) -> dict[str, Shape]:
        query = sa.select(shapes.c.id, shapes.c.columns).where(self._ours(shapes), shapes.c.id.in_(ids))
        return {id_: Shape.from_json(columns) for id_, columns in self._select(query)}

    def add(self, shape: Shape) -> None:
        with self._database.writing(self._table) as connection:
            named = sa.select(shapes.c.id).where(self._ours(shapes), shapes.c.id == shape.id)
            if not connection.execute(named).first():
                row = {"table_name": self._table, "id": shape.id, "columns": shape.to_json()}
                connection.execute(sa.insert(shapes).values(row))

    def writes(self, last: int | None) -> list[tuple[str, datetime, Provenance]]:
        """Returns the id, time and provenance of each batch that came from a source, newest first."""
        own = sa.select(batches.c.id, batches.c.written_at, batches.c.provenance)
        own = own.where(self._ours(batches), batches.c.repairs.is_(None))
        found = self._select(own.order_by(batches.c.written_at.desc()).limit(last))
        return [(id_, at, Provenance(**stored)) for id_, at, stored in found if stored and stored.get("shape")]


class Cleanings(Records):
    """What each step of the standing recipe did, keyed by the batch's folder, which racing writers do not share."""

    def add(self, folder: str, batch: str, steps: Steps) -> None:
        named = {"table_name": self._table, "folder": folder, "batch": batch}
        rows = [{**named, "partition_key": key, "steps": [s.to_json() for s in own]} for key, own in steps.items()]
        with self._database.writing(self._table) as connection:
            connection.execute(sa.insert(cleanings), rows)

    def of(self, folder: str) -> Steps:
        query = sa.select(cleanings.c.partition_key, cleanings.c.steps)
        found = self._select(query.where(self._ours(cleanings), cleanings.c.folder == folder))
        return {key: tuple(map(Step.from_json, steps)) for key, steps in found}

    def recent(self, last: int) -> list[tuple[str, PartitionKey, list[Step]]]:
        """Returns the last steps of batches that were recorded, oldest first."""
        own = sa.and_(self._ours(batches), batches.c.folder == cleanings.c.folder)
        found = self._select(self._newest(last).join(batches, own))
        return [(row.batch, row.partition_key, list(map(Step.from_json, row.steps))) for row in reversed(found)]

    def published(self, last: int, but: str) -> dict[str, list[Step]]:
        """Returns what each step did to published rows, latest first. One-offs and rolled-back rows are left out."""
        part, whole = published_partitions.c, publications.c
        counts = sa.exists().where(
            *(whole.table_name == self._table, whole.batch == cleanings.c.batch, whole.state == State.DONE),
            *(part.publication == whole.id, part.partition_key == cleanings.c.partition_key),
            *(~whole.one_off, ~part.undone),
        )
        found = defaultdict(list)
        for row in self._select(self._newest(last).where(counts, cleanings.c.folder != but)):
            for step in map(Step.from_json, row.steps):
                found[step.id].append(step)
        return dict(found)

    def _newest(self, last: int) -> sa.Select[tuple[str, PartitionKey, object]]:
        query = sa.select(cleanings.c.batch, cleanings.c.partition_key, cleanings.c.steps)
        return query.where(self._ours(cleanings)).order_by(cleanings.c.number.desc()).limit(last)


class Columns(Records):
    def rolled_back(self, table_id: str) -> set[str]:
        """Returns the columns, and fields by dotted path, that only rolled-back publications brought."""
        own, p, b = published_partitions.c, publications.c, batches.c
        shapes = (
            sa.select(own.undone, sa.func.min(b.id).label("batch"), sa.func.min(sa.func.coalesce(p.base_version, -1)))
            .join_from(published_partitions, publications, p.id == own.publication)
            .join(batches, sa.and_(b.table_name == p.table_name, b.id == p.batch))
            .where(p.table_name == self._table, p.state == State.DONE, p.delta_id == table_id, p.mode != Mode.RECHECK)
            .group_by(b.schema_version, own.undone)
        )
        found = self._select(shapes)
        if all(undone and base >= 0 for undone, _, base in found):  # they may have been in the table before wap
            return set()
        one_of_each = sa.select(b.id, b["columns"]).where(b.table_name == self._table, b.id.in_(e.batch for e in found))
        names = {id_: _paths(columns) for id_, columns in self._select(one_of_each)}
        kept = {name for each in found if not each.undone for name in names[each.batch]}
        return {name for each in found if each.undone for name in names[each.batch]} - kept


def _paths(columns: Sequence[Sequence[str]]) -> set[str]:
    return {dotted(path) for path, _ in fields_within(pa.field(name, parse_type(type_)) for name, type_ in columns)}
