import pytest

from tests.broker.fixtures import unavailable
from tests.broker.jars import Unavailable
from tests.formats.neighbours import Apicurio
from tests.formats.support import SmallServer
from tests.service.conftest import client, new_group  # noqa: F401


@pytest.fixture
def small_registry():
    with SmallServer() as server:
        yield server


@pytest.fixture(scope="session")
def apicurio(tmp_path_factory):
    try:
        registry = Apicurio(tmp_path_factory.mktemp("apicurio"))
    except Unavailable as reason:
        unavailable(reason)
    with registry:
        yield registry
