"""A transactional consumer loop: `loop.py CLIENT MODEL BOOTSTRAP GROUP INPUT OUTPUT`.

As the worker does, it commits every 100 ms under load, and at once when the input runs dry.
A MODEL such as gaussian@URL reads Avro, with that Schema Registry. Each `tenant` has its own.
"""

import gc
import sys
import time
from collections import defaultdict

import msgspec

COMMIT_SECONDS = 0.1


def transform(name):
    """The function from an input value to an output value, and the batch size that suits it."""
    if name == "copy":
        return None, 5000
    from river import naive_bayes, tree

    name, _, registry = name.partition("@")
    models = defaultdict(tree.HoeffdingTreeClassifier if name == "tree" else naive_bayes.GaussianNB)
    decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
    if registry:
        from confluent_kafka.schema_registry import SchemaRegistryClient
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        decode = AvroDeserializer(SchemaRegistryClient({"url": registry}))

    def predict_then_learn(value):
        x = decode(value)
        identity, label = x.pop("id"), x.pop("label")
        model = models[x.pop("tenant", None)]
        probabilities = model.predict_proba_one(x)
        model.learn_one(x, label)
        best = max(probabilities, key=probabilities.get, default=None)
        return encode(
            {"id": identity, "prediction": best, "probabilities": probabilities, "label": label}
        )

    return predict_then_learn, 2000


def confluent(change, batch, bootstrap, group, source, sink):
    from confluent_kafka import Consumer, Producer

    common = {"bootstrap.servers": bootstrap, "retry.backoff.ms": 5, "socket.nagle.disable": True}
    consumer = Consumer(
        common
        | {
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
        }
    )
    producer = Producer(
        common
        | {
            "transactional.id": group,
            "linger.ms": 20,
            "queue.buffering.max.messages": 1_000_000,
            "delivery.report.only.error": True,
        }
    )
    producer.init_transactions()
    producer.list_topics(sink)
    consumer.subscribe([source])
    produce = producer.produce
    while True:
        if (first := consumer.poll(0.5)) is None or first.error():
            continue
        producer.begin_transaction()
        deadline = time.monotonic() + COMMIT_SECONDS
        messages = [first, *consumer.consume(batch, 0)]
        while messages:
            if change:
                for message in messages:
                    produce(sink, change(message.value()), message.key())
            else:
                for message in messages:
                    produce(sink, message.value(), message.key())
            more = len(messages) >= batch and time.monotonic() < deadline
            messages = consumer.consume(batch, 0) if more else []
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()


def kafka_python(change, batch, bootstrap, group, source, sink):
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    common = {"bootstrap_servers": bootstrap, "retry_backoff_ms": 5, "metrics_enabled": False}
    consumer = KafkaConsumer(
        source,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=batch,
        **common,
    )
    producer = KafkaProducer(transactional_id=group, linger_ms=20, batch_size=1 << 19, **common)
    producer.init_transactions()
    while True:
        if not (polled := consumer.poll(1000)):
            continue
        producer.begin_transaction()
        deadline = time.monotonic() + COMMIT_SECONDS
        positions = {}
        while polled:
            for partition, records in polled.items():
                for record in records:
                    producer.send(
                        sink, change(record.value) if change else record.value, record.key
                    )
                positions[partition] = OffsetAndMetadata(records[-1].offset + 1, "", -1)
            polled = consumer.poll(0) if time.monotonic() < deadline else {}
        producer.send_offsets_to_transaction(positions, consumer.group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    client, model, *where = sys.argv[1:]
    steps = transform(model)
    gc.freeze()
    gc.set_threshold(100_000)
    {"confluent": confluent, "kafka-python": kafka_python}[client](*steps, *where)
