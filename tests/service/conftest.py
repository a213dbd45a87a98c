from contextlib import ExitStack, closing

import pytest

from tests.service.support import Group

CLIENTS = ["confluent", "kafka-python"]


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def new_group(new_service):
    """Makes a `Group` on the shared broker, with tables of settings. Its workers end with it."""
    with ExitStack() as stack:

        def make(client="confluent", **tables):
            tables["kafka"] = {"client": client} | tables.get("kafka", {})
            return stack.enter_context(closing(Group(new_service(**tables))))

        yield make
