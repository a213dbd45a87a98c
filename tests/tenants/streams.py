"""Seeded streams of customers who each have their own fields, words and classes."""

import json
import random
from pathlib import Path

ERRATIC = "[b]<img src=x>&amp;"
"""A name that Rich or a browser would take for markup."""

WORDS = [
    "invoice",
    "refund",
    "crash",
    "login",
    "slow",
    "export",
    "password",
    "charge",
    "error",
    "plan",
    "seat",
    "quota",
]


def tickets(seed, size, tenants=5, *, wild=True):
    rng = random.Random(seed)
    queues = {
        f"t{n}": rng.sample(["billing", "bugs", "access", f"own{n}", f"also{n}"], 2 + n % 3)
        for n in range(tenants)
    }
    for number in range(size):
        tenant = f"t{min(rng.randrange(tenants), rng.randrange(tenants))}"
        topic = rng.randrange(len(queues[tenant]))
        words = WORDS[3 * topic : 3 * topic + 3] * 3 + WORDS
        event = {"id": number, "tenant": tenant, "x": rng.gauss(topic, 1)}
        if rng.random() < 0.8:
            event["text"] = " ".join(rng.choices(words, k=rng.choice([2, 7])))
        if rng.random() < 0.7:
            event["plan"] = rng.choice(["free", "pro", f"{tenant}-{rng.randrange(8)}"])
        if rng.random() < 0.3:
            event[f"only_{tenant}"] = rng.gauss(-topic, 2)
        if wild and rng.random() < 0.02:
            event["x"] = 1e7
        yield event | {"label": queues[tenant][topic]}


def with_late_labels(events, seed, prompt=0.2):
    """Most labels follow a while later, as records of their own."""
    rng, timed = random.Random(seed), []
    for at, event in enumerate(events):
        if rng.random() < prompt:
            timed.append((at, event))
            continue
        label = {key: event[key] for key in ("id", "tenant", "label")}
        timed += [(at, {k: v for k, v in event.items() if k != "label"})]
        timed += [(at + rng.randrange(60) + 0.5, label)]
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def help_desk(size, customers=12, seed=0):
    """Each customer numbers its own tickets and routes them its own way. ERRATIC does at random."""
    rng, numbers = random.Random(seed), {}
    names = ["acme", ERRATIC, "007", *(f"customer {n}" for n in range(3, customers))]
    for customer in rng.choices(names, [1 / (2 + n) for n in range(customers)], k=size):
        topic, numbers[customer] = rng.randrange(4), numbers.get(customer, 0) + 1
        queues = random.Random(customer).sample(["billing", "bugs", "care", "sales", "legal"], 4)
        yield {
            "id": numbers[customer],
            "customer": customer,
            "text": " ".join(
                rng.sample(WORDS[3 * topic : 3 * topic + 3], 2) + rng.sample(WORDS, 2)
            ),
            "queue": rng.choice(queues) if customer == ERRATIC else queues[topic],
        }


def write(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
