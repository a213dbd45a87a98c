"""Run the worker or a peer on one shared broker, and measure either from outside, in one way."""

import functools
import time
from contextlib import contextmanager
from typing import NamedTuple

import psutil
from confluent_kafka import Producer

from benchmarks import peers, workloads
from tests.broker.cluster import FULL_SPEED, Cluster
from tests.broker.service import Service, Worker
from tests.broker.topics import Topics

PARTITIONS = 4


class Drained(NamedTuple):
    rate: float  # input records committed a second
    cpu: float  # microseconds of the process's CPU time a record
    resident: float  # the process's peak, in MB


@functools.cache
def kafka(run):
    """The run's broker, started on first use."""
    properties = {"log.segment.delete.delay.ms": 0, "log.cleaner.backoff.ms": 15_000}
    cluster = Cluster(run.folder / "kafka", properties=properties, jvm=FULL_SPEED)
    return Topics(run.cleanup.enter_context(cluster).bootstrap)


def send(run, topic, records):
    kafka(run).send(topic, ({"key": key, "value": value} for key, value in records))


def backlog(run, records, partitions=PARTITIONS):
    """A new topic that holds these records."""
    topic = kafka(run).create(partitions=partitions)
    send(run, topic, records)
    return topic


def standard_size(run):
    return run.size(quick=400_000, full=2_000_000)


@functools.cache
def standard_backlog(run):
    return backlog(run, workloads.events(standard_size(run)))


@contextmanager
def service(run, topic, **settings):
    """A new group on this input. Its own topics are deleted afterwards."""
    topics = kafka(run)
    with Service(topics, run.folder, None, topics={"input": topic}, **settings) as group:
        topics.create(group.output, PARTITIONS)
        yield group
    topics.delete(*(name for name in topics.names() if name.startswith(group.group)))


def start(group, peer=None):
    """Start the worker, or else the peer that this command runs."""
    if peer is None:
        return group.start()
    where = [group.topics.bootstrap, group.group, group.input, group.output]
    group.workers.append(Worker([*peer, *where], group.folder / "peer.log", cwd=group.folder))
    return group.workers[-1]


def cpu_seconds(worker):
    return sum(psutil.Process(worker.process.pid).cpu_times()[:2])


def megabytes(worker):
    return psutil.Process(worker.process.pid).memory_info().rss / 1e6


def await_end(group, worker):
    total = sum(group.topics.ends(group.input).values())
    worker.wait_for(lambda: group.committed() >= total, 600)


def warm_up(group, worker):
    """Return once a worker on an empty topic has started and done a little work."""
    records = workloads.events(100, prefix="warm")
    group.topics.send(group.input, ({"key": key, "value": value} for key, value in records))
    await_end(group, worker)


def trickle(group, records, rate, wait=time.sleep):
    """Send records at a steady rate, and yield each one's key. `wait(seconds)` may return early."""
    producer = Producer(group.topics.client | {"linger.ms": 1, "socket.nagle.disable": True})
    producer.list_topics(group.input, timeout=30)
    started = None
    for count, (key, value) in enumerate(records):
        started = started or time.perf_counter()
        while (early := started + count / rate - time.perf_counter()) > 0:
            wait(max(early, 0.001))
        producer.produce(group.input, value, key)
        producer.poll(0)
        yield key
    if producer.flush(60):
        raise RuntimeError("the broker did not take every record")


def watch(group, worker, seconds):
    """Follow the group's commits to the input's end, or for `seconds` from the first.

    Rates cover the second half of those records, which leaves out start-up and warm-up.
    """
    total = sum(group.topics.ends(group.input).values())
    samples, resident = [], []

    def finished():
        done, now = group.committed(), time.perf_counter()
        resident.append(megabytes(worker))
        if done > (samples[-1][0] if samples else 0):
            samples.append((done, now, cpu_seconds(worker)))
        return done >= total or (len(samples) > 3 and now - samples[0][1] > seconds)

    worker.wait_for(finished, seconds + 300, every=0.02)
    if len(samples) < 2:
        raise RuntimeError("the backlog went in one commit: it is too short to be timed")
    half = (samples[0][0] + samples[-1][0]) / 2
    middle = [sample for sample in samples if sample[0] <= half][-1]
    records, elapsed, cpu = (last - first for first, last in zip(middle, samples[-1], strict=True))
    return Drained(records / elapsed, 1e6 * cpu / records, max(resident))


def drain(run, topic, peer=None, seconds=None, runs=3, **settings):
    """Measure the worker with these settings, or a peer, on a backlog: the best of some runs."""

    def once():
        with service(run, topic, **settings) as group:
            drained = watch(group, start(group, peer), seconds or run.size(quick=2, full=6))
            if not sum(group.topics.ends(group.output).values()):
                raise RuntimeError("offsets were committed, but nothing was published")
            return drained

    return max(once() for _ in range(run.size(quick=1, full=runs)))


def drain_once(run, records, partitions=PARTITIONS, **settings):
    """Measure the worker on a backlog that nothing else needs."""
    topic = backlog(run, records, partitions)
    drained = drain(run, topic, **settings)
    kafka(run).delete(topic)
    return drained


@functools.cache
def standard(run):
    """The worker on the whole standard backlog: the figure that most ratios share."""
    return drain(run, standard_backlog(run), seconds=300)


@functools.cache
def jvm(run):
    """Kafka Streams with MOA on the whole standard backlog, so that Java's compiler warms up."""
    return drain(run, standard_backlog(run), peers.kafka_streams(), seconds=300)
