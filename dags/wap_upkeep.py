"""Does for every table what no job does: notices late data, sends waiting alerts, and removes expired batches."""

from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG

from wap.airflow import WapGcOperator, WapWatchOperator

PROJECT = Path(__file__).resolve().parents[1]

with DAG(
    "wap_upkeep",
    schedule=timedelta(minutes=15),  # a missed deadline is noticed within this time
    max_active_runs=1,
    default_args={"project": PROJECT, "retries": 1, "retry_delay": timedelta(minutes=1)},
    doc_md=__doc__,
):
    WapWatchOperator(task_id="watch")
    WapGcOperator(task_id="gc")
