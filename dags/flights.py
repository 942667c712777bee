"""Takes each day's file of flights through wap, a task for each step."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import Asset, dag, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

import wap  # cheap: it loads its engines on first use, which is inside a task

PROJECT = Path(__file__).resolve().parents[1]
LANDING = PROJECT / "examples/data/flights"


def table() -> "wap.Table":
    return wap.open(PROJECT).table("flights")


@dag(
    schedule="@daily",
    start_date=datetime(2013, 1, 1, tzinfo=UTC),
    end_date=datetime(2013, 12, 31, tzinfo=UTC),
    catchup=True,  # once unpaused, it works through the year
    max_active_runs=1,  # a day is judged against the days before it
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1)},  # every step is safe to repeat
    doc_md=__doc__,
)
def flights() -> None:
    @task
    def write(ds: str | None = None) -> str:
        # The file's content names the batch. A cleared task keeps its run id, which could not tell a fix from a retry.
        return table().write(LANDING / f"{ds}.csv", partition={"day": ds})

    @task
    def audit(batch: str) -> str:
        print(table().audit(batch))
        return batch

    @task(outlets=[Asset("flights")])
    def publish(batch: str, ti: Any = None) -> None:
        # Airflow emits the asset's event exactly when this task succeeds, so holding must fail another task.
        report = table().publish(batch)
        ti.xcom_push("held", str(report) if report.held else "")
        if not any(partition.published for partition in report.partitions):
            raise AirflowSkipException("Nothing was published.")

    @task(trigger_rule="none_failed")
    def fail_if_held(ti: Any = None) -> None:
        if report := ti.xcom_pull(task_ids="publish", key="held"):
            raise AirflowFailException(report)  # no retries: the same rows would get the same verdict

    publish(audit(write())) >> fail_if_held()


flights()
