"""The controller, on situations that are made up."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wap.core.profile.footer_stats import Figure, FooterHistory
from wap.features.budget.choice import COLD_AUDITS, Option, Signs, Situation, choose, level_after, risk_of
from wap.features.budget.learning import CheckRecord, Cost, Memory

NAMES = [f"check {number}" for number in range(10)]
CALM = Situation(
    seconds=1.0,
    spent=0,
    hard={},
    options=[Option(name, {name: 1}) for name in NAMES],
    costs=dict.fromkeys(NAMES, Cost(0, 0.12)),
    signs=Signs(),
    level=0.08,
    steady=9,
    audits=50,
)


def with_last(**changes):
    return replace(CALM, options=[*CALM.options[:-1], CALM.options[-1]._replace(**changes)])


@pytest.mark.parametrize("sign", ["drift", "recent", "distrust", "schema"])
def test_each_sign_of_risk_spends_more(sign):
    assert 0 < len(choose(CALM).chosen) < len(choose(replace(CALM, signs=Signs(**{sign: 1}))).chosen) < len(NAMES)


def test_a_near_deadline_spends_less_and_a_passed_one_nothing():
    assert risk_of(Signs(haste=1)) < risk_of(Signs())
    assert choose(replace(CALM, seconds=0, audits=0)).chosen == []


def test_the_first_audits_run_everything():
    assert choose(replace(CALM, audits=COLD_AUDITS - 1)).chosen == NAMES


@pytest.mark.parametrize(
    "change", [{"drift": 0.5}, {"record": CheckRecord(runs=20, finds=5)}, {"cells": {NAMES[-1]: 0.1}}]
)
def test_a_check_is_preferred_for_drift_for_its_finds_and_for_its_cost(change):
    assert NAMES[-1] not in choose(CALM).chosen and NAMES[-1] in choose(with_last(**change)).chosen


def test_every_check_gets_its_turn():
    memory, turns = Memory(), Counter()
    for at in range(40):
        options = [each._replace(record=memory.records.get(each.id, CheckRecord())) for each in CALM.options]
        turns.update(chosen := choose(replace(CALM, options=options)).chosen)
        memory.learn_choice(CALM.level, NAMES, chosen, at)
        memory.learn_finds(dict.fromkeys(chosen, False))
    assert set(turns) == set(NAMES)


def test_effort_rises_at_once_and_falls_slowly():
    assert (level_after(0.1, 0, 0.9), level_after(0.5, 9, 0.53), level_after(0.5, 9, 0.4)) == (0.9, 0.5, 0.5)
    assert (level_after(0.9, 0, 0.1), level_after(0.9, 2, 0.1)) == (0.9, 0.5)


@given(st.lists(st.floats(0, 1), min_size=10, max_size=10), st.floats(0, 2), st.floats(0, 1))
def test_what_is_chosen_fits_in_the_time_that_is_left(rates, spent, drift):
    costs = {name: Cost(0.01, rate) for name, rate in zip(NAMES, rates, strict=True)}
    situation = replace(CALM, costs=costs, spent=spent, signs=Signs(drift=drift))
    assert situation.cost(dict.fromkeys(choose(situation).chosen, 1)) <= max(situation.seconds - spent, 0) + 1e-6


def test_drift_is_a_figure_past_its_record_and_not_a_serial_number_s_growth():
    def stats(day, nulls):
        return {("id", "max"): Figure(1000.0 * day, 50), ("zip", "nulls"): Figure(nulls, 0.05)}

    past = FooterHistory()
    for day in range(10):
        past = past.with_(f"audit {day}", stats(day, 0.1 + day % 3 / 100))
    past = FooterHistory.from_json(past.to_json())
    assert past.drift(stats(10, 0.11)) == {"id": 0, "zip": 0}
    assert past.drift(stats(10, 0.7))["zip"] > 0.8 and past.drift(stats(2, 0.11))["id"] > 0.8
