"""Export, import, reset and challengers."""

import pytest

from consumers.admin.status import read_status
from stream_nb import load
from stream_nb.errors import UserError
from stream_nb.replay import replay
from tests.service.support import events, one_pass


def test_import_rolls_back_and_reset_starts_again_both_in_place(new_group, client, tmp_path):
    group, saved = new_group(client, partitions=2), tmp_path / "good.model"
    group.send(events(100))
    with group.worker() as running:
        running.until(group.caught_up)
        group.command("model", "export", saved)
        for change in (["reset"], ["import", saved]):
            with pytest.raises(UserError, match="has 1 running worker"):
                group.command("model", *change)
        group.send(event | {"label": "wrong"} for event in events(50, 100))
        group.send(events(1, 150, label=False))
        running.until(group.caught_up)
    question = {"x": 0.3, "y": 99, "tag": "a"}
    expected = one_pass(events(100)).predict_proba_one(question)
    assert load(saved).predict_proba_one(question) == pytest.approx(expected, rel=1e-9)

    group.command("model", "import", saved)
    [late] = events(1, 150)
    group.send([{"id": late["id"], "label": late["label"]}, *events(20, 151)])
    group.drain()
    group.assert_learned([*events(100), *events(21, 150)])

    group.command("model", "reset")
    group.send(events(30, 200))
    group.drain()
    group.assert_learned(events(30, 200))
    assert len(group.predictions()) == 201


def test_a_warm_start_from_the_library(new_group, tmp_path):
    group, saved, model = new_group(), tmp_path / "warm.model", one_pass(events(100))
    model.save(saved)
    with pytest.raises(UserError, match=r"can't import .*'y'"):
        group.command("model", "import", saved, model={"categorical": ["y"]})
    group.command("model", "import", saved)
    group.send([{"id": 1, "x": 0.3}])
    group.drain()
    [published] = group.predictions()
    assert published["learned"] == 100
    assert published["probabilities"] == pytest.approx(model.predict_proba_one({"x": 0.3}))


def test_an_import_names_the_categories_that_a_file_declared(new_group, tmp_path):
    group, rows, saved = new_group(), tmp_path / "rows.csv", tmp_path / "codes.model"
    codes = ["01010,7,a", "05050,8,a", "03030,7,b", "70707,8,b"] * 10
    rows.write_text(",post,x,label\n" + "".join(f"{n},{row}\n" for n, row in enumerate(codes)))
    replay(rows).save(saved)
    with pytest.raises(UserError, match=r'it needs categorical = \["post"\]\.'):
        group.command("model", "import", saved)
    group.command("model", "import", saved, model={"categorical": ["post"]})
    group.send([{"id": 1, "post": "03030", "x": 7}])
    with group.worker(model={"categorical": ["post"]}) as running:
        running.until(group.caught_up)
    expected = load(saved).predict_proba_one({"post": "03030", "x": 7})
    assert group.predictions()[0]["probabilities"] == pytest.approx(expected)
    assert expected["b"] > 0.9


def test_a_challenger_learns_unpublished_and_keeps_it_when_promoted(new_group):
    group = new_group()
    first, second = {"name": "default"}, {"name": "blunt", "bins": {"x": [9]}}
    group.send(events(100))
    group.drain()
    assert "add a new model as a challenger first" in group.refusal(model=second)

    group.send(events(200, 100))
    group.drain(challengers=[second])
    champion, challenger = read_status(group.settings(challengers=[second])).models
    assert (champion.learned, challenger.learned) == (300, 200)
    assert champion.accuracy > challenger.accuracy > 0.5

    promoted = {"model": second, "challengers": [first]}
    group.send(events(10, 300))
    group.drain(**promoted)
    published = [(each["model"], each["learned"]) for each in group.predictions()]
    assert published == [("default", n) for n in range(300)] + [
        ("blunt", n) for n in range(200, 210)
    ]
    assert sum(group.counts("default", **promoted).values()) == 310


def test_periodic_export_keeps_the_last_few_and_nothing_else_is_touched(new_group, tmp_path):
    folder = tmp_path / "models"
    group = new_group(export={"folder": str(folder), "interval": "1s", "keep": 2})
    folder.mkdir()
    (mine := folder / f"{group.group}-mine.model").write_text("not an export")

    def exported():
        paths = sorted(set(folder.glob("[!.]*")) - {mine})
        try:
            return [load(path).summary().observations for path in paths]
        except FileNotFoundError:
            return []

    with group.worker() as running:
        for total in (1, 2, 3):
            group.send(events(1, total))
            running.until(lambda total=total: total in exported())
    assert exported() == [2, 3]
    assert mine.exists()
