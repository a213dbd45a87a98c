"""A pytest plugin: real Apache Kafka, and services that run on it."""

import os
import shutil
from contextlib import ExitStack

import pytest

from tests.broker.cluster import Cluster
from tests.broker.jars import Unavailable
from tests.broker.service import Service
from tests.broker.topics import Topics


def unavailable(reason):
    """Skip a test whose outside program is absent. With REQUIRE_ALL_TESTS=1, fail it."""
    if os.environ.get("REQUIRE_ALL_TESTS") == "1":
        pytest.fail(f"{reason} (REQUIRE_ALL_TESTS=1 allows no skip)", pytrace=False)
    pytest.skip(str(reason))


def started(stack, tmp_path_factory, **options):
    folder = tmp_path_factory.mktemp("kafka")
    try:
        cluster = Cluster(folder, **options)
    except Unavailable as reason:
        unavailable(reason)
    for node in cluster.nodes:
        stack.callback(shutil.rmtree, folder / f"data-{node}")
    return stack.enter_context(cluster)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One broker that tests share (one for each xdist process). Don't stop it."""
    with ExitStack() as stack:
        yield started(stack, tmp_path_factory)


@pytest.fixture
def new_cluster(tmp_path_factory):
    """Starts a cluster of the test's own. Takes `Cluster`'s options."""
    with ExitStack() as stack:
        yield lambda **options: started(stack, tmp_path_factory, **options)


@pytest.fixture(scope="session")
def topics(broker):
    return Topics(broker.bootstrap)


@pytest.fixture
def new_service(topics, tmp_path):
    """Makes a `Service` on the shared broker. Its workers end with the test."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Service(topics, tmp_path, **options))
