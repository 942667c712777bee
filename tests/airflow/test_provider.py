from pathlib import Path

import pytest

from tests.airflow.deployment import with_airflow


@pytest.mark.slow
def test_discovery_connections_and_wrong_arguments(tmp_path):
    checks = Path(__file__).with_name("provider_checks.py")

    with_airflow(tmp_path).call("pytest", "-q", "--noconftest", "--basetemp", tmp_path / "checks", checks)
