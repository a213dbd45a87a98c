"""What a long history and a large state cost the worker: in a restore, and in each commit."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import rig, workloads
from benchmarks.harness import Figure, benchmark, extra
from tests.broker.topics import PATIENCE, wait_for

SHORT_SESSION = {"session_timeout": 2}
TRICKLE = 1000
ALLOWANCE, HEADROOM = 500, 1.5
"""The sizing rule of docs/operations.md: so many megabytes, and so many times the models."""


def restore_seconds(group):
    """After a SIGKILL: how long a worker with its kernels loaded takes to commit a new record."""
    from consumers.worker import Worker
    from stream_nb.engine.warm_up import warm_up
    from stream_nb.settings.loading import load_settings

    group.workers[-1].kill()
    worker = Worker(load_settings(group.config()))
    warm_up(worker.engine)
    wait_for(lambda: group.is_shared_by([], 0), what="the group to drop its member")
    before = group.committed()
    group.topics.send(group.input, [b'{"x0": 1}'])
    with ThreadPoolExecutor(1) as threads:
        started, running = time.perf_counter(), threads.submit(worker.run)
        try:
            wait_for(lambda: running.done() or group.committed() > before, 300, every=0.01)
            return time.perf_counter() - started
        finally:
            worker.stop()
            running.result()


@benchmark
def restore(run):
    """The vocabulary is small, so both histories leave a model of the same size."""

    def crash(topic):
        with rig.service(run, topic, kafka=SHORT_SESSION) as group:
            rig.await_end(group, rig.start(group))
            return restore_seconds(group)

    seconds, count = [], run.size(quick=10_000, full=100_000)
    for events in (count, 10 * count):
        topic = rig.backlog(run, workloads.events(events, numbers=5, words=10, vocabulary=2000))
        seconds.append(min(crash(topic) for _ in range(run.size(quick=1, full=4))))
    name = f"Restore after {10 * count:,} events"
    yield Figure(name, seconds[1], "s", "after a tenth", seconds[0], at_most=1.25)


def total(worker, metric):
    time.sleep(0.5)  # The metrics follow the commits by a moment.
    families = text_string_to_metric_families(worker.wait_for(lambda: worker.get("/metrics")))
    return sum(s.value for family in families for s in family.samples if s.name == metric)


def commit_totals(worker):
    time.sleep(0.5)  # The metrics follow the commits by a moment.
    families = text_string_to_metric_families(worker.wait_for(lambda: worker.get("/metrics")))
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    return samples["stream_nb_commit_seconds_sum"], samples["stream_nb_commit_seconds_count"]


def commit_milliseconds(group, worker, records):
    """The mean time of a commit while these records trickle in."""
    rig.await_end(group, worker)
    seconds, commits = commit_totals(worker)
    for _ in rig.trickle(group, records, TRICKLE):
        pass
    rig.await_end(group, worker)
    seconds_after, commits_after = commit_totals(worker)
    return 1000 * (seconds_after - seconds) / (commits_after - commits)


def beside_little(run, what, bulk, trickle):
    """Commits of the same records, before and after one worker has taken on a large state."""
    size, count = run.size(quick=100_000, full=1_000_000), TRICKLE * run.size(quick=1, full=8)
    with rig.service(run, rig.backlog(run, []), kafka=SHORT_SESSION) as group:
        rig.warm_up(group, worker := rig.start(group))
        little = commit_milliseconds(group, worker, trickle(count, "before"))
        rig.send(run, group.input, bulk(size))
        much = commit_milliseconds(group, worker, trickle(count, "after"))
        yield Figure(f"Commit with {size:,} {what}", much, "ms", "with few", little, at_most=1.5)
        yield Figure(f"Worker's memory with {size:,} {what}", rig.megabytes(worker), "MB")
        if not run.quick:
            yield Figure(f"Restore with {size:,} {what}", restore_seconds(group), "s")


@benchmark
def vocabulary(run):
    def trickle(count, prefix):
        return workloads.events(count, numbers=0, words=20, prefix=prefix)

    yield from beside_little(run, "words", workloads.new_words, trickle)


def peak_megabytes(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


@extra
def memory(run):
    """Each word is on one partition, so the parts together are as large as the merged model."""
    words = run.size(quick=125_000, full=400_000)
    topic = rig.backlog(run, workloads.new_words(words, classes=250))
    with rig.service(run, topic, http={"timeout": PATIENCE}) as group:
        rig.await_end(group, worker := rig.start(group))
        model = total(worker, "stream_nb_model_bytes") / 1e6

        def peak(when):
            name = f"Peak memory with a model of {model:,.0f} MB, {when}"
            rule = "the sizing rule", ALLOWANCE + HEADROOM * 2 * model
            return Figure(name, peak_megabytes(worker), "MB", *rule, at_most=1)

        yield peak("as it is learned")
        worker.stop()
        rig.warm_up(group, worker := rig.start(group))
        yield peak("after a restore")
        worker.wait_for(lambda: worker.get("/model", PATIENCE))
        yield peak("after GET /model")
