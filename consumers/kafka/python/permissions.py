"""What the cluster would let this user do. Only kafka-python can ask all of that harmlessly."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from kafka import errors

from consumers.kafka.interface import REQUEST_SECONDS
from consumers.kafka.python.cluster import PythonCluster
from consumers.kafka.watchdog import within


class Permissions(PythonCluster):
    """Asks the cluster what this user may do.

    Operations are named as in "READ". None means that the cluster does not tell them.
    """

    def on_topic(self, topic: str) -> list[str] | None:
        with self._trying(f"look up the topic {topic}"):
            operations: list[str] | None = self._describe(topic).get("authorized_operations")
        return operations

    def on_group(self) -> list[str] | None:
        """Raises if the user may not even describe it. Of a new group, no more is told."""
        group = self._session.settings.group
        with self._trying(f"describe the group {group}"):
            found = _of_coordinator(self._admin.describe_groups, group)
        operations: list[str] | None = found.get("authorized_operations")
        return operations or None

    def try_transactional_id(self, name: str) -> None:
        """Raise if the user may not even describe it, which the right to write implies."""
        harmless = errors.TransactionalIdNotFoundError, errors.IncompatibleBrokerVersion
        with self._trying(f"use transactional ids such as {name}", *harmless):
            _of_coordinator(self._admin.describe_transactions, name)

    def try_creating(
        self, topic: str, partitions: int, replicas: int, config: Mapping[str, str]
    ) -> None:
        """Raise what creating the topic would."""
        new = {"num_partitions": partitions, "replication_factor": replicas, "configs": config}
        with self._trying(f"create the topic {topic}"):
            within(
                REQUEST_SECONDS, lambda: self._admin.create_topics({topic: new}, validate_only=True)
            )


def _of_coordinator(describe: Callable[[list[str]], Any], name: str) -> Any:
    """A new cluster elects its coordinators only when it is first asked for one."""
    deadline = time.monotonic() + 2 * REQUEST_SECONDS
    while time.monotonic() < deadline:
        with suppress(
            errors.CoordinatorNotAvailableError,
            errors.CoordinatorLoadInProgressError,
            errors.NotCoordinatorError,
        ):
            found = within(REQUEST_SECONDS, describe, [name])[name]
            if not (isinstance(found, dict) and "Coordinator" in (found["error"] or "")):
                return found
        time.sleep(0.1)
    raise TimeoutError("it has no coordinator")
