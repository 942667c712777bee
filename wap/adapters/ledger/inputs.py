from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.schema import inputs

_REMEMBERED = timedelta(days=100)  # past a quarterly job's next run


class Inputs(Records):
    """The tables that jobs were seen to read."""

    def note(self, connection: sa.Connection, tables: Collection[str]) -> None:
        if tables:
            connection.execute(inputs.delete().where(inputs.c.table_name == self._table, inputs.c.input.in_(tables)))
            insert = sa.insert(inputs).values(table_name=self._table, seen_at=datetime.now(UTC))
            connection.execute(insert, [{"input": table} for table in tables])

    def of_all(self, *, ever: bool = False) -> dict[str, set[str]]:
        """Returns the inputs of each table: those seen lately, or with `ever` all of them."""
        found, lately = defaultdict(set), inputs.c.seen_at > datetime.now(UTC) - _REMEMBERED
        for row in self._select(inputs.select().where(sa.true() if ever else lately)):
            found[row.table_name].add(row.input)
        return dict(found)
