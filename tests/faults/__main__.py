"""The long fault run: each client, with labels on the input and on a topic of their own.

Everything is verified after each fault. The seed fixes the events and the order of the faults.
"""

import argparse
import itertools
import random
import shutil
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from tests.broker.cluster import Cluster
from tests.broker.topics import Topics
from tests.faults import faults
from tests.faults.campaign import Campaign
from tests.faults.traps import COMMIT_STEPS, LABEL_STEP

CLIENTS = ["confluent", "kafka-python"]


def repertoire(cluster, labels_topic):
    """Every fault by name. Those outside the commit stand twice, to be drawn as often."""
    plain = [
        faults.kill,
        faults.freeze,
        faults.freeze_before_idle_checkpoint,
        faults.join_and_leave,
        faults.rebalance_during_restore,
        faults.kill_during_restore,
    ]
    named = [(fault.__name__, fault) for fault in plain] * 2
    for fault in (faults.restart_broker, faults.kill_leader):
        named.append((fault.__name__, partial(fault, cluster=cluster)))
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


def run(cluster, folder, clients, count, seed):
    struck, totals, topics = Counter(), Counter(), Topics(cluster.bootstrap)
    setups = list(itertools.product(clients, (False, True)))
    for number, (client, labels_topic) in enumerate(setups, seed):
        print(f"{client}, labels on {'their own topic' if labels_topic else 'the input'}")
        with Campaign(topics, folder, client, labels_topic, number) as campaign:
            campaign.muster()
            share = -(-count // len(setups))
            for name, strike in schedule(repertoire(cluster, labels_topic), share, number):
                print(f"{struck.total() + 1:5} {name} ...", end=" ", flush=True)
                started = time.monotonic()
                strike(campaign)
                campaign.verify()
                struck[name.split()[0]] += 1
                print(f"verified after {time.monotonic() - started:.0f} s", flush=True)
            evidence = campaign.finish()
        totals["records"] += len(evidence.inputs)
        totals["predictions"] += len(evidence.predictions)
        totals["dead letters"] += len(evidence.dead_letters)
    print(f"No guarantee was broken by {struck.total()} faults on {len(cluster.nodes)} broker(s).")
    for counter in (struck, totals):
        print(", ".join(f"{count:,} {name}" for name, count in counter.most_common()))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--brokers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--client", choices=CLIENTS, help="default: both")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="stream-nb-faults-"))
    with Cluster(folder / "kafka", arguments.brokers) as cluster:
        clients = [arguments.client] if arguments.client else CLIENTS
        run(cluster, folder, clients, arguments.faults, arguments.seed)
    shutil.rmtree(folder)  # After a failure it stays, with every log.


if __name__ == "__main__":
    main()
