from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wap.adapters.engines import open_engine
from wap.adapters.engines.embedded.translate import translate
from wap.core.errors import QueryError
from wap.core.sql.relations import Files, Query

ROWS = pa.table({"id": [1], "Amount": [2], "date": [3], "place": [{"zip": 4}]})


@pytest.fixture
def tables(tmp_path):
    pq.write_table(ROWS, tmp_path / "rows.parquet")
    return {"t": Files((tmp_path / "rows.parquet",), ROWS.schema)}


@pytest.mark.parametrize(
    ("sql", "read", "row"),
    [
        ("SELECT count(*) FROM t", ["id"], [1]),
        ("SELECT AMOUNT, t.date FROM t", ["id", "Amount", "date"], [2, 3]),
        ("SELECT place.zip FROM t", ["id", "place"], [4]),
        ("SELECT * FROM (SELECT date FROM t)", ["id", "date"], [3]),
        ("SELECT count(*) FROM t a JOIN t b USING (amount)", ["id", "Amount"], [1]),
        ("SELECT count(*) FROM (SELECT DISTINCT * FROM t)", ROWS.column_names, [1]),
        ("SELECT date FROM (SELECT b.* FROM (SELECT 1) a CROSS JOIN t b)", ROWS.column_names, [3]),
        ("SELECT c FROM t AS renamed(a, b, c, d, file, position)", ROWS.column_names, [3]),
    ],
)
def test_a_query_is_given_only_the_columns_that_it_may_read(tables, sql, read, row):
    assert translate(Query(sql, tables)).tables["t"].schema.names == read
    assert [column[0].as_py() for column in open_engine("embedded").fetch(Query(sql, tables)).columns] == row


def test_a_misspelt_column_is_matched_against_all_of_them(tables):
    with pytest.raises(QueryError, match="Amount"):
        translate(Query("SELECT amuont FROM t", tables))


def test_the_same_query_is_translated_anew_for_other_types_and_reads_the_files_that_it_is_given(tmp_path):
    def as_text(position, value):
        rows, path = pa.table({"x": [value]}), tmp_path / f"{position}.parquet"
        pq.write_table(rows, path)
        query = Query("SELECT CAST(x AS STRING) FROM t", {"t": Files((path,), rows.schema)})
        return open_engine("embedded").fetch(query)[0][0].as_py()

    assert [as_text(*each) for each in enumerate([1, 2, datetime(2024, 3, 1, tzinfo=UTC)])] == [
        "1",
        "2",
        "2024-03-01 00:00:00",
    ]
