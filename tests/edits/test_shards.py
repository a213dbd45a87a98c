"""Edits of an engine: statistics, scores, budgets, challengers and waiting events."""

import numpy as np
import pytest

from stream_nb.engine.join import blocks
from stream_nb.model.edits import Edit
from stream_nb.settings.model import ModelSettings
from tests.edits.engines import assert_same_answers, edited, learned, probabilities, stored
from tests.edits.histories import (
    EDITS,
    KINDS,
    assert_same,
    history,
    labels,
    named,
    rewritten,
    unlabelled,
)
from tests.engine.driver import Driver

each_edit = pytest.mark.parametrize("edit", EDITS, ids=named)
RARE = {"x": 1e4, "debug": 0.5, "label": "rare"}


@each_edit
@pytest.mark.parametrize("seed", range(6))
def test_the_plain_model_becomes_that_of_the_edited_history(edit, seed):
    events, later = [*history([12, 200][seed % 2], seed), RARE], list(history(30, 99, start=500))
    driver, expected = learned(events, 1 + seed), learned(rewritten(events, edit), 1)
    edited(driver, edit)
    for _ in range(2):
        assert_same(driver.engine.model().snapshot(), expected.engine.model().snapshot())
        assert_same_answers(probabilities(driver, later), probabilities(expected, later))
        driver.send(later), expected.send(later)


@pytest.mark.parametrize("edit", [edit for edit in EDITS if edit.new or edit.field], ids=named)
def test_with_a_half_life_only_dropping_a_class_differs_from_the_edited_history(edit):
    events, later = list(history(200)), list(history(30, 1))
    driver = learned(events, 1, half_life=40)
    edited(driver, edit)
    expected = learned(rewritten(events, edit), 1, half_life=40)
    assert_same_answers(probabilities(driver, later), probabilities(expected, later))


@each_edit
@pytest.mark.parametrize("kind", ["plain", "adaptive"])
def test_waiting_events_are_learned_as_edited(edit, kind, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    events, driver = list(history(240)), Driver(**KINDS, kind=kind, outliers="keep")
    driver.send(events[:60]).send(unlabelled(events[60:200]))
    driver.send(labels(events[60:70] + events[100:130])).send(unlabelled(events[200:]))
    edited(driver, edit)
    driver.send(labels(rewritten(events[70:100] + events[130:], edit)))
    expected = learned(rewritten(events, edit), 1)
    assert_same(driver.engine.model().snapshot(), expected.engine.model().snapshot())
    assert not driver.dead
    assert edit.old not in driver.scores().classes


@pytest.mark.parametrize("kind", ["plain", "adaptive"])
def test_after_a_rename_all_goes_on_as_if_that_had_been_the_name(kind):
    events, edit = list(history(700)), Edit.rename("a", "aa")
    untouched, other = (Driver(**KINDS, kind=kind, flag_rate={"a": 0.1}) for _ in range(2))
    for driver in (untouched, other):
        driver.send(events[:600]).send(unlabelled(events[600:650]))
    other.settings = Driver(**KINDS, kind=kind, flag_rate={"aa": 0.1}).settings
    edited(other, edit)
    renamed = list(rewritten(events, edit))
    untouched.send(labels(events[600:650])).send(events[650:])
    other.send(labels(renamed[600:650])).send(renamed[650:])

    for answer, before in zip(other.answers[650:], untouched.answers[650:], strict=True):
        assert answer["prediction"] == edit.class_of(before["prediction"])
        assert answer["probabilities"]["aa"] == pytest.approx(before["probabilities"]["a"])
    scores, before = other.scores(), untouched.scores()
    assert scores.classes == ("aa", "b", "c", "rare")
    assert scores.confusion.tolist() == before.confusion.tolist()
    assert (scores.rolling, scores.curve) == (before.rolling, before.curve)
    assert scores.log_loss == pytest.approx(before.log_loss)
    assert scores.areas["aa"] == pytest.approx(before.areas["a"])


@pytest.mark.parametrize("edit", [Edit.rename("c", "b"), Edit.drop_class("b")], ids=named)
@pytest.mark.parametrize("size", [300, 2500])
def test_scores_are_those_of_the_edited_pairs_of_label_and_prediction(edit, size):
    events = list(history(size))
    driver = Driver(**KINDS).send(events[:-100]).send(unlabelled(events[-100:]))
    edited(driver, edit)
    driver.send(labels(rewritten(events[-100:], edit)))
    said = zip(events[1:], driver.said("prediction")[1:], strict=True)
    pairs = [(edit.class_of(event["label"]), edit.class_of(answer)) for event, answer in said]
    pairs, scores = [pair for pair in pairs if all(pair)], driver.scores()
    table = [[pairs.count((row, column)) for column in scores.classes] for row in scores.classes]
    assert scores.confusion.tolist() == table
    assert (scores.scored, scores.correct) == (len(pairs), np.trace(table))
    recent = pairs[-scores.rolling.scored :]
    assert len(recent) >= min(len(pairs), 500)
    assert scores.rolling.accuracy == pytest.approx(np.mean([a == b for a, b in recent]))
    assert all(0 <= point.accuracy <= 1 for point in scores.curve)


@pytest.mark.parametrize("edit", [Edit.rename("c", "b"), Edit.drop_class("c")], ids=named)
def test_a_waiting_event_is_scored_by_its_edited_probabilities(edit):
    driver = Driver().send([{"x": x, "label": c} for c in "abc" for x in (0, ord(c) - 95)])
    driver.send([{"id": 1, "x": 0.5}])
    edited(driver, edit)
    before, said = driver.scores(), driver.answers[-1]["probabilities"]
    after = driver.send([{"id": 1, "label": "b"}]).scores()
    expected = said["b"] + said["c"] if edit.new else said["b"] / (1 - said["c"])
    loss = after.log_loss * after.scored - before.log_loss * before.scored
    assert loss == pytest.approx(-np.log(expected))


def test_labels_that_wait_are_renamed_or_dropped_and_no_default_takes_their_place():
    def waiting(edit, **settings):
        driver = Driver(labels={"default": "ok", **settings})
        driver.send([{"id": 1, "x": 1}, {"id": 2, "x": 2}, {"id": 3, "x": 4}])
        driver.send([{"id": 1, "label": "junk"}, {"id": 9, "label": "junk"}])
        lines = edited(driver, edit)
        return lines[-1], driver.send([{"id": 9, "x": 9}]).end().learned

    for settings in ({}, {"repeat": "last"}):
        renamed = waiting(Edit.rename("junk", "bad"), **settings)
        assert renamed == ("Waiting events: edited 2", {"bad": 5, "ok": 3})
        assert waiting(Edit.drop_class("junk"), **settings)[1] == {"ok": 5}


@pytest.mark.parametrize("kind", ["plain", "adaptive"])
def test_a_dropped_field_is_in_no_store_of_any_model(kind):
    models = {"one": ModelSettings(kind), "other": ModelSettings(kind, text=["secret.name"])}
    events = [e | {"secret": {"name": "zebra", "pin": e["users"]}} for e in history(300)]
    driver = Driver(models=models).send(events[:200]).send(unlabelled(events[200:]))
    driver.send(labels(events[250:260])).commit()
    assert b"zebra" in stored(driver)
    driver.settings = Driver(models={"one": models["one"]}).settings
    lines = edited(driver.restart(), Edit.drop_field("secret"))
    assert lines == [
        "Model 'one': dropped the fields 'secret.name', 'secret.pin', with 1 value",
        "Model 'other': dropped the fields 'secret.name', 'secret.pin', with 1 value",
        "Waiting events: edited 90",
    ]
    assert b"zebra" not in stored(driver)
    assert b"secret.pin" not in stored(driver)


@pytest.mark.parametrize("ignore", [[], ["y"]])
def test_a_retry_is_still_recognised_after_its_field_is_dropped(ignore):
    driver = Driver().send([event := {"id": 1, "x": 1, "y": 2}])
    driver.commit()
    driver.settings = Driver(events={"ignore": ignore}).settings
    edited(driver.restart(), Edit.drop_field("y"))
    driver.send([event, {"id": 1, "label": "a"}])
    assert (driver.learned, driver.dead, driver.counts["repeated"]) == ({"a": 1}, [], 1)


def test_a_dropped_label_that_comes_again_does_not_pass_for_an_event():
    driver = Driver(events={"relabel": {"junk": ""}})
    driver.send([{"id": 1, "x": 2}, {"id": 2, "x": 4, "label": "junk"}, {"id": 1, "label": "junk"}])
    driver.send([{"id": 1, "label": "a"}, {"id": 2, "label": "b"}])
    assert (len(driver.answers), driver.learned) == (2, {"a": 2, "b": 4})
    assert [message for _, message, _ in driver.dead] == ["events.relabel makes 'junk' no label"]


def test_a_thousand_junk_labels_are_dropped_at_once():
    events, junk = list(history(100)), [{"x": n, "label": f"junk {n}"} for n in range(990)]
    driver = Driver(**KINDS).send(events[:50] + junk + unlabelled(events[50:]))
    lines = edited(driver, Edit.drop_class(*(event["label"] for event in junk)))
    assert "(990 events), with 990 scored predictions" in lines[0]
    assert b"junk" not in stored(driver)
    driver.send(labels(events[50:]))
    assert_same(driver.engine.model().snapshot(), learned(events).engine.model().snapshot())


def test_a_shard_can_lose_all_that_it_had():
    driver = Driver(kind="adaptive").send([{"x": 1, "label": "junk"}])
    driver.send([{"x": 2, "label": "a"}], shard="1").send([], shard="2")
    edited(driver, Edit.drop_class("junk"))
    assert driver.send([{"x": 4, "label": "a"}]).learned == {"a": 3}
    edited(driver, Edit.drop_class("a"))
    assert driver.send([{"x": 5, "label": "b"}]).learned == {"b": 5}


@pytest.mark.parametrize(
    "edit", [Edit.rename("0", "1"), Edit.drop_class("0"), Edit.drop_field("z")], ids=named
)
@pytest.mark.parametrize("classes", [4, 6])
def test_the_adaptive_model_keeps_what_only_it_can_learn(edit, classes):
    """The class is a sum of two fields, of which neither says anything alone."""
    draws = np.random.default_rng(0).random((9000, 3))
    rows = [dict(zip("xyz", row, strict=True)) for row in draws.tolist()]
    events = [row | {"label": str(int((row["x"] + row["y"]) % 1 * classes))} for row in rows]
    later = list(rewritten(events[6000:], edit))

    def accuracy(driver):
        said = driver.send(later).said("prediction")[-len(later) :]
        return np.mean([a == event["label"] for a, event in zip(said, later, strict=True)])

    driver = learned(events[:6000], 2, kind="adaptive")
    edited(driver, edit)
    found = accuracy(driver)
    assert found > accuracy(Driver(kind="adaptive")) + 0.01
    if edit.old and (classes <= 4 or not edit.new):  # Otherwise the conjunctions start afresh.
        assert found > accuracy(learned(rewritten(events[:6000], edit), 2, kind="adaptive")) - 0.01
