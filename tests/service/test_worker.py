"""The worker's normal life, on Apache Kafka."""

import json
import socket
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer

from consumers.admin.status import read_status
from stream_nb import OnlineNaiveBayes
from tests.service.support import events, headers, records


def test_a_restarted_worker_predicts_what_one_pass_of_the_library_does(new_group, client):
    group, sent = new_group(client), list(events(600))
    for part in (sent[:250], sent[250:]):
        group.send(part)
        group.drain()

    model, predictions = OnlineNaiveBayes(), group.predictions()
    for offset, (event, published) in enumerate(zip(sent, predictions, strict=True)):
        x = {name: event[name] for name in ("x", "y", "tag")}
        assert published == {
            "id": event["id"],
            "prediction": model.predict_one(x),
            "probabilities": pytest.approx(model.predict_proba_one(x), abs=1e-12),
            "label": event["label"],
            "model": "default",
            "learned": offset,
            "partition": 0,
            "offset": offset,
        }
        model.learn_one(x, event["label"])
    group.assert_learned(sent)


def test_a_prediction_keeps_its_key_partition_and_trace_headers(new_group, client):
    group = new_group(client, partitions=3)
    traced = [("traceparent", b"00-ab-01"), ("authorization", b"secret"), ("X-B3-TraceId", b"7")]
    group.send(events(2), partition=2, headers=traced)
    group.topics.send(group.input, [{"value": b'{"x": 1}', "partition": 2}])
    group.drain()
    published = [(r.partition(), r.key(), headers(r)) for r in group.topics.read(group.output)]
    kept = {"traceparent": "00-ab-01", "X-B3-TraceId": "7"}
    assert published == [(2, b"e0", kept), (2, b"e1", kept), (2, None, {})]


def test_compressed_and_transactional_input_is_read_to_its_end(new_group, client):
    group = new_group(client)
    for at, codec in enumerate(["gzip", "snappy", "lz4", "zstd", "none"]):
        options = {"compression.type": codec, "transactional.id": group.group, "linger.ms": 100}
        producer = Producer(group.topics.client | options)
        producer.init_transactions()
        producer.begin_transaction()
        for record in records(events(50, 50 * at)):
            producer.produce(group.input, **record)
        producer.flush()
        producer.abort_transaction() if codec == "none" else producer.commit_transaction()
    group.drain()  # It ends only once the group's offset has passed the last marker.
    assert [each["id"] for each in group.predictions()] == [f"e{n}" for n in range(200)]


def test_workers_share_one_model_through_rebalances(new_group, client):
    group = new_group(client, partitions=2)
    rare = [event | {"label": "rare", "x": event["x"] + 50} for event in events(20, 500)]
    group.send(events(100), partition=0)
    group.send(rare, partition=1)
    with group.worker() as first:
        first.until(group.caught_up)
        with group.worker(kafka={"client": "confluent"}) as second:
            owned = [running.worker.monitor for running in (first, second)]
            second.until(lambda: [len(monitor.owned) for monitor in owned] == [1, 1])
            group.send(events(50, 100), partition=0)
            group.send(events(50, 150), partition=1)
            first.until(lambda: first.total("learned") == second.total("learned") == 220)
            for partition in (0, 1):
                group.send([{"id": f"ask{partition}", "x": 50}], partition=partition)
            second.until(group.caught_up)
            status = read_status(group.settings())
        group.send(events(50, 200))
        first.until(group.caught_up)

    predictions = {each["id"]: each for each in group.predictions()}
    assert len(predictions) == len(group.predictions()) == 272
    for asked in (predictions["ask0"], predictions["ask1"]):
        assert (asked["prediction"], asked["learned"]) == ("rare", 220)
    group.assert_learned([*events(250), *rare])
    assert status.workers == 2
    assert [(p.lag, p.learned, p.waiting) for p in status.partitions] == [(0, 150, 1), (0, 70, 1)]
    assert all(partition.owner for partition in status.partitions)


def test_latest_skips_history_but_no_part_of_an_added_partition(new_group, client):
    group = new_group(client, kafka={"start": "latest"})
    group.send(events(10))
    group.drain()
    group.send(events(10, 10))
    with group.worker() as running:
        running.until(group.caught_up)
        group.grow(group.input, 2)
        group.send(events(10, 20), partition=1)
        running.until(group.caught_up)
    group.assert_learned(events(20, 10))


def test_a_new_group_can_start_at_a_time(new_group):
    now = int(time.time())
    group = new_group(kafka={"start": datetime.fromtimestamp(now - 50, UTC).isoformat()})
    group.send(events(10), timestamp=(now - 100) * 1000)
    group.send(events(10, 10), timestamp=now * 1000)
    group.drain()
    group.assert_learned(events(10, 10))


def test_a_pause_gathers_a_trickle_into_few_commits(new_group):
    group = new_group(worker={"commit_pause": "1s"})
    producer = Producer(group.topics.client | {"linger.ms": 0})
    with group.worker() as running:
        running.until(lambda: running.worker.monitor.owned)
        started = time.monotonic()
        for record in records(events(50)):
            producer.produce(group.input, **record)
            producer.flush()
            time.sleep(0.02)
        running.until(group.caught_up)
        seconds = time.monotonic() - started
    # Besides, there is a checkpoint at either end, and one for any restore.
    assert len(group.topics.read(group.state)) <= 6 + seconds
    assert len(group.predictions()) == 50


def test_a_hint_is_logged_once(new_group, caplog):
    group = new_group()
    stamped = [event | {"stamp": 1_700_000_000 + n} for n, event in enumerate(events(4000))]
    with group.worker() as running:
        for part in (stamped[:2000], stamped[2000:]):
            group.send(part)
            running.until(group.caught_up)
    [hint] = [record.message for record in caplog.records if "'stamp'" in record.message]
    assert "ignore" in hint


def test_the_process_waits_for_a_broker_and_stops_on_sigterm(new_service):
    with closing(socket.socket()) as unserved:
        unserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unserved.getsockname()[1]}"
        waiting = new_service().start(kafka={"bootstrap_servers": address})

        service = new_service()
        service.topics.send(service.input, records(events(100)))
        working = service.start(log={"format": "json"})
        working.wait_for(lambda: service.committed() == 100)
        assert working.stop() == 0
        assert json.loads(working.output().splitlines()[-1])["message"] == "Stopped"
        status = json.loads(service.run("status", "--json").stdout)
        assert (status["workers"], status["models"][0]["learned"]) == (0, 100)

        waiting.wait_for(lambda: "Waiting for Kafka" in waiting.output())
        assert address in waiting.output()
        assert waiting.get("/healthz") is not None
        assert waiting.get("/readyz") is None
        assert waiting.stop() == 0
