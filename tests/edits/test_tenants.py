"""Edits of an engine whose models have tenants, and of its windows."""

from dataclasses import replace

import pytest

from stream_nb.engine.edits import shards
from stream_nb.engine.edits.saved import edited_file
from stream_nb.engine.join import blocks
from stream_nb.engine.opening import open_saved
from stream_nb.errors import UserError
from stream_nb.model.edits import Edit
from stream_nb.model.summary import summarize
from stream_nb.settings.model import ModelSettings
from tests.edits.engines import edited, learned, stored
from tests.edits.histories import (
    EDITS,
    KINDS,
    assert_same,
    history,
    labels,
    named,
    of_shops,
    rewritten,
    unlabelled,
)
from tests.engine.driver import Driver

PER = {"per": "shop", "outliers": "keep"}
OF_ONE = [*(replace(edit, tenant="south") for edit in EDITS), Edit.drop_tenant("south")]
RARE = {"x": 1e4, "debug": 0.5, "label": "rare", "shop": "south"}
WINDOWS = {
    "n": {"of": "count", "by": "card", "over": "1h"},
    "spent": {"of": "sum", "field": "amount", "by": "card", "over": "1h"},
}
each_kind = pytest.mark.parametrize("kind", ["plain", "adaptive"])


def tenants(driver):
    return {score.tenant: score for score in driver.engine.tenants["default"].scores()}


def assert_same_tenants(driver, expected):
    assert tenants(driver).keys() == tenants(expected).keys()
    for name in tenants(expected):
        assert_same(driver.engine.tenant(name).snapshot(), expected.engine.tenant(name).snapshot())


def secrets(count, start=0):
    """One tenant's events, whose ids, classes, fields and values all have the same word."""
    return [
        {
            "id": f"zebra{n}",
            "shop": "zebra inc",
            "x": n,
            f"zebra{n % 2}": n,
            "user.city": "zebraville",
            "note": "pay the zebra",
            "label": f"zebra class {n % 3}",
        }
        for n in range(start, start + count)
    ]


@pytest.mark.parametrize("edit", EDITS + OF_ONE, ids=named)
@pytest.mark.parametrize("seed", range(3))
def test_each_tenant_s_model_becomes_that_of_the_edited_history(edit, seed, monkeypatch):
    monkeypatch.setattr(shards, "PAGE_BYTES", 1 << 12 * seed)
    events, later = [*of_shops(history(120, seed), seed), RARE], of_shops(history(40, 99, 500))
    driver, expected = learned(events, 1 + seed, **PER), learned(rewritten(events, edit), 1, **PER)
    edited(driver, edit)
    assert_same_tenants(driver, expected)
    driver.send(later), expected.send(later)
    assert_same_tenants(driver, expected)
    for found, wanted in zip(driver.answers[-40:], expected.answers[-40:], strict=True):
        assert found["probabilities"] == pytest.approx(wanted["probabilities"], abs=1e-9)


@pytest.mark.parametrize("edit", [EDITS[1], EDITS[-1]], ids=named)
def test_tenants_with_a_half_life_merge_and_lose_a_counted_field_exactly(edit):
    events = of_shops(history(200))
    driver = learned(events, 1, half_life=20, **PER)
    expected = learned(rewritten(events, edit), 1, half_life=20, **PER)
    edited(driver, edit)
    later = unlabelled(of_shops(history(30, 1, 500)))
    for found, wanted in zip(
        *(d.send(later).answers[-30:] for d in (driver, expected)), strict=True
    ):
        assert found["probabilities"] == pytest.approx(wanted["probabilities"], abs=1e-9)


@each_kind
@pytest.mark.parametrize("edit", [*EDITS[1:9:2], *OF_ONE[1:9:2], OF_ONE[-1]], ids=named)
def test_tenants_waiting_events_are_learned_as_edited(edit, kind, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    events, driver = of_shops(history(240)), Driver(**KINDS, **PER, kind=kind)
    driver.send(events[:60]).send(unlabelled(events[60:200]))
    driver.send(labels(events[60:70] + events[100:130] + events[200:]))
    edited(driver, edit)
    driver.send(labels(rewritten(events[70:100] + events[130:200], edit)))
    driver.send(unlabelled(rewritten(events[200:], edit)))
    assert_same_tenants(driver, learned(rewritten(events, edit), 1, **PER))
    assert not driver.dead


@each_kind
def test_after_a_rename_tenants_go_on_as_if_that_had_been_the_name(kind):
    events, edit = of_shops(history(500)), Edit.rename("a", "aa")
    untouched, other = (Driver(**KINDS, **PER, kind=kind, flag_rate={"a": 0.1}) for _ in range(2))
    for driver in (untouched, other):
        driver.send(events[:400]).send(unlabelled(events[400:450]))
    other.settings = Driver(**KINDS, **PER, kind=kind, flag_rate={"aa": 0.1}).settings
    edited(other, edit)
    renamed = list(rewritten(events, edit))
    untouched.send(labels(events[400:450])).send(events[450:])
    other.send(labels(renamed[400:450])).send(renamed[450:])
    assert other.said("prediction")[450:] == [
        *map(edit.class_of, untouched.said("prediction")[450:])
    ]
    for name, score in tenants(untouched).items():
        # A young adaptive model draws its conjunctions anew, seeded by its classes' names.
        tolerance = 1e-9 if kind == "plain" else 1e-3
        assert tenants(other)[name][1:] == pytest.approx(score[1:], rel=tolerance)
    assert other.scores().confusion.tolist() == untouched.scores().confusion.tolist()


def test_a_tenant_s_baseline_guesses_the_merged_class_once_it_is_the_commonest():
    driver = Driver(**PER).send([{"shop": "s", "x": 1, "label": c} for c in "ccccaaabbb"])
    edited(driver, Edit.rename("a", "b"))
    before = tenants(driver)["s"]
    after = tenants(driver.send([{"shop": "s", "x": 1, "label": "b"}]))["s"]
    assert after.majority * after.scored == pytest.approx(before.majority * before.scored + 1)


def test_scores_across_tenants_change_with_a_class_that_no_other_tenant_has():
    driver = Driver(**KINDS, **PER).send(of_shops(history(100)) + secrets(9))
    before = driver.scores()
    assert edited(driver, Edit.rename("a", "z", "north"))[0].endswith("for the tenant 'north'")
    assert driver.scores().classes == before.classes
    edited(driver, Edit.rename("zebra class 0", "y", "zebra inc"))
    assert driver.scores().per_class["y"] == before.per_class["zebra class 0"]


@each_kind
@pytest.mark.parametrize("settings", [{}, {"default": "a"}, {"repeat": "last"}], ids=str)
def test_nothing_of_a_dropped_tenant_is_left_and_the_others_go_on_unchanged(kind, settings):
    def taught(*, with_secrets):
        driver = Driver(**KINDS, **PER, kind=kind, labels=settings, flag_rate={"b": 0.1})
        own = secrets(30) + unlabelled(secrets(20, 30)) + labels(secrets(5, 30) + secrets(3, 60))
        own += [{"id": "zebra40", "label": "zebra, late"}]
        driver.send(own[:35] * with_secrets + events[:100] + unlabelled(events[100:150]))
        return driver.send(own[35:] * with_secrets)

    events = of_shops(history(200))
    driver, expected = taught(with_secrets=True), taught(with_secrets=False)
    driver.commit()
    assert b"zebra" in driver.state[0]
    assert b"zebra" in b"".join(driver.waiting.values())
    edited(driver, Edit.drop_tenant("zebra inc"))
    assert b"zebra" not in stored(driver) + driver.engine.export().to_bytes()
    for each in (driver, expected):
        each.send(labels(events[100:150])).send(events[150:]).end()
    assert_same_tenants(driver, expected)
    assert driver.dead == []


def test_a_model_without_tenants_is_reset_only_when_asked():
    def taught():
        models = {"default": ModelSettings(**PER), "all": ModelSettings()}
        return Driver(models=models).send(secrets(9) + events[:50] + unlabelled(events[50:]))

    events = of_shops(history(60))
    with pytest.raises(UserError, match=r"cannot forget one tenant: 'all'.*--reset-shared"):
        edited(taught(), Edit.drop_tenant("zebra inc"))
    assert edited(taught(), Edit.drop_field("x", "north"))[1] == (
        "Model 'all': has no tenants, and stays as it was"
    )
    driver = taught()
    assert edited(driver, Edit.drop_tenant("zebra inc", resets_shared=True))[:2] == [
        "Model 'default': dropped the tenant 'zebra inc' (9 events)",
        "Model 'all': reset (59 events)",
    ]
    assert b"zebra" not in stored(driver)
    driver.send(labels(events[50:]))
    assert (driver.engine.learned(), driver.engine.learned("all")) == (60, 10)


@each_kind
def test_a_saved_file_loses_a_tenant_as_the_service_does(kind):
    driver = Driver(**KINDS, **PER, kind=kind).send(of_shops(history(100)) + secrets(9))
    saved, effects = edited_file(driver.engine.export(), edit := Edit.drop_tenant("zebra inc"))
    assert b"zebra" not in saved.to_bytes()
    assert effects.lines() == edited(driver, edit)
    for name in tenants(driver):
        opened = open_saved(saved).tenant(name)
        assert_same(opened.snapshot(), driver.engine.tenant(name).snapshot())


def test_a_dropped_tenant_makes_room_for_another():
    driver = Driver(limits={"tenants": 1}, **PER).send(secrets(3))
    edited(driver, Edit.drop_tenant("zebra inc"))
    assert (list(tenants(driver.send([RARE]))), driver.dead) == (["south"], [])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Edit.drop_tenant("nort"), "no tenant 'nort'; did you mean 'north'"),
        (Edit.rename("a", "b", "nort"), "no tenant 'nort'"),
        (
            Edit.drop_class("zebra class 0", tenant="north"),
            "for the tenant 'north', there is no class",
        ),
        (Edit.drop_field("zebra0", "north"), "for the tenant 'north', there is no field"),
    ],
)
def test_a_name_that_is_not_there_is_refused(edit, message):
    with pytest.raises(UserError, match=message):
        edited(Driver(**PER).send(of_shops(history(40)) + secrets(3)), edit)


@pytest.mark.parametrize(
    ("edit", "of_x", "of_y"),
    [
        (Edit.drop_field("amount"), (11, None), (11, None)),
        (Edit.drop_field("amount", "x"), (11, 5), (11, 55)),
        (Edit.drop_field("card"), (None, None), (None, None)),
        (Edit.drop_field("card", "x"), (1, 5), (11, 55)),
        (Edit.drop_tenant("x"), (1, 5), (11, 55)),
        (Edit.rename("a", "b"), (11, 55), (11, 55)),
    ],
    ids=lambda each: named(each) if isinstance(each, Edit) else "",
)
def test_windows_lose_what_is_dropped(edit, of_x, of_y):
    def window(shop):
        driver.send([payment | {"shop": shop, "label": shop}], time=1000)
        summary = summarize(driver.engine.tenant(shop).statistics).classes[shop].features
        return tuple(summary.get(name, {}).get("mean") for name in WINDOWS)

    driver = Driver(events={"derived": WINDOWS, "ignore": ["card"]}, **PER)
    payment = {"card": "c1", "amount": 5}
    driver.send([payment | {"shop": shop, "label": "a"} for shop in "xy" * 10])
    edited(driver, edit)
    assert (window("x"), window("y")) == (of_x, of_y)


def test_dropping_a_derived_feature_leaves_retries_recognised():
    driver = Driver(events={"derived": WINDOWS}).send([event := {"id": 1, "card": 1, "amount": 2}])
    driver.commit()
    driver.settings = Driver(events={"derived": WINDOWS, "ignore": ["spent"]}).settings
    edited(driver.restart(), Edit.drop_field("spent"))
    driver.send([event, {"id": 1, "label": "a"}])
    assert (driver.dead, driver.counts["repeated"]) == ([], 1)
    assert "spent" not in driver.summary.classes["a"].features
