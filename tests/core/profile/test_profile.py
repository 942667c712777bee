from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.core.profile.series import day, days_of, key, order_rows, profiled
from tests.playground import D1, D2, D3, Playground, checks_of
from wap.adapters.engines import open_engine
from wap.adapters.storage.dictionaries import read_encoded
from wap.core.contract.anomalies import AnomalySettings
from wap.core.profile.anomalies import AnomalyContext, anomaly_results
from wap.core.profile.history import Past
from wap.core.profile.row_hash import row_hash_sql, row_hashes
from wap.core.profile.sample import BY_TEXT
from wap.core.profile.sample_stats import describe_samples
from wap.core.sql.relations import ROW_NUMBER, Files, Query
from wap.gate.audit import sampling

ROWS = 30_000


def awkward_rows():
    """Two partitions large enough to be sampled, and a small one."""
    random = np.random.default_rng(1)
    size = 2 * ROWS + 100
    return pa.table(
        {
            "day": [D1] * ROWS + [D2] * ROWS + [D3] * 100,
            "id": np.arange(size) * -(2**40),
            "rank": np.arange(size) % ROWS,
            "share": pa.array(
                np.where(random.random(size) < 0.01, np.nan, random.random(size)), mask=random.random(size) < 0.2
            ),
            "huge": random.choice([np.inf, 1e308, -1e308, 0.0], size),
            "price": pa.array([Decimal(int(n)) / 100 for n in random.integers(10**6, size=size)], pa.decimal128(10, 2)),
            "name": random.choice(["Köln", "", "a|b"], size),
            "at": [datetime(1969, 12, 31, tzinfo=UTC) + timedelta(seconds=n) for n in range(size)],
        }
    )


def repeating_rows():
    """Rows whose numbers repeat, so that only their text tells them apart."""
    random = np.random.default_rng(3)
    codes = ["é€😀x"[: n % 5] + str(n) * (n % 7) + "-" * 2000 * (n % 997 == 0) for n in range(ROWS)]
    return pa.table(
        {
            "day": [D1] * ROWS,
            "code": pa.array(codes, mask=random.random(ROWS) < 0.1),
            "serial": [f"{n:07}" for n in range(ROWS)],
            "kind": pa.array(random.choice(["a", "Köln", ""], ROWS), mask=random.random(ROWS) < 0.1),
            "amount": pa.array([round(Decimal(n % 50 - 9) / 7, 20) for n in range(ROWS)], pa.decimal128(38, 20)),
            "paid": pa.array(random.random(ROWS) < 0.5, mask=random.random(ROWS) < 0.1),
            "due": pa.array(random.integers(-3, 3, ROWS, np.int32)).cast(pa.date32()),
        }
    )


@pytest.mark.parametrize("rows", [awkward_rows, repeating_rows])
def test_the_profile_is_the_same_on_both_engines_in_any_row_order(spark, tmp_path_factory, rows):
    other, rows = Playground(tmp_path_factory.mktemp("embedded")), rows()
    for play, sent in ((spark, rows), (other, rows.take(np.random.default_rng(2).permutation(len(rows))))):
        play.contract(columns=None)
        play.send(sent)
    assert spark.profiles() == other.profiles()


def test_counts_are_exact_and_sampled_quantiles_are_close(embedded):
    embedded.contract(columns=None)
    rows = awkward_rows()
    embedded.send(rows)

    large, _, small = (profile["columns"] for profile in embedded.profiles())

    assert large["share"]["nulls"] == pytest.approx(rows["share"][:ROWS].null_count / ROWS)
    assert [large["rank"][q] / ROWS for q in ("p10", "p50", "p90")] == pytest.approx([0.1, 0.5, 0.9], abs=0.03)
    assert (large["rank"]["min"], large["rank"]["max"]) == (0, ROWS - 1)
    assert [small["rank"][stat] for stat in ("nulls", "p10", "p50", "p90", "distinct")] == [0, 9, 49, 89, 100]


def test_a_partition_of_few_distinct_rows_is_still_profiled_rightly(play):
    play.contract(columns=None)
    play.send(pa.table({"day": [D1] * ROWS, "level": [1] * (ROWS // 5) + [2] * (4 * ROWS // 5)}))
    (profile,) = play.profiles()
    level = profile["columns"]["level"]
    assert (level["p10"], level["p50"], level["commonest"]) == (1, 2, pytest.approx(0.8, abs=0.01))
    assert profile["repeats"] == pytest.approx(1, abs=0.001)


def test_repeats_and_resent_rows_show_in_the_sample_of_a_large_partition(play):
    play.contract(columns=None, anomalies=True)
    days = [days_of([ROWS], start) for start in range(4)]
    repeated = pa.concat_tables([days[3], days[3][: ROWS // 20]])
    resent = days[2].set_column(0, "day", pa.array([day(4)] * ROWS))

    *_, last = play.send(pa.concat_tables([*days[:3], repeated, resent]))["partitions"]

    assert [profile["repeats"] for profile in play.profiles()] == pytest.approx([0, 0, 0, 0.048, 0], abs=0.015)
    assert (last["verdict"], checks_of(last)["anomaly"]["cause"]) == ("fail", "stale")


def test_a_profile_stays_small_and_holds_no_text(embedded):
    embedded.contract(columns=None)
    embedded.send(awkward_rows().append_column("note", pa.array(f"note {n}" for n in range(2 * ROWS + 100))))
    for (stored,) in embedded.ledger("SELECT profile FROM verdicts"):
        assert len(stored) < 6000
        assert "note 1" not in stored


def test_a_number_that_most_rows_share_does_not_skew_the_sample(play):
    play.contract(columns=None)
    amounts = [0 if row % 5 < 3 else row for row in range(ROWS)]
    play.send(pa.table({"day": [D1] * ROWS, "code": [f"c{row}" for row in range(ROWS)], "amount": amounts}))
    (profile,) = play.profiles()
    amount = profile["columns"]["amount"]
    assert profile["by_text"]
    assert (amount["p50"], amount["p90"] / ROWS) == (0, pytest.approx(0.75, abs=0.05))


@pytest.mark.parametrize("rows", [awkward_rows, repeating_rows])
def test_rows_hash_alike_in_sql_and_as_arrays(play, rows, tmp_path):
    rows = rows()[:5000]
    pq.write_table(rows, path := tmp_path / "rows.parquet")
    sql = f"SELECT {row_hash_sql(rows.schema)} FROM batch ORDER BY {ROW_NUMBER}"
    found = open_engine(play.engine, play.session).fetch(Query(sql, {"batch": Files((path,), rows.schema)}))
    (encoded,) = read_encoded([path], rows.schema)
    assert found[0].to_pylist() == row_hashes(encoded, rows.schema).tolist()
    assert found[0].to_pylist()[7:] == row_hashes(rows[7:].to_batches()[0], rows.schema).tolist()


def test_a_sample_is_described_alike_alone_and_among_others():
    rows = awkward_rows().drop_columns("day")
    samples = [rows.slice(100 * size, size) for size in (0, 1, 17, 30, 32, 260, 300, 500)] + [rows[:3000], rows[-2000:]]
    together = [profile.to_json() for profile in describe_samples(samples, ["price"])]
    assert together == [describe_samples([sample], ["price"])[0].to_json() for sample in samples]


def test_the_values_of_the_first_sample_that_is_drawn_by_text_do_not_look_new():
    def sample(number, first, metadata=None):
        rows = order_rows(number).append_column("customer", [[f"c{n}" for n in range(first, first + 600)]])
        return profiled(rows.replace_schema_metadata(metadata))

    def is_held(before, last):
        history = [Past.of(key(number), sample(number, 0, before)) for number in range(30)]
        found = anomaly_results({key(30): sample(30, 600, last)}, AnomalySettings(), AnomalyContext(history))
        return any(each.holds for each in found[key(30)])

    assert (is_held(None, BY_TEXT), is_held(BY_TEXT, BY_TEXT), is_held(None, None)) == (False, True, True)


@pytest.mark.parametrize("rows", [awkward_rows, repeating_rows])
def test_a_partition_that_is_too_large_to_hold_gets_the_same_profile(tmp_path_factory, monkeypatch, rows):
    found = []
    for cells in (10**9, 0):
        monkeypatch.setattr(sampling, "_HELD_CELLS", cells)
        monkeypatch.setattr(sampling, "_PROBED_SHARE", 0.99)
        play = Playground(tmp_path_factory.mktemp("embedded"))
        play.contract(columns=None)
        play.send(rows())
        found.append(play.profiles())
    assert found[0] == found[1]
