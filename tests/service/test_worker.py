"""The worker's normal life, on Apache Kafka."""

from tests.service.support import events


def test_smoke(new_group, client):
    group = new_group(client, partitions=2)
    group.send(events(500))
    group.drain()
    group.send(events(500, 500))
    assert group.drain().worker.monitor
    assert len(group.predictions()) == 1000
