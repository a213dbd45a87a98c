"""What very many waiting events cost a worker: memory, a takeover, and labels in random order."""

import json
import time

import numpy as np

from benchmarks import rig, workloads
from benchmarks.harness import Figure, benchmark
from benchmarks.state import SHORT_SESSION, TRICKLE, commit_milliseconds, total
from tests.broker.topics import wait_for


def bytes_on_brokers(run, group):
    """The records of the state and waiting topics. The broker has one replica."""
    topics = group.state, f"{group.group}-waiting"
    files = (file for topic in topics for file in run.folder.glob(f"kafka/data-0/{topic}-*/*.log"))
    return sum(file.stat().st_size for file in files)


def labels_in_random_order(count, among):
    for number in np.random.default_rng(0).choice(among, count, replace=False).tolist():
        yield b"e%d" % number, json.dumps({"id": f"e{number}", "label": "c0"}).encode()


@benchmark
def millions(run):
    """Memory is counted from a worker that has already drained a backlog with prompt labels."""
    size, count = run.size(quick=500_000, full=10_000_000), TRICKLE * run.size(quick=1, full=5)
    with rig.service(
        run, rig.backlog(run, workloads.events(400_000, prefix="warm")), kafka=SHORT_SESSION
    ) as group:
        rig.await_end(group, worker := rig.start(group))
        little = commit_milliseconds(group, worker, workloads.late(count, 100, prefix="before"))
        before, stored = rig.megabytes(worker), bytes_on_brokers(run, group)
        rig.send(run, group.input, workloads.unlabelled(size))
        much = commit_milliseconds(group, worker, workloads.late(count, 100, prefix="after"))
        if total(worker, "stream_nb_waiting_events") != size:
            raise RuntimeError("not every event is waiting")
        name = f"{size:,} waiting events"
        yield Figure(f"Commit with {name}", much, "ms", "with few", little, at_most=1.5)
        each = 1e6 * (rig.megabytes(worker) - before) / size
        yield Figure(f"Memory for each of {name}", each, "bytes", at_most=None if run.quick else 40)
        cached = total(worker, "stream_nb_waiting_bytes")
        yield Figure("Worker's disk for each", cached / size, "bytes")
        stored = bytes_on_brokers(run, group) - stored
        yield Figure("Broker's disk for each, before compaction", stored / size, "bytes")

        worker.kill()
        wait_for(lambda: group.is_shared_by([], 0), what="the group to drop its member")
        rig.send(run, group.input, workloads.events(1, prefix="next"))
        started = time.perf_counter()
        rig.await_end(group, worker := rig.start(group))
        seconds = time.perf_counter() - started
        yield Figure(
            f"From starting a worker to its prediction, with {name}", seconds, "s", at_most=30
        )
        yield Figure("That worker's memory", rig.megabytes(worker), "MB")

        records = list(labels_in_random_order(labels := size // 25, size))
        started = time.perf_counter()
        rig.send(run, group.input, records)
        rig.await_end(group, worker)
        rate = labels / (time.perf_counter() - started)
        if total(worker, "stream_nb_waiting_events") != size - labels:
            raise RuntimeError("not every label found its event")
        yield Figure("Labels for them in random order", rate, "labels/s", at_least=20_000)
    rig.kafka(run).delete(group.input)
