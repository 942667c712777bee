"""Previews the repairs of held flights, waits for a person, and approves just those plans in that person's name."""

from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, Param

from wap.airflow import WapRepairOperator

PROJECT = Path(__file__).resolve().parents[1]
INCIDENT = "{{ params.incident or '' }}"

with DAG(
    "flights_repair",
    params={"incident": Param(None, type=["null", "integer"], description="By default, each that is open.")},
    max_active_runs=1,
    default_args={"project": PROJECT, "retries": 2, "retry_delay": timedelta(minutes=1)},
    doc_md=__doc__,
):
    preview = WapRepairOperator(task_id="preview", table="flights", incident=INCIDENT, dry_run=True)
    ask = ApprovalOperator(
        task_id="ask",
        subject="Repair flights?",
        body="The log of the task `preview` shows what these plans do: {{ ti.xcom_pull('preview') | join(', ') }}",
        response_timeout=timedelta(days=3),  # a weekend; with no answer it fails, and approves nothing
        retries=0,
    )
    approve = WapRepairOperator(
        task_id="approve",
        table="flights",
        incident=INCIDENT,
        plan=preview.output,
        by="{{ ti.xcom_pull('ask').responded_by_user.name }}",
    )
    preview >> ask >> approve
