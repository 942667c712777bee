"""Which batches brought a table its columns."""

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.schema import batches, publications, published_partitions
from wap.core.model.batch import Mode
from wap.core.model.publication import State


class Columns(Records):
    def rolled_back(self, delta_id: str) -> set[str]:
        """Returns the columns that came only with publications that have all been rolled back."""
        own, p, b = published_partitions.c, publications.c, batches.c
        shapes = (
            sa.select(own.undone, sa.func.min(b.id).label("batch"), sa.func.min(sa.func.coalesce(p.base_version, -1)))
            .join_from(published_partitions, publications, p.id == own.publication)
            .join(batches, sa.and_(b.table_name == p.table_name, b.id == p.batch))
            .where(p.table_name == self._table, p.state == State.DONE, p.delta_id == delta_id, p.mode != Mode.RECHECK)
            .group_by(b.schema_version, own.undone)
        )
        found = self._select(shapes)
        if all(undone and base >= 0 for undone, _, base in found):  # they may have been in the table before wap
            return set()
        one_of_each = sa.select(b.id, b["columns"]).where(b.table_name == self._table, b.id.in_(e.batch for e in found))
        names = {id_: {name for name, _ in columns} for id_, columns in self._select(one_of_each)}
        kept = {name for each in found if not each.undone for name in names[each.batch]}
        return {name for each in found if each.undone for name in names[each.batch]} - kept
