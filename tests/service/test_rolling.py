"""Settings change by a rolling restart, with old and new workers side by side."""

import pytest

from tests.service.support import events


def with_code(count, start):
    return [event | {"code": 1 + (event["label"] == "a")} for event in events(count, start)]


@pytest.mark.parametrize("model", [{"categorical": ["code"]}, {"kind": "adaptive"}])
def test_old_and_new_workers_share_a_model(new_group, model, caplog):
    group = new_group(partitions=2)
    with group.worker() as old:
        group.send(with_code(100, 0))
        old.until(lambda: old.total("learned") == 100)
        new = group.worker(model=model)
        new.until(lambda: len(new.worker.monitor.owned) == len(old.worker.monitor.owned) == 1)
        group.send(with_code(100, 100))
        new.until(lambda: old.error or new.total("learned") == old.total("learned") == 200)
        for settings in ({}, model):
            group.assert_learned(events(200), model=settings)
    with new:
        group.send(with_code(100, 200))
        new.until(lambda: new.total("learned") == 300)
    group.assert_learned(events(300), model=model)
    assert "The settings have changed" in caplog.text
    codes = group.classes(model=model)["a"]["features"]["code"]
    assert ("categories" in codes) == ("categorical" in model)
    assert all(
        p["prediction"] == p["label"] for p in group.predictions() if int(p["id"][1:]) >= 200
    )
    group.drain()


def test_another_half_life_applies_from_the_change_on(new_group):
    group = new_group()
    group.send(events(100))
    group.drain()
    fading = {"model": {"half_life": 50}}
    assert sum(group.counts(**fading).values()) == 100
    group.send(events(50, 100))
    group.drain(**fading)
    expected = pytest.approx(50 + sum(0.5 ** (age / 50) for age in range(50)))
    assert sum(group.counts(**fading).values()) == expected
    assert sum(group.counts().values()) == expected


def test_an_import_leaves_the_challengers_that_the_file_lacks(new_group, tmp_path):
    group = new_group(challengers=[{"name": "other"}])
    group.send(events(40))
    group.drain()
    group.command("model", "export", tmp_path / "champion.nb", challengers=[])
    group.send(events(60, 40))
    group.drain()
    group.command("model", "import", tmp_path / "champion.nb")
    assert [sum(group.counts(name).values()) for name in ("default", "other")] == [40, 100]
