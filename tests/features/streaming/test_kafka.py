import json
import random
import subprocess
import sys

import pytest

from benchmarks.stream.records import chunk, faults_in, is_good
from tests.playground import REPOSITORY


@pytest.mark.slow
@pytest.mark.spark
def test_a_stream_from_kafka_that_is_killed_publishes_each_good_record_once():
    command = [sys.executable, "-m", "benchmarks.stream", "--kills", "1", "--engine", "embedded"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert (result["published"], result["held_and_repaired"]) == (result["good"], 1)
    assert result["partitions_completed"] > 0


def test_the_benchmark_notices_each_kind_of_fault():
    sent = chunk(0, random.Random(0), poisoned=True)
    good = [record["id"] for record in sent if is_good(record)]
    assert not any(faults_in(good, sent).values())
    assert faults_in([*good[1:], good[-1], 7, 200], sent) == {"lost": 1, "doubled": 1, "bad_published": 2}
