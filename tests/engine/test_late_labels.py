import json
import random
import time
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumers.state.forwarding import relayed
from stream_nb.engine import Source
from stream_nb.settings.model import ModelSettings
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
        [event(7, 5), event(7, 5.0, label="a", agent="bob")],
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


def reasons(driver):
    return [reason for reason, _, _ in driver.dead]


def test_a_labelled_record_with_other_values_is_a_new_event():
    driver = Driver(labels={"default": "ok"})
    driver.send([{"x": 1, "label": "ok"}, event("c", 5), event("c", 900, label="fraud")]).end()
    assert (len(driver.answers), driver.learned) == (3, {"ok": 1, "fraud": 900})


def test_a_hint_names_the_field_that_keeps_differing():
    pairs = [[event(n, n % 3, seen=1), event(n, n % 3, seen=2, label="a")] for n in range(12)]
    driver = Driver().send([pair[0] for pair in pairs]).send([pair[1] for pair in pairs])
    [hint] = driver.hints
    assert all(word in hint for word in ("'seen'", "events.time", "labels.updates"))
    driver = Driver(events={"time": "seen"}).send([each for pair in pairs for each in pair])
    assert (len(driver.answers), driver.counts["joined"], driver.hints) == (12, 12, [])


@pytest.mark.parametrize("restart", [False, True])
def test_a_settled_id_is_remembered(restart):
    driver = Driver().send([event("e", 5), label("e", "a")])
    driver.commit()
    (driver.restart() if restart else driver).send([label("e", "b"), event("e", 5)]).end()
    assert (driver.learned, reasons(driver), len(driver.answers)) == (
        {"a": 5},
        ["duplicate_label"],
        2,
    )


def test_a_retry_after_its_label_does_not_get_the_default():
    driver = Driver(labels={"default": "ok"})
    driver.send([event("p", 5), label("p", "fraud"), event("p", 5)]).end()
    assert driver.learned == {"fraud": 5}


def test_an_event_with_another_time_is_no_retry():
    driver = Driver(labels={"default": "ok"}, events={"time": "t"})
    driver.send([event("p", 5, t=1), event("p", 5, t=1), event("p", 5, t=2)]).end()
    assert driver.summary.observations == 2


def test_a_label_is_not_guessed_among_different_events():
    driver = Driver(labels={"default": "ok"})
    driver.send([event("p", 1), event("p", 2), event("q", 3), label("p", "fraud")]).end()
    assert (driver.learned, reasons(driver)) == ({"ok": 3}, ["ambiguous_label"])
    assert "labels.updates" in driver.dead[0][1]


def test_a_tombstone_drops_an_event_that_has_no_label_yet():
    driver = Driver(labels={"default": "ok"})
    driver.send([event("a", 1), event("b", 2), event("c", 3), label("b", "fraud")])
    driver.send([None, None], keys=[b"a", b"b"]).end()
    assert (driver.learned, driver.counts["deleted"]) == ({"fraud": 2, "ok": 3}, 1)


def test_a_corrected_ticket_is_learned_once_and_stays_closed():
    driver = Driver(labels={"wait": "1s", "repeat": "last", "default": "prediction"})
    driver.send(
        [{"x": 0, "label": "billing"}, event(1, 5), label(1, "sales"), event(1, 7), event(2, 4)]
    )
    assert driver.end(1000).learned == {"billing": 2, "sales": 7}
    driver.send([{"id": 2, "label": "billing", "agent": "bob"}, label(1, "sales")], 1100).end()
    assert (len(driver.answers), reasons(driver)) == (4, ["duplicate_label"])
    assert (driver.summary.observations, list(driver.summary.features)) == (3, ["x"])


def test_the_last_word_wins_when_the_wait_ends():
    driver = Driver(labels={"repeat": "last"})
    driver.send([event("t", 5, label="billing"), label("t", "bug"), label("t", "refund")])
    assert driver.learned == {}
    assert (driver.end().learned, driver.dead) == ({"refund": 5}, [])


def test_a_label_before_its_event_may_have_a_time():
    driver = Driver(events={"time": "t"}).send([label("f", "a") | {"t": 3}, event("f", 5, t=4)])
    assert (len(driver.answers), driver.learned) == (1, {"a": 5})


@pytest.mark.parametrize(
    "strays", [[1000], range(50, 2000, 100), range(990, 1010), [0, 1]], ids=str
)
def test_stray_times_end_no_wait(strays):
    now = int(time.time() * 1000)
    then = now - 30 * 86_400_000
    timed = [(then + n, event(n, 1)) for n in range(1000)]
    timed += [(then + 3_600_000 + n, label(n, "a")) for n in range(1000)]
    times = [now if at in strays else stamp for at, (stamp, _) in enumerate(timed)]
    driver = Driver().send([record for _, record in timed], times)
    assert (driver.counts["learned"], driver.dead) == (1000, [])


def test_an_event_from_the_future_holds_up_no_other():
    driver = Driver(labels={"wait": "1s", "default": "ok"})
    driver.send(
        [event(n, n) for n in range(500)], [10**8 if n == 7 else 10 * n for n in range(500)]
    )
    assert driver.counts["defaulted"] > 350
    assert driver.end(6000).counts["defaulted"] == 499


def test_nor_do_many():
    driver = Driver(labels={"wait": "1s", "default": "ok"})
    times = [10**8 if n % 100 == 50 else n // 10 for n in range(9000)]
    assert (
        driver.send([event(n, 1) for n in range(9000)], times).end(5000).counts["learned"] == 8910
    )
    driver.send([event(-n, 1) for n in range(1, 501)], 5000).end(7000)
    assert driver.counts["learned"] == 9410


def test_the_order_in_which_workers_forward_lengthens_no_wait():
    """One worker is ahead of another, so that older events reach the join behind newer ones."""
    labels = {"wait": "1s", "default": "ok"}
    front, driver = Driver(labels=labels, forward=True).engine, Driver(labels=labels)

    def forward(read, decoder, record, time):
        outcome = read("0", decoder.from_dicts([record]), Source("topic", 0, [0], [time]))
        driver.note(driver.engine.join("0", outcome.forward, until=0), [])

    for name, stamp in ("ahead", 500), ("behind", 100):
        forward(front.process, front.decoder, event(name, stamp), stamp)
    assert driver.end(1300).learned == {"ok": 100}
    forward(front.read_labels, front.label_reader.decoder, label("ahead", "fraud"), 1501)
    assert driver.end(1500).learned == {"ok": 300}
    assert reasons(driver) == ["unmatched_label"]


def test_a_text_is_stored_without_repeating_its_fields_name():
    name, words = "n" * 150, " ".join(f"w{n}" for n in range(3000))
    driver = Driver().send([{"id": 1, name: words, "other": "a b c d e w1"}])
    assert driver.engine.shard("0").join.nbytes < 2 * len(words)
    prompt = Driver().send([{name: words, "other": "a b c d e w1", "label": "a"}])
    assert driver.send([label(1, "a")]).summary == prompt.summary


def test_timestamps_in_seconds_are_named_and_end_nothing():
    now = time.time()
    driver = (
        Driver().send([event(n, n % 3) for n in range(5)], int(now)).end(int(1000 * now) + 5000)
    )
    assert (driver.counts["expired"], ["seconds" in hint for hint in driver.hints]) == (0, [True])


def test_only_so_many_waits_end_at_once():
    driver = Driver(labels={"wait": "1s"}).send([label(n, "a") for n in range(5000)])
    assert len(driver.send([{"x": 1}] * 50, 5000).dead) < 50 * 20
    assert len(driver.engine.expire("0", 5000, 100).rejections) == 100


@pytest.mark.parametrize("kind", ["plain", "adaptive"])
@pytest.mark.parametrize("own_labels", [False, True])
def test_early_exceptions_are_not_taken_for_the_classes_shares(kind, own_labels):
    draw, records = random.Random(1), [{"x": 0, "label": "ok"}]
    for number in range(6000):
        fraud = draw.random() < 0.02
        payment = event(number, draw.gauss(2 * fraud, 1))
        if fraud and own_labels:
            records.append(payment | {"label": "fraud"})
        else:
            records += [payment, label(number, "fraud")][: 1 + fraud]
    driver = Driver(labels={"wait": "2s", "default": "ok"}, kind=kind, thresholds={"fraud": 0.1})
    said = driver.send(records, list(range(len(records)))).said("prediction")
    assert set(said[:2000]) == {None}
    assert max(said[at : at + 200].count("fraud") for at in range(2000, 6000, 50)) < 30
    assert driver.summary.classes["fraud"].prior == pytest.approx(0.02, abs=0.007)


def test_silence_can_confirm_the_prediction():
    driver = Driver(labels={"wait": "1s", "default": "prediction"})
    driver.send([{"x": 1, "label": "a"}, event("e", 3), *[{"x": 0}] * 4], [0, 0, *[1000] * 4])
    assert (driver.learned, driver.said("learned")[-1]) == ({"a": 2}, 2)


def test_evicting_skews_no_share():
    driver = Driver(labels={"default": "ok"}, limits={"waiting_bytes": 200_000})
    for start in range(0, 10_000, 50):
        driver.send([*(event(n, n) for n in range(start, start + 50)), label(start, "fraud")])
    assert 5000 < driver.end().counts["evicted"] < 9500
    assert driver.summary.classes["fraud"].prior == pytest.approx(0.02, abs=0.001)
    assert len(driver.dead) + driver.summary.classes["fraud"].count == 200
    assert json.loads(driver.dead[0][2]) == {"id": "0", "label": "fraud", "features": {"x": 0}}


def odd_types(record):
    number = json.loads(record)
    if "label" in number:
        return number
    return number | {"raw": bytes([65 + number["x"]]), "at": datetime(2026, 1, 1 + number["x"])}


def test_a_waiting_event_is_learned_as_it_was_read():
    late = Driver(events={"decoder": f"{__name__}:odd_types"})
    late.send([event(n, n % 2) for n in range(20)]).commit()
    late.restart().send([label(n, "ab"[n % 2]) for n in range(20)])
    prompt = Driver()
    rows = [odd_types(json.dumps(event(n, n % 2))) | {"label": "ab"[n % 2]} for n in range(20)]
    prompt.engine.process("0", prompt.engine.decoder.from_dicts(rows))
    assert late.summary == prompt.summary


def test_each_model_learns_its_own_reading_of_a_waiting_event():
    models = {"first": ModelSettings(), "second": ModelSettings(counts=["x"])}
    driver = Driver(models=models).send([event(1, -4), event(2, 6)])
    driver.commit()
    driver.restart().send([label(1, "a"), label(2, "a")])
    assert driver.learned == {"a": 1}
    assert driver.engine.model("second").statistics.learned == 1


def test_a_field_that_is_ignored_meanwhile_is_not_learned():
    driver = Driver().send([event(1, 4, secret="s", zip=5)])
    driver.commit()
    driver.settings = Driver(events={"ignore": ["secret"]}, categorical=["zip"]).settings
    assert list(driver.restart().send([label(1, "a")]).summary.features) == ["x"]


def test_junk_classes_do_not_swell_a_waiting_event():
    def size(classes):
        driver = Driver().send([{"x": n % 7, "label": n} for n in range(classes)])
        driver.send([{"x": n % 7, "label": 0} for n in range(5000)])
        return driver.send([event(n, 1) for n in range(50)]).engine.shard("0").join.nbytes

    assert size(900) < 1.5 * size(2)


def test_a_trickle_of_commits_leaves_few_records():
    driver = Driver()
    for number in range(1500):
        driver.send([event(number, number), *[label(number - 9, "a")] * (number % 2)]).commit()
    assert len(driver.waiting) < 700
    assert len(driver.restart().engine.shard("0").join) == 1500 - 746 + 4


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


def test_after_the_input_grows_an_early_label_waits_while_its_copy_looks_elsewhere():
    driver = Driver().send([event("old", 1)], shard="1")
    engine, labels = driver.engine, [label("old", "a"), label("new", "b")]
    copies = engine.process("0", engine.decoder.from_dicts(labels), relays=True).forward
    assert driver.send([event("new", 2)]).learned == {"b": 2}
    [(_, sent)] = relayed(copies, 0, 2)
    [(home, receipt)] = relayed(engine.join("1", sent, relays=True).forward, 1, 2)
    engine.join(str(home), receipt, relays=True)
    assert (driver.end().learned, driver.dead) == ({"a": 1, "b": 2}, [])
