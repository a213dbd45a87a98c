"""What HTTP costs a worker that is busy, and how fast one that is idle answers."""

import http.client
import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from benchmarks import rig, workloads
from benchmarks.harness import Figure, benchmark, rate
from tests.broker.cluster import HOST

CLIENTS, PREDICTIONS_A_SECOND = 25, 100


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


@benchmark
def under_load(run):
    """Drains with and without visitors take turns, so that the machine's moods touch both."""
    topic, alone, visited, latencies = rig.standard_backlog(run), [], [], []
    seconds = 0
    for _ in range(run.size(quick=1, full=3)):
        with rig.service(run, topic) as group:
            alone.append(rig.watch(group, rig.start(group).wait_ready(), 60).rate)
        with rig.service(run, topic) as group:
            worker = rig.start(group).wait_ready()
            with visitors(worker.port) as taken:
                started = time.perf_counter()
                visited.append(rig.watch(group, worker, 60).rate)
                seconds += time.perf_counter() - started
        latencies += taken
    yield Figure(
        "Worker, scraped each second and asked 100 predictions a second",
        statistics.median(visited),
        "events/s",
        "undisturbed",
        statistics.median(alone),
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
