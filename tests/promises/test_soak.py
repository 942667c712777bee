import json
import subprocess
import sys

import pytest

from benchmarks.soak.checks import faults_in
from benchmarks.soak.jobs import DAYS, Job
from tests.playground import REPOSITORY


@pytest.mark.slow
@pytest.mark.parametrize(("on", "committer"), [("disk", "link"), ("cloud", "link"), ("disk", "iceberg")])
def test_a_short_soak_ends_with_no_fault(on, committer):
    command = [sys.executable, "-m", "benchmarks.soak", "--on", on, "--committer", committer, "--kills", "10"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["jobs"] >= 4


def test_the_soak_notices_each_kind_of_fault():
    jobs = [job for number in range(60) if (job := Job.of(0, number)).tables == ("appended",)]
    good, bad = (next(job for job in jobs if bool(job.bad_day) == is_bad) for is_bad in (False, True))
    rows = good.rows("appended").to_pylist()
    seen = {"none": rows, "lost": [], "doubled": rows * 2, "unaudited": rows + bad.rows("appended").to_pylist()}
    for kind, found in seen.items():
        assert {fault.partition(":")[0] for fault in faults_in("appended", found, [good], DAYS)} == {kind} - {"none"}
