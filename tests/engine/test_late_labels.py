import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.engine import Engine
from tests.engine.driver import Driver


def event(id_, x, **more):
    return {"id": id_, "x": x, **more}


def label(id_, name):
    return {"id": id_, "label": name}


def test_a_late_label_is_scored_against_what_was_published():
    driver = Driver().send([{"x": 1, "label": "a"}, event("e", 9)])
    driver.send([{"x": 9, "label": "b"}] * 3 + [label("e", "b")])
    assert driver.said("prediction") == [None, "a", "a", "b", "b"]
    assert (driver.scores().scored, driver.scores().correct) == (4, 2)
    assert driver.summary.classes["b"].count == 4


@pytest.mark.parametrize(
    "records",
    [
        [event(7, 5), label("7", "a")],
        [label("7", "a"), event(7.0, 5)],
        [event(7, 5), event(7, 999, label="a")],
    ],
    ids=["after", "before", "with other fields"],
)
def test_a_label_meets_its_event_and_yields_no_prediction(records):
    driver = Driver().send(records).end()
    assert (len(driver.answers), driver.learned, driver.dead) == (1, {"a": 5}, [])


def test_the_first_label_wins_and_a_stray_one_is_dead_lettered_on_expiry():
    driver = Driver(labels={"wait": "1s"})
    driver.send([event("e", 5), label("e", "a"), label("e", "b"), label("stray", "b")]).end(999)
    assert [reason for reason, _, _ in driver.dead] == ["duplicate_label"]
    assert driver.end(1000).dead[1][::2] == ("unmatched_label", b'{"id": "stray", "label": "b"}')
    assert driver.learned == {"a": 5}


def test_an_event_with_its_own_label_is_learned_however_often_its_id_recurs():
    assert Driver().send([event("e", 1, label="a"), event("e", 3, label="a")]).learned == {"a": 2}


def test_silence_means_the_default():
    driver = Driver(labels={"wait": "1s", "default": "ok"})
    driver.send([event("a", 1), event("b", 9), label("b", "fraud")])
    assert driver.learned == {"fraud": 9}
    assert driver.send([event("c", 2)], 1000).learned == {"fraud": 9, "ok": 1}
    assert driver.said("learned") == [0, 0, 2]


def test_silence_can_confirm_the_prediction():
    driver = Driver(labels={"wait": "1s", "default": "prediction"})
    driver.send([{"x": 1, "label": "a"}, event("e", 3), event("f", 8)], [0, 0, 1000])
    assert driver.learned == {"a": 2}


def test_the_last_word_wins_when_the_wait_ends():
    driver = Driver(labels={"repeat": "last"})
    driver.send([event("t", 5, label="billing"), label("t", "bug"), label("t", "refund")])
    assert driver.learned == {}
    assert (driver.end().learned, driver.dead) == ({"refund": 5}, [])


def test_the_oldest_are_evicted_for_room_and_get_no_default():
    driver = Driver(labels={"default": "ok"}, limits={"waiting_bytes": 20_000})
    for start in range(0, 1000, 50):
        driver.send([event(n, n) for n in range(start, start + 50)])
    evicted = driver.end().counts["evicted"]
    assert 500 < evicted < 1000
    assert driver.learned == {"ok": pytest.approx((evicted + 999) / 2)}


def test_with_a_topic_of_labels_the_input_ends_no_wait():
    driver = Driver(labels={"wait": "1s", "default": "ok"})
    engine = driver.engine = Engine(driver.settings, forward=True)
    engine.join("0", engine.process("0", engine.decoder.from_dicts([event("e", 1)])).forward, 0)
    driver.send([event("f", 2), {"x": 3}], 5000).send([{"x": 3}], 9000)
    assert (driver.learned, len(engine.shard("0").waiting)) == ({}, 1)


def test_a_commit_costs_what_the_batch_changed():
    def cost(size):
        driver = Driver()
        driver.send([event(n, 1) for n in range(size)])
        driver.send([{"t": f"a b c d w{n}", "label": "a"} for n in range(size)])
        driver.commit()
        return driver.send(
            [label(7, "a"), event("new", 1), {"t": "a b c d e", "label": "a"}]
        ).commit()

    assert cost(30_000) < 1.2 * cost(300)


IDS = st.integers(0, 9)
RECORDS = st.one_of(
    st.builds(event, IDS, st.integers(0, 9)),
    st.builds(event, IDS, st.integers(0, 9), label=st.sampled_from("ab")),
    st.builds(label, IDS, st.sampled_from("abc")),
    st.builds(event, st.none(), st.just(1e200) | st.integers(0, 9)),
)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(RECORDS, st.integers(0, 120)), min_size=1, max_size=50),
    st.sampled_from(["first", "last"]),
    st.sampled_from([None, "ok", "prediction"]),
    st.sampled_from([1, 7, 16]),
)
def test_batches_and_restarts_change_nothing(stream, repeat, default, size):
    records = [record for record, _ in stream]
    times = [10 * at + jitter for at, (_, jitter) in enumerate(stream)]
    labels = {"wait": "150ms", "repeat": repeat, "default": default}
    whole, broken = Driver(labels=labels).send(records, times).end(), Driver(labels=labels)
    for at in range(0, len(records), size):
        broken.send(records[at : at + size], times[at : at + size]).commit()
        broken.restart()
    broken.end()
    assert broken.answers == whole.answers
    assert broken.summary == whole.summary
    assert broken.scores().to_dict() == whole.scores().to_dict()
    assert sorted(p for _, _, p in broken.dead) == sorted(p for _, _, p in whole.dead)
