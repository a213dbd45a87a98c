import random

import numpy as np
import pytest

from stream_nb import AdaptiveNaiveBayes, OnlineNaiveBayes
from tests.engine.driver import Driver

LONG = [
    ({"note": "claim your free prize right now"}, "spam"),
    ({"note": "are we meeting for lunch today"}, "ham"),
    ({"note": "lunch is at the usual place"}, "ham"),
]


def test_a_new_short_text_counts_as_its_words_and_a_seen_one_as_itself():
    model = OnlineNaiveBayes().fit(*zip(*LONG, strict=True))
    short, padded = {"note": "Free prize!"}, {"note": "free prize q r s"}
    assert model.predict_proba_one(short) == model.predict_proba_one(padded)
    assert list(model.predict([short, {"other": "free prize"}])) == ["spam", "ham"]
    assert model.explain_one(short) == model.explain_one(padded)
    model.learn_one(short, "ham")
    assert (model.predict_one(short), model.predict_one(padded)) == ("ham", "spam")


def stream(size):
    draw = random.Random(5)
    for number in range(size):
        label = draw.choice("ab")
        words = [
            f"w{draw.randrange(12) + 6 * (label == 'a')}" for _ in range(draw.choice([1, 2, 6]))
        ]
        words = words[:2] if number < 5 else words  # No word is known at first.
        yield {"a": draw.random(), "note": " ".join(words), "z": draw.choice("pq")}, label


@pytest.mark.parametrize(
    ("kind", "classifier"), [("plain", OnlineNaiveBayes), ("adaptive", AdaptiveNaiveBayes)]
)
def test_library_and_worker_agree_however_events_are_batched(kind, classifier):
    pairs = list(stream(80))
    events = [x | {"label": y} for x, y in pairs]
    together, apart = Driver(kind=kind, explain=3).send(events), Driver(kind=kind, explain=3)
    for start in range(0, len(events), 3):
        apart.send(events[start : start + 3])
    assert together.answers == apart.answers
    said = [[its.get(name, 0) for name in "ab"] for its in together.said("probabilities")]
    run = classifier().prequential(*zip(*pairs, strict=True))
    np.testing.assert_allclose(run.probabilities, said, atol=1e-9)
    model, one_by_one = classifier(), []
    for x, y in pairs:
        one_by_one.append([model.predict_proba_one(x).get(name, 0) for name in "ab"])
        model.learn_one(x, y)
    np.testing.assert_allclose(one_by_one, said, atol=1e-9)
