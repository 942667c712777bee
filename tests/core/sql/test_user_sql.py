from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tests.core.sql.engines import evaluate, staged
from wap.adapters.engines import open_engine
from wap.core.sql.user_sql import columns_read, embed, parse_condition, parse_query, tables_read

NOW = datetime(2020, 3, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("id IN (SELECT id FROM other)", "no query"),
        ("EXISTS (SELECT 1)", "no query"),
        ("id IN (TABLE other)", "no query|not valid"),
        ("DROP TABLE orders", "condition on one row|not valid"),
        ("id > 0 FROM other", "condition on one row"),
        ("id > 0, TRUE", "condition on one row"),
        ("DISTINCT id > 0", "condition on one row"),
        ("id > 0; SELECT 1", "no semicolon"),
        ("id > 0) OR (TRUE", "not valid"),
        ("zip = 'open", "unclosed quote"),
        ("id > 0 /* open", "not valid"),
        ("", "condition on one row"),
        ("sum(id) > 0", "use an expectation"),
        ("lag(id) OVER (ORDER BY id) < id", "use an expectation"),
        ("reflect('java.lang.Math', 'abs', id) > 0", "not allowed"),
        ("`Java_Method` /* */ ('java.lang.Math', 'abs', id) > 0", "not allowed"),
        ("identifier('ra' || 'nd')() > 0", "not allowed|not valid"),
        ("RAND() < 0.5", "not allowed"),
        (r"zip = r'\' OR rand() < 0.5 --'", "not allowed"),
        ("uuid() <> zip", "not allowed"),
        ("zip <> current_user", "not allowed"),
        ("day < DATE 'today'", "use current_date"),
        ("day < CAST(' Now' AS TIMESTAMP)", "use current_date"),
        ("(" * 2000 + "TRUE" + ")" * 2000, "nested too deeply|not valid"),
    ],
    ids=lambda text: text[:40],
)
def test_a_rule_is_one_repeatable_condition_on_a_row(rule, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse_condition(rule)


@pytest.mark.parametrize("rule", ["comment IS NOT NULL", "replace(comment, 'a', '') <> ''", "show < now()", "load > 0"])
def test_a_rule_may_start_with_a_word_that_also_starts_a_statement(rule):
    assert len(columns_read(parse_condition(rule))) == 1
    assert embed(rule, NOW) == f"({rule})".replace("now()", "(TIMESTAMP '2020-03-01 10:00:00+00:00')")


def test_forbidden_words_may_stand_in_text_and_in_names():
    rule = parse_condition("note <> 'rand(); SELECT' AND uuid IS NOT NULL AND `current_user` = 'today' -- reflect()")

    assert columns_read(rule) == ["note", "uuid", "current_user"]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM {batch}",
        "SELECT 1; SELECT 2",
        "SELECT * FROM parquet.`/data`",
        "SELECT * FROM range(3)",
        "SELECT TRANSFORM (id) USING 'cat' FROM {batch}",
        "SELECT * FROM {batch} TABLESAMPLE (5 PERCENT)",
    ],
)
def test_a_query_only_reads_the_projects_tables(query):
    with pytest.raises(ValueError, match=r"must be one|can read only|not allowed"):
        parse_query(query)


def test_a_query_names_the_published_tables_that_it_reads():
    assert tables_read(parse_query("WITH a AS (SELECT * FROM {batch}) SELECT * FROM a, customers;")) == ("customers",)


def test_the_clock_is_stopped_everywhere_but_in_text_and_names(play, tmp_path):
    table = staged(pa.table({"now": [1], "s": [{"current_date": 2}], "current_date_x": [3]}), tmp_path)
    expected = {
        "current_date": NOW.date(),
        "CURRENT_DATE ( ) - 1": NOW.date().replace(month=2, day=29),
        "curdate()": NOW.date(),
        "current_timestamp": NOW,
        "`now`(/* soon */)": NOW,
        "localtimestamp()": NOW.replace(tzinfo=None),
        "unix_timestamp()": int(NOW.timestamp()),
        "unix_timestamp(now()) - unix_timestamp()": 0,
        "'now() current_date' || \"now()\" || r'now()' || 'it''s'": "now() current_datenow()now()it's",
        "now + s.current_date + current_date_x": 6,
        "/* now() */ 1.5D + .5 + 10L -- it's\\": 12,
    }

    columns = evaluate(open_engine(play.engine, play.session), table, [embed(sql, NOW) for sql in expected])

    assert {sql: columns[embed(sql, NOW)][0].as_py() for sql in expected} == expected
