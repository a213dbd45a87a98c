"""Try the settings against the cluster, as a worker would use them, and change nothing."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from logging.handlers import BufferingHandler
from typing import cast

from consumers.admin.dry_run import DryRun
from consumers.admin.finding import Finding
from consumers.admin.sample import try_input, try_labels
from consumers.admin.status import read_status
from consumers.admin.workers import through_kafka_python
from consumers.kafka import Cluster, Interrupted, connect
from consumers.kafka.python.permissions import Permissions
from consumers.topics import Layout, prepare_topics
from consumers.worker import Worker
from stream_nb.display import several
from stream_nb.errors import TryLater, UserError
from stream_nb.settings.service import Settings

FAILURES = (UserError, Interrupted, TryLater)


def check(settings: Settings) -> Iterator[Finding]:
    """What is found, step by step. Only unusable settings, or no connection, end it early."""
    try:
        Worker(settings)
    except FAILURES as failure:
        yield Finding("settings", "failed", str(failure))
        return
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(closing(connect(settings.kafka)))
        except FAILURES as failure:
            yield Finding("connection", "failed", str(failure))
            return
        yield Finding("connection", "ok", f"{settings.kafka.bootstrap_servers} answers")
        steps = {}
        try:
            permissions = Permissions(through_kafka_python(settings.kafka))
        except FAILURES as failure:
            message = f"topics and rights are not tried, since kafka-python {failure}"
            yield Finding("permissions", "warning", message)
        else:
            stack.callback(permissions.close)
            steps["topics"] = _topics(settings, cluster, permissions)
            steps["permissions"] = _group(settings, permissions)
        steps["state"] = _state(settings, cluster)
        steps["input"] = try_input(settings, cluster)
        steps["labels"] = try_labels(settings, cluster)
        for about, findings in steps.items():
            try:
                yield from findings
            except FAILURES as failure:
                yield Finding(about, "failed", str(failure))


def _topics(settings: Settings, cluster: Cluster, permissions: Permissions) -> Iterator[Finding]:
    pretended, topics = DryRun(cluster, permissions), settings.topics
    with _warnings() as warnings:
        layout = prepare_topics(cast(Cluster, pretended), topics)
    needs = _needs(layout)
    if found := [topic for topic in needs if topic not in pretended.created]:
        yield Finding("topics", "ok", f"found {', '.join(found)}")
    for topic in pretended.created.keys() & {topics.input, topics.labels}:
        yield Finding("topics", "warning", f"there is no topic {topic}; is that the right name?")
    if pretended.created:
        names = ", ".join(pretended.created)
        message = f"a worker will create {names}, which it may"
        yield Finding("topics", "ok", message)
    yield from (Finding("topics", "warning", warning) for warning in warnings)
    for topic in found:
        needed = needs[topic] + ["ALTER"] * (topic in pretended.grown)
        yield _rights(f"the topic {topic}", needed, permissions.on_topic(topic))


def _needs(layout: Layout) -> dict[str, list[str]]:
    """The operations that a worker needs on each of its topics."""
    published = layout.topics.output, layout.topics.dead_letters
    read = {source.topic: ["READ"] for source in layout.sources(0)}
    return read | {
        topic: ["READ"] * (topic not in published) + ["WRITE"] for topic in layout.limits
    }


def _group(settings: Settings, permissions: Permissions) -> Iterator[Finding]:
    group = settings.kafka.group
    if granted := permissions.on_group():
        yield _rights(f"the group {group}", ["READ"], granted)
    else:
        yield Finding("permissions", "ok", f"may describe the group {group}, which is new")
    permissions.try_transactional_id(f"{group}-check")
    yield Finding("permissions", "ok", f"may describe transactional ids that begin with {group}-")


def _rights(resource: str, needed: list[str], granted: list[str] | None) -> Finding:
    if granted is None:
        return Finding("permissions", "warning", f"the cluster does not tell those on {resource}")
    if lacking := [operation for operation in needed if operation not in granted]:
        return Finding(
            "permissions", "failed", f"may not {' or '.join(lacking).lower()} {resource}"
        )
    return Finding("permissions", "ok", f"may {' and '.join(needed).lower()} {resource}")


def _state(settings: Settings, cluster: Cluster) -> Iterator[Finding]:
    if cluster.partitions(settings.topics.state):
        status = read_status(settings)
        if problem := next((each.problem for each in status.partitions if each.problem), None):
            raise UserError(problem)
        yield from (Finding("state", "warning", change) for change in status.changes)
        learned = several(status.models[0].learned, "event")
        if tenants := status.tenants.get(settings.engine.champion):
            learned += f" of {several(tenants.count, 'tenant')}"
        yield Finding("state", "ok", f"the stored model opens, and has learned {learned}")


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Afterwards, what a worker would have logged as warnings in the block."""
    said: list[str] = []
    handler, log = BufferingHandler(sys.maxsize), logging.getLogger("consumers")
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    try:
        yield said
    finally:
        log.removeHandler(handler)
        said += (record.getMessage() for record in handler.buffer)
