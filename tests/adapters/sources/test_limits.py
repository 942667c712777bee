"""Up to a limit a source is read. Past it, it is refused with the limit."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from wap.adapters.sources import open_source
from wap.adapters.sources.limits import CELLS_AT_ONCE, MAX_COLUMNS, MAX_JSON_DEPTH, MAX_LINE, MAX_TYPE_LEVELS
from wap.core.contract.model import Contract
from wap.core.errors import UsageError
from wap.core.model.columns import ExpectedColumns


@pytest.fixture
def read(tmp_path):
    return lambda data: list(open_source(data, ExpectedColumns(Contract())).open(tmp_path / "kept").batches)


def wide(columns):
    return pa.table({f"c{n}": [1] for n in range(columns)})


def nested(levels):
    value = 1
    for _ in range(levels):
        value = {"a": value}
    return value


def saved(rows, path, **options):
    pq.write_table(rows, path, **options)
    return path


WIDE = {
    "csv": lambda play, n: play.csv(wide(n)),
    "a new key on each line": lambda play, n: play.file("o.jsonl", "".join(f'{{"c{i}": 1}}\n' for i in range(n))),
    "new keys in each file": lambda play, n: [
        play.file(f"{half}.jsonl", json.dumps({f"c{i}": 1 for i in range(half, n, 2)})) for half in (0, 1)
    ],
    "parquet": lambda play, n: saved(wide(n), play.root / "o.parquet"),
    "arrow": lambda _, n: wide(n),
    "one struct": lambda _, n: pa.table({"all": wide(n).to_struct_array()}),
}
ENDLESS = {
    "line": ("o.csv.gz", "", "x"),
    "quoted value": ("o.csv.gz", 'a,b\n"', "x" * 999 + "\n"),
    "row of quoted lines": ("o.csv.gz", "a,b\n", '"' + "x" * 996 + '\n",'),
    "json string": ("o.jsonl.gz", '{"a": "', "x"),
    "json record": ("o.json.gz", '[{"a": [', '"' + "x" * 996 + '",\n'),
}


@pytest.mark.parametrize("make", WIDE.values(), ids=WIDE)
def test_columns_are_limited(embedded, read, make):
    batches = read(make(embedded, MAX_COLUMNS))
    assert 0 < max(len(batch) * batch.num_columns for batch in batches) <= CELLS_AT_ONCE
    with pytest.raises(UsageError, match=f"more than {MAX_COLUMNS:,} columns"):
        read(make(embedded, MAX_COLUMNS + 1))


def test_a_delta_tables_columns_are_limited(tmp_path, read):
    write_deltalake(tmp_path / "wide", wide(MAX_COLUMNS + 1).slice(0, 0))
    with pytest.raises(UsageError, match=f"more than {MAX_COLUMNS:,} columns"):
        read(tmp_path / "wide")


def test_a_dataframes_columns_are_limited(spark, read):
    frame = spark.session.createDataFrame([], ", ".join(f"c{n} int" for n in range(MAX_COLUMNS + 1)))
    with pytest.raises(UsageError, match=f"more than {MAX_COLUMNS:,} columns"):
        read(frame)


@pytest.mark.parametrize(("name", "start", "unit"), ENDLESS.values(), ids=ENDLESS)
def test_an_endless_record_is_refused_before_its_end_is_read(embedded, read, name, start, unit):
    packed = gzip.compress((start + unit * (2 * MAX_LINE // len(unit))).encode(), compresslevel=1)
    with pytest.raises(UsageError, match=f"over the limit of {MAX_LINE:,} characters"):
        read(embedded.file(name, packed[:-9]))  # reading to its end would find it cut


def test_a_json_array_on_one_line_may_be_longer_than_a_record(embedded, read):
    source = embedded.file("o.json", json.dumps([{"a": "x" * (MAX_LINE // 4)}] * 5))
    assert sum(map(len, read(source))) == 5


def test_json_is_nested_up_to_its_limit(embedded, read):
    (batch,) = read(embedded.file("o.jsonl", json.dumps(nested(MAX_JSON_DEPTH))))
    assert json.loads(batch["a"][0].as_py()) == nested(MAX_JSON_DEPTH - 1)
    for levels in (MAX_JSON_DEPTH + 1, 100_000):
        with pytest.raises(UsageError, match=f"line 2 is nested over the limit of {MAX_JSON_DEPTH} levels"):
            read(embedded.file("o.jsonl", "{}\n" + '{"a":' * levels + "1" + "}" * levels))


def test_a_type_at_the_limit_is_published(embedded):
    embedded.contract(partition_by=None, columns=None)
    embedded.table().run(rows := pa.table({"deep": [nested(MAX_TYPE_LEVELS)]}))
    assert embedded.table().read().equals(rows)


@pytest.mark.parametrize("levels", [MAX_TYPE_LEVELS + 1, 120])
def test_a_deeper_type_is_refused(tmp_path, read, levels):
    rows = pa.table({"deep": [nested(levels)]})
    for source in (rows, saved(rows, tmp_path / "o.parquet", store_schema=False)):
        with pytest.raises(UsageError, match=f"nested over the limit of {MAX_TYPE_LEVELS} levels"):
            read(source)
