"""Send dead letters back to where they came from, each at most once.

A ledger topic notes each one in the transaction that sends it.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import msgspec

from consumers.admin.records import Record, read
from consumers.history import Bound, locate
from consumers.kafka import LATEST, Cluster, Partition, Writer
from consumers.topics import FRAMING_BYTES, ensure_topic, size_limit
from consumers.worker.outputs import size_of
from stream_nb.report.text_tables import Tabular, TextTable
from stream_nb.settings.service import Settings

SEND, SENT_BEFORE, REJECTED_AGAIN = "send", "sent_before", "rejected_again"
REFUSALS = {
    "truncated": "refused: it was cut to fit",
    "too_large": "refused: too large for its topic",
    "foreign": "refused: not from this service's input or labels",
}
ACTIONS = {
    SEND: "send",
    SENT_BEFORE: "leave: sent before",
    REJECTED_AGAIN: "leave: sent before and rejected again; --again sends it",
    **REFUSALS,
}


class Kind(NamedTuple):
    """Dead letters that are alike in where they came from, why, and what is done with them."""

    topic: str
    reason: str
    action: str


@dataclass(repr=False)
class Summary(Tabular):
    """What was done with the chosen dead letters, or would be."""

    done: bool
    counts: Counter[Kind] = field(default_factory=Counter)

    def total(self, *actions: str) -> int:
        return sum(count for kind, count in self.counts.items() if kind.action in actions)

    def to_dict(self) -> dict[str, object]:
        letters = [kind._asdict() | {"count": n} for kind, n in sorted(self.counts.items())]
        return {"sent": self.total(SEND) * self.done, "dead_letters": letters}

    def tables(self) -> Iterator[TextTable]:
        rows = [
            (*kind[:2], ACTIONS[kind.action], f"{n:,}") for kind, n in sorted(self.counts.items())
        ]
        count = self.total(SEND)
        note = (
            f"Sent {count:,}." if self.done else f"Nothing was sent. To send {count:,}, add --yes."
        )
        note = note if count else "There is nothing to send."
        yield TextTable("Dead letters", ("from", "reason", "action", "count"), rows, note, 3)


class LedgerEntry(msgspec.Struct):
    """The ledger's note of a resent record: its digest, and an offset that it came at or after."""

    digest: str
    after: int


class Resender:
    """Sends a service's dead letters back. Without `really`, it only tells what it would do."""

    def __init__(self, cluster: Cluster, settings: Settings, *, really: bool, again: bool) -> None:
        self._cluster, self._settings, self._really, self._again = cluster, settings, really, again
        self._ledger = f"{settings.topics.dead_letters}-resent"
        self._sent: set[bytes | None] = set()
        self._afters: dict[str, int] = {}
        topics = filter(None, (settings.topics.input, settings.topics.labels))
        self._limits = {t: size_limit(cluster, t) for t in topics if cluster.partitions(t)}
        self._partitions = cache(cluster.partitions)

    def run(self, reasons: Collection[str], start: Bound | None, stop: Bound | None) -> Summary:
        """Take the dead letters that there are now, with these reasons or else with any."""
        cluster, settings, summary = self._cluster, self._settings, Summary(self._really)
        span = [locate(cluster, settings.topics.dead_letters, at) for at in (start or 0, stop)]
        with ExitStack() as stack:
            writer = None
            if self._really and self._limits:
                ensure_topic(
                    cluster, settings.topics, self._ledger, 1, {"cleanup.policy": "compact"}
                )
                # Its one id ends any other run, so the ledger can't change once it has been read.
                writer = cluster.writer(f"{settings.kafka.group}-resend", self._limits.values())
                stack.callback(writer.close)
            self._read_ledger()
            for records in stack.enter_context(closing(read(cluster, *span))):
                chosen = [r for r in records if not reasons or r.header("reason") in reasons]
                kinds = list(map(self._kind, chosen))
                due = [r for r, kind in zip(chosen, kinds, strict=True) if kind.action == SEND]
                if writer and due:
                    self._send(writer, due)
                summary.counts.update(kinds)
        return summary

    def _read_ledger(self) -> None:
        cluster = self._cluster
        if cluster.partitions(self._ledger):
            starts = locate(cluster, self._ledger, 0)
            for records in read(cluster, starts, cluster.offsets(starts, LATEST)):
                for record in records:
                    entry = msgspec.json.decode(record.value or b"", type=LedgerEntry)
                    self._sent.add(record.key)
                    self._afters.setdefault(entry.digest, entry.after)

    def _kind(self, letter: Record) -> Kind:
        topic, offset = letter.header("topic") or "", letter.number("offset")
        after = self._afters.get(_digest(letter))
        size = len(letter.value or b"") + len(letter.key or b"") + size_of(letter.their_headers)
        if _ledger_key(letter) in self._sent:
            action = SENT_BEFORE
        elif topic not in self._limits or offset is None:
            action = "foreign"
        elif letter.header("truncated") is not None:
            action = "truncated"
        elif size > self._limits[topic] - FRAMING_BYTES:
            action = "too_large"
        elif after is not None and not 0 <= offset < after and not self._again:
            action = REJECTED_AGAIN
        else:
            action = SEND
        return Kind(topic, letter.header("reason") or "", action)

    def _send(self, writer: Writer, letters: Sequence[Record]) -> None:
        by_origin: dict[Partition, list[Record]] = defaultdict(list)
        for letter in letters:
            topic = letter.header("topic") or ""
            number = (letter.number("partition") or 0) % self._partitions(topic)
            by_origin[Partition(topic, number)].append(letter)
        ends = self._cluster.offsets(by_origin, LATEST)
        writer.begin()
        for origin, own in by_origin.items():
            values, keys, headers = zip(
                *((r.value, r.key, r.their_headers) for r in own), strict=True
            )
            writer.send(origin.topic, values, keys, headers, origin.number)
            entries = [
                msgspec.json.encode(LedgerEntry(_digest(each), ends[origin])) for each in own
            ]
            writer.send(self._ledger, entries, list(map(_ledger_key, own)))
        writer.commit()


def _ledger_key(letter: Record) -> bytes:
    """A dead letter's place, and its time in case the topic was made anew."""
    return b"%d %d %d" % (letter.partition, letter.offset, letter.time)


def _digest(letter: Record) -> str:
    """The same for a dead letter and for the one that it becomes if it is rejected again."""
    parts = letter.header("topic"), letter.header("partition"), letter.value
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:32]
