"""Reads a batch through a recipe, with each value that does not cast beside its column."""

from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.adapters.storage.parquet import data_files, read_batches
from wap.core.location import Location
from wap.core.model.batch import Contents
from wap.core.model.cells import as_text
from wap.core.sql.relations import ROW_NUMBER, WRITTEN_ORDER
from wap.core.sql.text import is_in, quote_all
from wap.features.cleaning.sample import Sample, Series, Uncast
from wap.features.recipes.apply import runs_of
from wap.gate.context import TableContext
from wap.recipe import Recipe
from wap.recipe.draft import QUARANTINED, sent, uncast

# Bounds on what is searched, which keep that to seconds and to some hundred megabytes.
SAMPLE_ROWS, SAMPLE_CELLS, SAMPLE_BYTES = 30_000, 500_000, 32 * 2**20
_LEAST_ROWS = 200
_RUNS = 200  # of neighbouring rows in a sample. Single rows would make the lines of one order look like strays


class RecipeReader:
    """Reads the rows that a recipe makes of a batch. The batch must have rows."""

    def __init__(self, ctx: TableContext, contents: Contents, recipe: Recipe) -> None:
        (self._run,) = runs_of(ctx, contents, dict.fromkeys(contents.keys, recipe))
        self._engine, self._contents = ctx.engine, contents
        self.draft, self.rows = self._run.draft, contents.total_rows

    def sample(self, also: Collection[int] = ()) -> Sample:
        """Returns all rows or, if there are too many, runs of rows from all over and those numbered `also`."""
        size, where = self._sample_size, "TRUE"
        if size < self.rows:
            parts = (*quote_all(self.draft.scope.partition_by), f"{ROW_NUMBER} div {max(size // _RUNS, 1)}")
            run = f"concat_ws(',', {', '.join(f'CAST({part} AS STRING)' for part in parts)})"
            where = f"md5({run}) < '{16**8 * size // self.rows:08x}'"
        found = self._engine.fetch(self._run.query(f"{self._sql(where)} LIMIT {size}"))
        if size < self.rows and (left := {place - 1 for place in also}.difference(found.columns[-1].to_pylist())):
            others = self._engine.fetch(self._run.query(self._sql(is_in(ROW_NUMBER, sorted(left)))))
            found = pa.concat_tables([found, others.cast(found.schema)]).sort_by(found.column_names[-1])
        return self._as_sample(found.rename_columns(self._schema.names).cast(self._schema))

    def chunks(self, folder: Location) -> Iterator[Sample]:
        """Yields all rows in their order, in equal chunks no longer than a sample."""
        size = -(-self.rows // -(-self.rows // self._sample_size))
        waiting = self._schema.empty_table()
        for batch in self._saved(folder):
            waiting = pa.concat_tables([waiting, pa.Table.from_batches([batch])])
            while len(waiting) >= size:
                yield self._as_sample(waiting[:size])
                waiting = waiting[size:]
        if len(waiting):
            yield self._as_sample(waiting)

    def result(self, folder: Location) -> tuple[pa.RecordBatchReader, int]:
        """Returns the rows, and the count of values that did not cast. A column with any such value becomes text."""
        draft, batches = self.draft, self._saved(folder)
        left, paths = dict.fromkeys(draft.as_sent, 0), [path for path, _ in data_files(folder)]
        for batch in read_batches(paths, pa.schema([self._schema.field(sent(p)) for p in left])) if left else ():
            left = {p: count + pc.count(batch[sent(p)]).as_py() for p, count in left.items()}
        schema = pa.schema([f.with_type(pa.string()) if left.get(p) else f for p, f in enumerate(draft.schema)])

        def column(batch: pa.RecordBatch, position: int) -> pa.Array:
            if not left.get(position):
                return batch[position]
            pairs = zip(batch[position].to_pylist(), batch[sent(position)].to_pylist(), strict=True)
            return pa.array([as_text(value if came is None else came) for value, came in pairs], pa.string())

        merged = (pa.record_batch([column(b, p) for p in range(len(schema))], schema=schema) for b in batches)
        return pa.RecordBatchReader.from_batches(schema, merged), sum(left.values())

    @property
    def _sample_size(self) -> int:
        parts = (rows for rows in (self._contents.staged, self._contents.rejected) if rows)
        stored = sum(file.size for rows in parts for files in rows.files.values() for file in files)
        fitting = min(SAMPLE_CELLS // len(self.draft.schema), SAMPLE_BYTES * self.rows // max(stored, 1))
        return min(max(fitting, _LEAST_ROWS), SAMPLE_ROWS)

    @property
    def _schema(self) -> pa.Schema:
        beside = [(sent(position), type_) for position, type_ in self.draft.as_sent.items()]
        return pa.schema([*((f.name, f.type) for f in self.draft.schema), *beside, (ROW_NUMBER, pa.int64())])

    def _sql(self, where: str) -> str:
        draft = self.draft
        beside = [f"CASE WHEN {uncast(position)} THEN {sent(position)} END" for position in draft.as_sent]
        values = [*quote_all(draft.schema.names), *beside, ROW_NUMBER]
        selected = ", ".join(f"{sql} AS _wap_{position}" for position, sql in enumerate(values))
        return f"SELECT {selected} FROM {draft.source} WHERE NOT {QUARANTINED} AND {where} ORDER BY {WRITTEN_ORDER}"

    def _saved(self, folder: Location) -> Iterable[pa.RecordBatch]:
        self._engine.save(self._run.query(self._sql("TRUE")), self._schema, folder, ())
        return read_batches([path for path, _ in data_files(folder)], self._schema)

    def _as_sample(self, rows: pa.Table) -> Sample:
        draft, columns, nested = self.draft, {}, []
        for position, field in enumerate(draft.schema):
            cells = rows[position].to_pylist()
            if position in draft.as_sent:
                pairs = zip(cells, rows[sent(position)].to_pylist(), strict=True)
                cells = [cell if came is None else Uncast(came) for cell, came in pairs]
            if kinds.is_nested(field.type):
                nested.append(list(map(repr, cells)))
            else:
                as_sent = (cell.value if isinstance(cell, Uncast) else cell for cell in cells)
                hidden = field.name in draft.scope.hidden or draft.scope.secrets.is_tainted(field.name, as_sent)
                columns[field.name] = Series(field.name, field.type, cells, hidden)
        return Sample(columns, [place + 1 for place in rows[ROW_NUMBER].to_pylist()], draft.scope.partition_by, nested)
