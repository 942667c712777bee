"""The search, against exhaustive search and on the eye-tracking study."""

import random

import pyarrow.parquet as pq
import pytest

from tests.features.cleaning import eye_tracking
from tests.features.cleaning.eye_tracking import COORDINATES, GAZE, SCREEN
from tests.features.cleaning.test_errors import findings
from wap.adapters.storage.parquet import read_batches
from wap.features.cleaning.clean import best_recipe
from wap.features.cleaning.search import Plan, Search
from wap.features.recipes.apply import stage_repaired
from wap.gate.write.write import batch_contents
from wap.recipe import Recipe


def exhaustive(search, plan, steps, room):
    """Returns the least cost of any order of any of the steps."""
    longer = (exhaustive(search, search.then(plan, s), steps - {s}, room - 1) for s in steps if room)
    return min([plan.cost, *longer])


@pytest.mark.parametrize("seed", range(3))
def test_the_search_is_as_good_as_an_exhaustive_one(seed):
    chance, groups = random.Random(seed), [n % 3 for n in range(90)]
    names = [("northern", "southern", "islands")[group] for group in groups]
    xs = [float(30 * group + chance.randrange(20)) for group in groups]
    for row, x in zip(
        chance.sample(range(90), 5), (None, None, 101.0, (102.0, 300.0, 5000.0)[seed], -1.0), strict=True
    ):
        xs[row] = x
    names[xs.index(None)] = f"{names[xs.index(None)]} "  # it must be trimmed before its group can fill it in
    impute = {"x": {"by": "best", "up_to": 0.5}}
    search = Search(findings({"x": xs, "area": names}, rules={"r": "x BETWEEN 0 AND 100"}, impute=impute))
    steps, best = {step for each in search.candidates.values() for step in each}, search.best()
    assert (len(steps), len(best.steps)) == (10, 3)
    assert best.cost == exhaustive(search, Plan(), steps, 4) < search.run(best.steps[::-1]).cost


def test_the_eye_tracking_study_takes_eleven_operators(embedded):
    embedded.contract(**eye_tracking.contract())
    sent = eye_tracking.recording(rows=1000)
    done = embedded.table().clean(sent, out=embedded.root / "out.parquet")
    steps = [(step.op, step.column) for step in done.recipe]
    assert sorted(steps) == sorted([("limit", n) for n in COORDINATES] + [("impute", n) for n in (*GAZE, "Group")])
    assert all(steps.index(("limit", name)) < steps.index(("impute", name)) for name in GAZE)
    assert [step.to for step in done.recipe if step.op == "limit"] == ["null"] * 4 + ["nearest"] * 2
    rows = pq.read_table(done.out)
    assert rows["Group"] == eye_tracking.recording(rows=1000, faults=0)["Group"]
    for n, name in enumerate(COORDINATES):
        for before, after in zip(sent[name].to_pylist(), rows[name].to_pylist(), strict=True):
            assert (
                after == before if before is not None and 0 <= before <= SCREEN[n % 2] else 0 <= after <= SCREEN[n % 2]
            )


def test_a_batch_can_be_searched_for_some_columns_only(embedded):
    embedded.contract(**eye_tracking.contract())
    orders = embedded.table()
    ctx = orders._context()
    raw = batch_contents(ctx, ctx.ledger.batch(orders.write(eye_tracking.recording(rows=300))))
    recipe = best_recipe(ctx, raw, ["fixation-x"])
    assert recipe == best_recipe(ctx, raw, ["Fixation-X"]) == Recipe.from_json(recipe.to_json())
    (step,) = recipe
    done = stage_repaired(ctx, raw, dict.fromkeys(raw.keys, recipe), embedded.root / "done", {})
    (rows,) = read_batches(done.staged.relation(done.keys).paths, done.staged.schema)
    assert sum(x in (0, SCREEN[0]) for x in rows["Fixation-X"].to_pylist()) == step.changes.rows > 0
