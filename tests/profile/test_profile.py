from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tests.playground import D1, D2, D3, Playground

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


def test_the_profile_is_the_same_on_both_engines_in_any_row_order(spark, tmp_path_factory):
    other, rows = Playground(tmp_path_factory.mktemp("embedded")), awkward_rows()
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
    assert small["rank"] == {"nulls": 0, "p10": 9, "p50": 49, "p90": 89}


def test_a_partition_of_few_distinct_rows_is_still_profiled_rightly(play):
    play.contract(columns=None)
    play.send(pa.table({"day": [D1] * ROWS, "level": [1] * (ROWS // 5) + [2] * (4 * ROWS // 5)}))
    assert play.profiles()[0]["columns"]["level"] == {"nulls": 0, "p10": 1, "p50": 2, "p90": 2}


def test_a_number_that_most_rows_share_does_not_skew_the_sample(play):
    play.contract(columns=None)
    amounts = [0 if row % 5 < 3 else row for row in range(ROWS)]
    play.send(pa.table({"day": [D1] * ROWS, "code": [f"c{row}" for row in range(ROWS)], "amount": amounts}))
    amount = play.profiles()[0]["columns"]["amount"]
    assert (amount["p50"], amount["p90"] / ROWS) == (0, pytest.approx(0.75, abs=0.05))
