import pytest

from tests.formats.support import SmallServer


@pytest.fixture
def small_registry():
    with SmallServer() as server:
        yield server
