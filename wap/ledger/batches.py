from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from wap.batch.model import Batch, schema_version
from wap.batch.partition import PartitionKey, in_order
from wap.ledger.database import Records
from wap.ledger.schema import batches, tables
from wap.sql.types import parse_type, type_name


class Batches(Records):
    def find(self, id_: str) -> Batch | None:
        return next(iter(self._newest(1, batches.c.id == id_)), None)

    def recent(self, limit: int) -> list[Batch]:
        return self._newest(limit)

    def add(self, batch: Batch) -> bool:
        """False where another process has taken the id."""
        with self._database.writing(self._table) as connection:
            if connection.execute(sa.select(batches.c.id).where(self._named(batch.id))).first():
                return False
            tags = {"source": batch.source, "schema_version": schema_version(batch.schema), "rows": batch.rows}
            row = {
                "table_name": self._table,
                "id": batch.id,
                "position": self._next_position(connection),
                "folder": batch.folder,
                "content": batch.content,
                "columns": [[field.name, type_name(field.type)] for field in batch.schema],
                "partition_by": batch.partition_by,
                "declared": [dict(key.parts) for key in in_order(batch.declared)],
                "written_at": batch.written_at,
            }
            connection.execute(sa.insert(batches).values(**row, **tags))
            self._event(connection, "batch_written", {"batch": batch.id, **tags})
        return True

    def sent_again(self, id_: str) -> None:
        """It becomes the newest batch: sending A, then B, then A again leaves A."""
        with self._database.writing(self._table) as connection:
            connection.execute(
                batches.update().where(self._named(id_)).values(position=self._next_position(connection))
            )

    def _named(self, id_: str) -> sa.ColumnElement[bool]:
        return sa.and_(batches.c.table_name == self._table, batches.c.id == id_)

    def _next_position(self, connection: sa.Connection) -> int:
        counter = tables.update().where(tables.c.table_name == self._table).values(writes=tables.c.writes + 1)
        return int(connection.execute(counter.returning(tables.c.writes)).scalar_one())

    def _newest(self, limit: int, *conditions: sa.ColumnElement[bool]) -> list[Batch]:
        query = batches.select().where(batches.c.table_name == self._table, *conditions)
        return [_batch(row) for row in self._select(query.order_by(batches.c.position.desc()).limit(limit))]


def _batch(row: sa.Row[Any]) -> Batch:
    return Batch(
        table=row.table_name,
        id=row.id,
        folder=row.folder,
        source=row.source,
        content=row.content,
        schema=pa.schema([(name, parse_type(type_)) for name, type_ in row.columns]),
        partition_by=tuple(row.partition_by),
        declared=frozenset(map(PartitionKey.of, row.declared)),
        rows=row.rows,
        written_at=row.written_at,
    )
