from contextlib import closing

import pytest

from consumers.kafka import KafkaSettings, connect


@pytest.fixture(params=["confluent", "kafka-python"])
def client(request):
    return request.param


@pytest.fixture
def cluster(topics, client):
    settings = KafkaSettings(bootstrap_servers=topics.bootstrap, group="onlooker", client=client)
    with closing(connect(settings)) as connected:
        yield connected
