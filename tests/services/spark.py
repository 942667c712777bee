"""A Spark standalone cluster with two workers, and a Spark Connect server that runs its work on it."""

import json
import os
import sys
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyspark

from tests.services.process import HOST, Server, free_ports, listens
from wap.adapters.spark.hadoop import s3_package

_BIN = Path(pyspark.__file__).parent / "bin"
WORKERS = 2


class Cluster:
    def __init__(self, folder, stack):
        self._folder, (port, self._page) = folder, free_ports(2)
        self.url = f"spark://{HOST}:{port}"
        master = ["org.apache.spark.deploy.master.Master", "--port", port, "--webui-port", self._page]
        stack.enter_context(self._daemon("master", master, lambda: self.state() is not None))
        for number in range(WORKERS):
            worker = ["org.apache.spark.deploy.worker.Worker", "--cores", 1, "--memory", "1g", "--webui-port", 0]
            worker += ["--work-dir", folder / f"worker{number}", self.url]
            stack.enter_context(self._daemon(f"worker{number}", worker, lambda n=number: self._workers() > n))

    def state(self):
        with (
            suppress(OSError, ValueError),
            build_opener(ProxyHandler({})).open(f"http://{HOST}:{self._page}/json/") as page,
        ):
            return json.load(page)
        return None

    def submit(self, *arguments, s3=False):
        """The spark-submit command."""
        spark = ".".join(pyspark.__version__.split(".")[:2])
        packages = [f"io.delta:delta-spark_{spark}_2.13:{version('delta-spark')}", *[s3_package()] * s3]
        settings = {
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.sql.warehouse.dir": self._folder / "catalog",
            "spark.sql.shuffle.partitions": WORKERS,
            "spark.databricks.delta.snapshotPartitions": WORKERS,
            "spark.driver.host": HOST,
            "spark.ui.enabled": "false",
        }
        stated = (word for name, value in settings.items() for word in ("--conf", f"{name}={value}"))
        return [_BIN / "spark-submit", "--master", self.url, "--packages", ",".join(packages), *stated, *arguments]

    @contextmanager
    def connect_server(self):
        (port,) = free_ports(1)
        binding = [f"spark.connect.grpc.binding.{name}" for name in (f"port={port}", f"address={HOST}")]
        main = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
        command = self.submit(*(word for each in binding for word in ("--conf", each)), *main)
        with Server(command, self._folder / "connect.log", lambda: listens(port), env=environment(), cwd=self._folder):
            yield f"sc://{HOST}:{port}"

    def _workers(self):
        return (self.state() or {}).get("aliveworkers", 0)

    def _daemon(self, name, arguments, is_ready):
        command = [_BIN / "spark-class", arguments[0], "--host", HOST, *arguments[1:]]
        return Server(command, self._folder / f"{name}.log", is_ready, env=environment(), cwd=self._folder)


def environment():
    own = {"SPARK_LOCAL_IP": HOST, "PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(_BIN.parent)}
    return {
        **os.environ,
        **own,
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        "SPARK_SCALA_VERSION": "2.13",
    }


@contextmanager
def running_cluster(folder):
    with ExitStack() as stack:
        yield Cluster(folder, stack)
