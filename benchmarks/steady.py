"""The worker when it keeps up: its latency, its cost when idle, and a long soak."""

import statistics
import time
from contextlib import closing

import numpy as np
import psutil

from benchmarks import peers, rig, workloads
from benchmarks.harness import Figure, benchmark, extra

EVENTS_A_SECOND = 1000
SOAK_RECORDS_A_SECOND = 20_000


def latencies(group, worker, seconds):
    """Milliseconds from each send until a reader has its committed answer, after a warm-up."""
    rig.warm_up(group, worker)
    sent, taken = {}, []
    with closing(group.topics.reader(group.output, **{"fetch.wait.max.ms": 500})) as reader:

        def listen(timeout):
            if (message := reader.poll(timeout)) and message.key() in sent:
                taken.append(1000 * (time.perf_counter() - sent[message.key()]))

        records = workloads.events((seconds + 1) * EVENTS_A_SECOND)
        for key in rig.trickle(group, records, EVENTS_A_SECOND, listen):
            sent[key] = time.perf_counter()
        worker.wait_for(lambda: listen(0.1) or len(taken) == len(sent), every=0)
    return taken[EVENTS_A_SECOND:]


@benchmark
def latency(run):
    seconds = run.size(quick=3, full=20)
    with rig.service(run, rig.backlog(run, [])) as group:
        theirs = latencies(group, rig.start(group, peers.loop("confluent", "copy")), seconds)
    with rig.service(run, rig.backlog(run, [])) as group:
        ours = latencies(group, worker := rig.start(group), seconds)
        time.sleep(1)
        before = rig.cpu_seconds(worker)
        time.sleep(seconds)
        idle = 100 * (rig.cpu_seconds(worker) - before) / seconds
    for share, target in ((50, None), (99, 1.5)):
        yield Figure(
            f"Send to committed prediction at {EVENTS_A_SECOND:,} a second, {share}th percentile",
            np.percentile(ours, share),
            "ms",
            "a loop that only copies",
            np.percentile(theirs, share),
            at_most=target,
        )
    yield Figure("Idle worker", idle, "% of a core", at_most=2)


@extra
def soak(run):
    """Mixed events with late labels, scraped each second. The last quarter beside the second.

    The join remembers each id for a wait, so the wait is short enough for it to fill early on.
    """
    seconds, samples = run.size(quick=20, full=1200), []
    with rig.service(run, rig.backlog(run, []), labels={"wait": f"{seconds // 10}s"}) as group:
        rig.warm_up(group, worker := rig.start(group))
        process = psutil.Process(worker.process.pid)
        records = workloads.late(seconds * SOAK_RECORDS_A_SECOND, numbers=5, categories=5)
        for count, _ in enumerate(rig.trickle(group, records, SOAK_RECORDS_A_SECOND)):
            if count % SOAK_RECORDS_A_SECOND == 0:
                worker.wait_for(lambda: worker.get("/metrics"))
                samples.append((rig.megabytes(worker), process.num_threads(), process.num_fds()))
        rig.await_end(group, worker)
    quarter = len(samples) // 4
    measures = [("memory", "MB"), ("threads", ""), ("file handles", "")]
    for (name, unit), series in zip(measures, zip(*samples, strict=True), strict=True):
        yield Figure(
            f"Worker's {name} after {seconds:,} s under load",
            statistics.median(series[-quarter:]),
            unit,
            "its second quarter",
            statistics.median(series[quarter : 2 * quarter]),
            at_most=1.05,
        )
