import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.services.process import HOST, Server, free_ports

PASSWORD = "ledger-p4ssword"


class Postgres:
    def __init__(self, folder):
        binaries, (self.port,) = _binaries(), free_ports(1)
        options = {"cwd": folder}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL does not run as root
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        create = ["-D", "data", "-U", "wap", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-sync", "--no-locale"]
        subprocess.run([binaries / "initdb", *create], check=True, capture_output=True, **options)
        serve = [binaries / "postgres", "-D", "data", "-h", HOST, "-p", self.port, "-k", ""]
        serve.append("-F")  # no fsync, which matters only when the machine itself goes down
        # SIGQUIT is an immediate shutdown, so each start is a recovery from a crash.
        self.server = Server(serve, folder / "log", self._is_ready, signal.SIGQUIT, **options)

    def url(self, database):
        return f"postgresql://wap:{PASSWORD}@{HOST}:{self.port}/{database}"

    def new_database(self):
        name = f"ledger_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True
        return False


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="wap-postgres-") as folder:
        postgres = Postgres(Path(folder))
        with postgres.server:
            yield postgres


def _binaries():
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    if not any(found):
        raise RuntimeError("PostgreSQL is not installed. Run: make services")
    return Path(next(filter(None, found))).resolve().parent
