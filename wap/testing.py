"""pytest fixtures for testing a job against its contract. Installing wap makes them available."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from wap.api import Project


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("wap_project", "the wap project's folder; by default the nearest one above each test file")


@pytest.fixture(scope="session")
def wap_spark() -> Iterator["SparkSession"]:
    """Yields a local Spark session with Delta, which all tests share."""
    from wap.adapters.spark.session import start_session

    session = start_session(local=True)
    yield session
    session.stop()


@pytest.fixture
def wap_project(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> "Project":
    """Returns your project with an empty warehouse and ledger, so that the test cannot reach real tables."""
    from wap.api import Project
    from wap.core.contract.project import Layout

    stated = request.config.getini("wap_project")
    start: Path = request.config.rootpath / stated if stated else request.path.parent
    return Project(Layout.find(start, upwards=not stated, sandbox=tmp_path_factory.mktemp("wap")))
