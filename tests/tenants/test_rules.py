"""What tenants may not do to each other, and how late labels find their tenant."""

import math
from dataclasses import replace

import pytest

from stream_nb.model.summary import summarize
from stream_nb.settings.model import ModelSettings
from tests.engine.driver import Driver
from tests.tenants.streams import tickets


def event(tenant, id_, x=1):
    return {"tenant": tenant, "id": id_, "x": x}


def lessons(driver):
    scores = driver.engine.tenants["default"].scores()
    models = {
        each.tenant: summarize(driver.engine.tenant(each.tenant).statistics) for each in scores
    }
    return {
        (tenant, name): its.features["x"]["mean"]
        for tenant, model in models.items()
        for name, its in model.classes.items()
    }


def reasons(driver):
    return [reason for reason, _, _ in driver.dead]


@pytest.mark.parametrize("kind", ["plain", "adaptive"])
def test_an_event_without_a_tenant_or_past_the_limit_is_a_dead_letter(kind):
    driver = Driver(per="tenant", kind=kind, limits={"tenants": 2})
    names = ["a", None, "", 7, "c", "7", "a", {"not": "a name"}]
    driver.send([{"tenant": name, "x": 1, "label": "l"} for name in names])
    assert driver.said("tenant") == ["a", "7", "7", "a"]
    assert sorted(message for _, message, _ in driver.dead) == [
        "it names no tenant in 'tenant'; see model.per",
        "it names no tenant in 'tenant'; see model.per",
        "the tenant 'c' is past limits.tenants (2)",
        "the tenant must be a string, a number or a boolean",
    ]


def test_a_tenant_that_fills_its_limits_harms_no_other():
    junk = [{"tenant": "junk", "x": n, "tag": f"v{n}", "label": f"c{n}"} for n in range(300)]
    events, limits = list(tickets(1, 300)), {"classes": 20, "categories": 30}
    mixed = Driver(per="tenant", limits=limits).send(
        [e for pair in zip(junk, events, strict=True) for e in pair]
    )
    alone = Driver(per="tenant", limits=limits).send(events)
    assert mixed.said("probabilities")[1::2] == alone.said("probabilities")
    assert len(mixed.said("probabilities")[-2]) == 20
    assert mixed.counts["labels_over_limit"] == 280
    assert len(mixed.engine.vocabulary.classes.numbers) < 40


def test_the_same_id_is_another_event_for_each_tenant():
    driver = Driver(per="tenant").send([event(f"t{n}", 1, n) for n in range(100)])
    driver.commit()
    driver.restart().send([{"tenant": f"t{n}", "id": 1, "label": f"l{n}"} for n in range(100)])
    assert lessons(driver) == {(f"t{n}", f"l{n}"): n for n in range(100)}
    assert not driver.dead


def test_a_label_without_a_tenant_joins_only_where_one_tenant_has_its_id_waiting():
    driver = Driver(per="tenant", labels={"default": "ok", "wait": "1s"})
    driver.send([event("a", "alone", 1), event("a", "both", 2), event("b", "both", 3)])
    driver.send(
        [event("a", "one left", 4), event("b", "one left", 5), {"id": "early", "label": "e"}]
    )
    driver.commit()
    driver.restart().send(
        [{"id": "one left", "tenant": "a", "label": "named"}, event("b", "early", 6)]
    )
    driver.send([{"id": id_, "label": id_} for id_ in ("alone", "both", "one left", "alone")]).end()
    assert lessons(driver) == {
        ("a", "alone"): 1,
        ("a", "named"): 4,
        ("b", "one left"): 5,
        ("b", "e"): 6,
    }
    assert reasons(driver) == ["ambiguous_label", "duplicate_label"]
    assert "labels.tenant" in driver.dead[0][1]


def test_a_label_without_a_tenant_is_not_guessed_among_many():
    driver = Driver(per="tenant").send([event(f"t{n}", 1) for n in range(40)])
    driver.send([{"tenant": f"t{n}", "id": 1, "label": "l"} for n in range(1, 39)])
    assert reasons(driver.send([{"id": 1, "label": "l"}])) == ["ambiguous_label"]


def test_a_tombstone_drops_only_its_own_tenants_event():
    driver = Driver(per="tenant", labels={"default": "ok"})
    driver.send([event("a", 1, 1), event("b", 1, 2), event("a", 2, 3)])
    driver.send([None, None], keys=[b'{"tenant": "a", "id": 1}', b"2"]).end()
    assert lessons(driver) == {("b", "ok"): 2}


def test_one_tenants_prompt_labels_let_no_others_exceptions_be_learned_early():
    driver = Driver(per="tenant", labels={"default": "ok"}).send([event("shop", 0)])
    driver.send([event("prompt", n) | {"label": "ok"} for n in range(200)])
    driver.send([event("shop", 1) | {"label": "fraud"}])
    assert ("shop", "fraud") not in lessons(driver)
    assert ("shop", "fraud") in lessons(driver.end())


@pytest.mark.parametrize("name", ["\x1fa", "a\x1fb", "ÿ", "prior", " "])
def test_any_name_is_a_tenant(name):
    driver = Driver(per="tenant").send([event("a", 0), event(name, 1, 5)])
    driver.commit()
    assert lessons(driver.restart().send([{"id": 1, "label": "l"}])) == {(name, "l"): 5}


def test_scores_across_tenants_are_exact_however_many_classes_they_have():
    driver = Driver(per="tenant").send(events := list(tickets(2, 6000, tenants=150)))
    pairs = [
        (a, e["label"]) for a, e in zip(driver.answers, events, strict=True) if a["prediction"]
    ]
    scores = driver.scores()
    assert len({label for _, label in pairs}) > len(scores.classes) > 90
    assert scores.accuracy == sum(a["prediction"] == label for a, label in pairs) / len(pairs)
    losses = [-math.log(max(a["probabilities"].get(label, 0), 1e-15)) for a, label in pairs]
    assert scores.log_loss == pytest.approx(sum(losses) / len(pairs))


def test_each_tenant_is_measured_against_its_own_commonest_class():
    events = [{"tenant": n % 2, "x": 1, "label": "ab"[n % 2]} for n in range(100)]
    driver = Driver(per="tenant").send(events)
    assert [each.majority for each in driver.engine.tenants["default"].scores()] == [1, 1]
    assert driver.scores().to_dict()["baselines"]["majority"] == 1


def test_tenants_can_be_tried_as_a_challenger_to_one_shared_model():
    models = {"shared": ModelSettings(), "each": ModelSettings(per="tenant")}
    driver = Driver(models=models).send([*tickets(3, 2000, tenants=20), {"x": 1, "label": "bugs"}])
    assert (len(driver.answers), driver.dead) == (2001, [])
    assert driver.scores("each").accuracy > driver.scores("shared").accuracy + 0.1


@pytest.mark.parametrize("order", [("shared", "own"), ("own", "shared")])
@pytest.mark.parametrize("names_tenant", [True, False])
def test_waiting_events_get_their_labels_after_the_challenger_takes_over(order, names_tenant):
    models = {"shared": ModelSettings(), "own": ModelSettings(per="tenant")}
    driver = Driver(labels={"default": "ok"}, models={name: models[name] for name in order})
    waiting = [event("ab"[n % 2], n, x=n % 3 == 0) for n in range(3000)]
    driver.send([*waiting, {"id": "early", "label": "fraud"}]).commit()
    driver.settings = replace(driver.settings, models={name: models[name] for name in order[::-1]})
    labels = [
        {"id": each["id"], "label": "fraud", **({"tenant": each["tenant"]} if names_tenant else {})}
        for each in waiting[::3]
    ]
    driver.restart().send(labels[:500]).commit()
    driver.restart().send([*labels[500:], event("a", "early")]).end()
    assert not driver.dead
    assert (driver.counts["joined"], driver.counts["defaulted"]) == (1001, 2000)
    assert driver.engine.learned("own") == driver.engine.learned("shared") == 3001


def test_one_tenants_junk_labels_leave_the_join_room_for_the_others():
    driver = Driver(per="tenant", limits={"classes": 5}).send([event("good", 1)])
    driver.send([event("junk", n) | {"label": f"own{n}"} for n in range(40_000)])
    driver.commit()
    driver.restart().send([{"tenant": "junk", "id": 1, "label": "one more"}])
    driver.send([{"tenant": "good", "id": 1, "label": "new"}])
    assert len(driver.answers) == 40_001
    assert driver.counts["labels_over_limit"] == 40_000 - 5
    assert reasons(driver) == ["limit"]
    assert ("good", "new") in lessons(driver)


def test_a_stored_event_keeps_its_label_however_many_classes_the_tenants_have():
    driver = Driver(per="tenant", labels={"default": "ok"}).send([event("good", 1)])
    driver.commit()
    driver.send([{"tenant": n // 900, "id": n, "label": f"own{n}"} for n in range(33_000)])
    driver.send([{"tenant": "good", "id": 1, "label": "new"}]).commit()
    assert lessons(driver.restart().end()) == {("good", "new"): 1}
