"""Tenants through shards, commits, checkpoints, changes of settings and files."""

import random

import msgspec
import pytest

from stream_nb.engine.opening import open_saved
from stream_nb.errors import DamagedError, MisfitError, UserError
from stream_nb.model.saved import SavedModels
from stream_nb.model.summary import summarize
from tests.engine.driver import Driver
from tests.tenants.streams import tickets

KINDS = ["plain", "adaptive"]


def learned(engine, tenant):
    classes = summarize(engine.tenant(tenant).statistics).classes
    return {
        (name, figure): value
        for name, its in classes.items()
        for figure, value in {"count": its.count, **its.features["x"]}.items()
        if figure in ("count", "mean", "variance")
    }


def said(engine, events):
    outcome = engine.predict(engine.decoder.from_dicts(events))
    return [
        {
            outcome.classes[name]: share
            for name, share in zip(names, shares, strict=True)
            if name >= 0
        }
        for names, shares in zip(
            outcome.names.tolist(), outcome.probabilities.tolist(), strict=True
        )
    ]


def assert_agree(engine, other, events):
    for one, another in zip(said(engine, events), said(other, events), strict=True):
        assert one
        assert one == pytest.approx(another, rel=1e-9, abs=1e-300)


@pytest.mark.parametrize("kind", KINDS)
def test_workers_that_follow_each_other_have_each_tenants_whole_history(kind):
    events, rng = list(tickets(1, 900, wild=False)), random.Random(1)
    workers = {name: Driver(per="tenant", kind=kind) for name in "012"}
    begun = set()
    for at in range(0, len(events), 30):
        name = rng.choice("012")
        workers[name].send(events[at : at + 30], shard=name)
        data = workers[name].engine.dump(name, whole=name not in begun or rng.random() < 0.2)
        begun.add(name)
        for other in workers.keys() - {name}:
            workers[other].engine.apply(name, data)
    one = Driver(per="tenant").send(events).engine
    for worker in workers.values():
        assert worker.engine.learned() == len(events)
        for tenant in ("t0", "t1", "t4"):
            assert learned(worker.engine, tenant) == pytest.approx(learned(one, tenant), rel=1e-9)
        if kind == "plain":
            assert_agree(worker.engine, one, events[:50])


def test_a_commit_costs_what_its_batch_touched():
    def cost(tenants):
        driver = Driver(per="tenant")
        driver.send([{"tenant": n, "x": n, "label": "a"} for n in range(tenants)]).commit()
        return driver.send([{"tenant": 3, "x": 1, "label": "b"}]).commit()

    assert cost(20_000) < cost(10) + 100 < 5000


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_in_pages_holds_every_tenant(kind):
    events = list(tickets(2, 600, tenants=12))
    driver, follower = Driver(per="tenant", kind=kind).send(events), Driver(per="tenant", kind=kind)
    shard = driver.engine.shard("0")
    shard.paginate(shard.model_bytes // 4)
    pages = [shard.dump(whole=True)]
    while shard.has_pages:
        pages.append(shard.dump(whole=False))
    for page in pages:
        follower.engine.apply("0", page)
    assert len(pages) >= 4
    assert_agree(follower.engine, driver.engine, events[:100])


@pytest.mark.parametrize(
    "change", [{"kind": "adaptive"}, {"half_life": 1e15}, {"kind": "adaptive", "half_life": 1e15}]
)
def test_old_and_new_settings_can_take_turns_on_a_shard(change):
    events, state = list(tickets(3, 600, wild=False)), []
    for turn, at in enumerate(range(0, len(events), 100)):
        driver = Driver(per="tenant", **(change if turn % 2 else {}))
        driver.state = state
        driver.restart().send(events[at : at + 50]).commit()
        driver.send(events[at + 50 : at + 100]).commit()
    whole = Driver(per="tenant").send(events).engine
    for settings in ({}, change):
        driver = Driver(per="tenant", **settings)
        driver.state = state
        assert learned(driver.restart().engine, "t1") == pytest.approx(learned(whole, "t1"))


def test_a_new_half_life_fades_only_from_now():
    driver = Driver(per="tenant").send([{"tenant": "a", "x": 1, "label": "old"}] * 1000)
    driver.commit()
    later = Driver(per="tenant", half_life=10.0)
    later.state = driver.state
    later.restart().send([{"tenant": "a", "x": 2, "label": "new"}] * 10).commit()
    assert learned(later.restart().engine, "a")["old", "count"] == pytest.approx(500)


def test_turning_per_off_and_on_loses_no_tenant():
    events = list(tickets(4, 200))
    driver, shared = Driver(per="tenant").send(events), Driver()
    driver.commit()
    shared.state = driver.state
    shared.restart().send(events)
    assert any("per = 'tenant'" in change for change in shared.engine.changes)
    again = Driver(per="tenant")
    again.state = [shared.engine.dump("0", whole=True)]
    assert_agree(again.restart().engine, driver.engine, events[:30])


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_has_its_tenants_and_their_scores(kind):
    events = list(tickets(5, 500))
    engine = Driver(per="tenant", kind=kind).send(events).engine
    saved = SavedModels.from_bytes(engine.export().to_bytes())
    opened, service = open_saved(saved), Driver(per="tenant", kind=kind).engine
    service.install("0", saved)
    for other in (opened, service):
        assert_agree(other, engine, events[:50])
    assert opened.tenants["default"].scores() == engine.tenants["default"].scores()
    assert {each.scored for each in service.tenants["default"].scores()} == {0}
    with pytest.raises(MisfitError, match='per = "tenant"'):
        Driver(kind=kind).engine.install("0", saved)
    with pytest.raises(UserError, match="nothing of the tenant 'nobody'"):
        opened.tenant("nobody")


def test_damaged_tenants_are_refused_or_harmless():
    events, rng, refused = list(tickets(6, 60)), random.Random(6), 0
    saved = Driver(per="tenant").send(events).engine.export()
    tables = saved.choose().tenants.pooled.tables
    for _ in range(300):
        at = rng.randrange(len(tables))
        whole, damaged = tables[at], bytearray(tables[at])
        damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 127, 128, 255])
        tables[at] = bytes(damaged)
        try:
            engine = open_saved(msgspec.structs.replace(saved))
            assert len(said(engine, events)) == len(events)
        except DamagedError:
            refused += 1
        tables[at] = whole
    assert 50 < refused < 300
