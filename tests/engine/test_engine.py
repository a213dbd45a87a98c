import math
from dataclasses import replace
from itertools import permutations

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb import OnlineNaiveBayes
from stream_nb.engine import Engine, EngineSettings
from stream_nb.errors import MisfitError, UserError
from stream_nb.model.summary import summarize
from stream_nb.settings.model import ModelSettings
from tests.engine.driver import Driver
from tests.model.streams import STREAM, spoken

MIXED = [{"x": n * n % 7 + n % 2, "tag": "pq"[n % 3 > 0], "label": "ab"[n % 2]} for n in range(60)]


def test_the_form_of_a_prediction():
    driver = Driver(min_confidence=0.6, explain=1)
    driver.send([{"id": 7, "x": 1, "label": True}, {"x": 9, "label": 2.0}, {}, {"x": 2, "y": 1}])
    first, _, unsure, last = driver.answers
    assert first == {
        "id": 7,
        "prediction": None,
        "probabilities": {},
        "label": "true",
        "model": "default",
        "learned": 0,
        "partition": 0,
        "offset": 0,
    }
    assert (unsure["prediction"], unsure["abstained"]) == (None, True)
    assert unsure["probabilities"] == {"2": 0.5, "true": 0.5}
    assert last["explanation"] == {"against": "2", "contributions": {"x": pytest.approx(1.5)}}


@given(STREAM)
def test_the_engine_predicts_as_the_library_does(stream):
    driver = Driver(text=["note"]).send([spoken(x) | {"label": y} for x, y in stream])
    model = OnlineNaiveBayes(text=["note"])
    for (x, y), answer in zip(stream, driver.answers, strict=True):
        assert answer["probabilities"] == model.predict_proba_one(spoken(x))
        assert answer["prediction"] == model.predict_one(spoken(x))
        model.learn_one(spoken(x), y)


@pytest.mark.parametrize("half_life", [None, 10.0])
def test_workers_that_exchange_their_changes_hold_the_model_of_one_pass(half_life):
    whole, workers = Driver(half_life=half_life).send(MIXED), {}
    for name in "012":
        workers[name] = Driver(half_life=half_life)
    for turn, at in enumerate(range(0, 60, 5)):
        name = "012"[turn % 3]
        changes = workers[name].send(MIXED[at : at + 5], shard=name).engine.dump(name, turn < 3)
        for peer in workers.keys() - {name}:
            workers[peer].engine.apply(name, changes)
    expected = whole.send([MIXED[0]]).answers[-1]
    for name, worker in workers.items():
        answer = worker.send([MIXED[0]], shard=name).answers[-1]
        assert answer["probabilities"] == pytest.approx(expected["probabilities"], rel=1e-9)
        assert answer["learned"] == 60


@pytest.mark.parametrize("events", [1, 20, 1000])
def test_a_half_life_keeps_its_weight_when_workers_learn_at_the_same_time(events):
    workers = {name: Driver(half_life=200.0) for name in "012"}
    for turn in range(max(4, 600 // events)):
        batch = [MIXED[(turn + n) % 60] for n in range(events)]
        changes = {n: w.send(batch, shard=n).engine.dump(n, not turn) for n, w in workers.items()}
        for name, peer in permutations(workers, 2):
            workers[name].engine.apply(peer, changes[peer])
    weight = sum(learned.count for learned in workers["0"].summary.classes.values())
    assert weight == pytest.approx(200 / math.log(2), rel=0.1 if events < 200 else 0.5)


def test_dropping_a_shard_takes_back_its_lessons():
    driver = Driver().send(MIXED).send([{"x": 50, "label": "z"}], shard="1")
    driver.engine.drop("1")
    assert driver.summary == Driver().send(MIXED).summary


def test_a_challenger_learns_unseen_and_keeps_it_when_promoted():
    models = {"old": ModelSettings(), "new": ModelSettings(categorical=["x"])}
    driver, alone = Driver(models=models).send(MIXED), Driver(categorical=["x"]).send(MIXED)
    assert set(driver.said("model")) == {"old"}
    assert driver.scores("new").correct == alone.scores().correct != driver.scores("old").correct
    driver.commit()
    driver.settings = replace(driver.settings, models={"new": models["new"]})
    assert driver.restart().summary == alone.summary


@pytest.mark.parametrize(
    ("changed", "told"),
    [
        ({"categorical": ["x"]}, "learned the field 'x' as undeclared"),
        ({"half_life": 5.0}, "half_life = None"),
        ({"kind": "adaptive"}, "kind = 'plain'"),
        ({"alpha": 2.0, "text": ["new"]}, ""),
        ({"categorical": ["x"], "events": {"ignore": ["x"]}}, ""),
    ],
)
def test_a_stored_model_goes_on_under_new_settings(changed, told):
    state, engine = Driver().send(MIXED).engine.dump("0", whole=True), Driver(**changed).engine
    engine.apply("0", state)
    assert [told in change for change in engine.changes] == [True] * bool(told)
    assert engine.model().statistics.learned == 60
    with pytest.raises(MisfitError, match="the state holds 'default'"):
        Driver(models={"other": ModelSettings()}).engine.apply("0", state)


@pytest.fixture(scope="module")
def checkpoint():
    driver = Driver().send(MIXED)
    return driver.settings, driver.engine.dump("0", whole=True)


@settings(max_examples=300)
@given(st.data())
def test_a_changed_checkpoint_is_refused_or_works(checkpoint, data):
    engine, state = Engine(checkpoint[0]), bytearray(checkpoint[1])
    at = data.draw(st.integers(0, 700) | st.integers(0, len(state) - 1))
    state[at : at + 1] = data.draw(st.binary(max_size=2))
    try:
        engine.apply("0", bytes(state))
    except UserError as refusal:
        assert str(refusal)
    else:
        outcome = engine.process("0", engine.decoder.from_dicts(MIXED))
        assert outcome.probabilities[1:].sum(axis=1) == pytest.approx(1)
        assert summarize(engine.model().statistics).classes


@pytest.mark.parametrize("size", [1, 100])
def test_events_past_a_limit_are_predicted_and_what_is_left_out_is_counted(size):
    events = [{"x": 1, "label": n % 5} for n in range(10)] + [
        {"y": 1, "z": 1, "label": 0},
        {"x": 1},
    ]
    driver = Driver(limits={"classes": 3, "features": 2})
    for at in range(0, len(events), size):
        driver.send(events[at : at + size])
    assert driver.said("offset") == list(range(12))
    assert (driver.counts["labels_over_limit"], driver.counts["readings_over_limit"]) == (4, 1)
    assert driver.summary.features.keys() == {"x", "y"}


@pytest.mark.parametrize(
    ("make", "settings", "hint"),
    [
        (lambda n: {"at": 1000 + n}, {}, 'events.ignore = ["at"]'),
        (lambda n: {"ref": f"r{n}"}, {}, 'events.ignore = ["ref"]'),
        (lambda n: {}, {"text": ["subjcet"]}, "'subjcet'"),
        (lambda n: {"label": ["Spam", "spam"][n % 2]}, {}, "differ only in spelling"),
        (lambda n: {"label": "fraud"}, {}, "labels.default"),
        (lambda n: {"k": f"k{n % 9}"}, {"limits": {"categories": 5}}, "limits.categories"),
    ],
)
def test_a_likely_mistake_is_pointed_out_once(make, settings, hint):
    driver = Driver(**settings)
    for start in range(0, 2400, 600):
        driver.send([MIXED[n % 60] | make(n) for n in range(start, start + 600)])
    assert [hint in given for given in driver.hints] == [True]


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"include": ("x", "tga")}, "the field 'tga'"),
        ({"ignore": ("tga",)}, "the field 'tga'"),
        ({"flag_rate": {"c": 0.1}}, "flag_rate of the model 'other' names the class 'c'"),
    ],
)
def test_a_challengers_misspelt_name_is_pointed_out(settings, hint):
    models = {"default": ModelSettings(), "other": ModelSettings(**settings)}
    engine = Engine(EngineSettings(models=models))
    engine.process("0", engine.decoder.from_frame(pl.DataFrame(MIXED)))
    assert [hint in given for given in engine.hints()] == [True]
