"""A real Prometheus that scrapes one target on loopback."""

import json
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlencode
from urllib.request import urlopen

from tests.services.process import HOST, Server, free_ports

_PATIENCE_SECONDS = 120


class Prometheus:
    def __init__(self, port):
        self.url = f"http://{HOST}:{port}"

    def is_ready(self):
        with suppress(OSError), urlopen(f"{self.url}/-/ready", timeout=5):
            return True
        return False

    def query(self, expression):
        """Each series as its labels and its value."""
        with urlopen(f"{self.url}/api/v1/query?{urlencode({'query': expression})}", timeout=30) as answer:
            return [(each["metric"], float(each["value"][1])) for each in json.load(answer)["data"]["result"]]

    def wait_for(self, expression):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (found := self.query(expression)):
            assert time.monotonic() < deadline, f"Nothing came of {expression}"
            time.sleep(0.1)
        return found


@contextmanager
def running_prometheus(folder, target_port, token):
    (port,) = free_ports(1)
    job = {"job_name": "wap", "scrape_interval": "1s", "static_configs": [{"targets": [f"{HOST}:{target_port}"]}]}
    job["authorization"] = {"credentials": token}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    options = {"config.file": folder / "prometheus.yml", "storage.tsdb.path": folder / "series"}
    command = ["prometheus", f"--web.listen-address={HOST}:{port}", *(f"--{k}={v}" for k, v in options.items())]
    prometheus = Prometheus(port)
    with Server(command, folder / "prometheus.log", prometheus.is_ready):
        yield prometheus
