"""The first line of `status`."""

from consumers.admin import health
from consumers.kafka.confluent.cluster import ConfluentCluster
from tests.service.support import events


def concerns(run, group, **tables):
    _, status = run(group, "status", "--json", **tables)
    assert status["well"] == (not status["concerns"])
    return [concern["name"] for concern in status["concerns"]]


def test_from_an_empty_service_to_a_stopped_one(new_group, run, monkeypatch):
    group = new_group()
    with group.worker() as running:
        group.send(events(3, label=False))
        running.until(group.caught_up)
        assert concerns(run, group) == ["nothing_learned"]
        group.send(event | {"label": "a"} for event in events(3, start=3))
        running.until(group.caught_up)
        assert concerns(run, group) == ["one_class"]
        group.send(events(20, start=6))
        running.until(group.caught_up)
        monkeypatch.setattr(health, "STALL_SECONDS", 0)
        assert run(group, "status")[1].startswith("Well: 1 worker, 0 records behind.\n")
        with running.worker.lock:
            group.send(events(1, start=26))
            assert concerns(run, group) == ["no_progress"]
    assert run(group, "status")[1].startswith("Not well. No worker is running")


def test_a_model_that_abstains(new_group, run):
    group = new_group(model={"min_confidence": 0.9999})
    group.send(events(150))
    with group.worker() as running:
        running.until(group.caught_up)
        first = run(group, "status")[1].splitlines()[0]
    assert "abstained on 100 of the last 100 events. model.min_confidence is 0.9999" in first


def test_librdkafka_is_not_asked_about_the_group_since_it_may_abort(new_group, run, monkeypatch):
    monkeypatch.delattr(ConfluentCluster, "group_members")
    group = new_group("confluent")
    group.send(events(9))
    with group.worker() as running:
        running.until(group.caught_up)
        assert run(group, "status")[1].startswith("Well: 1 worker")
        assert run(group, "check")[0] == 0
