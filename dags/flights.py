"""Takes each day's file of flights through wap, a task for each step. A held day turns its run red."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import dag

from wap.airflow import WapTaskGroup, announcer

PROJECT = Path(__file__).resolve().parents[1]
LANDING = PROJECT / "examples/data/flights"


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
    with WapTaskGroup("flights", project=PROJECT, prefix_group_id=False) as gate:
        gate.write(LANDING / "{{ ds }}.csv", partition={"day": "{{ ds }}"})


flights()

# A DAG of its own, so that days published by a backfill or from a shell get their asset events too.
announcer("flights", project=PROJECT, poke_interval=10)
