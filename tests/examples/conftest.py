import shutil

import pytest

from tests.examples.checkout import Checkout
from tests.playground import REPOSITORY


@pytest.fixture(scope="session")
def landed(tmp_path_factory):
    """The repository's project with its sample data, made once."""
    root = tmp_path_factory.mktemp("landed")
    for folder in ("conf", "signal_tables", "expectations", "examples", "dags"):
        shutil.copytree(REPOSITORY / folder, root / folder, ignore=shutil.ignore_patterns("data", "__pycache__"))
    Checkout(root).call("python", "examples/sample_data.py")
    return root


@pytest.fixture
def checkout(landed, tmp_path):
    return Checkout(shutil.copytree(landed, tmp_path / "project"))
