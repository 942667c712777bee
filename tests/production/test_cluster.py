"""wap from a driver whose executors are other processes, and from a client that has no JVM."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.playground import D1, D2
from tests.services.policy import object_lock, running_policy
from tests.services.s3 import KEY, SECRET
from tests.services.spark import WORKERS, environment, running_cluster
from wap.adapters.spark.versions import PYSPARK

pytestmark = [pytest.mark.spark, pytest.mark.slow]
JOB = Path(__file__).with_name("job.py")
FOUND = {"held": [0], "zone": "Asia/Tokyo"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def cluster(folder):
    with running_cluster(folder) as cluster:
        yield cluster


def run_job(play, command, expected, **variables):
    play.contract(key=["id"], rules={"positive": "amount > 0"})
    env = {name: value for name, value in environment().items() if not name.startswith("AWS_") or "METADATA" in name}
    done = subprocess.run(
        [*command, JOB, play.root], capture_output=True, text=True, cwd=play.root, env=env | variables
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert json.loads(done.stdout.splitlines()[-1]) == expected
    return done.stdout + done.stderr


def test_spark_submit_on_two_workers_with_s3_and_postgresql(cloud, cluster, folder):
    with running_policy(cloud.s3) as policy:
        if PYSPARK >= (4, 1):  # an earlier Hadoop cannot be told to send a checksum
            policy.rule = object_lock
        storage = {"endpoint": policy.endpoint, "access_key_id": KEY, "secret_access_key": "${LAKE_SECRET}"}
        cloud.settings(engine="spark", storage=storage)

        output = run_job(cloud, cluster.submit(s3=True), FOUND, LAKE_SECRET=SECRET)

    assert (cloud.ids(), policy.refused) == ({D1: [2, 4], D2: [1, 3, 5]}, [])
    assert KEY not in output and SECRET not in output
    logs = [log.read_text() for log in folder.glob("worker*/*/*/stderr")]
    assert [("Finished task" in log, SECRET in log) for log in logs] == [(True, False)] * WORKERS


@pytest.mark.matrix
def test_spark_connect(embedded, cluster, folder):
    embedded.file("conf/wap.yml", "engine: spark")
    embedded.file("signal_tables/clustered.yml", "table: clustered\npartition_by: [day]\nmode: append\n")
    with cluster.connect_server() as remote:
        without_java = {"SPARK_REMOTE": remote, "JAVA_HOME": str(folder / "no-java")}
        run_job(embedded, [sys.executable], {**FOUND, "clustered": [0, 1]}, **without_java)
    assert embedded.ids() == {D2: [1, 3]}
