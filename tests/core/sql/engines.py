"""Asks an engine about a table that is held in memory."""

import pyarrow.parquet as pq

from wap.core.sql.relations import Files, Query

_PER_QUERY = 120  # many expressions to a query, since Spark takes a while to start each


def staged(rows, folder):
    pq.write_table(rows, folder / "rows.parquet")
    return Files((folder / "rows.parquet",), rows.schema)


def evaluate(engine, table, expressions):
    """{expression: its column, in the table's order}"""
    expressions, columns = list(expressions), []
    for start in range(0, len(expressions), _PER_QUERY):
        selected = ", ".join(f"{sql} AS c{i}" for i, sql in enumerate(expressions[start : start + _PER_QUERY]))
        answer = engine.fetch(Query(f"SELECT {selected}, _wap_row FROM t", {"t": table}))
        columns += answer.sort_by("_wap_row").columns[:-1]
    return dict(zip(expressions, columns, strict=True))
