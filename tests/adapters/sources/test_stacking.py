import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.playground import Playground
from wap.adapters.engines.embedded.engine import EmbeddedEngine
from wap.adapters.sources import stacking

TEXTS = {
    "bigint": ["1", " -7 ", "", "007", "1.0", "9223372036854775808"],
    "double": ["1.5", "-0.0", "NaN", "", "1e-3", "0.123456789012345678901"],
    "float": ["1.5", "", "2", "0.1", "inf", "16777217"],
    "decimal(10,2)": ["1.25", "0E-8", "3", "", ".5", "1.255"],
    "boolean": ["true", "FALSE", "", "true", "false", "maybe"],
    "date": ["2024-01-31", "", "0001-01-01", "2024-02-29", "2024-03-01", "2023-02-29"],
    "timestamp": ["2024-01-31 10:00", "2024-01-31T10:00:01.5+02:00", "", "2024-01-31", "2024-01-31 23:59Z", "noon"],
    "string": ["a", "", "1", " b ", "c", "d"],
    "int": [""] * 6,
}


def staged(root, width, *, stated, rows=6):
    """The rows that were staged, and any that were rejected. Each column's values start at a different row."""
    play, types = Playground(root), {f"c`{n}": [*TEXTS][n % len(TEXTS)] for n in range(width)}
    play.contract(columns={"day": "date", **(types if stated else {})})
    columns = {
        name: [*(TEXTS[type_][(row + n) % 5] for row in range(5)), TEXTS[type_][5 if n % 2 else 0]][:rows]
        for n, (name, type_) in enumerate(types.items())
    }
    play.table().write(play.csv(pa.table({"day": [f"2024-03-0{1 + row % 2}" for row in range(rows)], **columns})))
    (batch,) = play.staged_batches()
    folders = [folder for folder in (batch, batch / "_rejected") if DeltaTable.is_deltatable(str(folder))]
    files = [pq.read_table(path) for folder in folders for path in sorted(folder.glob("*.parquet"))]
    return [(file.schema, repr(file.to_pylist()).replace(str(root), "")) for file in files]


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("rows", [5, 6])
def test_stacked_columns_are_staged_as_they_are_one_by_one(tmp_path, monkeypatch, stated, rows):
    one_by_one = staged(tmp_path / "apart", 18, stated=stated, rows=rows)
    monkeypatch.setattr(stacking, "_FEWEST_FORMULAS", 1)
    monkeypatch.setattr(stacking, "rows_at_once", lambda _: 4)

    assert staged(tmp_path / "stacked", 18, stated=stated, rows=rows) == one_by_one
    assert len(one_by_one) == 2 + (stated and rows == 6)


@pytest.mark.parametrize("stated", [True, False])
def test_more_columns_of_the_same_types_take_no_more_sql_to_cast(tmp_path, monkeypatch, stated):
    asked, fetch = [], EmbeddedEngine.fetch
    monkeypatch.setattr(EmbeddedEngine, "fetch", lambda engine, query: asked.append(query.sql) or fetch(engine, query))
    staged(tmp_path / "wide", 180, stated=stated)
    wide, asked[:] = list(asked), []
    staged(tmp_path / "wider", 270, stated=stated)
    assert asked == wide
