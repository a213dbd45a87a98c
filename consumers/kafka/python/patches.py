"""Mends two faults in kafka-python 3.0 that its public interface can't guard against."""

from collections.abc import Callable
from typing import Any

from kafka.consumer.fetcher import Fetcher
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

Receive = Callable[[Any], tuple[bytes, Exception | None]]


def _contains_abort_marker(_: object, batch: Any) -> bool:
    """As kafka-python's own, but it survives the empty control batches that compaction leaves."""
    marker = next(iter(batch), None) if batch.is_control_batch else None
    return marker is not None and bool(marker.abort)


def _keeping_last_words(receive: Receive) -> Receive:
    """Or a reply is dropped if the broker then hangs up, as it does after a wrong password."""

    def patched(transport: Any) -> tuple[bytes, Exception | None]:
        data, error = receive(transport)
        return data, None if data else error  # The next read finds the socket closed again.

    return patched


Fetcher.PartitionRecords._contains_abort_marker = _contains_abort_marker
for _kind in (KafkaTCPTransport, KafkaSSLTransport):
    _kind._sock_recv = _keeping_last_words(_kind._sock_recv)
