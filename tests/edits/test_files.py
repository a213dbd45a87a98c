"""Edits of saved models and of the library's classifiers, and the advice on settings."""

import json
import pickle
import tomllib
from pathlib import Path

import pytest

from stream_nb import AdaptiveNaiveBayes, OnlineGaussianNaiveBayes, OnlineNaiveBayes, load
from stream_nb.cli.main import app
from stream_nb.engine import EngineSettings, LabelSettings
from stream_nb.engine.edits.advice import advice
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.errors import UserError
from stream_nb.model.edits import Edit
from stream_nb.model.saved import SavedModels
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import ModelSettings
from tests.edits.histories import (
    EDITS,
    KINDS,
    assert_same,
    history,
    named,
    of_shops,
    rewritten,
    unlabelled,
    words_for,
)
from tests.engine.driver import Driver

FIXTURES = Path(__file__).parents[1] / "model" / "fixtures"


def command(*words):
    app([*map(str, words)], exit_on_error=False, print_error=False)


def taught(events, model):
    for event in events:
        model.learn_one(
            {k: v for k, v in event.items() if k not in ("id", "label")}, event["label"]
        )
    return model


@pytest.mark.parametrize("edit", EDITS, ids=named)
def test_an_edited_file_is_that_of_the_edited_history(edit, tmp_path):
    path, expected, events = tmp_path / "model.nb", tmp_path / "expected.nb", list(history(150))
    taught(events, OnlineNaiveBayes(**KINDS)).save(path)
    taught(rewritten(events, edit), OnlineNaiveBayes(**KINDS)).save(expected)
    command("model", *words_for(edit), "--file", path)
    assert_same(*(SavedModels.load(each).choose().snapshot for each in (path, expected)))


@pytest.mark.parametrize("kind", [OnlineNaiveBayes, AdaptiveNaiveBayes])
def test_a_classifier_goes_on_after_its_edits(kind):
    events, later = list(history(200)), list(history(100, 1))
    model = taught(events, kind(**KINDS))
    model.predict_one(later[0])
    model.rename_class("a", "c").drop_class("b").drop_field("x")
    for edit in (Edit.rename("a", "c"), Edit.drop_class("b"), Edit.drop_field("x")):
        events = list(rewritten(events, edit))
    model = pickle.loads(pickle.dumps(taught(later, model)))
    expected = taught(events + later, kind(**KINDS))
    assert_same(model._learner.snapshot(), expected._learner.snapshot())
    assert model.classes == ["a", "b", "c", "rare"]


def test_a_classifier_s_tenants_are_edited_together_or_one_by_one(tmp_path):
    events = of_shops(history(200))
    model = taught(events, OnlineNaiveBayes(per="shop", **KINDS)).drop_class("rare", "c")
    model.tenants["north"].rename_class("a", "b")
    del model.tenants["south"]
    model.save(path := tmp_path / "model.nb")
    assert b"south" not in path.read_bytes()
    for edit in Edit.drop_class("rare", "c"), Edit.rename("a", "b", "north"):
        events = rewritten(events, edit)
    events = rewritten(events, Edit.drop_tenant("south"))
    found, expected = (
        load(path).tenants,
        taught(events, OnlineNaiveBayes(per="shop", **KINDS)).tenants,
    )
    assert found.keys() == expected.keys()
    for name, its in expected.items():
        assert_same(found[name]._learner.snapshot(), its._learner.snapshot())


def test_labels_keep_their_python_types_and_a_threshold_follows_its_class(tmp_path):
    path, X, y = tmp_path / "model.nb", [[0], [1], [4], [5], [9]], [0, 0, 1, 1, 2]
    model = OnlineGaussianNaiveBayes(thresholds={1: 1e-9}).fit(X, y)
    assert model.predict_one([2]) == 1
    model.save(path)
    command("model", "rename", "--class", "1.0", "--to", "7", "--file", path)
    for renamed in (load(path), model.rename_class(1, 7)):
        assert (renamed.classes, renamed.predict_one([2])) == ([0, 2, 7], 7)
    assert model.rename_class(7, 2).predict_one([1]) == 0


def test_a_file_keeps_its_links_permissions_and_waiting_events(tmp_path, capsys):
    rows, path, link = tmp_path / "rows.jsonl", tmp_path / "model.nb", tmp_path / "latest.nb"
    events = [event | {"pet": "zebra", "at": "2030-01-01"} for event in history(60)]
    events[0]["label"] = "A."
    rows.write_text("".join(json.dumps(e) + "\n" for e in events[:50] + unlabelled(events[50:])))
    relabel = 'events.relabel={ "A." = "a" }'
    command("replay", rows, "--save", path, "--time", "at", "--set", relabel)
    path.chmod(0o600)
    link.symlink_to(path)
    command("model", "drop", "--field", "pet", "--file", link)
    command("model", "rename", "--class", "a", "--to", "z", "--file", link)
    assert capsys.readouterr().out.count("Waiting events: edited 10\n") == 2
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert b"zebra" not in path.read_bytes()
    saved = SavedModels.load(path)
    assert saved.events["relabel"] == {"A.": "z"}
    assert saved.handover.events == sum(len(Arrivals.decode(p)) for p in saved.handover.waiting)


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*-1.nb")), ids=lambda path: path.stem)
def test_a_file_of_the_first_release_can_be_edited(fixture, tmp_path):
    (path := tmp_path / "old.nb").write_bytes(fixture.read_bytes())
    first, second, *others = SavedModels.load(path).choose().snapshot.classes
    command("model", "rename", "--class", second, "--to", first, "--file", path)
    after = load(path)
    assert (len(after.predict_proba_one({})), after.n_learned) == (
        1 + len(others),
        load(fixture).n_learned,
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["drop", "--class", "rar"], "no class 'rar'; did you mean 'rare'"),
        (["drop", "--class", "zzz"], "no class 'zzz', only 'a', 'b', 'c', 'rare'"),
        (["drop", "--class", "a", "zzz", "b"], "no class 'zzz'"),
        (["drop", "--tenant", "acme"], "no model has learned with model.per"),
        (["drop", "--tenant", ""], "no name for a tenant"),
        (["drop", "--class", "a", "--reset-shared"], "only for dropping a whole tenant"),
        (["drop", "--field", "use"], "no field 'use'; did you mean 'users'"),
        (["drop", "--field", ""], "name the field"),
        (["drop"], "say what to drop"),
        (["drop", "--class", "a", "--field", "x"], "say what to drop"),
        (["rename", "--class", "a", "--to", " a"], "the same class"),
        (["rename", "--class", "a", "--to", ""], "no name for a class"),
    ],
)
def test_a_mistake_changes_nothing(words, message, tmp_path):
    taught(history(60), OnlineNaiveBayes()).save(path := tmp_path / "model.nb")
    before = path.read_bytes()
    with pytest.raises(UserError, match=message):
        command("model", *words, "--file", path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("relabel", [{}, {"A.": "a"}, {"b": "a"}, {"c": "d", "?": ""}])
@pytest.mark.parametrize("edit", [Edit.rename("a", "b"), Edit.drop_class("a")], ids=named)
def test_the_advised_relabel_makes_new_labels_agree_with_the_edit(edit, relabel):
    def classes(relabel):
        events = [{"x": x, "label": label} for x, label in enumerate(["a", "A.", "b", "c", "?"])]
        return Driver(events={"relabel": relabel}).send(events).summary.classes.keys()

    [line] = advice(edit, EngineSettings(EventSettings(relabel=relabel)))
    advised = tomllib.loads(line.partition(" set events.")[2])["relabel"]
    assert classes(advised) == set(map(edit.class_of, classes(relabel))) - {None}
    assert not list(advice(edit, EngineSettings(EventSettings(relabel=advised))))


def test_settings_that_still_name_the_class_or_read_the_field_are_pointed_out():
    models = {"m": ModelSettings(ignore=["f"], flag_rate={"1": 0.1}), "n": ModelSettings()}
    settings = EngineSettings(EventSettings(ignore=["g"]), LabelSettings(default=1), models)
    assert list(advice(Edit.rename(1, 2), settings))[1:] == [
        "Change labels.default, where '1' is still named",
        "Change the flag_rate of the model 'm', where '1' is still named",
    ]
    [line] = advice(Edit.drop_field("f"), settings)
    assert line.endswith('events.ignore = ["g", "f"]')
    assert not list(advice(Edit.drop_field("g.h"), settings))
