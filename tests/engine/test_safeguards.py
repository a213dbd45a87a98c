"""Wild readings, a full model, changed settings and budgets of flags."""

import numpy as np
import pytest

from stream_nb.model.saved import SavedModels
from stream_nb.settings.model import ModelSettings
from tests.engine.driver import Driver


def events(x, y):
    return [{"x": value, "label": "ab"[label]} for value, label in zip(x.tolist(), y, strict=True)]


def sensors(rows, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    return random.normal(20 + 4 * y), y


def moved(driver, **settings):
    """Another engine on the same state."""
    other = Driver(**settings)
    driver.commit()
    other.state, other.waiting = driver.state, driver.waiting
    return other.restart()


@pytest.mark.parametrize("kind", ["plain", "adaptive"])
def test_wild_readings_are_kept_out_whatever_the_batches_and_restarts(kind):
    x, y = sensors(1500)
    wild = np.arange(200, 1500, 100)
    x[wild] = np.resize([1e99, -999, 65535], len(wild))
    whole, parts = Driver(kind=kind).send(events(x, y)), Driver(kind=kind)
    for start in range(0, 1500, 130):
        parts.send(events(x, y)[start : start + 130]).commit()
        parts.restart()
    assert parts.answers == whole.answers
    assert whole.counts["wild_readings"] == parts.counts["wild_readings"] == len(wild)
    assert whole.learned["a"] == pytest.approx(np.delete(x, wild)[np.delete(y, wild) == 0].mean())
    assert sum("'x' had a wild reading" in hint for hint in whole.hints) == 1


def test_a_reading_is_kept_among_the_first_hundred_or_if_the_settings_say_so():
    x, y = sensors(300)
    early, late = np.where(np.arange(300) == 99, 1e9, x), np.append(x[:-1], 1e9)
    assert max(Driver().send(events(early, y)).learned.values()) > 1e6
    assert max(Driver(outliers="keep").send(events(late, y)).learned.values()) > 1e6


def test_heavy_tails_rare_flags_and_a_change_of_scale_are_learned():
    random, (x, y) = np.random.default_rng(1), sensors(6000)
    for tame in (random.lognormal(3, 2, 6000), 1.0 * (np.arange(6000) % 900 == 899)):
        assert Driver().send(events(tame, y)).counts["wild_readings"] <= 1
    x[3000:] *= 1000
    x[3050] = 1e99
    driver = Driver().send(events(x, y))
    assert driver.counts["wild_readings"] < 200
    assert 9000 < driver.learned["a"] < 11000


def test_a_new_shard_and_a_model_stored_without_ranges_are_guarded_at_once():
    x, y = sensors(300)
    driver = moved(Driver(outliers="keep").send(events(x, y)))
    assert driver.send([{"x": 1e30, "label": "a"}], shard="1").learned["a"] < 21


def test_a_full_model_predicts_every_event_and_an_ignored_field_frees_its_room():
    limits, good = {"features": 20, "classes": 2}, [{"x": 1, "new": 2, "label": "a"}] * 5
    driver = Driver(limits=limits).send([{"x": 1, "junk": [1] * 19, "label": "b"}, *good])
    driver.send([{"x": 1, "label": "c"}])
    assert (len(driver.answers), driver.dead, driver.counts["learned"]) == (7, [], 6)
    assert (driver.counts["readings_over_limit"], driver.counts["labels_over_limit"]) == (5, 1)
    assert "'new' is not learned" in driver.hints[0]
    freed = moved(driver, limits=limits, events={"ignore": ["junk"]}).send(good)
    assert freed.summary.classes["a"].features["new"]["count"] == 5


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"kind": "adaptive"}),
        ({"kind": "adaptive"}, {}),
        ({}, {"half_life": 50.0}),
        ({"half_life": 100.0}, {}),
        ({"half_life": 100.0}, {"half_life": 10.0}),
    ],
)
def test_another_kind_or_half_life_keeps_what_was_learned(before, after):
    x, y = sensors(1200)
    stream = [{"tag": "early", "label": "a"}, *events(x, y)]
    old = Driver(**before).send(stream[:500])
    old.commit()
    new = moved(old.send(stream[500:1001]), **after)
    for name, was in old.summary.classes.items():
        assert new.summary.classes[name].count == pytest.approx(was.count)
    tags = (each.summary.classes["a"].features["tag"]["total"] for each in (old, new))
    assert next(tags) == pytest.approx(next(tags))
    said = new.send(stream[1001:]).said("prediction")
    assert np.mean(np.array(said) == np.array(list("ab"))[y[1000:]]) > 0.93
    new.commit()
    assert new.summary == new.restart().summary


def test_a_challenger_has_its_own_fields():
    models = {"all": ModelSettings(), "less": ModelSettings(ignore=["y"])}
    driver = Driver(models=models | {"only": ModelSettings(include=["y"])})
    driver.send([{"id": 1, "x": 1, "y": 2}]).send([{"id": 1, "label": "a"}])
    keys = {name: driver.engine.model(name).statistics.keys[2:] for name in driver.settings.models}
    assert keys == {"all": ["gx", "gy"], "less": ["gx"], "only": ["gy"]}


@pytest.mark.parametrize("rounded", [False, True], ids=["continuous", "tied"])
def test_a_flag_rate_holds_through_a_drift_on_several_shards(rounded):
    x, y = sensors(46_000)
    driver = Driver(flag_rate={"b": 0.05}).send(events(x[:1000], y[:1000]))
    x += np.repeat([0, 0, 30, -30], [1000, 15_000, 15_000, 15_000])
    x = x // 100 * 100 + 20 if rounded else x
    for number, some in enumerate(x[1000:].reshape(-1, 500).tolist()):
        driver.send([{"x": value} for value in some], shard=str(number % 3))
    flagged = (np.array(driver.said("prediction")[1000:]) == "b").reshape(3, -1)
    assert flagged.mean(axis=1) == pytest.approx([0.05] * 3, rel=0.2)
    assert rounded or x[1000:16_000][flagged[0]].mean() > 25


def test_flags_survive_restarts_are_explained_and_are_saved_as_a_threshold():
    stream, settings = events(*sensors(1500)), {"flag_rate": {"b": 0.1}, "explain": 1}
    whole, parts = Driver(**settings).send(stream), Driver(**settings)
    for start in range(0, 1500, 400):
        parts.send(stream[start : start + 400]).commit()
        parts.restart()
    assert parts.answers == whole.answers
    outcome = whole.engine.predict(whole.engine.decoder.from_dicts([{"x": 30}, {"x": 23}]))
    assert [why.prediction for why in outcome.explanations] == ["b", "a"]
    assert [outcome.classes[column] for column in outcome.predicted] == ["b", "a"]
    saved = SavedModels.from_bytes(whole.engine.export().to_bytes()).choose().settings
    assert 0.999 < saved.thresholds["b"] <= 1


def test_codes_and_heavy_tails_are_pointed_out_with_a_setting_that_ends_the_hint():
    random = np.random.default_rng(0)
    columns = {
        "kind": random.choice([1207, 3391, 3410, 5002, 7735, 9044], 1000),
        "storeId": random.integers(40, size=1000),
        "price": random.lognormal(3, 1.5, 1000),
        "age": random.integers(18, 80, 1000),
        "year": random.integers(1990, 2020, 1000),
        "label": random.integers(2, size=1000),
    }
    rows = np.column_stack(list(columns.values())).tolist()
    stream = [dict(zip(columns, row, strict=True)) for row in rows]
    hints = Driver().send(stream).hints
    assert sorted(hint.split()[0] for hint in hints) == ["'kind'", "'price'", "'storeId'"]
    assert not Driver(categorical=["kind", "storeId"], bins={"price": [5, 50]}).send(stream).hints


def test_a_wild_reading_among_short_texts_stays_out_of_the_stored_shard():
    events = [
        {"x": n % 37, "text": f"some longer text {n}" if n % 2 else f"text {n}", "label": "a"}
        for n in range(300)
    ]
    events[250]["x"] = 1e12
    driver = Driver().send(events)
    learned = driver.learned
    driver.commit()
    assert driver.restart().learned == learned == {"a": pytest.approx(17.8, abs=0.1)}
