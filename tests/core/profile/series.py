"""Made-up orders, profiled in memory so that a test can judge hundreds of partitions in a moment."""

from datetime import UTC, date, datetime, time, timedelta
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wap.core.contract.anomalies import AnomalySettings
from wap.core.model.partition import PartitionKey
from wap.core.profile.anomalies import AnomalyContext, anomaly_results
from wap.core.profile.build import build_profile
from wap.core.profile.history import Past, history_needed
from wap.core.profile.model import ColumnProfile, Form, Profile
from wap.core.sql.types import is_number

MONDAY = date(2024, 1, 1)
CITIES = {"Leeds": "north", "York": "north", "Bath": "south", "Dover": "south"}


def day(number):
    return MONDAY + timedelta(number)


def key(number, **others):
    return PartitionKey.of({"day": day(number), **others})


def order_rows(seed, rows=600):
    random = np.random.default_rng(seed)
    amounts, cities = random.lognormal(3, 0.5, rows).round(2), random.choice(list(CITIES), rows)
    return pa.table(
        {
            "id": seed * 10**6 + np.arange(rows),
            "city": cities,
            "region": [CITIES[city] for city in cities],
            "amount": amounts,
            "paid": (amounts * random.uniform(0.9, 0.99, rows)).round(2),
            "items": random.integers(1, 9, rows),
        }
    )


@cache
def visits(number, rows=400):
    """Rows with times, with a small segment, and with columns that go together."""
    random = np.random.default_rng([number, 1])
    start, seconds = datetime.combine(day(number), time(), UTC), np.sort(random.integers(6 * 3600, 22 * 3600, rows))
    shops = random.choice(["Old Town", "New Road", "Pier", "Airport"], rows, p=[0.5, 0.25, 0.19, 0.06])
    amounts = random.lognormal(3, 0.8, rows).round(2)
    return pa.table(
        {
            "id": number * 1000 + np.arange(rows),
            "at": [start + timedelta(seconds=int(each)) for each in seconds],
            "shop": shops,
            "area": np.where(np.char.find(shops, " ") > 0, "centre", "edge"),
            "amount": amounts,
            "tax": (amounts * random.uniform(0.1, 0.2, rows)).round(2),
            "celsius": random.normal(4, 6, rows).round(1),
            "steps": random.integers(1000, 9000, rows),
        }
    )


def changed_where(rows, column, change, **segment):
    ((by, value),) = segment.items()
    pairs = zip(rows[column].to_pylist(), rows[by].to_pylist(), strict=True)
    values = pa.array([change(own) if label == value else own for own, label in pairs], rows[column].type)
    return rows.set_column(rows.column_names.index(column), column, values)


def changed(rows, column, change, share=1.0):
    values = rows[column].to_pylist()
    values = [change(value) if position < share * len(values) else value for position, value in enumerate(values)]
    return rows.set_column(rows.column_names.index(column), column, pa.array(values, rows[column].type))


def profiled(rows):
    scanned = {name: {"count": (name, "count")} for name in rows.column_names}
    values = {(name, "count"): len(rows) - rows[name].null_count for name in rows.column_names}
    for name in (field.name for field in rows.schema if is_number(field.type)):
        for end, value in pc.min_max(rows[name]).as_py().items():
            scanned[name][end], values[name, end] = (name, end), value
    return build_profile(len(rows), scanned, values, rows, ())


@cache
def ordinary(days):
    return {key(number): profiled(order_rows(number, 600 + number * 7 % 23)) for number in range(days)}


def sized(rows, nulls=0.01):
    """A profile of nothing but counts."""
    return Profile(round(rows), {"amount": ColumnProfile(Form.NUMBER, {"nulls": nulls})})


def judged(batch, published=None, unlearnt=(), **settings):
    history = [Past.of(*item) for item in (published or {}).items()]
    history = [history[i] for i in history_needed([past.key for past in history], batch)]
    return anomaly_results(batch, AnomalySettings(**settings), AnomalyContext(history, unlearnt))


def held(results):
    return [key for key, found in results.items() if any(result.holds for result in found)]


def days_of(counts, start=0):
    """Rows for real runs: `counts` of them on each day, from day `start`."""
    numbers = np.repeat(np.arange(start, start + len(counts)), counts)
    random = np.random.default_rng([start, *counts])
    days = pa.array([day(number) for number in range(start + len(counts))]).take(numbers)
    return pa.table({"day": days, "amount": random.lognormal(3, 0.5, len(numbers))})


def without_amounts(rows, share):
    return changed(rows, "amount", lambda _: None, share)
