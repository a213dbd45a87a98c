"""A script that sends a file's rows, keyed by id: `send.py BOOTSTRAP TOPIC FILE`."""

import csv
import sys
from pathlib import Path

import msgspec
from confluent_kafka import Producer


class Identified(msgspec.Struct):
    id: str


bootstrap, topic, path = sys.argv[1:]
producer = Producer(
    {
        "bootstrap.servers": bootstrap,
        "enable.idempotence": True,
        "linger.ms": 20,
        "queue.buffering.max.messages": 0,
        "delivery.report.only.error": True,
    }
)
produce, encode = producer.produce, msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Identified).decode
with Path(path).open() as file:
    if path.endswith(".csv"):
        for row in csv.DictReader(file):
            produce(topic, encode(row), row["id"])
    else:
        for line in file:
            produce(topic, line, decode(line).id)
producer.flush()
