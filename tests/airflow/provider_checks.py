"""Run by test_provider.py in a process of its own, since importing Airflow takes over a process's logging."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from airflow.providers_manager import ProvidersManager
from airflow.sdk import DAG, BaseHook, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, TaskDeferralError

import wap
from tests.playground import D1, D2, Playground, orders
from wap.airflow import (
    WapAuditOperator,
    WapHook,
    WapOperator,
    WapPublishOperator,
    WapRepairOperator,
    WapSignalSensor,
    WapTaskGroup,
    WapWatchOperator,
    WapWriteOperator,
    announcer,
)
from wap.airflow.keys import keys_of, partition_of
from wap.airflow.news import Mark, news
from wap.core.errors import CheckError, Unsupported


@pytest.fixture
def play(tmp_path):
    return Playground(tmp_path)


@pytest.fixture
def connect(monkeypatch):
    def connect(extra):
        monkeypatch.setenv("AIRFLOW_CONN_WAP_DEFAULT", json.dumps({"conn_type": "wap", "extra": extra}))

    return connect


def test_airflow_finds_the_provider_and_its_hook(play, connect):
    connect({"project": str(play.root), "engine": "", "secrets": None})
    hook = BaseHook.get_hook("wap_default")

    assert ProvidersManager().providers["lakehouse-wap"].data["name"] == "wap"
    assert isinstance(hook, WapHook)
    assert hook.test_connection() == (True, f"Tables in {play.root}: orders")


def test_discovery_loads_no_library():
    code = "import sys, wap.airflow; wap.airflow.get_provider_info(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"airflow", "pyarrow", "pydantic", "sqlalchemy"} & set(loaded)


@pytest.mark.parametrize(
    ("extra", "told"),
    [
        ({}, "names no folder"),
        ({"projct": "shop"}, "Did you mean project"),
        ({"project": 5}, "is not text"),
        ({"project": "shop", "secrets": "s3cret"}, "Write the secrets"),
        ({"project": "absent"}, "No wap project"),
    ],
)
def test_a_wrong_connection_is_explained(connect, extra, told):
    connect(extra)

    works, message = WapHook().test_connection()

    assert not works and told in message and "s3cret" not in message


def test_a_missing_connection_is_explained():
    assert "Airflow has no connection other" in WapHook("other").test_connection()[1]


def test_a_connections_secrets_come_before_the_environment_and_stay_out_of_it(play, connect, monkeypatch):
    monkeypatch.setenv("LAKE", "from_environment")
    play.file("conf/wap.yml", "warehouse: ${LAKE}\n")
    connect({"project": str(play.root), "secrets": {"LAKE": "from_connection"}})

    assert WapHook().table("orders").location == play.root / "from_connection/orders"
    assert WapHook(project=play.root).table("orders").location == play.root / "from_environment/orders"


def test_a_connections_env_comes_before_the_workers(play, connect, monkeypatch):
    monkeypatch.setenv("WAP_ENV", "dev")
    play.file("conf/wap.yml", "environments: {dev: {warehouse: dev}, prod: {warehouse: prod}}")
    connect({"project": str(play.root), "env": "prod"})

    assert WapHook().table("orders").location == play.root / "prod/orders"
    assert WapHook(project=play.root).table("orders").location == play.root / "dev/orders"


def test_the_steps_follow_the_whole_job_and_take_default_args():
    with DAG("job", default_args={"wap_conn_id": "shop"}) as dag, WapTaskGroup("sales.orders") as gate:
        task(task_id="first")(lambda: None)() >> task(task_id="second")(lambda: None)()
        publish = gate.written("{{ run_id }}")

    assert dag.get_task("sales_orders.audit").upstream_task_ids == {"sales_orders.second"}
    assert (publish.upstream_task_ids, publish.wap_conn_id) == ({"sales_orders.audit"}, "shop")


def test_a_group_takes_exactly_one_batch():
    with pytest.raises(wap.UsageError, match="would publish nothing"), DAG("none"), WapTaskGroup("orders"):
        pass
    with pytest.raises(wap.UsageError, match="has its batch already"), DAG("two"), WapTaskGroup("orders") as gate:
        gate.write(Path("a.csv"))
        gate.write("b.csv")


@pytest.mark.parametrize(
    ("operator", "arguments", "told"),
    [
        (WapWriteOperator, {"table": "orders", "source": None}, "source is empty"),
        (WapWriteOperator, {"table": "orders", "source": {"path": "a.csv"}}, "source is a dict"),
        (WapWriteOperator, {"table": "order", "source": "a.csv"}, "Did you mean orders"),
        (WapAuditOperator, {"table": "orders", "batch": None}, "id is empty"),
        (WapWriteOperator, {"table": "orders", "source": "a.csv", "inputs": "order"}, "inputs names order"),
        (WapRepairOperator, {"table": "orders", "by": "Ada", "plan": None}, "plan is empty"),
        (WapRepairOperator, {"table": "orders", "by": "Ada", "plan": []}, "plan is empty"),
        (WapRepairOperator, {"table": "orders", "by": "Ada", "plan": "5c0e1f2ab3d4"}, "not the plan now"),
        (WapRepairOperator, {"table": "orders", "by": ""}, "needs a person's name"),
        (WapRepairOperator, {"table": "orders", "by": {"name": "Ada"}}, "by is a dict"),
        (WapRepairOperator, {"table": "orders", "incident": "first"}, "Give its number"),
        (WapRepairOperator, {"table": "orders", "dry_run": "maybe"}, "true or false"),
        (WapSignalSensor, {"signals": {}}, "Write signals as"),
        (WapSignalSensor, {"signals": {"orders": "2024-03-01"}}, "Write signals as"),
        (WapSignalSensor, {"signals": {"orders": {"day": []}}}, "no value of day"),
        (WapSignalSensor, {"signals": {"orders": {"day": "March"}}}, "not a value of the partition column"),
    ],
)
def test_wrong_arguments_fail_with_no_retry(play, operator, arguments, told):
    with pytest.raises(AirflowFailException, match=told):
        operator(task_id="wrong", project=play.root, **arguments).execute({})


def test_write_passes_on_the_jobs_version_and_inputs(play):
    play.contract("shops")
    options = {"source": play.csv(orders({D1: [1]})), "code": "v7", "inputs": ["shops"]}

    batch = WapWriteOperator(task_id="write", project=play.root, table="orders", **options).execute({})

    made = wap.open(play.root).context("orders").ledger.batch(batch).provenance
    assert (made.code, list(made.inputs)) == ("v7", ["shops"])


def through_the_gate(play, source, **options):
    """Runs a task group's three tasks, and gives the XComs that they push."""
    pushed, shared = {}, {"task_id": "step", "project": play.root, "table": "orders"}
    context = {"ti": SimpleNamespace(xcom_push=pushed.__setitem__)}
    batch = WapWriteOperator(source=source, **shared, **options).execute(context)
    for step in (WapAuditOperator, WapPublishOperator):
        batch = step(batch=batch, **shared).execute(context)
    return pushed


@pytest.mark.parametrize("stated", [{"mode": "append"}, {"mode": "merge", "key": ["id"]}], ids=["append", "merge"])
def test_a_folder_with_nothing_new_fails_no_task_and_is_not_announced(play, stated):
    play.contract(**stated)
    play.csv(orders({D1: [1]}), "in/a.csv")
    play.csv(orders({D1: [2]}), "in/b.csv")
    assert through_the_gate(play, "in") == {"published": [{"day": "2024-03-01"}], "held": []}
    (last,) = news(play.table(), Mark()).signals
    (play.root / "in/b.csv").unlink()  # so that it is no plain repeat of the batch

    assert through_the_gate(play, "in") == {"published": [], "held": []}
    assert (play.ids(), news(play.table(), Mark(last.cursor, last.at)).signals) == ({D1: [1, 2]}, [])


def test_a_partition_that_replace_by_empties_is_announced_and_reads_as_no_rows(play):
    play.contract(partition_by=["day", "zip"], replace_by=["day"])
    through_the_gate(play, play.csv(["2024-03-01,1,10001,5", "2024-03-01,2,10002,5"]))
    pushed = through_the_gate(play, play.csv(["2024-03-01,1,10001,5", "2024-03-01,2,10001,5"]))

    emptied = {"day": "2024-03-01", "zip": "10002"}
    signals = {dict(each.key.parts)["zip"]: each for each in news(play.table(), Mark()).signals}
    (key,), extra = keys_of([dict(signals["10002"].key.parts)])
    sensor = WapSignalSensor(task_id="wait", project=play.root, signals={"orders": emptied})
    assert emptied in pushed["published"]
    assert {name: each.rows for name, each in signals.items()} == {"10001": 2, "10002": 0}
    assert play.table().read(**partition_of(key, extra)).num_rows == 0
    assert [signal["rows"] for signal in sensor.execute({})["orders"]] == [0]


@pytest.mark.parametrize(
    ("error", "ending"),
    [(Unsupported, AirflowFailException), (CheckError, AirflowFailException), (wap.ServiceError, wap.ServiceError)],
)
def test_only_an_error_that_exits_3_is_left_to_be_retried(play, error, ending):
    class Failing(WapOperator):
        def call(self, project, context):
            raise error("the cause")

    with pytest.raises(ending, match="the cause"):
        Failing(task_id="failing", project=play.root).execute({})


def test_a_repair_is_green_while_it_waits_for_a_second_person_and_red_for_what_stays_open(play):
    def repair(**arguments):
        operator = WapRepairOperator(task_id="repair", project=play.root, table="orders", **arguments)
        return operator.execute({"ti": SimpleNamespace(xcom_push=pushed.__setitem__)})

    pushed = {}
    play.contract(key=["id"], tier="gold", rules={"positive": "amount > 0"})
    play.send(orders({D1: [*range(40)] * 2}))
    play.send(orders({D2: [1]}, amount=-5))  # which nothing can mend

    (plan,) = repair(dry_run="True", incident="")
    assert repair(by="Ada", plan=[plan], dry_run="False") == repair(by="Ada", incident="1") == [plan]
    assert (pushed, play.published()) == ({"states": {plan: "proposed"}}, [])
    assert (repair(by="Grace", plan=plan), pushed["states"][plan]) == ([], "applied")
    with pytest.raises(AirflowSkipException):
        repair(dry_run=True)
    with pytest.raises(AirflowFailException, match="stays open"):
        repair(by="Ada")


def test_watch_fails_for_a_broken_table_with_no_retry_and_names_it(play):
    play.file("signal_tables/broken.yml", "partiton_by: [day]")

    with pytest.raises(AirflowFailException, match=r"^broken: .*partiton_by"):
        WapWatchOperator(task_id="watch", project=play.root).execute({})


@pytest.mark.parametrize("deferrable", [True, False])
def test_a_sensor_can_wait_for_a_complete_partition_and_skip_at_its_timeout(play, deferrable):
    play.contract(mode="append")
    play.table().run(orders({D1: [1]}))
    options = {"complete": True, "timeout": 0, "soft_fail": True, "deferrable": deferrable}
    sensor = WapSignalSensor(task_id="wait", project=play.root, signals={"orders": {"day": D1}}, **options)

    with pytest.raises(AirflowSkipException):
        sensor.execute({})
    play.table().complete(partition={"day": D1})

    assert [signal["rows"] for signal in sensor.execute({})["orders"]] == [1]


def test_a_sensor_fails_if_only_the_triggerer_lacks_the_project(play):
    sensor = WapSignalSensor(task_id="wait", project=play.root, signals={"orders": {}})
    trigger = sensor.trigger({}, wap_conn_id=None, project=str(play.root / "unmounted"), engine=None, every=0)

    async def first_event():
        return await anext(trigger.run())

    with pytest.raises(AirflowFailException, match="On the triggerer: No wap project"):
        sensor.resume({}, deadline=0, event=asyncio.run(first_event()).payload)


@pytest.mark.parametrize(
    ("error", "ending"), [("Trigger timeout", AirflowSkipException), ("Trigger failure", TaskDeferralError)]
)
def test_the_announcer_skips_after_a_quiet_day_and_fails_for_a_broken_trigger(error, ending):
    with pytest.raises(ending):
        announcer("orders").get_task("announce").resume_execution("__fail__", {"error": error}, {})
