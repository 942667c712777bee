"""A real Airflow on loopback: scheduler, API server, DAG processor and triggerer, driven through its REST API."""

import json
import signal
import time
from contextlib import ExitStack, contextmanager

import httpx
import psycopg

from tests.examples.checkout import Checkout
from tests.playground import REPOSITORY
from tests.services.process import HOST, Server, free_ports, listens

_PATIENCE_SECONDS = 600  # for a loaded machine
SETTINGS = {
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks DNS
    "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
    "CORE__FERNET_KEY": "",  # so that the tests can read a trigger's stored arguments
    "CORE__PARALLELISM": "3",
    "CORE__DAGBAG_IMPORT_TIMEOUT": "300",
    "CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",  # else an edit soon after `airflow dags test` is passed over
    "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
    "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
    "SCHEDULER__TRIGGER_TIMEOUT_CHECK_INTERVAL": "2",
    "TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "300",
    "TRIGGERER__RUNNER_HEALTH_CHECK_THRESHOLD": "300",
    "WORKERS__MIN_HEARTBEAT_INTERVAL": "1",  # a task's exit can go unnoticed for this long
    "WORKERS__MAX_FAILED_HEARTBEATS": "100",
    "WORKERS__EXECUTION_API_TIMEOUT": "120",
    "METRICS__OTEL_ON": "False",
    "TRACES__OTEL_ON": "False",
}
# Tasks are forked from the scheduler, and would otherwise spend most of their time on these imports.
_PRELOAD = """
import sys

if "scheduler" in sys.argv:
    import pandas, wap.api, wap.adapters.engines.embedded.engine
"""


def with_airflow(root):
    """A checkout in which `airflow` has a home of its own."""
    checkout = Checkout(root)
    checkout.environment |= {f"AIRFLOW__{name}": value for name, value in SETTINGS.items()} | {
        "AIRFLOW_HOME": str(root / "home"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(root / "dags"),
        "SCARF_ANALYTICS": "false",
        "PYTHONPATH": str(REPOSITORY),
    }
    return checkout


class Airflow:
    def __init__(self, root, database):
        self.checkout, self.home, self._database = with_airflow(root), root / "home", database
        (self._port,) = free_ports(1)
        url = f"http://{HOST}:{self._port}"
        self.checkout.environment |= {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.replace("postgresql", "postgresql+psycopg", 1),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC": database.replace("postgresql", "postgresql+psycopg_async", 1),
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        }
        self._client = httpx.Client(base_url=f"{url}/api/v2/", timeout=_PATIENCE_SECONDS, trust_env=False)
        self.checkout.call("airflow", "db", "migrate")

    @contextmanager
    def running(self):
        (self.home / "config").mkdir(exist_ok=True)
        (self.home / "config/airflow_local_settings.py").write_text(_PRELOAD)
        ((self._started,),) = self.select("SELECT now()")
        with ExitStack() as stack:
            stack.enter_context(self._client)
            stack.enter_context(self._server("api-server", "--host", HOST, "--port", self._port))
            stack.enter_context(self._server("dag-processor"))
            stack.enter_context(self._server("triggerer", "--skip-serve-logs", stop=signal.SIGKILL))  # else 30 s
            stack.enter_context(self._server("scheduler", "--skip-serve-logs"))
            self.until(lambda: listens(self._port))
            yield self

    def _server(self, *command, stop=signal.SIGTERM):
        log = self.home / f"{command[0]}.out"
        return Server(["airflow", *command], log, lambda: True, stop, env=self.checkout.environment, cwd=self.home)

    def call(self, method, path, body=None):
        response = self._client.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json()

    def select(self, sql, *values):
        with psycopg.connect(self._database) as connection:
            return connection.execute(sql, values or None).fetchall()

    def change(self, sql):
        with psycopg.connect(self._database) as connection:
            connection.execute(sql)

    def until(self, look):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (found := look()):
            assert not (errors := self.select("SELECT stacktrace FROM import_error")), errors
            assert time.monotonic() < deadline, self.select("SELECT dag_id, task_id, state FROM task_instance")
            time.sleep(0.5)
        return found

    def connect(self, name, **extra):
        self.call("POST", "connections", {"connection_id": name, "conn_type": "wap", "extra": json.dumps(extra)})

    def unpause(self, *dags):
        """Each once its file has been read anew, as `airflow dags test` stores the DAGs of its own time."""
        parsed = "SELECT 1 FROM dag WHERE dag_id = %s AND NOT is_stale AND last_parsed_time > %s"
        for dag in dags:
            self.until(lambda dag=dag: self.select(parsed, dag, self._started))
            self.call("PATCH", f"dags/{dag}", {"is_paused": False})

    def trigger(self, dag, **conf):
        self.unpause(dag)
        self.call("POST", f"dags/{dag}/dagRuns", {"logical_date": None, "conf": conf})

    def clear(self, dag, run, task):
        body = {"dry_run": False, "only_failed": False, "dag_run_id": run, "task_ids": [task]}
        self.call("POST", f"dags/{dag}/clearTaskInstances", body)

    def runs(self, dag):
        """Each run's state, oldest first."""
        return dict(self.select("SELECT run_id, state FROM dag_run WHERE dag_id = %s ORDER BY id", dag))

    def ended(self, dag, count=1):
        """Its runs, once there are that many and all have ended."""

        def look():
            runs = self.runs(dag)
            return len(runs) >= count and set(runs.values()) <= {"success", "failed"} and runs

        return self.until(look)

    def tasks(self, dag, run=None):
        """Each task's state and number of tries, by default in the last run."""
        sql = "SELECT task_id, state, try_number FROM task_instance WHERE dag_id = %s AND run_id = %s"
        return {task: (state, tries) for task, state, tries in self.select(sql, dag, run or [*self.runs(dag)][-1])}

    def results(self, dag, task, key="return_value"):
        sql = "SELECT value FROM xcom WHERE dag_id = %s AND task_id = %s AND key = %s ORDER BY dag_run_id"
        return [value for (value,) in self.select(sql, dag, task, key)]

    def events(self, asset):
        """Their partition keys."""
        sql = "SELECT partition_key FROM asset_event JOIN asset ON asset.id = asset_id WHERE name = %s ORDER BY 1"
        return [key for (key,) in self.select(sql, asset)]

    def log(self, dag="*", task="*"):
        return "".join(path.read_text() for path in self.home.glob(f"logs/dag_id={dag}/*/task_id={task}/**/*.log"))
