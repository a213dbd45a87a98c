"""What HTTP costs a worker that is busy, and how fast one that is idle answers."""

import http.client
import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from operator import truediv

from benchmarks import rig, workloads
from benchmarks.harness import Figure, benchmark, rate
from tests.broker.cluster import HOST
from tests.broker.topics import wait_for

CLIENTS, PREDICTIONS_A_SECOND = 10, 100


def ask(connection, path, body=None):
    connection.request("GET" if body is None else "POST", path, body)
    response = connection.getresponse()
    answer = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {answer}")


def bodies(count):
    return [value for _, value in workloads.unlabelled(count)]


@contextmanager
def visitors(port):
    """Scrape each second and ask for predictions. Yields a list of how long each of those took."""
    done, latencies, events = threading.Event(), [], itertools.cycle(bodies(1000))

    def visit(path, every, delay):
        with closing(http.client.HTTPConnection(HOST, port, timeout=30)) as connection:
            due = time.perf_counter() + delay
            while not done.wait(due - time.perf_counter()):
                ask(connection, path, next(events) if path == "/predict" else None)
                if path == "/predict":
                    latencies.append(time.perf_counter() - due)
                due += every

    with ThreadPoolExecutor(CLIENTS + 1) as threads:
        gap = 1 / PREDICTIONS_A_SECOND
        visits = [threads.submit(visit, "/predict", CLIENTS * gap, n * gap) for n in range(CLIENTS)]
        visits.append(threads.submit(visit, "/metrics", 1, 0))
        try:
            yield latencies
        finally:
            done.set()
    for finished in visits:
        finished.result()


def spell(group):
    """The records committed, and the seconds, from the next commit until one a second later."""

    def next_commit():
        before = group.committed()
        return wait_for(lambda: (now := group.committed()) > before and now, every=0.01)

    first, started = next_commit(), time.perf_counter()
    time.sleep(0.9)
    return next_commit() - first, time.perf_counter() - started


@benchmark
def under_load(run):
    """Seconds with and without visitors take turns, so that the machine's moods touch both."""
    count, seconds = run.size(quick=1_500_000, full=6_000_000), 0
    topic, alone, visited, latencies = rig.backlog(run, workloads.events(count)), [], [], []
    for _ in range(run.size(quick=1, full=3)):
        with rig.service(run, topic) as group:
            worker = rig.start(group).wait_ready()
            records, _ = spell(group)
            while not visited or count - group.committed() > 4 * records:
                alone.append(spell(group))
                started = time.perf_counter()
                with visitors(worker.port) as taken:
                    visited.append(spell(group))
                    seconds += time.perf_counter() - started
                latencies += taken
                records = max(records, alone[-1][0])
    rig.kafka(run).delete(topic)
    yield Figure(
        "Worker, scraped each second and asked 100 predictions a second",
        statistics.median(itertools.starmap(truediv, visited)),
        "events/s",
        "undisturbed",
        statistics.median(itertools.starmap(truediv, alone)),
        at_least=0.9,
    )
    answered = len(latencies) / seconds
    yield Figure("POST /predict meanwhile, answered", answered, "requests/s", at_least=90)
    yield Figure("POST /predict meanwhile, median", 1000 * statistics.median(latencies), "ms")


@benchmark
def predict(run):
    count = 10_000
    with rig.service(run, rig.backlog(run, workloads.events(count))) as group:
        worker = rig.start(group).wait_ready()
        worker.wait_for(lambda: group.committed() == count)
        with closing(http.client.HTTPConnection(HOST, worker.port, timeout=30)) as connection:
            for size, requests in ((1, 300), (100, 100), (5000, 5)):
                events = bodies(size)
                body = events[0] if size == 1 else b"[" + b",".join(events) + b"]"

                def work(body=body, requests=requests):
                    for _ in range(requests):
                        ask(connection, "/predict", body)

                name = f"POST /predict from one client, {size:,} to a request"
                yield Figure(name, rate(size * requests, work), "events/s")
