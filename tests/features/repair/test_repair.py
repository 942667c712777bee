"""Planning, governing and verifying repairs. The faults are ones that a rule catches, so no history is needed."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import wap
from tests.interruptions import killed, once
from tests.playground import D1, D2, D3, orders
from wap.adapters.ledger.audits import Audits
from wap.adapters.ledger.batches import Batches
from wap.adapters.ledger.publications import Publications
from wap.adapters.tables.delta.link import LinkCommitter

RULES = {"positive": "amount > 0"}
IDS = list(range(1, 41))


def doubled(day):
    return orders({day: IDS * 2})


def with_one_negative(day):
    return pa.concat_tables([orders({day: IDS}), orders({day: [99]}, amount=-5)])


@pytest.fixture
def shop(embedded):
    embedded.contract(key=["id"], rules=RULES)
    return embedded


def policy(play, **stated):
    play.file("conf/policy.yml", json.dumps(stated))


def states(report):
    return [(plan.option and plan.option.playbook, plan.state) for plan in report.plans]


def test_a_repair_waits_for_an_approval_and_is_recorded(play):
    play.contract(key=["id"])
    held = play.send(doubled(D1))["batch"]
    table = play.table()

    assert states(table.repair()) == [("deduplicate", "proposed")]
    assert (play.wap("watch").json[0]["repaired"], play.published()) == (0, [])

    done = play.wap("repair", "orders", "--by", "on-call")

    assert (done.status, done.verdicts, done.json["partitions"][0]["published"]) == (0, ["pass"], True)
    assert (play.ids(), table.incidents()) == ({D1: IDS}, [])
    assert play.signals()["2024-03-01"]["batch"] == done.json["batch"] != held
    (decision,) = play.wap("explain", "orders", 1).json[0]["decisions"]
    assert (decision["state"], decision["approvals"], decision["removed"]) == ("applied", ["on-call"], 40)
    assert decision["causes"][0]["kind"] == "duplicates" and decision["options"] and decision["policy"]


def test_an_approval_is_for_the_plan_that_was_previewed(shop):
    shop.send(doubled(D1))
    before = shop.ledger("SELECT count(*) FROM events"), shop.staged_batches()
    preview = shop.wap("repair", "orders", "--dry-run", "--by", "on-call")

    assert (shop.ledger("SELECT count(*) FROM events"), shop.staged_batches()) == before
    assert f"--plan {preview.json['plan']}" in shop.wap("repair", "orders", "--dry-run", as_json=False).out

    shop.send(orders({D1: IDS * 3}))
    refused = shop.wap("repair", "orders", "--by", "on-call", "--plan", preview.json["plan"])

    assert (refused.status, "not the plan now" in refused.err, shop.published()) == (2, True, [])

    plan = shop.table().repair(dry_run=True).preview
    assert [shop.wap("repair", "orders", "--by", "on-call", "--plan", plan).status for _ in range(2)] == [0, 0]
    assert (shop.ids(), shop.version(), shop.table().incidents()) == ({D1: IDS}, 0, [])


def test_the_top_tier_takes_two_different_people_whatever_the_policy(shop):
    shop.contract(key=["id"], tier="gold")
    policy(shop, tiers={"gold": {"default": "execute"}}, autonomy={"after": 0})
    shop.send(doubled(D1))

    assert [shop.wap("repair", "orders", "--by", name).status for name in ("On-Call", " on-call")] == [1, 1]
    policy(shop, version=2)
    assert shop.table().repair(by="owner").plans[0].approvals == ("owner",)  # the first was for another plan
    assert shop.published() == []
    with wap.acting_as("another account"):
        assert shop.table().repair(by="on-call").plans[0].approvals == ("owner", "on-call")
    assert shop.ids() == {D1: IDS}


@pytest.mark.parametrize(("mode", "state"), [("observe", "observed"), ("escalate", "escalated")])
def test_the_stricter_modes_apply_nothing_even_with_an_approval(shop, mode, state):
    policy(shop, tiers={"silver": {"default": mode}})
    shop.send(doubled(D1))

    assert (states(shop.table().repair(by="on-call")), shop.published()) == ([("deduplicate", state)], [])


def test_a_playbook_earns_autonomy_and_loses_it_on_a_failure(shop):
    policy(shop, tiers={"silver": {"deduplicate": "execute"}}, autonomy={"after": 2, "confidence": 0.5})
    table = shop.table()
    for day in (D1, D2):
        assert not shop.send(doubled(day))["partitions"][0]["published"]
        table.repair(by="on-call")

    (partition,) = table.run(doubled(D3)).partitions

    assert (partition.published, bool(partition.repaired_in), shop.ids()[D3]) == (True, True, IDS)
    assert [(each.name, each.kept, each.acts_alone) for each in table.scorecard().playbooks] == [
        ("deduplicate", 3, True)
    ]

    table.rollback(partition={"day": D3})
    shop.wap("watch")

    assert D3 not in shop.ids() and [str(each.key) for each in table.incidents()] == ["day=2024-03-03"]
    assert "0 of the 2 kept repairs" in table.repair().plans[0].why


STEPS = [(Batches, "add"), (Audits, "add"), (LinkCommitter, "commit"), (Publications, "conclude")]


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize(("owner", "method"), STEPS)
def test_a_repair_that_is_killed_applies_once(shop, monkeypatch, mode, owner, method):
    shop.contract(rules=RULES, mode=mode)
    shop.send(with_one_negative(D1))
    killed(monkeypatch, owner, method, lambda: shop.table().repair(by="on-call"))
    shop.wap("watch")

    assert (shop.ids(), shop.table().incidents()) == ({D1: IDS}, [])
    assert shop.wap("repair", "orders", "--by", "owner").status == 0
    assert (shop.version(), shop.ledger("SELECT state FROM decisions")) == (0, [("applied",)])


def test_a_repair_that_is_approved_twice_at_once_applies_once(stored):
    stored.contract(rules=RULES, mode="append")
    source = stored.csv(with_one_negative(D1))
    stored.wap("run", "orders", source)
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda by: stored.table().repair(by=by), ["on-call", "owner", "owner"]))

    assert [report.unresolved for report in reports] == [0, 0, 0]
    assert stored.wap("run", "orders", source).status == 0
    assert (stored.ids(), stored.table().incidents()) == ({D1: IDS}, [])


def test_a_repair_neither_replaces_newer_rows_nor_is_undone_by_a_retry_of_its_job(shop, monkeypatch):
    source = shop.csv(pa.concat_tables([doubled(D1), doubled(D2)]))
    shop.wap("run", "orders", source)
    once(monkeypatch, Batches, "add", lambda: shop.send(orders({D2: [7]})))
    shop.table().repair(by="on-call")

    assert shop.ids() == {D1: IDS, D2: [7]}

    again = shop.wap("run", "orders", source).json["partitions"]

    assert ([each["published"] for each in again], shop.ids()) == ([True, False], {D1: IDS, D2: [7]})


def test_quarantined_rows_can_be_released_until_they_expire(shop):
    shop.send(pa.concat_tables([with_one_negative(D1), with_one_negative(D2)]))
    shop.table().repair(by="on-call")
    first, second = (each["plan"] for each in shop.wap("quarantine", "orders").json)
    shop.wap("gc", "--retention", "0")
    for _ in range(2):
        assert shop.wap("release", "orders", first, "--by", "owner", "--reason", "a refund").status == 0

    assert (shop.ids(), shop.table().incidents()) == ({D1: [*IDS, 99], D2: IDS}, [])
    assert shop.signals()["2024-03-01"]["overridden_by"] == "owner"

    shop.ledger("UPDATE decisions SET expires_at = '2024-04-01 00:00:00'")
    late = shop.wap("release", "orders", second, "--by", "owner", "--reason", "a refund")

    assert (late.status, "expired" in late.err, shop.wap("quarantine", "orders").json) == (2, True, [])


def test_a_corrected_source_is_replayed_before_any_value_is_changed(shop):
    source = shop.csv(with_one_negative(D1))
    shop.wap("run", "orders", source)
    shop.csv(orders({D1: [*IDS, 99]}))

    assert states(shop.table().repair(by="on-call")) == [("replay", "applied")]
    assert shop.ids() == {D1: [*IDS, 99]}


def test_a_plan_that_fails_gives_way_to_the_next(shop):
    shop.contract(key=["id"])
    shop.send(doubled(D1))
    shop.contract(key=["id"], owner="sales")

    assert states(shop.table().repair(by="on-call")) == [("retry", "failed"), ("deduplicate", "applied")]


def test_a_change_from_outside_is_rolled_back(shop):
    shop.send(orders({D1: IDS}))
    write_deltalake(shop.location(), orders({D1: [99]}, amount=-5), mode="append")
    shop.table().recheck()

    assert states(shop.table().repair(by="on-call")) == [("rollback", "applied")]
    assert (shop.ids(), list(shop.signals()), shop.table().incidents()) == ({D1: IDS}, ["2024-03-01"], [])


def test_what_cannot_be_known_is_escalated_and_the_last_good_day_can_stand_in(shop):
    shop.send(orders({D1: IDS}))
    shop.send(orders({D2: IDS}).set_column(3, "amount", pa.nulls(40, pa.decimal128(10, 2))))
    table, result = shop.table(), shop.wap("repair", "orders", "--by", "on-call")

    assert (result.status, [plan["state"] for plan in result.json["repairs"]]) == (1, ["escalated"])
    with pytest.raises(wap.NotSignalled):
        table.read(day=D2)

    table.repair(by="on-call", action="stale")

    assert table.read(day=D2).select(["day", "_wap_stale"]).to_pylist() == [{"day": D1, "_wap_stale": True}] * 40
    assert (list(shop.ids()), len(table.read())) == ([D1], 40)
    waits = [shop.wap("wait", "orders", "--partition", "day=2024-03-02", "--timeout", 0, *o) for o in ([], ["--stale"])]
    assert (waits[0].status, waits[1].json["stale"]) == (1, True)

    shop.send(orders({D2: [1]}))
    assert table.read(day=D2).to_pylist() == [{"day": D2, "id": 1, "zip": "10001", "amount": Decimal(5)}]


@pytest.mark.parametrize(
    ("stated", "options", "says"),
    [
        ({"tiers": {"silver": {"dedupe": "execute"}}}, [], "no action named dedupe"),
        ({"tiers": {"platinum": {}}}, [], "'gold', 'silver' or 'bronze'"),
        ({}, ["--by", " "], "a person's name"),
        ({}, ["--incident", 10**20], "has no incident"),
        ({}, ["--action", "quarantin"], "Did you mean quarantine"),
    ],
)
def test_a_wrong_call_is_refused(shop, stated, options, says):
    policy(shop, **stated)
    result = shop.wap("repair", "orders", *options)

    assert (result.status, says in result.err) == (2, True), result.err


@pytest.mark.parametrize("again", ["corrected", "as it was"])
@pytest.mark.parametrize("ids", [(None, None), ("first", "second")])
def test_an_append_that_was_sent_again_is_not_doubled_by_a_repair(shop, again, ids):
    shop.contract(rules=RULES, mode="append")
    shop.send(with_one_negative(D1), batch_id=ids[0])
    shop.send(orders({D1: IDS}) if again == "corrected" else with_one_negative(D1), batch_id=ids[1])
    report = shop.table().repair(by="on-call")

    assert (shop.ids(), report.unresolved) == ({D1: IDS}, 1)
    assert "would still be held" in str(report) and "wap discard gives" in str(report)


def test_a_file_that_now_has_the_next_rows_is_not_taken_for_a_fix(shop):
    shop.contract(rules=RULES, mode="append")
    policy(shop, tiers={"silver": {"default": "execute"}}, autonomy={"after": 0})
    shop.wap("write", "orders", source := shop.csv(with_one_negative(D1)), "--batch-id", "first")
    shop.wap("audit", "orders", "first")
    shop.csv(orders({D1: [200, 201]}))
    shop.wap("run", "orders", source, "--batch-id", "second")
    shop.wap("watch")

    assert shop.ids() == {D1: [200, 201]} and "beware" in str(shop.table().repair(dry_run=True))
    shop.table().repair(by="on-call")
    assert shop.ids() == {D1: [*IDS, 200, 201]}


def test_a_replay_does_not_wipe_out_rows_that_were_added_since(shop):
    shop.wap("run", "orders", shop.csv(with_one_negative(D1)))
    shop.send(orders({D1: [200]}), mode="append")
    shop.csv(orders({D1: IDS}))
    shop.table().repair(by="on-call")

    assert shop.ids() == {D1: [200]}


def test_an_approval_does_not_carry_over_to_another_mode(shop):
    source = shop.csv(with_one_negative(D1))
    shop.wap("run", "orders", source, "--mode", "append")
    plan = shop.table().repair(dry_run=True).preview
    shop.wap("run", "orders", source)

    assert shop.wap("repair", "orders", "--by", "on-call", "--plan", plan).status == 2


def test_a_release_overrides_only_what_had_held_the_rows_and_can_be_rolled_back(shop):
    shop.send(with_one_negative(D1))
    table = shop.table()
    plan = table.repair(by="on-call").plans[0].id
    table.release(plan, by="owner", reason="a refund")
    table.rollback(partition={"day": D1})
    assert [each.id for each in table.quarantined()] == [plan]

    shop.send(orders({D1: [99]}), mode="append")
    with pytest.raises(wap.UsageError, match="would fail key"):
        table.release(plan, by="owner", reason="a refund")


def test_a_batch_whose_rows_are_gone_does_not_keep_the_others_from_repair(shop):
    shop.send(doubled(D1))
    shutil.rmtree(shop.staged_batches()[0])
    shop.send(doubled(D2))

    assert states(shop.table().repair(by="on-call")) == [(None, "escalated"), ("deduplicate", "applied")]
