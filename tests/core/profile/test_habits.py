"""Columns that move for reasons of their own, and changes that last."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from tests.core.profile.series import changed, day, held, judged, key, order_rows, ordinary, profiled, without_amounts


def midnight(number):
    return datetime.combine(day(number), datetime.min.time(), UTC)


def with_column(number, values):
    rows = order_rows(number, 200).select(["id", "amount"])
    return profiled(rows.append_column("extra", pa.array(values if isinstance(values, list) else [values] * 200)))


def test_a_serial_id_follows_a_held_peak_but_may_not_go_back():
    def serial(first, rows):
        return profiled(pa.table({"id": first + np.arange(rows), "x": np.random.default_rng(first).normal(9, 1, rows)}))

    counts = [3000 if number == 30 else 1000 + number % 5 for number in range(40)]
    days = {key(number): serial(sum(counts[:number]), rows) for number, rows in enumerate(counts)}
    assert held(judged(days | {key(40): serial(7, 1000)})) == [key(30), key(40)]


LABELS = {
    "the month's name": lambda number: f"{day(number):%B}",
    "the quarter": lambda number: (day(number).month + 2) // 3,
    "the month": lambda number: day(number).month,
    "the month's first day": lambda number: day(number).replace(day=1),
    "whether the month ends": lambda number: day(number + 1).day == 1,
    "a version": lambda number: "1.9" if number < 370 else "1.10",
    "a load date that moves to the day itself": lambda number: day(number + (number < 370)),
    "a load time that is once late": lambda number: midnight(number) + timedelta(hours=40 if number == 370 else 26),
}


@pytest.mark.parametrize("label", LABELS)
def test_a_column_with_one_value_a_partition_may_change_it(label):
    assert held(judged({key(number): with_column(number, LABELS[label](number)) for number in range(335, 400)})) == []


@pytest.mark.parametrize(("hours", "is_held"), [(0, True), (-7, True), (-3600, True), (2, False), (3600, False)])
def test_a_job_stamps_its_rows_at_any_time_but_before_their_partition(hours, is_held):
    days = {key(n): with_column(n, midnight(n) + timedelta(hours=17 if n < 30 else hours)) for n in range(31)}
    assert held(judged(days)) == [key(30)] * is_held


@pytest.mark.parametrize("placeholder", [datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)])
def test_placeholder_times_are_held(placeholder):
    def times(number):
        return [
            midnight(number) + timedelta(seconds=int(s))
            for s in np.random.default_rng(number).integers(86400, size=200)
        ]

    days = {key(number): with_column(number, times(number)) for number in range(30)}
    assert held(judged(days | {key(30): with_column(30, [placeholder] * 4 + times(30)[4:])})) == [key(30)]


def test_known_values_in_other_shares_are_held():
    def statuses(number, shares):
        return with_column(
            number, np.random.default_rng(number).choice(["paid", "open", "void"], 200, p=shares).tolist()
        )

    days = {key(number): statuses(number, [0.7, 0.2, 0.1]) for number in range(30)}
    assert held(judged(days | {key(30): statuses(30, [0.1, 0.2, 0.7])})) == [key(30)]


def test_a_snapshot_that_changes_little_may_not_change():
    def snapshot(version):
        return profiled(pa.table({"id": np.arange(200), "price": np.arange(200) + (np.arange(200) < version) / 2}))

    assert held(judged({key(number): snapshot(min(number, 30)) for number in range(33)})) == []


LASTING = {
    "cents": lambda rows, _: changed(rows, "amount", lambda amount: amount * 100),
    "thousands": lambda rows, _: changed(rows, "amount", lambda amount: amount / 1000),
    "nulls": lambda rows, _: without_amounts(rows, 0.4),
    "capitals": lambda rows, _: changed(rows, "city", str.upper),
    "a new city": lambda rows, _: changed(rows, "city", lambda _: "Hull", 0.3),
    "quiet weekends": lambda rows, number: rows[:120] if number % 7 > 4 else rows,
}


@pytest.mark.parametrize("change", LASTING)
def test_one_override_ends_the_holds_of_a_lasting_change(change):
    first, *later = (profiled(LASTING[change](order_rows(number, 610), number)) for number in range(40, 80))
    assert held(judged({key(40): first}, ordinary(40))) == [key(40)]
    assert held(judged({key(41 + n): each for n, each in enumerate(later)}, ordinary(40) | {key(40): first})) == []
