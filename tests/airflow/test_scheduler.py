"""One Airflow runs dags/ and scenario_dags.py. All the scenarios start at once, and each test takes one to its end."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import wap
from tests.airflow.deployment import Airflow
from tests.examples.conftest import landed  # noqa: F401
from tests.playground import D1, D2, D3, Playground, orders
from tests.services.postgres import PASSWORD
from tests.services.process import free_ports
from wap.airflow.keys import unpack_keys

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("airflow")]
DONE = ("success", 1)
UNMATCHED = 503  # days: past the 500 pending partition runs that the scheduler looks at
DOUBLED = "2013-02-13"
GREEN = dict.fromkeys(["write", "audit", "publish"], DONE)


@pytest.fixture(scope="module")
def ledger(postgres):
    return postgres.new_database()


@pytest.fixture(scope="module")
def shop(tmp_path_factory, ledger):
    """A project whose ledger's URL only the connection has."""
    play = Playground(tmp_path_factory.mktemp("shop"))
    play.file("conf/wap.yml", "ledger: ${LEDGER}\n")
    for table in ("orders", "stock"):
        play.contract(table, rules={"positive": "amount > 0"})
    play.contract("shops", partition_by=None)
    play.contract("sales")
    play.contract("refunds")
    play.csv(["2024-03-01,1,10001,5", "2024-03-02,2,10001,-5"], "first.csv")
    play.csv(["2024-03-03,3,10001,5"], "second.csv")
    return wap.open(play.root, variables={"LEDGER": ledger})


@pytest.fixture(scope="module")
def airflow(landed, tmp_path_factory, postgres, shop, ledger):  # noqa: F811
    root = shutil.copytree(landed, tmp_path_factory.mktemp("airflow") / "project")
    wap.open(root).table("airlines").run(root / "examples/data/airlines.csv")
    header, *rows = (file := root / f"examples/data/flights/{DOUBLED}.csv").read_text().splitlines(keepends=True)
    file.write_text("".join([header, *rows, *rows]))
    with pytest.raises(wap.Held):
        wap.open(root).table("flights").run(file)
    airflow = Airflow(root, postgres.new_database())
    airflow.checkout.call("airflow", "dags", "test", "flights", "2013-02-07")

    producer = root / "dags/flights.py"
    two_days = producer.read_text().replace("2013, 1, 1", "2013, 2, 9").replace("2013, 12, 31", "2013, 2, 10")
    producer.write_text(two_days.replace("poke_interval=10", "poke_interval=1"))
    shutil.copy(Path(__file__).with_name("scenario_dags.py"), root / "dags")
    with airflow.running():
        airflow.connect("wap_default", project=str(shop.root), secrets={"LEDGER": ledger})
        stopped = postgres.url("stopped").replace(f":{postgres.port}/", f":{free_ports(1)[0]}/")
        airflow.connect("down", project=str(shop.root), secrets={"LEDGER": stopped})
        airflow.unpause("orders_consumer", "orders_follower", "flights_delays", "flights")
        airflow.trigger("orders_producer")
        airflow.trigger("waiting", day="2024-03-01")
        airflow.trigger("failing")
        airflow.trigger("flights_backfill", first="2013-02-11", last="2013-02-12")
        airflow.trigger("flights_repair", incident=1)
        airflow.unpause("flights_announcer", "wap_upkeep", "net_sales", "sales_announcer")
        shop.table("sales").run(orders({D1 + timedelta(days): [days + 1] for days in range(UNMATCHED)}))
        yield airflow


def settle(airflow, table):
    """Until the announcer has nothing left to say."""
    dag = f"{table}_announcer"
    waiting = "SELECT 1 FROM task_instance WHERE dag_id = %s AND state = 'deferred'"
    airflow.until(lambda: airflow.select(waiting, dag))


@pytest.fixture(scope="module")
def announced(airflow):
    """The orders' announcer starts after both batches, so it is woken once. Its first try is killed."""
    airflow.ended("orders_producer")
    airflow.unpause("orders_announcer")


def test_a_held_partition_turns_the_run_red_without_retries_and_the_good_ones_are_published(airflow, shop, announced):
    assert list(airflow.ended("orders_producer").values()) == ["failed"]
    assert airflow.tasks("orders_producer") == {
        **dict.fromkeys(["files.export", "files.write", "files.audit", "own.job", "own.audit", "own.publish"], DONE),
        "files.publish": ("failed", 1),
    }
    assert "HELD day=2024-03-02" in airflow.log("orders_producer", "files.publish")
    assert airflow.results("orders_producer", "files.publish", "held") == [[{"day": "2024-03-02"}]]
    assert sorted(shop.table("orders").read()["id"].to_pylist()) == [1, 3, 4]


def test_a_usage_error_is_not_retried_and_a_service_error_is(airflow):
    airflow.ended("failing")

    assert airflow.tasks("failing") == {"no_file": ("failed", 1), "no_ledger": ("failed", 2)}
    assert "absent.csv" in airflow.log("failing", "no_file")
    assert "The ledger at 127.0.0.1/stopped failed" in airflow.log("failing", "no_ledger")


def test_case_37_waiting_is_not_failing(airflow, shop):
    def waits_because(reason):
        airflow.until(
            lambda: reason in airflow.log("waiting", "both") and airflow.tasks("waiting")["both"][0] == "deferred"
        )

    stock = shop.table("stock")
    waits_because("stock has nothing published yet")
    with pytest.raises(wap.Held):
        stock.run(orders({D1: [1]}, amount=-5))
    stock.run(orders({D2: [2]}))
    waits_because("day=2024-03-01 of stock has no signal: it is held")
    repaired = stock.run(orders({D1: [1]})).batch
    waits_because("Waiting: shops has nothing published yet")
    stored = str(airflow.select("SELECT kwargs FROM trigger"))
    assert "stock" in stored and PASSWORD not in stored
    shop.table("shops").run(orders({D3: [3]}))
    airflow.ended("waiting")

    assert airflow.tasks("waiting") == {"both": DONE, "wrong_key": ("failed", 1), "too_late": ("failed", 1)}
    (signals,) = airflow.results("waiting", "both")
    assert [signal["key"] for signal in signals["stock"]] == [{"day": "2024-03-01"}, {"day": "2024-03-02"}]
    assert (signals["stock"][0]["batch"], len(signals["shops"])) == (repaired, 1)
    assert "dya is not a partition column" in airflow.log("waiting", "wrong_key")
    assert "DEFERRED" not in airflow.log("waiting", "wrong_key")


def test_the_flights_consumer_gets_each_published_day_once_and_no_held_day(airflow):
    def consumed(count):
        assert set(airflow.ended("flights_delays", count).values()) == {"success"}
        settle(airflow, "flights")
        return sorted((day["day"], day["flights"]) for day in airflow.results("flights_delays", "summarise"))

    by_hand, blizzard, after = runs = airflow.ended("flights", 3)
    assert list(runs.values()) == ["success", "failed", "success"]
    assert airflow.tasks("flights", by_hand) == airflow.tasks("flights", after) == GREEN
    assert airflow.tasks("flights", blizzard) == {**GREEN, "publish": ("failed", 1)}
    assert list(airflow.ended("flights_backfill").values()) == ["success"]
    good = [("2013-02-07", 932), ("2013-02-10", 829), ("2013-02-11", 929), ("2013-02-12", 893)]
    assert consumed(4) == good

    batch = airflow.results("flights", "write")[1]
    decision = ("--partition", "day=2013-02-09", "--by", "ops", "--reason", "a blizzard")
    airflow.checkout.call("wap", "override", "flights", batch, *decision)
    airflow.clear("flights", blizzard, "publish")

    assert airflow.ended("flights", 3)[blizzard] == "success"
    published = sorted([*good, ("2013-02-09", 684)])
    assert consumed(5) == published == sorted(airflow.checkout.rows_by_day().items())
    assert airflow.events("flights/partitions") == [day for day, _ in published]


def test_a_person_approves_the_previewed_repair_and_the_consumer_gets_the_day_once(airflow):
    def consumed():
        return [day["flights"] for day in airflow.results("flights_delays", "summarise") if day["day"] == DOUBLED]

    # Airflow fails a task that is answered before its scheduler has heard of the pause.
    heard = "TaskInstance Finished: dag_id=flights_repair, task_id=ask"
    airflow.until(lambda: heard in (airflow.home / "scheduler.out").read_text())
    (run,), ((plan,),) = airflow.runs("flights_repair"), airflow.results("flights_repair", "preview")
    flights = wap.open(airflow.home.parent).table("flights")
    assert flights.explain(1)[0].decisions == [] and DOUBLED not in airflow.events("flights/partitions")
    assert f"plan {plan}" in airflow.log("flights_repair", "preview")

    question = f"dags/flights_repair/dagRuns/{run}/taskInstances/ask/-1/hitlDetails"
    assert plan in airflow.call("GET", question)["body"]
    person = airflow.call("PATCH", question, {"chosen_options": ["Approve"]})["responded_by"]["name"]
    airflow.trigger("flights_repair", incident=1)  # it waits its turn, and finds nothing left

    assert list(airflow.ended("flights_repair", 2).values()) == ["success", "success"]
    assert airflow.tasks("flights_repair", run) == dict.fromkeys(["preview", "ask", "approve"], DONE)
    assert {state for state, _ in airflow.tasks("flights_repair").values()} == {"skipped"}
    assert airflow.results("flights_repair", "approve", "states") == [{plan: "applied"}]
    assert [(each.id, each.approvals) for each in flights.explain(1)[0].decisions] == [(plan, (person,))]
    airflow.until(consumed)
    settle(airflow, "flights")
    assert (consumed(), airflow.events("flights/partitions").count(DOUBLED)) == ([918], 1)


def test_cases_35_and_36_one_wake_up_gives_each_partition_once_to_runs_with_no_date(airflow, shop, announced):
    def consumed(count):
        assert set(airflow.ended("orders_consumer", count).values()) == {"success"}
        settle(airflow, "orders")
        results = airflow.results("orders_consumer", "read")
        assert not any(result["dated"] for result in results)
        return sorted((result["rendered"], result["ids"]) for result in results)

    first = [("2024-03-01", [1]), ("2024-03-03", [3]), ("2024-03-04", [4])]
    assert consumed(3) == first
    woken, _ = airflow.runs("orders_announcer")
    assert airflow.tasks("orders_announcer", woken) == {"announce": ("success", 2)}
    assert airflow.events("orders/partitions") == [day for day, _ in first]
    assert list(airflow.ended("orders_follower").values()) == ["success"]

    # Outside Airflow, a repair and then a replacement. The cleared run takes its turn, and repeats nothing.
    airflow.clear("orders_announcer", woken, "announce")
    shop.table("orders").run(orders({D1: [11], D2: [2]}))
    second = sorted([*first, ("2024-03-01", [11]), ("2024-03-02", [2])])
    assert consumed(5) == second
    assert airflow.events("orders/partitions") == [day for day, _ in second]
    assert airflow.tasks("orders_announcer", woken)["announce"][1] > 2

    # A rollback, with the old events gone, as `airflow db clean` leaves them.
    airflow.change("DELETE FROM asset_event USING asset WHERE asset.id = asset_id AND name = 'orders'")
    shop.table("orders").rollback(partition={"day": D1})
    third = sorted([*second, ("2024-03-01", [1])])
    assert consumed(6) == third
    assert airflow.events("orders/partitions") == [day for day, _ in third]


def test_keys_that_wait_for_another_table_leave_nothing_pending(airflow):
    airflow.until(lambda: len(airflow.events("sales/partitions")) == UNMATCHED)

    assert airflow.select("SELECT partition_key FROM asset_partition_dag_run WHERE target_dag_id = 'net_sales'") == []
    assert airflow.select("SELECT extra FROM log WHERE event = 'failed to map partition_key'") == []


def test_either_of_two_tables_starts_a_run_for_a_key_that_is_signalled_in_both(airflow, shop):
    def consumed(count):
        assert set(airflow.ended("net_sales", count).values()) == {"success"}
        return sorted(airflow.results("net_sales", "net"))

    def refunded():
        sql = "SELECT value FROM asset_state_store JOIN asset ON id = asset_id WHERE name = 'refunds/partitions'"
        return unpack_keys(json.loads(airflow.select(sql)[0][0])["keys"])

    sales, refunds = shop.table("sales"), shop.table("refunds")
    airflow.until(lambda: len(airflow.events("sales/partitions")) == UNMATCHED)
    refunds.run(orders({D1: [-1], D2: [-2]}))
    airflow.unpause("refunds_announcer")
    assert consumed(2) == [[[1], [-1]], [[2], [-2]]]

    # One table corrects both days, after the other has lost one of them and `airflow db clean` has taken its events.
    refunds.rollback(partition={"day": D2})
    airflow.until(lambda: refunded() == {"2024-03-01"})
    airflow.change("DELETE FROM asset_event USING asset WHERE asset.id = asset_id AND name = 'refunds/partitions'")
    sales.run(orders({D1: [11], D2: [12]}))

    assert consumed(3) == [[[1], [-1]], [[2], [-2]], [[11], [-1]]]
    assert airflow.select("SELECT count(*) FROM asset_partition_dag_run WHERE target_dag_id = 'net_sales'") == [(3,)]


def test_upkeep_watches_and_collects_every_table(airflow):
    first, *_ = airflow.ended("wap_upkeep")

    assert airflow.tasks("wap_upkeep", first) == {"watch": DONE, "gc": DONE}
    assert set(airflow.results("wap_upkeep", "watch")[0]) == {"airlines", "flights"}


def test_the_connection_form_has_its_fields_and_its_secrets_show_nowhere(airflow, announced):
    settle(airflow, "orders")
    stored = [airflow.select(f"SELECT t::text FROM {table} t") for table in ("rendered_task_instance_fields", "xcom")]
    triggers = str(airflow.select("SELECT kwargs FROM trigger"))
    shown = airflow.call("GET", "connections/wap_default")
    consoles = (line for path in airflow.home.glob("*.out") for line in path.read_text().splitlines())
    services = [line for line in consoles if "[task.stdout]" not in line]  # Airflow echoes the job's print unmasked
    (form,) = [
        each for each in airflow.call("GET", "../../ui/connections/hook_meta") if each["connection_type"] == "wap"
    ]

    assert set(form["extra_fields"]) == {"project", "engine", "env", "secrets"}
    assert "wap_conn_id" in triggers
    assert "The ledger is ***" in airflow.log("orders_producer", "own.job")
    assert PASSWORD not in str([stored, triggers, shown, services, airflow.log()])
