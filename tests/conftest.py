import pytest

from tests.playground import Playground


@pytest.fixture(params=["embedded", pytest.param("spark", marks=pytest.mark.spark)])
def play(request, tmp_path):
    """A new project, once on each engine."""
    return Playground(tmp_path, request.getfixturevalue("wap_spark") if request.param == "spark" else None)


@pytest.fixture
def embedded(tmp_path):
    """A new project, for behaviour that no engine has a part in."""
    return Playground(tmp_path)


@pytest.fixture
def spark(tmp_path, wap_spark):
    return Playground(tmp_path, wap_spark)


def pytest_itemcollected(item):
    if "wap_spark" in item.fixturenames:
        item.add_marker(pytest.mark.spark)
