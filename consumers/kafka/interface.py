"""What the service needs from a Kafka client.

Every call is bounded in time. It raises `Interrupted` where trying again may help, and
`UserError` where it cannot: a wrong password, a missing permission, a bad option.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import UserError

EARLIEST = -2
LATEST = -1

REQUEST_SECONDS = 5.0
"""How long a question to the cluster may take."""

FENCING_VERSION = 3
"""The first version of the TxnOffsetCommit request that carries the group's generation."""

UNSENT_BYTES = 32 << 20
"""A writer that holds more than this waits for the broker before it takes more."""

Headers = list[tuple[str, bytes | None]]


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Position(NamedTuple):
    """A group's next offset in a partition, and the note committed with it."""

    offset: int
    metadata: str = ""


class Records(NamedTuple):
    """Consecutive records of one partition, by column. Times are in milliseconds."""

    partition: Partition
    offsets: NDArray[np.int64]
    times: NDArray[np.int64]
    keys: list[bytes | None]
    values: list[bytes | None]
    headers: list[Headers | None]

    def part(self, start: int, stop: int | None = None) -> Records:
        """The records at these places."""
        columns: Any = self[1:]
        return Records(self.partition, *(column[start:stop] for column in columns))


class Claim(NamedTuple):
    """What a member owns in one generation of its group."""

    tenures: Mapping[int, int]
    """For each owned partition, a number that changes whenever its ownership was broken."""
    token: object
    """Lets the broker refuse a transaction once the generation is over."""


class Topic(NamedTuple):
    """A topic as the brokers describe it.

    `id` changes when a topic is made anew. It is empty before Kafka 2.8.
    """

    id: str
    replicas: int


class Interrupted(Exception):
    """The cluster is out of reach or refused for now. An open transaction's fate is unknown."""


class ConfigRefused(UserError):
    """The cluster won't have a topic so configured."""


class TooLarge(Interrupted):
    """A broker refused a record for its size."""


class OutOfRange(Interrupted):
    """A reader's offset is no longer, or not yet, in its partition."""


class Reader(Protocol):
    """Reads committed records from fixed partitions, outside any group."""

    def poll(self, limit: int, timeout: float) -> list[Records]:
        """Return up to `limit` records as soon as there is one, or none after `timeout` seconds."""

    def positions(self) -> dict[Partition, int]:
        """The next offsets. They pass transaction markers and the gaps that compaction leaves."""

    def pause(self, partitions: Collection[Partition]) -> None: ...

    def resume(self, partitions: Collection[Partition]) -> None: ...

    def close(self) -> None: ...


class Member(Protocol):
    """A seat in the group, which shares out one topic cooperatively. It reads no records."""

    def poll(self) -> None:
        """Take part in rebalances. Call it between transactions, or lose the seat in a minute."""

    def claim(self) -> Claim | None:
        """What is owned now, or None while the broker could not fence this member."""

    def close(self) -> None:
        """Leave the group."""


class Writer(Protocol):
    """Writes each record once and in order. After any error, close it and make another."""

    def send(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None],
        headers: Sequence[Headers | None] | None = None,
        partition: int | None = None,
        times: Sequence[int] | None = None,
    ) -> None:
        """Queue records, for `partition` or else by the murmur2 hash of the key, as Java does.

        They are stamped with `times`, in milliseconds and above zero, or else with the present.
        """

    def append(self, partition: Partition, key: bytes, value: bytes | None) -> Callable[[], int]:
        """Queue one record of a transaction. After a flush, the result gives its offset."""

    def flush(self) -> None:
        """Wait for every queued record. A lost one raises here, or else fails the commit."""

    def begin(self) -> None: ...

    def send_offsets(self, positions: Mapping[Partition, Position], claim: Claim) -> None:
        """Add the group's offsets to the transaction. Raises if the claim is out of date."""

    def commit(self) -> None:
        """Return only if the transaction has committed with every record."""

    def close(self) -> None:
        """Abort an open transaction, if the broker can be reached. Never raises."""


class Cluster(Protocol):
    """Topics and the group's offsets, and the maker of readers, members and writers."""

    def partitions(self, topic: str) -> int:
        """How many partitions the topic has: 0 if it doesn't exist."""

    def describe_topic(self, topic: str) -> Topic:
        """Of a topic that exists."""

    def fences(self) -> bool:
        """Whether brokers refuse the offsets of a group's former member, as they do from 2.5."""

    def create_topic(
        self, topic: str, partitions: int = -1, replicas: int = -1, config: Mapping[str, str] = {}
    ) -> None:
        """Create the topic unless it exists. -1 takes the broker's default."""

    def grow_topic(self, topic: str, partitions: int) -> None:
        """Add partitions, unless there are this many."""

    def topic_config(self, topic: str) -> dict[str, str]:
        """The topic's configuration: empty if the broker won't tell."""

    def offsets(
        self, partitions: Collection[Partition], at: int, committed: bool = False
    ) -> dict[Partition, int]:
        """Offsets at EARLIEST, LATEST or a time in milliseconds (-1 if no record is that late).

        LATEST is the high watermark, or with `committed` the start of any open transaction.
        """

    def group_positions(
        self, partitions: Collection[Partition], stable: bool
    ) -> dict[Partition, Position]:
        """The group's offsets, where it has any. `stable` waits for open transactions."""

    def group_members(self) -> dict[str, list[Partition]]:
        """Each member's name and partitions.

        Ask only once `group_positions` has answered: librdkafka may abort the process if the
        group has no coordinator.
        """

    def reader(self, offsets: Mapping[Partition, int], wait_ms: int = 100) -> Reader:
        """Read from these offsets. The broker holds an empty fetch for `wait_ms`."""

    def member(self, topic: str) -> Member: ...

    def writer(
        self, transactional_id: str | None = None, limits: Collection[int] = (1 << 20,)
    ) -> Writer:
        """A writer to topics with these size limits. It ends what its id had left open."""

    def close(self) -> None: ...
