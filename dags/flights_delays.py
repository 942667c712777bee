"""Sums up the delays of each day of flights that is published, whoever published it and however late."""

from pathlib import Path

from airflow.sdk import dag, task

from wap.airflow import WapHook, each_partition, triggering_partition

PROJECT = Path(__file__).resolve().parents[1]


@dag(schedule=each_partition("flights"), default_args={"retries": 2}, doc_md=__doc__)
def flights_delays() -> None:
    @task
    def summarise() -> dict[str, object]:
        import pyarrow.compute as pc

        partition = triggering_partition()  # the run has no logical date
        rows = WapHook(project=PROJECT).table("flights").read(**partition)
        return {**partition, "flights": rows.num_rows, "mean_delay": pc.mean(rows["dep_delay"]).as_py()}

    summarise()


flights_delays()
