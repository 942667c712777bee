"""A table with a history, and a way to ask what would be done about a batch."""

import numpy as np
import pyarrow as pa

from tests.core.profile.series import day, order_rows
from wap.adapters.storage.parquet import read_batches
from wap.features.recipes.apply import stage_repaired
from wap.features.repair.remedies import remedies
from wap.gate.context import scratch
from wap.gate.write.write import batch_contents

HISTORY = 20


def sales(number):
    rows = order_rows(number, 200 + number * 7 % 11)
    rows = rows.set_column(0, "id", pa.array(number * 1000 + np.arange(len(rows))))
    rows = rows.append_column(
        "weight", pa.array(np.random.default_rng([number]).lognormal(number % 3 / 2, 1, len(rows)))
    )
    return rows.append_column("day", pa.repeat(day(number), len(rows)))


def with_history(play, rows=sales, days=HISTORY, **contract):
    play.contract(columns=None, anomalies={"min_history": 10}, **contract)
    assert all(each["published"] for each in play.send(pa.concat_tables(map(rows, range(days))))["partitions"])
    return play


class Inquest:
    """Sends rows that are to be held."""

    def __init__(self, play, data, **options):
        table = play.table()
        id_ = table.write(data, **options)
        table.audit(id_)
        self.ctx = table._context()
        self.batch = self.ctx.ledger.batch(id_)
        self.causes = {each.key: each.causes for each in table.incidents() if each.batch == id_}
        self.remedies = remedies(self.ctx, self.batch, self.ctx.ledger.audits.latest(id_), self.causes)

    @property
    def only(self):
        """The first cause and the remedies of the only partition."""
        ((key, causes),) = self.causes.items()
        return causes[0], self.remedies[key]

    def rows_after(self, key, step=stage_repaired):
        contents = batch_contents(self.ctx, self.batch)
        with scratch(contents.folder) as folder:
            rows = step(self.ctx, contents, {key: self.remedies[key][0].recipe}, folder, {}).staged
            return pa.Table.from_batches(read_batches(rows.relation([key]).paths, rows.schema))
