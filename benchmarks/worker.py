"""The worker on a backlog, exactly-once: beside its peers, and on other shapes of events."""

from benchmarks import peers, rig, workloads
from benchmarks.harness import Figure, benchmark

RATE = "events/s"
STANDARD = "the standard events"


def beside(run, name, peer, target):
    theirs = rig.drain(run, rig.standard_backlog(run), peer).rate
    return Figure("Worker", rig.standard(run).rate, RATE, name, theirs, at_least=target)


@benchmark
def loops(run):
    """The standard events have 10 numbers and 4 classes, and come on 4 partitions."""
    yield beside(run, "River GaussianNB + confluent-kafka", peers.loop("confluent", "gaussian"), 10)
    yield beside(
        run, "River Hoeffding tree + confluent-kafka", peers.loop("confluent", "tree"), 1.2
    )
    yield beside(run, "a loop that only copies", peers.loop("confluent", "copy"), 0.6)
    name = f"Worker's peak memory on a backlog of {rig.standard_size(run):,}"
    yield Figure(name, rig.standard(run).resident, "MB", at_most=500)


@benchmark
def kafka_python(run):
    topic = rig.standard_backlog(run)
    ours = rig.drain(run, topic, kafka={"client": "kafka-python"})
    theirs = rig.drain(run, topic, peers.loop("kafka-python", "gaussian"))
    name, peer = "Worker with kafka-python", "River GaussianNB + kafka-python"
    yield Figure(name, ours.rate, RATE, peer, theirs.rate, at_least=2)


@benchmark
def quix_streams(run):
    yield beside(run, "Quix Streams + River GaussianNB", peers.quix_streams(), 10)


@benchmark
def kafka_streams(run):
    peer = "Kafka Streams + MOA NaiveBayes"
    yield Figure("Worker", rig.standard(run).rate, RATE, peer, rig.jvm(run).rate, at_least=1.5)


def variant(run, name, drained, target=None, per_record=1):
    ours, standard = drained.rate * per_record, rig.standard(run).rate
    return Figure(f"Worker, {name}", ours, RATE, STANDARD, standard, at_least=target)


@benchmark
def mixed(run):
    events = workloads.events(rig.standard_size(run), numbers=5, categories=5)
    yield variant(run, "5 numbers and 5 categories", rig.drain_once(run, events), 0.7)


@benchmark
def late_labels(run):
    """An event and its label count as one record each."""
    drained = rig.drain_once(run, workloads.late(rig.standard_size(run)))
    yield variant(run, "every label late (records)", drained, 0.8)


@benchmark
def text(run):
    events = workloads.events(rig.standard_size(run) // 2, numbers=0, words=20)
    yield variant(run, "text of 20 words", rig.drain_once(run, events), 0.6)


@benchmark
def partitions(run):
    drained = rig.drain_once(run, workloads.events(rig.standard_size(run)), partitions=64)
    yield variant(run, "64 partitions", drained, 0.7)


@benchmark
def arrays(run):
    drained = rig.drain_once(run, workloads.arrays(rig.standard_size(run) // 50))
    yield variant(run, "100 events a record", drained, 2.5, per_record=100)


@benchmark
def adaptive(run):
    drained = rig.drain(run, rig.standard_backlog(run), model={"kind": "adaptive"})
    yield variant(run, "adaptive model", drained, 0.5)


@benchmark
def shapes(run):
    """Each backlog lasts a few seconds, and is run once. A quick run takes only the first."""
    count = rig.standard_size(run) // 2
    backlogs = {
        "50% bad records": workloads.spoiled(count, 0.5),
        "1% bad records": workloads.spoiled(count, 0.01),
        "2 features, 2 classes": workloads.events(count, numbers=2, classes=2),
        "50 features": workloads.events(count // 2, numbers=50),
        "1,000 features": workloads.events(count // 25, numbers=1000),
        "100 classes": workloads.events(count // 4, classes=100),
        "10 categories": workloads.events(count, numbers=0, categories=10),
        "10 numbers under 2,000 names": workloads.sparse(count // 4),
    }
    peak = 0
    for name in list(backlogs)[: run.size(quick=1, full=None)]:
        yield variant(run, name, drained := rig.drain_once(run, backlogs[name], runs=1))
        peak = max(peak, drained.resident)
    yield Figure("Worker's peak memory on those shapes", peak, "MB", at_most=500)
