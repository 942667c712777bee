from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from tests.core.profile.series import day, held, judged, key, sized
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import place


def noisy(levels):
    random = np.random.default_rng(0)
    return {name: sized(level * random.normal(1, 0.02)) for name, level in levels.items()}


def passes(published, name, rows, **settings):
    return not held(judged({name: sized(rows)}, published, **settings))


def test_growth_is_followed_across_a_gap():
    published = noisy({key(number): 1000 * 1.06**number for number in range(40)})
    assert passes(published, key(49), 1000 * 1.06**49)
    assert not passes(published, key(40), 1000 * 1.06**30)


def test_a_weekly_cycle_is_followed_on_top_of_growth():
    def level(number):
        return 1000 * 1.02**number * (0.2 if number % 7 == 6 else 1)

    assert not held(judged(noisy({key(number): level(number) for number in range(90)})))
    assert not passes(noisy({key(number): level(number) for number in range(90)}), key(90), level(90) / 2)


def test_hours_follow_the_day_and_the_week():
    def hour(number):
        return PartitionKey.of({"day": day(number // 24), "hour": number % 24})

    def level(number):
        return (5000 if 8 <= number % 24 < 18 else 500) * (0.3 if number // 24 % 7 > 4 else 1)

    saturday_noon, tuesday_noon = 26 * 24 + 12, 22 * 24 + 12
    published = noisy({hour(number): level(number) for number in range(saturday_noon)})
    assert passes(published, hour(saturday_noon), 1500)
    assert not passes(published, hour(saturday_noon), 500)
    assert not passes(published, hour(tuesday_noon), 1500)


def test_the_first_weekend_of_an_hourly_table_only_warns():
    hours = {PartitionKey.of({"day": day(n // 24), "hour": n % 24}): 300 if n // 24 > 4 else 1000 for n in range(168)}
    assert held(judged(noisy(hours))) == []


def test_a_backfill_follows_a_change_from_days_to_months_as_single_runs_do():
    moments = [*map(day, range(40)), *(date(2025 + number // 12, number % 12 + 1, 1) for number in range(60))]
    levels = noisy({PartitionKey.of({"day": at}): 3000 if at.month == 12 else 1000 for at in moments})
    published = dict(levels)
    backfill = judged(levels, min_history=100)
    for name, profile in levels.items():
        assert judged({name: profile}, published, min_history=100)[name] == backfill[name]


def test_a_month_end_peak_is_expected_then_and_only_then():
    published = noisy({key(n): 3000 if day(n + 1).day == 1 else 1000 for n in range(212)})
    assert day(212) == date(2024, 7, 31)
    assert passes(published, key(212), 3000)
    assert not passes(published, key(212), 1000)
    assert not passes(published, key(200), 3000)


def test_what_happened_on_the_same_day_last_year_is_not_held():
    def of(moment):
        return PartitionKey.of({"day": moment})

    special = {date(2023, 11, 24): 4000, date(2023, 12, 25): 100}
    days = [date(2023, 11, 1) + timedelta(number) for number in range(425)]
    published = noisy({of(moment): special.get(moment, 1000) for moment in days})
    assert passes(published, of(date(2024, 11, 22)), 4000)  # the fourth Friday again
    assert passes(published, of(date(2024, 12, 25)), 100)
    assert not passes(published, of(date(2024, 12, 11)), 100)


def test_months_follow_the_year():
    def month(number):
        return PartitionKey.of({"month": f"{2020 + number // 12}-{number % 12 + 1:02}"})

    published = noisy({month(number): 3000 if number % 12 == 11 else 1000 for number in range(47)})
    assert passes(published, month(47), 3000)
    assert not passes(published, month(47), 1000)


@pytest.mark.parametrize("holidays", [["US"], ["02-19"], [date(2024, 2, 19)], "us-ny"])
def test_a_holiday_excuses_a_quiet_day_but_not_a_broken_column(holidays):
    published = noisy({key(number): 1000 for number in range(49)})
    (finding,) = judged({key(49): sized(200)}, published, holidays=holidays)[key(49)]
    assert (finding.status, "It is a holiday" in finding.message) == ("warn", True)
    assert held(judged({key(49): sized(200, nulls=0.5)}, published, holidays=holidays))
    # It is not learnt, so it excuses no other day.
    assert held(judged({key(49): sized(200), key(50): sized(200)}, published, holidays=holidays)) == [key(50)]


def test_each_value_of_the_other_partition_columns_has_its_own_history():
    published = {key(n, shop=shop): sized(rows) for n in range(30) for shop, rows in (("a", 100), ("b", 9000))}
    assert held(judged({key(30, shop=shop): sized(100) for shop in "ab"}, published)) == [key(30, shop="b")]


@pytest.mark.parametrize(
    ("values", "moment", "series"),
    [
        ({"ds": "2024-03-01", "shop": "a"}, datetime(2024, 3, 1), {"shop": "a"}),
        ({"ds": 20240301}, datetime(2024, 3, 1), {}),
        ({"month": "2024-03"}, datetime(2024, 3, 1), {}),
        ({"day": date(2024, 3, 1), "hour": 7}, datetime(2024, 3, 1, 7), {}),
        ({"year": 2024, "month": 3, "day": 9}, datetime(2024, 3, 9), {}),
        ({"ds": "2024/03/01", "hr": 7}, datetime(2024, 3, 1, 7), {}),
        ({"at": 2024030107}, datetime(2024, 3, 1, 7), {}),
        ({"at": datetime(2024, 3, 1, 7, 30, tzinfo=UTC)}, datetime(2024, 3, 1, 7, 30), {}),
        ({"ym": 202403}, datetime(2024, 3, 1), {}),
        ({"week": "2024-W02"}, datetime(2024, 1, 8), {}),
        ({"order_year": 2024, "orderMonth": 3}, datetime(2024, 3, 1), {}),
        ({"a_month": "2024-03", "day": "2024-03-09"}, datetime(2024, 3, 9), {}),
        ({"store": 202403}, None, {"store": "202403"}),
        ({"city": "Köln"}, None, {"city": "Köln"}),
    ],
)
def test_time_is_found_in_the_usual_layouts(values, moment, series):
    found = place(PartitionKey.of(values))
    assert (found.moment, dict(found.series.parts)) == (moment, series)
