"""History is read and replayed many partitions at a time, which must change no figure."""

import warnings
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from tests.core.profile.series import changed, held, judged, key, order_rows, ordinary, profiled
from wap.core.profile.baseline import Baseline
from wap.core.profile.calendar import DAILY, HOURLY
from wap.core.profile.history import MEMORY, Past
from wap.core.profile.metrics import KINDS
from wap.core.profile.readings import MetricReader
from wap.core.profile.screen import Screen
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
@pytest.mark.parametrize("length", [4, 40, 750])
def test_a_forecast_rests_only_on_the_partitions_before_it(freq, step, length):
    random = np.random.default_rng(length)
    moments = [datetime(2024, 1, 1) + step * int(n) for n in random.choice([1, 1, 1, 3], length + 9).cumsum()]
    values = random.normal(size=(len(moments), 4)).cumsum(axis=0)[:, [0, 1, 2, 3, 0]]
    values[random.random(len(moments)) < 0.3, 1], values[:, 2] = np.nan, 0
    alone, together = (Baseline(freq, np.ones(5, bool)) for _ in range(2))
    together.extend(moments, values, np.ones_like(values))
    alone.extend(moments[:2] + moments[:1:-1], values, np.ones_like(values))
    alone.truncate(2)
    alone.extend(moments[2 : length + 1], np.vstack([values[2:length], np.full(5, 99)]), np.ones((length - 1, 5)))
    one = alone.forecast(np.full(5, length), np.arange(5))
    many = together.forecast(np.arange(length - 1, length + 9).repeat(5), np.tile(np.arange(5), 10)).of(length)
    for name, figures in vars(one).items():
        np.testing.assert_allclose(figures, getattr(many, name)[-len(figures) :], err_msg=name)


def eventful(days):
    """Ordinary days, with faults of many sizes among them."""
    faults = [
        lambda rows, share: changed(rows, "amount", lambda _: None, share),
        lambda rows, share: changed(rows, "paid", lambda paid: paid * (1 + 9 * share)),
        lambda rows, share: changed(rows, "city", str.upper, share),
        lambda rows, share: rows.slice(int(len(rows) * share)),
    ]
    damaged = {n: faults[n % 4](order_rows(n), [0.02, 0.05, 0.15, 0.3, 0.6][n // 3 % 5]) for n in range(9, days, 3)}
    return ordinary(days) | {key(n): profiled(rows) for n, rows in damaged.items()}


def test_a_batch_gets_the_results_of_daily_runs():
    batch, published, daily = eventful(70), {}, {}
    for day, profile in batch.items():
        daily |= judged({day: profile}, published)
        if day not in held(daily):
            published[day] = profile
    assert len(held(daily)) > 5
    assert judged(batch) == daily


@pytest.mark.parametrize("sensitivity", [1, 3])
def test_the_screen_changes_no_result(monkeypatch, sensitivity):
    screened = judged(eventful(70), sensitivity=sensitivity)
    monkeypatch.setattr(Screen, "_may_reach", lambda self, strength, rows, *_: np.ones(len(rows), bool))
    assert judged(eventful(70), sensitivity=sensitivity) == screened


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
