import json
import subprocess
import sys

import pytest

from tests.playground import REPOSITORY


@pytest.mark.slow
def test_a_disk_that_fills_at_any_point_of_a_run_loses_nothing(tmp_path):
    script = 'mount -t tmpfs -o size=8m tmpfs "$1" && exec "$2" -m tests.promises.full_disk "$1"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", tmp_path, sys.executable]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout).keys() == {"0", "3"}
