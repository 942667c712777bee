"""History is read and replayed many partitions at a time, which must change no figure."""

import warnings
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from tests.core.profile.series import key, order_rows, profiled
from wap.core.profile.baseline import Baseline
from wap.core.profile.calendar import DAILY, HOURLY
from wap.core.profile.history import MEMORY, Past
from wap.core.profile.metrics import KINDS
from wap.core.profile.readings import MetricReader
from wap.core.profile.trace import Trace
from wap.core.profile.vectors import quantile


def read_last(pasts, kind, *columns):
    reader = MetricReader([pasts[-1].profile], pasts)
    values, _ = reader.read(pasts, [None], len(pasts) - 1)
    return KINDS[kind].scale.back(values[0, reader.places[kind, columns]])


def cities(*names, muted=()):
    return Past.of(key(0), profiled(pa.table({"city": [name for name in names for _ in range(10)]})), muted)


def test_a_value_is_new_once_it_has_left_the_memory():
    pasts = [cities("Bath", "York"), *[cities("York")] * (MEMORY - 1)]
    assert read_last([*pasts, cities("Bath", "York")], "unseen", "city") == 0
    assert read_last([*pasts, cities("York"), cities("Bath", "York")], "unseen", "city") == pytest.approx(0.5)


def test_a_muted_column_is_not_remembered():
    pasts = [cities("Bath", "York"), cities("Hull", muted=["city"])]
    assert read_last([*pasts, cities("Hull")], "unseen", "city") == pytest.approx(1)
    assert read_last([*pasts, cities("York")], "absent", "city") == pytest.approx(0.5)


@pytest.mark.parametrize(("gaps", "share"), [(1, 0.45), (2, 0)])
def test_only_a_regular_value_is_missed(gaps, share):
    pasts = [*[cities("York")] * gaps, *[cities("Bath", "York")] * (10 - gaps), cities("York")]
    assert read_last(pasts, "absent", "city") == pytest.approx(share)


def test_partitions_read_together_as_they_do_one_by_one():
    tables = [order_rows(number % 20, 150 + number % 3) for number in range(50)]
    tables[40] = tables[40].drop_columns("city")
    pasts = [Past.of(key(n), profiled(rows), ["region"] * (n % 7 == 0)) for n, rows in enumerate(tables)]
    reader = MetricReader([pasts[0].profile], pasts)
    alone = [reader.read(pasts[max(n - MEMORY, 0) : n + 1], [None], min(n, MEMORY)) for n in range(len(pasts))]
    np.testing.assert_array_equal(reader.read(pasts, [None] * len(pasts), 0), np.concatenate(alone, axis=1))


@pytest.mark.parametrize(("freq", "step"), [(DAILY, timedelta(days=1)), (HOURLY, timedelta(hours=1))])
@pytest.mark.parametrize("length", [3, 40, 750])
def test_a_replay_forecasts_as_a_walk_does(freq, step, length):
    random = np.random.default_rng(length)
    *moments, next_ = (datetime(2024, 1, 1) + step * int(n) for n in random.choice([1, 1, 1, 3], length + 1).cumsum())
    values = random.normal(size=(length, 4)).cumsum(axis=0)[:, [0, 1, 2, 3, 0]]
    values[random.random(length) < 0.3, 1], values[:, 2] = np.nan, 0
    walked, replayed = (Baseline(freq, np.ones(5, bool)) for _ in range(2))
    replayed.extend(moments, values, np.ones_like(values))
    for moment, row in zip(moments, values, strict=True):
        walked.extend([moment], row[None], np.ones((1, 5)))
    np.testing.assert_equal(*(vars(each.forecast(next_, np.arange(5))) for each in (walked, replayed)))


@pytest.mark.parametrize("shape", [(1, 5), (4, 3000), (7, 3000), (30, 50)])
@pytest.mark.parametrize("share", [0.5, 0.95])
def test_quantiles_are_numpys(shape, share):
    random = np.random.default_rng(0)
    rows = np.where(random.random(shape) < 0.3, np.nan, random.normal(size=shape))
    with warnings.catch_warnings(action="ignore"):  # of the columns that are all NaN
        np.testing.assert_allclose(quantile(rows, share), np.nanquantile(rows, share, axis=0), atol=1e-12)


def test_a_trace_comes_back_as_it_was_packed():
    trace = Trace.of(profiled(order_rows(0)))
    again = Trace.from_bytes(trace.to_bytes())
    assert again.to_bytes() == trace.to_bytes()
    assert list(again.relations) == list(trace.relations) != []
