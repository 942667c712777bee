import pytest

from tests.features.streaming.tap import CONTRACT, Tap


@pytest.fixture
def shop(embedded):
    """Returns a project whose contract has the default mode, replace, and no key."""
    embedded.contract(**CONTRACT)
    return embedded


@pytest.fixture
def tap(shop):
    return Tap(shop)
