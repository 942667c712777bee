import sqlite3
from contextlib import closing

import pytest

pytestmark = pytest.mark.slow


class Airflow:
    def __init__(self, checkout):
        self.checkout, self.home = checkout, checkout.root / "airflow"
        checkout.environment |= {
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(checkout.root / "dags"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__METRICS__OTEL_ON": "False",
            "AIRFLOW__TRACES__OTEL_ON": "False",
            "SCARF_ANALYTICS": "false",
        }
        checkout.call("airflow", "db", "migrate")

    def run(self, day, status=0):
        return self.checkout.call("airflow", "dags", "test", "flights", day, status=status)

    def tasks(self, day):
        """Each task's state and number of tries."""
        found = self._select(
            "SELECT task_id, t.state, try_number FROM task_instance t JOIN dag_run USING (dag_id, run_id) "
            "WHERE date(logical_date) = ?",
            day,
        )
        return {task: (state, tries) for task, state, tries in found}

    def asset_events(self):
        return len(self._select("SELECT id FROM asset_event"))

    def _select(self, sql, *values):
        with closing(sqlite3.connect(self.home / "airflow.db")) as connection:
            return connection.execute(sql, values).fetchall()


def test_the_dag_publishes_a_good_day_and_fails_once_for_a_held_day(checkout):
    checkout.call("wap", "run", "airlines", "examples/data/airlines.csv")
    airflow = Airflow(checkout)
    green = dict.fromkeys(["write", "audit", "publish", "fail_if_held"], ("success", 1))

    airflow.run("2013-02-07")

    assert airflow.tasks("2013-02-07") == green
    assert checkout.rows_by_day() == {"2013-02-07": 932}
    assert airflow.asset_events() == 1

    held = airflow.run("2013-02-08", status=1)

    assert airflow.tasks("2013-02-08") == {**green, "publish": ("skipped", 1), "fail_if_held": ("failed", 1)}
    assert "HELD day=2013-02-08" in held.stdout + held.stderr
    assert checkout.rows_by_day() == {"2013-02-07": 932}
    assert airflow.asset_events() == 1
