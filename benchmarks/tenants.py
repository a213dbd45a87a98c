"""The worker with a model for each tenant."""

from benchmarks import peers, rig, workloads
from benchmarks.harness import Figure, benchmark
from benchmarks.state import SHORT_SESSION, TRICKLE, commit_milliseconds, restore_seconds
from benchmarks.worker import RATE, variant

PER = {"per": "tenant"}


@benchmark
def rate(run):
    """The standard events, from 10,000 tenants at random."""
    topic = rig.backlog(run, workloads.of_tenants(rig.standard_size(run), 10_000))
    ours = rig.drain(run, topic, model=PER)
    theirs = rig.drain(run, topic, peers.loop("confluent", "gaussian"))
    rig.kafka(run).delete(topic)
    yield variant(run, "10,000 tenants", ours, 0.6)
    peer = "a dict of River GaussianNB"
    yield Figure("Worker, 10,000 tenants", ours.rate, RATE, peer, theirs.rate, at_least=15)
    yield Figure("Worker's peak memory with 10,000 tenants", ours.resident, "MB", at_most=1000)


@benchmark
def many(run):
    """The same few tenants' events trickle in, before and after many others have come."""
    size, count = run.size(quick=10_000, full=100_000), TRICKLE * run.size(quick=1, full=4)
    settings = {"kafka": SHORT_SESSION, "model": PER}
    with rig.service(run, rig.backlog(run, workloads.of_tenants(100, 100)), **settings) as group:
        worker = rig.start(group)
        few = commit_milliseconds(group, worker, workloads.of_tenants(count, 100))
        rig.send(run, group.input, workloads.of_tenants(10 * size, size))
        much = commit_milliseconds(group, worker, workloads.of_tenants(count, 100))
        yield Figure(f"Commit with {size:,} tenants", much, "ms", "with 100", few, at_most=1.5)
        yield Figure(f"Worker's memory with {size:,} tenants", rig.megabytes(worker), "MB")
        yield Figure(f"Restore with {size:,} tenants", restore_seconds(group), "s", at_most=30)


@benchmark
def kinds(run):
    """500 tenants, with what a support desk would use."""
    count = rig.standard_size(run) // 4
    texts = workloads.of_tenants(count, 500, shape={"numbers": 0, "words": 20})
    yield variant(run, "500 tenants, text of 20 words", rig.drain_once(run, texts, model=PER))
    events, adaptive = workloads.of_tenants(count // 2, 500), PER | {"kind": "adaptive"}
    yield variant(run, "500 tenants, adaptive", rig.drain_once(run, events, model=adaptive))
