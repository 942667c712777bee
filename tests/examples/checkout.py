"""A folder in which commands run as processes, as they would in a user's shell."""

import os
import subprocess
import sysconfig
from collections import Counter

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

_NOT_INHERITED = ("AIRFLOW", "PYTHONPATH")  # a developer's own Airflow database must stay out of reach


class Checkout:
    def __init__(self, root, programs=None):
        self.root = root
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.environment["PATH"] = f"{programs or sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"

    def call(self, *command, status=0):
        done = subprocess.run(command, cwd=self.root, env=self.environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == status, f"{done.stdout[-5000:]}\n{done.stderr[-5000:]}"
        return done

    def published(self, table="flights"):
        """What a plain Delta reader sees."""
        query = QueryBuilder().register("t", DeltaTable(self.root / "warehouse" / table))
        return pa.table(query.execute("SELECT * FROM t").read_all())

    def rows_by_day(self, table="flights"):
        return Counter(map(str, self.published(table)["day"].to_pylist()))
