"""Quix Streams with River's GaussianNB: `quix.py BOOTSTRAP GROUP INPUT OUTPUT`."""

import sys

from quixstreams import Application
from river import naive_bayes

bootstrap, group, source, sink = sys.argv[1:]
model = naive_bayes.GaussianNB()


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
    commit_interval=0.1,
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    producer_extra_config={"linger.ms": 20, "retry.backoff.ms": 5},
    loglevel="WARNING",
)
app.dataframe(app.topic(source)).apply(predict_then_learn).to_topic(app.topic(sink))
app.run()
