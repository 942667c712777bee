"""PgBouncer in transaction mode, in front of the tests' PostgreSQL."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.services.postgres import PASSWORD
from tests.services.process import HOST, Server, free_ports, listens

SETTINGS = """
[databases]
* = host={host} port={behind}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
; Clients share few server connections, and take them in turn.
default_pool_size = 2
server_round_robin = 1
server_idle_timeout = 5
server_login_retry = 0
"""


class PgBouncer:
    def __init__(self, folder, postgres):
        binary, self._postgres, (self.port,) = _binary(), postgres, free_ports(1)
        settings = SETTINGS.format(host=HOST, behind=postgres.port, port=self.port)
        version = subprocess.run([binary, "--version"], check=True, capture_output=True, text=True).stdout
        if tuple(map(int, re.search(r"(\d+)\.(\d+)", version).groups())) >= (1, 21):
            settings += "max_prepared_statements = 0\n"  # from this version on, it can track them
        (folder / "pgbouncer.ini").write_text(settings)
        (folder / "users").write_text(f'"wap" "{PASSWORD}"\n')
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PgBouncer does not run as root
            options["user"] = "nobody"
            for path in (folder, *folder.iterdir()):
                shutil.chown(path, "nobody")
        self.server = Server(
            [binary, "pgbouncer.ini"], folder / "log", lambda: listens(self.port), signal.SIGQUIT, **options
        )

    def url(self, database):
        return self._postgres.url(database).replace(f":{self._postgres.port}/", f":{self.port}/")

    def new_database(self):
        return self.url(self._postgres.new_database().rpartition("/")[2])


@contextmanager
def running_pgbouncer(postgres):
    with tempfile.TemporaryDirectory(prefix="wap-pgbouncer-") as folder:
        pooler = PgBouncer(Path(folder), postgres)
        with pooler.server:
            yield pooler


def _binary():
    if found := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin"):
        return found
    raise RuntimeError("PgBouncer is not installed. Run: make services")
