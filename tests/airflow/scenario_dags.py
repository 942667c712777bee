"""DAGs for test_scheduler.py. Their project is the connection wap_default's."""

import os
import signal
from datetime import date, timedelta
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, BaseHook, task

from wap.airflow import (
    WapHook,
    WapPublishOperator,
    WapSignalSensor,
    WapTaskGroup,
    WapWriteOperator,
    announcer,
    each_partition,
    triggering_partition,
)

RETRYING = {"retries": 1, "retry_delay": timedelta(seconds=1)}


def die_once(context, result):
    """After the task has done all its work, and before Airflow hears of it."""
    if not (died := Path(os.environ["AIRFLOW_HOME"], "died")).exists():
        died.touch()
        os.kill(os.getpid(), signal.SIGKILL)


announcer("orders", poke_interval=1, post_execute=die_once, **RETRYING)

with DAG("orders_producer", default_args=RETRYING):
    with WapTaskGroup("orders", group_id="files") as gate:

        @task
        def export():
            return ["first.csv", "second.csv"]

        gate.write(export())

    with WapTaskGroup("orders", group_id="own") as gate:

        @task
        def job():
            import pyarrow as pa

            orders = WapHook().table("orders")
            print("The ledger is", BaseHook.get_connection("wap_default").extra_dejson["secrets"]["LEDGER"])
            return orders.write(pa.table({"day": ["2024-03-04"], "id": [4], "zip": ["10001"], "amount": [5]}))

        gate.written(job())

with DAG("orders_consumer", schedule=each_partition("orders")):

    @task
    def read(rendered, dag_run=None):
        ids = WapHook().table("orders").read(**triggering_partition())["id"].to_pylist()
        return {"rendered": rendered, "ids": ids, "dated": dag_run.logical_date is not None}

    read("{{ dag_run.partition_key }}")

announcer("sales", poke_interval=1)
announcer("refunds", poke_interval=1)

with DAG("net_sales", schedule=each_partition("sales", "refunds")):

    @task
    def net():
        partition = triggering_partition()
        return [WapHook().table(name).read(**partition)["id"].to_pylist() for name in ("sales", "refunds")]

    net()

with DAG("orders_follower", schedule=[Asset("orders")]):
    EmptyOperator(task_id="woken")

with DAG("waiting", default_args={**RETRYING, "poke_interval": 1}):
    WapSignalSensor(
        task_id="both", signals={"stock": {"day": ["{{ dag_run.conf.day }}", date(2024, 3, 2)]}, "shops": {}}
    )
    WapSignalSensor(task_id="wrong_key", signals={"shops": {}, "stock": {"dya": "2024-03-01"}})
    WapSignalSensor(task_id="too_late", signals={"stock": {"day": "1999-01-01"}}, timeout=15, retries=0)

with DAG("failing", default_args=RETRYING):
    WapWriteOperator(task_id="no_file", table="stock", source="absent.csv")
    WapPublishOperator(task_id="no_ledger", table="stock", batch="b1", wap_conn_id="down")
