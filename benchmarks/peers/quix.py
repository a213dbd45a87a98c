"""Quix Streams with River's GaussianNB: `quix.py TASK BOOTSTRAP GROUP INPUT OUTPUT`.

The TASK `windows` adds those of benchmarks/windows.py. They share one list in each key's state,
which costs one read and one write an event, where each of Quix's own windows would cost as much.
"""

import sys

from quixstreams import Application
from river import naive_bayes

HOUR, DAY, WEEK = 3_600_000, 86_400_000, 604_800_000

task, bootstrap, group, source, sink = sys.argv[1:]
model = naive_bayes.GaussianNB()


def add_windows(x, key, now, headers, state):
    del x["card"]
    events = [event for event in state.get("events", ()) if event[0] > now - WEEK]
    events.append((now, x["x0"], x["x1"]))
    state.set("events", events)
    x["recent"] = sum(time > now - HOUR for time, _, _ in events)
    x["spent"] = sum(x0 for time, x0, _ in events if time > now - DAY)
    x["usual"] = sum(x1 for _, _, x1 in events) / len(events)


def predict_then_learn(x):
    identity, label = x.pop("id"), x.pop("label")
    probabilities = model.predict_proba_one(x)
    model.learn_one(x, label)
    best = max(probabilities, key=probabilities.get, default=None)
    return {"id": identity, "prediction": best, "probabilities": probabilities, "label": label}


app = Application(
    bootstrap,
    consumer_group=group,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=1 if task == "windows" else 0.1,  # Each commit flushes its stores.
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    producer_extra_config={"linger.ms": 20, "retry.backoff.ms": 5},
    loglevel="WARNING",
)
stream = app.dataframe(app.topic(source))
if task == "windows":
    stream = stream.update(add_windows, stateful=True, metadata=True)
stream.apply(predict_then_learn).to_topic(app.topic(sink))
app.run()
