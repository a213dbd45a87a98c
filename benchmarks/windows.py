"""The worker with windows of each key's recent events."""

from benchmarks import peers, rig, workloads
from benchmarks.harness import Figure, benchmark
from benchmarks.worker import RATE, variant

WINDOWS = {
    "events": {"ignore": ["card"]},
    "derived": {
        "recent": {"of": "count", "by": "card", "over": "1h"},
        "spent": {"of": "sum", "field": "x0", "by": "card", "over": "1d"},
        "usual": {"of": "mean", "field": "x1", "by": "card", "over": "7d"},
    },
}


@benchmark
def rate(run):
    """The standard events, two for each card, all of which stay in their windows."""
    cards = (count := rig.standard_size(run)) // 2
    topic = rig.backlog(run, workloads.of_cards(count, cards))
    ours = rig.drain(run, topic, seconds=300, runs=1, **WINDOWS)
    theirs = rig.drain(run, topic, peers.quix_streams("windows"), seconds=8, runs=1)
    rig.kafka(run).delete(topic)
    name = f"three windows over {cards:,} keys"
    yield variant(run, name, ours, 0.5)
    peer = "Quix Streams + River GaussianNB"
    yield Figure(f"Worker, {name}", ours.rate, RATE, peer, theirs.rate, at_least=10)
    yield Figure("Worker's peak memory with those windows", ours.resident, "MB")
