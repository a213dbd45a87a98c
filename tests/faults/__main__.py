"""The long fault run: each client, with labels on the input and on a topic of their own.

The campaigns run side by side on one cluster. After each fault the workers must catch up, and
after every few, all that they have ever written is verified. The seed fixes the events, the order
of the faults, and which campaigns have tenants, windows, both or neither.
"""

import argparse
import itertools
import math
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from tests.broker.cluster import Cluster
from tests.broker.topics import Topics
from tests.faults import faults
from tests.faults.campaign import Campaign
from tests.faults.traps import COMMIT_STEPS, LABEL_STEP

CLIENTS = ["confluent", "kafka-python"]
EXTRAS = [(), ("tenants",), ("tenants", "windows"), ("windows",)]
STOCK_TIMERS = {
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000,
    "group.initial.rebalance.delay.ms": 3000,
    "broker.heartbeat.interval.ms": 2000,
    "broker.session.timeout.ms": 9000,
    "log.cleaner.backoff.ms": 15_000,
    "log.retention.check.interval.ms": 300_000,
}
FEW_THREADS = {"num.io.threads": 2, "num.network.threads": 1, "group.coordinator.threads": 1}
FAULTS_A_ROUND = 10
RECOVERY_SECONDS = 60
"""From the start of a fault until the workers have caught up, all should be over within this."""
ONE_BROKER_DOWN = threading.Lock()
"""The campaigns share a cluster, which can spare only one broker at a time."""
BROKER_FAULTS = {fault.__name__: fault for fault in (faults.restart_broker, faults.kill_leader)}


def repertoire(cluster, labels_topic, extras):
    """Every fault by name. The quick ones outside the commit stand twice, to be drawn as often."""
    plain = [
        faults.kill,
        faults.freeze,
        faults.freeze_before_idle_checkpoint,
        faults.join_and_leave,
        faults.rebalance_during_restore,
        faults.kill_during_restore,
        faults.poison,
    ]
    named = [(fault.__name__, fault) for fault in plain] * 2
    # With labels on the input, an id's records would lie in two partitions, and have no one order.
    # Windows would be missing until they had filled again, which the reference doesn't know.
    can_grow = labels_topic and "windows" not in extras
    slow = [faults.rolling_restart, faults.edit_and_undo] + [faults.add_partition] * can_grow
    named += [(fault.__name__, fault) for fault in slow]
    named += [(name, partial(fault, cluster=cluster)) for name, fault in BROKER_FAULTS.items()]
    for step in COMMIT_STEPS + [LABEL_STEP] * labels_topic:
        for action in ("error", "kill", "freeze"):
            strike = partial(faults.in_commit, step=step, action=action)
            named.append((f"{action}_in_commit after {step}", strike))
    return named


def schedule(named, count, seed):
    """All of the faults in a random order, again and again."""
    draw = random.Random(seed)
    passes = (draw.sample(named, len(named)) for _ in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(passes), count)


def run(cluster, folder, client, labels_topic, extras, count, seed, deadline):
    """One campaign. Returns each fault's seconds, how many of each kind struck, and what passed."""
    labels = f"labels on {'their own topic' if labels_topic else 'the input'}"
    setup = ", ".join([client, labels, *extras])
    struck, topics, seed = Counter(), Topics(cluster.bootstrap), f"{seed} {setup}"
    seconds, options = [], dict.fromkeys(extras, True)
    with Campaign(topics, folder, client, labels_topic, seed, slowness=2, **options) as campaign:
        campaign.muster()
        for name, strike in schedule(repertoire(cluster, labels_topic, extras), count, seed):
            struck[name.split()[0]] += 1
            try:
                with ONE_BROKER_DOWN if name in BROKER_FAULTS else nullcontext():
                    started = time.monotonic()
                    strike(campaign)
                campaign.await_progress()
                seconds.append(time.monotonic() - started)
                print(f"{setup}: {name}: {seconds[-1]:.0f} s", flush=True)
                is_last = struck.total() == count or time.monotonic() > deadline
                if is_last or struck.total() % FAULTS_A_ROUND == 0:
                    campaign.verify()
                    print(f"{setup}: verified after {struck.total()} faults", flush=True)
            except Exception as error:
                print(f"FAILED {setup}: {name}: {error}", flush=True)
                raise
            if is_last:
                break
        evidence = campaign.finish()
    passed = {
        "input records": len(evidence.inputs),
        "predictions": len(evidence.predictions),
        "dead letters": len(evidence.dead_letters),
        "state partitions compacted": campaign.compacted(),
    }
    return seconds, struck, Counter(passed)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=math.inf, help="strike no longer")
    parser.add_argument("--brokers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--client", choices=CLIENTS, help="default: both")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="stream-nb-faults-"))
    clients = [arguments.client] if arguments.client else CLIENTS
    pairs = enumerate(itertools.product(clients, (False, True)), arguments.seed)
    setups = [(*pair, EXTRAS[turn % len(EXTRAS)]) for turn, pair in pairs]
    share = math.ceil(arguments.faults / len(setups))
    common = share, arguments.seed, time.monotonic() + 60 * arguments.minutes
    with (
        Cluster(
            folder / "kafka", arguments.brokers, properties=STOCK_TIMERS | FEW_THREADS
        ) as cluster,
        ThreadPoolExecutor() as threads,
    ):
        runs = [threads.submit(run, cluster, folder, *setup, *common) for setup in setups]
        results = [finished.result() for finished in runs]
    shutil.rmtree(folder)  # After a failure it stays, with every log.
    times, *counters = zip(*results, strict=True)
    seconds = list(itertools.chain(*times))
    struck, records = (sum(each, Counter()) for each in counters)
    print(f"No guarantee was broken by {struck.total()} faults on {arguments.brokers} broker(s).")
    for counter in (struck, records):
        print(", ".join(f"{count:,} {name}" for name, count in counter.most_common()))
    print(f"Recovery took {statistics.median(seconds):.0f} s, and at worst {max(seconds):.0f} s.")
    if slow := sum(each > RECOVERY_SECONDS for each in seconds):
        sys.exit(f"{slow} recoveries took over {RECOVERY_SECONDS} s. Was the machine busy?")


if __name__ == "__main__":
    main()
