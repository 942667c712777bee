"""A Kafka broker that is its own controller."""

from contextlib import contextmanager

from tests.services.java import JAVA, call, classpath
from tests.services.process import HOST, Server, free_ports, listens

VERSION = "4.1.2"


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
    java = [
        *JAVA,
        "-Dlog4j2.level=WARN",
        "-cp",
        classpath(f"kafka-{VERSION}", [f"org.apache.kafka:kafka_2.13:{VERSION}"]),
    ]
    call([*java, "kafka.tools.StorageTool", "format", "-t", "wapwapwapwapwapwapwapA", "-c", file])
    with Server([*java, "kafka.Kafka", file], folder / "log", lambda: listens(port)):
        yield f"{HOST}:{port}"
