from datetime import UTC, datetime

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.schema import mutes
from wap.core.model.report import plain
from wap.core.profile.mutes import Mute


class Mutes(Records):
    def in_force(self) -> list[Mute]:
        query = mutes.select().where(mutes.c.table_name == self._table, mutes.c.until > datetime.now(UTC))
        return [Mute(r.column_name, r.until, r.muted_by, r.reason) for r in self._select(query.order_by(mutes.c.id))]

    def replace(self, mute: Mute) -> None:
        """The column's earlier mute gives way, so one that has expired lifts it."""
        with self._database.writing(self._table) as connection:
            same = mutes.c.column_name.is_not_distinct_from(mute.column)
            connection.execute(mutes.delete().where(mutes.c.table_name == self._table, same))
            row = {"column_name": mute.column, "until": mute.until, "muted_by": mute.by, "reason": mute.reason}
            connection.execute(sa.insert(mutes).values(table_name=self._table, **row))
            self._event(connection, "anomalies_muted", plain(vars(mute)))
