"""A consumer outside any group."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from kafka import TopicPartition

from consumers.kafka.interface import Partition, Records
from consumers.kafka.python.session import Session


class PythonReader:
    def __init__(self, session: Session, offsets: Mapping[Partition, int], wait_ms: int) -> None:
        self._trying = session.trying
        self._positions = dict(offsets)
        tuning = {"fetch_max_wait_ms": wait_ms, "fetch_max_bytes": 16 << 20}
        self._consumer = session.consumer(tuning, {"auto_offset_reset": "none"})
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def poll(self, limit: int, timeout: float) -> list[Records]:
        with self._trying("read"):
            polled = self._consumer.poll(timeout * 1000, limit)
        return [_columns(Partition(*partition), run) for partition, run in polled.items()]

    def positions(self) -> dict[Partition, int]:
        with self._trying("read"):
            for partition in self._positions:
                offset = self._consumer.position(TopicPartition(*partition), timeout_ms=0)
                if offset is not None:
                    self._positions[partition] = offset
        return dict(self._positions)

    def pause(self, partitions: Collection[Partition]) -> None:
        self._consumer.pause(*(TopicPartition(*partition) for partition in partitions))

    def resume(self, partitions: Collection[Partition]) -> None:
        self._consumer.resume(*(TopicPartition(*partition) for partition in partitions))

    def close(self) -> None:
        self._consumer.close()


def _columns(partition: Partition, run: list[Any]) -> Records:
    return Records(
        partition,
        np.array([record.offset for record in run], np.int64),
        np.array([record.timestamp for record in run], np.int64),
        [record.key for record in run],
        [record.value for record in run],
        [record.headers or None for record in run],
    )
