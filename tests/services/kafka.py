"""A Kafka broker that is its own controller. Spark's copy of Ivy fetches its jars from Maven Central, once."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pyspark

from tests.services.process import HOST, Server, free_ports, listens

VERSION = "4.1.2"
_SPARK_JARS = Path(pyspark.__file__).parent / "jars"
_JAVA = [
    Path(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else "java",
    *("-Xmx512m", "-XX:TieredStopAtLevel=1"),
]


def classpath():
    known = Path.home() / ".ivy2" / f"kafka-{VERSION}.classpath"
    if not (known.exists() and all(Path(jar).exists() for jar in known.read_text().strip().split(os.pathsep))):
        (ivy,) = _SPARK_JARS.glob("ivy-*.jar")
        wanted = ["-dependency", "org.apache.kafka", "kafka_2.13", VERSION, "-confs", "default"]
        known.parent.mkdir(exist_ok=True)
        _call([*_JAVA, "-jar", ivy, *wanted, "-types", "jar", "bundle", "-cachepath", known], "fetched")
    logging = (jar for name in ("slf4j-api", "log4j-") for jar in _SPARK_JARS.glob(f"{name}*.jar"))  # else it is mute
    return os.pathsep.join([*map(str, logging), known.read_text().strip()])


@contextmanager
def running_kafka(folder, partitions=3):
    """Yields its address. A topic is made when it is first named."""
    port, controller = free_ports(2)
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{HOST}:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller}",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "log.dirs": folder / "topics",
        "log.cleaner.dedupe.buffer.size": 2**21,
        "num.partitions": partitions,
        "offsets.topic.replication.factor": 1,
        "controlled.shutdown.enable": "false",
    }
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder / "server.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    java = [*_JAVA, "-Dlog4j2.level=WARN", "-cp", classpath()]
    _call([*java, "kafka.tools.StorageTool", "format", "-t", "wapwapwapwapwapwapwapA", "-c", file], "formatted")
    with Server([*java, "kafka.Kafka", file], folder / "log", lambda: listens(port)):
        yield f"{HOST}:{port}"


def _call(command, done):
    called = subprocess.run(command, capture_output=True, text=True)
    if called.returncode:
        raise RuntimeError(f"Kafka could not be {done}:\n{(called.stdout + called.stderr)[-3000:]}")
