"""The paper's example, from its recipe through a new screen to renamed columns."""

import pyarrow as pa
import pyarrow.compute as pc

from tests.features.cleaning import eye_tracking
from tests.features.cleaning.eye_tracking import COORDINATES, NAMES, SCREEN

WIDE = (3840, 2160)
RENAMED = tuple(name.replace("Fixation-", "Fixation-Screen-") for name in NAMES)


def test_the_recipe_follows_a_new_screen_and_then_renamed_columns(embedded):
    def contract(screen, **more):
        embedded.contract(**eye_tracking.contract(screen) | {"partition_by": ["session"], **more})

    def recording(session, *how):
        rows = eye_tracking.recording(*how, rows=1000, seed=session)
        return embedded.csv(rows.append_column("session", pa.repeat(session, len(rows))), f"session-{session}.csv")

    def published(session):
        return embedded.table().read(session=session)

    contract(SCREEN)
    found = embedded.wap("clean", "orders", recording(1), "--out", embedded.root / "clean.csv", "--save").json
    assert len(found) == 11
    contract(SCREEN, recipe="orders")
    assert embedded.wap("run", "orders", recording(2)).status == 0
    assert published(2)["Group"].null_count == 0

    assert "far above its usual" in embedded.wap("run", "orders", recording(3, WIDE), as_json=False).out
    stuck = embedded.wap("repair", "orders", "--by", "owner", as_json=False)
    assert stuck.status == 1 and "wap suggest orders --update" in stuck.out
    proposed = {each["column"]: each for each in embedded.wap("suggest", "orders", "--update").json["updates"]}
    assert set(proposed) == set(COORDINATES) and all(each["assertion"] == "most" for each in proposed.values())
    assert 0.85 * WIDE[0] < proposed["Fixation-X"]["proposed"] < 1.15 * WIDE[0]

    contract(WIDE, recipe="orders")
    (plan,) = embedded.wap("repair", "orders", "--dry-run").json["repairs"]
    assert plan["action"] == "optimise"
    assert [line[0] for line in plan["diff"] if "Fixation-X" in line and "3,840" in line] == ["+"]
    assert [line[0] for line in plan["diff"] if "Fixation-X" in line and "1,920" in line] == ["-"]
    assert embedded.wap("repair", "orders", "--by", "owner", "--plan", plan["plan"]).status == 0
    assert embedded.wap("run", "orders", recording(4, WIDE)).status == 0
    assert all(pc.sum(pc.greater(published(n)["Fixation-X"], SCREEN[0])).as_py() > 400 for n in (3, 4))

    assert embedded.wap("run", "orders", recording(5, WIDE, RENAMED)).status == 1
    (plan,) = embedded.wap("repair", "orders", "--by", "owner").json["repairs"]
    assert sorted(plan["diff"]) == [f"+ rename Fixation-Screen-{axis} to Fixation-{axis}" for axis in "XY"]
    assert embedded.wap("run", "orders", recording(6, WIDE, RENAMED)).status == 0
    for session in (5, 6):
        assert set(NAMES) <= set(published(session).column_names) and published(session)["Group"].null_count == 0
        assert SCREEN[0] < pc.max(published(session)["Fixation-X"]).as_py() <= WIDE[0]
