import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.playground import Playground
from wap.adapters.engines.embedded.engine import EmbeddedEngine
from wap.adapters.sources import pieces, stacking, text
from wap.adapters.sources.plain_values import plainly_cast
from wap.core.sql.casts import lossless_cast, type_guesses
from wap.core.sql.relations import BATCH, Files, Query
from wap.core.sql.types import TIMESTAMP, TIMESTAMP_NTZ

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
    monkeypatch.setattr(stacking.Stacker, "pays_for", lambda *_: False)
    one_by_one = staged(tmp_path / "apart", 18, stated=stated, rows=rows)
    monkeypatch.undo()
    assert staged(tmp_path / "stacked", 18, stated=stated, rows=rows) == one_by_one
    for module, name in [(pieces, "IN_MEMORY_BYTES"), (pieces, "_PIECE_BYTES"), (text, "_FIRST_CHUNK")]:
        monkeypatch.setattr(module, name, 1)
    assert staged(tmp_path / "spilled", 18, stated=stated, rows=rows) == one_by_one
    assert len(one_by_one) == 2 + (stated and rows == 6)


@pytest.mark.parametrize("stated", [True, False])
def test_more_columns_of_the_same_types_take_no_more_sql_to_cast(tmp_path, monkeypatch, stated):
    asked, fetch = [], EmbeddedEngine.fetch
    monkeypatch.setattr(EmbeddedEngine, "fetch", lambda engine, query: asked.append(query.sql) or fetch(engine, query))
    staged(tmp_path / "wide", 180, stated=stated)
    wide, asked[:] = list(asked), []
    staged(tmp_path / "wider", 270, stated=stated)
    assert asked == wide


def number(rng):
    def digits(most):
        return "".join(rng.choices("0012345678999", k=rng.randint(1, most)))

    fraction, exponent = rng.choice(["", f".{digits(3)}", f".{digits(20)}"]), f"e{rng.choice('+-')}{digits(2)}"
    return rng.choice(["", "", "-"]) + digits(rng.choice([1, 3, 20])) + fraction + exponent * (rng.random() < 0.2)


def moment(rng):
    day = f"{rng.randint(990, 3010)}-{rng.randint(0, 13):02}-{rng.randint(0, 32):02}"
    clock = f"{rng.choice(' T')}{rng.randint(0, 24):02}:{rng.randint(0, 60):02}:{rng.randint(0, 60):02}"
    zone = rng.choice(["", "", "Z", "+00", "-0330", "+14:59", "-11"])
    return day + (clock + rng.choice(["", ".5", ".000001", ".1234567"]) + zone) * (rng.random() < 0.7)


@pytest.mark.parametrize(
    "type_", [pa.int8(), pa.int64(), pa.float64(), pa.decimal128(5, 2), pa.date32(), TIMESTAMP, TIMESTAMP_NTZ], ids=str
)
def test_plain_values_are_cast_as_sql_casts_them(tmp_path, type_):
    rng, make = random.Random(0), moment if pa.types.is_temporal(type_) else number
    texts = (make(rng) for _ in range(500 * int(os.environ.get("WAP_SEEDS", "1"))))
    plain = {each: cast[0].as_py() for each in texts if (cast := plainly_cast(pa.array([each]), type_))}
    pq.write_table(rows := pa.table({"x": list(plain)}), tmp_path / "texts.parquet")
    cast, guess = lossless_cast("x", pa.string(), type_, stated=False), type_guesses("x", times_only=False).get(type_)

    sql = f"SELECT {cast.value} AS a, ({cast.fits}) AND ({guess or 'TRUE'}) AS b FROM {BATCH}"
    values, fits = EmbeddedEngine().fetch(Query(sql, {BATCH: Files((tmp_path / "texts.parquet",), rows.schema)}))

    assert len(plain) > 10
    assert repr(values.cast(type_).to_pylist()) == repr(list(plain.values()))
    assert set(fits.to_pylist()) == {True}
