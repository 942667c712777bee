"""Sends a range of days as one batch: one scan and one commit, with a verdict for each day."""

from datetime import date, timedelta
from pathlib import Path

from airflow.sdk import Param, dag, task
from airflow.sdk.exceptions import AirflowFailException

from wap.airflow import WapTaskGroup

PROJECT = Path(__file__).resolve().parents[1]
LANDING = PROJECT / "examples/data/flights"


@dag(
    params={
        "first": Param("2013-01-01", type="string", format="date"),
        "last": Param("2013-01-31", type="string", format="date"),
    },
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1)},
    doc_md=__doc__,
)
def flights_backfill() -> None:
    @task(multiple_outputs=True)
    def plan(params: dict[str, str]) -> dict[str, list[str]]:
        first, last = date.fromisoformat(params["first"]), date.fromisoformat(params["last"])
        if last < first:
            raise AirflowFailException(f"The last day, {last}, is before the first, {first}. Swap them.")
        days = [str(first + timedelta(days=number)) for number in range((last - first).days + 1)]
        return {"days": days, "files": [str(LANDING / f"{day}.csv") for day in days]}

    with WapTaskGroup("flights", project=PROJECT) as gate:
        planned = plan()
        gate.write(planned["files"], partition={"day": planned["days"]})


flights_backfill()
