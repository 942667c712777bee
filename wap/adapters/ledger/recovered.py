"""The publications that the ledger has learnt of from the table's log."""

from collections.abc import Collection, Mapping
from datetime import datetime

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.parts import Parts, among
from wap.adapters.ledger.schema import publications, recovered
from wap.core.model.batch import Mode, Part
from wap.core.model.publication import Recovered


class RecoveredPublications(Records):
    def all(self) -> list[Recovered]:
        """Returns them oldest first."""
        own = recovered.select().where(recovered.c.table_name == self._table).order_by(recovered.c.at)
        rows = self._select(own)
        return [Recovered(r.publication, r.batch, r.identity, Mode(r.mode), r.whole, r.at, r.written_at) for r in rows]

    def rollbacks(self) -> list[datetime]:
        """Returns when each rollback among them was made. The log does not say what one undid."""
        return [each.at for each in self.all() if each.mode is Mode.ROLLBACK]

    def add(self, logged: Mapping[Recovered, Collection[Part]]) -> None:
        """Records those of the log's publications that the ledger does not have."""
        new = {each.publication: each for each in logged}
        with self._database.writing(self._table) as connection:
            for column in (publications.c.id, recovered.c.publication):
                for some in among(column, list(new)):
                    for id_ in connection.scalars(
                        sa.select(column).where(column.table.c.table_name == self._table, some)
                    ):
                        del new[id_]
            for each in new.values():
                connection.execute(sa.insert(recovered), {"table_name": self._table, **vars(each)})
                Parts(self._database, self._table).add(connection, each.identity, logged[each])
