"""`[derived]`: windows equal a plain count and Polars' rolling ones, whatever happens meanwhile."""

import json
import math
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from stream_nb.engine import Engine, Source
from stream_nb.engine.edits.shards import edit_shards
from stream_nb.engine.task.deriver import TOO_LATE, Partitions
from stream_nb.engine.windows import blocks, history
from stream_nb.errors import DamagedError, UserError
from stream_nb.model.edits import Edit
from stream_nb.model.keys import field_of, token_of
from stream_nb.settings.events import EventSettings
from tests.engine.driver import Driver

HOUR, DAY = 3_600, 86_400
COUNT = {"n": {"of": "count", "by": "card", "over": "1h"}}
ALL = COUNT | {
    "total": {"of": "sum", "field": "amount", "by": "card", "over": "3h"},
    "usual": {"of": "mean", "field": "amount", "by": "card", "over": "2h"},
    "pause": {"of": "seconds_since", "by": "card", "over": "2d"},
}


def features_of(outcome):
    """What the champion was given for each event that it predicted."""
    (starts, codes, values), keys = outcome.batch.cells, outcome.batch.keys
    return [
        {
            field_of(keys[code]): token_of(keys[code]) or value
            for code, value in zip(codes[a:b].tolist(), values[a:b].tolist(), strict=True)
            if value == value
        }
        for a, b in zip(starts[outcome.rows], starts[outcome.rows + 1], strict=True)
    ]


class Stream(Driver):
    def __init__(self, derived=COUNT, events=(), **others):
        super().__init__(
            {"time": "t", "ignore": ["card"], "derived": derived, **dict(events)}, **others
        )
        self.features = []

    def note(self, outcome, records):
        self.features += features_of(outcome)
        return super().note(outcome, records)

    def values(self, name):
        return [each.get(name) for each in self.features]

    def ask(self, *events):
        outcome = self.engine.predict(self.engine.decoder.from_dicts(events))
        return features_of(outcome), outcome.missing

    def change(self, derived):
        self.commit()
        events = replace(self.settings.events, derived=derived)
        self.settings = replace(self.settings, events=events)
        return self.restart()

    def send_in_pieces(self, events, draw):
        at = 0
        while at < len(events):
            self.send(events[at : (at := at + draw.choice([1, 7, 60, 400]))])
            if draw.random() < 0.7:
                self.commit()
                if draw.random() < 0.3:
                    self.restart()
        return self

    @property
    def windows(self):
        return self.engine.shard("0").windows


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 300)
    monkeypatch.setattr(history, "LEAST_ROOM", 40)


def payment(t, card="a", **more):
    return {"t": t, "card": card, "amount": 1} | more


def payments(draw, count, jitter=0):
    """One card is far busier than the rest, and some are rare."""
    times = np.cumsum([draw.choice([1, 5, 60, 300]) for _ in range(count)]).tolist()
    return [
        {
            "t": t - draw.randint(0, jitter),
            "card": draw.choice(["busy", "busy", draw.randrange(5), draw.randrange(400)]),
            "amount": draw.choice([None, *(round(draw.lognormvariate(3, 2), 2),) * 9]),
            "label": draw.choice("ab"),
        }
        for t in times
    ]


@pytest.mark.parametrize("seed", range(3))
def test_windows_equal_polars_in_any_batches_and_through_restarts(seed):
    draw = random.Random(seed)
    events = payments(draw, 3_000)
    stream = Stream(ALL | {"hour": {"of": "hour"}, "day": {"of": "weekday"}})
    stream.send_in_pieces(events, draw)
    frame = pl.DataFrame([e | {"card": str(e["card"])} for e in events])
    at, amount, pause = pl.from_epoch("t"), pl.col("amount"), pl.col("t").diff().over("card")
    total = amount.fill_null(0).rolling_sum_by(at, "2h") / amount.is_not_null().cast(
        float
    ).rolling_sum_by(at, "2h")
    expected = frame.select(
        n=pl.col("t").is_not_null().cast(int).rolling_sum_by(at, "1h").over("card"),
        total=amount.fill_null(0).rolling_sum_by(at, "3h").over("card"),
        usual=pl.when(total.over("card").is_finite()).then(total.over("card")),
        pause=pl.when(pause < 2 * DAY).then(pause),
        hour=at.dt.hour().cast(str),
        day=at.dt.strftime("%a").str.to_lowercase(),
    )
    assert expected["n"].max() > 16
    assert expected["pause"].max() > DAY
    for column in expected:
        assert stream.values(column.name) == pytest.approx(column.to_list(), abs=1e-7), column.name


@pytest.mark.parametrize("seed", range(3))
def test_events_out_of_order_see_those_read_so_far_with_exact_sums(seed):
    draw = random.Random(seed)
    events = [e | {"t": e["t"] // 30 * 5} for e in payments(draw, 1_500, jitter=20_000)]
    stream = Stream(ALL).send_in_pieces(events, draw)
    for at, (event, found) in enumerate(zip(events, stream.features, strict=True)):
        ages = [(event["t"] - e["t"], e) for e in events[: at + 1] if e["card"] == event["card"]]

        def amounts(hours, ages=ages):
            return [e["amount"] for age, e in ages if 0 <= age < hours * HOUR and e["amount"]]

        assert found["n"] == sum(0 <= age < HOUR for age, _ in ages)
        assert found["total"] == math.fsum(amounts(3))
        assert found.get("usual") == (math.fsum(some) / len(some) if (some := amounts(2)) else None)
        assert found.get("pause") == min((age for age, _ in ages[:-1] if age >= 0), default=None)
    assert stream.answers == Stream(ALL).send(events).answers


def test_a_wild_amount_leaves_no_trace_once_it_is_out_of_the_window():
    events = [payment(600 * n, amount=1e99 if n == 3 else 0.25) for n in range(60)]
    assert Stream(ALL).send(events).values("total")[21:] == [4.5] * 39


def test_a_retry_counts_once_and_gets_the_same_values():
    first, second = payment(0, id=1), payment(10, id=2, amount=2)
    stream = Stream(ALL).send([first, second, second])
    stream.commit()
    stream.restart().send([{"id": 2, "label": "a"}, second, payment(20, id=2, amount=4)])
    assert stream.features[1] == stream.features[2] == stream.features[3]
    assert (stream.values("n"), stream.values("total")) == ([1, 2, 2, 2, 3], [1, 3, 3, 3, 7])


def test_a_retry_is_recognised_with_a_later_timestamp():
    stream, event = Stream(events={"time": None}), {"id": 1, "card": "a", "x": 1}
    stream.send([event, event, event | {"id": 2}], time=[0, 5_000, 6_000])
    assert stream.values("n") == [1, 1, 2]


def test_events_without_an_id_or_with_their_own_label_all_count():
    events = [payment(0), payment(0), payment(0, id=1, label="a"), payment(0, id=1, label="a")]
    assert Stream().send(events).values("n") == [1, 2, 3, 4]


def test_versions_of_one_thing_count_once():
    events = [payment(0, id=1), payment(5, id=1, amount=9), payment(9, id=2)]
    assert Stream(labels={"updates": True}).send(events).values("n") == [1, 1, 2]


@pytest.mark.parametrize("forward", [False, True])
def test_a_labelled_repeat_is_a_label_and_teaches_the_values_that_were_predicted(forward):
    stream = Stream(forward=forward)
    events = [payment(0, id=1), payment(1, id=2), payment(2, id=1, label="a"), payment(3, id=3)]
    for event in events:
        outcome = stream.engine.process("0", stream.engine.decoder.from_dicts([event]))
        stream.note(outcome, [])
        if outcome.forward:
            stream.engine.join("0", outcome.forward)
    assert stream.values("n")[-1] == 3
    assert (stream.counts["joined"], stream.counts["conflicting"]) == (1, 0)
    assert stream.summary.classes["a"].features["n"]["mean"] == 1


def test_windows_are_per_tenant_and_one_tenants_can_be_dropped():
    stream = Stream(per="shop").send([payment(n, shop="xy"[n % 2]) for n in range(400)])
    assert stream.values("n")[-2:] == [200, 200]
    before = stream.commit()
    assert edit_shards(stream.restart().engine, Edit.drop_tenant("x")).windows == 200
    stream.commit()
    assert sum(map(len, stream.waiting.values())) < 0.55 * before
    stream.restart().send([payment(400, shop="x"), payment(400, shop="y")])
    assert stream.values("n")[-2:] == [1, 201]


def test_old_keys_expire_and_a_commit_costs_what_its_batch_added():
    stream, sizes = Stream(), []
    stream.send([payment(10**9, "stray", label="a")])
    for batch in range(400):
        stream.send([payment(4 * n, n, label="a") for n in range(20 * batch, 20 * batch + 20)])
        sizes.append(stream.commit() - len(stream.state[-1]))
    held = 2 * HOUR // 4
    assert held <= len(stream.windows) < 1.5 * held
    assert stream.windows.histories["card"].stop < 2.2 * held
    assert np.mean(sizes) < 4 * sizes[0]
    assert max(sizes) < 20 * sizes[0]


def test_the_blocks_of_small_commits_are_merged():
    stream = Stream()
    for n in range(300):
        stream.send([payment(n, n, label="a")]).commit()
    assert len(stream.waiting) < 30


def test_for_a_pause_only_each_keys_last_event_is_kept():
    stream = Stream({"pause": {"of": "seconds_since", "by": "card"}})
    stream.send([payment(0, "rare")])
    for batch in range(100):
        stream.send([payment(600 * n, n % 3) for n in range(30 * batch, 30 * batch + 30)]).commit()
    assert len(stream.windows) < 150
    assert stream.restart().send([payment(21 * DAY, "rare")]).values("pause")[-1] == 21 * DAY


def test_a_stray_time_ends_no_window():
    events = [payment(n) for n in range(100)]
    events.insert(50, payment(10**9))
    assert Stream().send(events).values("n") == [*range(1, 51), 1, *range(51, 101)]


def test_an_event_whose_window_has_expired_gets_no_value_and_a_hint():
    stream = Stream().send([*(payment(600 * n) for n in range(100)), payment(600)])
    assert stream.values("n")[-2:] == [6, None]
    assert stream.counts[TOO_LATE] == 1
    assert any("in the order of their times" in hint for hint in stream.hints)


def test_an_event_without_the_key_or_a_time_has_no_window():
    stream = Stream().send([payment(0), payment(1, None), payment(None), payment(2, {"a": 1})])
    assert stream.values("n") == [1, None, None]
    assert stream.dead[0][1] == "the key 'card' must be a string, a number or a boolean"


def test_asking_changes_no_window():
    stream = Stream(ALL).send([payment(0, id=1), payment(60, id=2)])
    stream.commit()
    features, missing = stream.ask(payment(90), payment(90), payment(60, id=2), payment(9, "new"))
    assert [each["n"] for each in features] == [3, 3, 2, 1]
    assert missing == [None, None, None, ["pause"]]
    assert stream.commit() == len(stream.state[-1])
    assert stream.send([payment(90)]).features[-1] == features[0]


def test_a_window_that_is_on_another_worker_is_named_as_missing():
    peer, stream = Stream().send([payment(0, "theirs")]), Stream().send([payment(0, "ours")])
    stream.engine.apply("1", peer.engine.shard("0").changes(True)[0])
    features, missing = stream.ask(payment(1, "ours"), payment(1, "theirs"), payment(1, "x", n=7))
    assert [each.get("n") for each in features] == [2, None, 7]
    assert missing == [None, ["n"], None]


def test_a_key_is_not_taken_for_new_while_a_partition_is_on_its_way_between_workers():
    stream = Stream()
    stream.engine.deriver.serve(Partitions(2, 2))
    stream.send([payment(0, "ours")], keys=[b"ours"])
    assert stream.ask(payment(1, "ours"), payment(1, "other"))[1] == [None, ["n"]]
    stream.engine.shard("1")
    assert stream.ask(payment(1, "other")) == ([{"amount": 1, "n": 1}], [None])


def test_a_history_that_was_keyed_otherwise_is_handed_to_every_partition():
    past, cards, keys = Stream(), "aabb", [b"a", b"a", b"p3", None]
    records = [json.dumps(payment(n, card)).encode() for n, card in enumerate(cards)]
    source = Source(partitions=np.array([0, 0, 0, 1]))
    past.engine.process("0", past.engine.decoder.decode(records, keys), source)
    stream = Stream()
    stream.engine.deriver.serve(Partitions(2, 2))
    for number in range(2):
        stream.engine.shard(str(number)).windows.inherit(past.windows.parcels(), 2, number)
    stream.send([payment(9, "a")], keys=[b"a"]).send([payment(9, "b")], shard="1", keys=[b"b"])
    assert stream.values("n") == [3, 3]
    assert stream.engine.shard("1").windows.histories["card"].stop == 4


def test_with_several_partitions_the_field_must_be_the_records_key():
    stream = Stream()
    stream.engine.deriver.serve(Partitions(3, 3))
    keys = [b"7", b'{"card": 7}', b"8", None, None]
    stream.send([*[payment(0, 7, id=n) for n in range(4)], {"id": 0, "label": "a"}], keys=keys)
    assert stream.values("n") == [1, 2]
    assert [message.partition(";")[0] for _, message, _ in stream.dead] == [
        "'card' is '7', but the record has the key '8'",
        "'card' is '7', but the record has no key",
    ]


def test_a_window_may_go_by_the_records_key_or_a_nested_field():
    by_key = {"n": {"of": "count", "by": "$key", "over": "1h"}}
    assert Stream(by_key).send([payment(0)] * 3, keys=[b"k", b"j", b"k"]).values("n") == [1, 1, 2]
    nested = Stream(ALL, {"features": "in", "include": ["x"]})
    nested.send([{"t": 0, "card": 1, "in": {"x": 1, "amount": "2.5"}}] * 2)
    assert nested.features[1] == {"x": 1, "n": 2, "total": 5, "usual": 2.5, "pause": 0}


def test_after_the_input_grows_windows_are_left_out_until_they_are_full():
    stream = Stream()
    stream.engine.deriver.serve(Partitions(1, 1))
    stream.send([payment(0)])
    stream.engine.deriver.serve(Partitions(2, 1))
    for shard in "01":
        stream.send([payment(t) for t in (10, 20, HOUR + 15)], shard=shard, keys=[b"a"] * 3)
    assert stream.values("n") == [1, None, None, 2, None, None, 2]


def test_changed_settings_give_no_value_that_the_history_cannot_back():
    events = [payment(600 * n, shop=1) for n in range(100)]
    longer = {"n": {"of": "count", "by": "card", "over": "8h"}}
    shops = {"shops": {"of": "count", "by": "shop", "over": "1h"}}
    wanted = ALL | longer | shops | {"same": COUNT["n"]}
    stream = Stream().send(events[:50]).change(wanted).send(events[50:])
    whole = Stream(wanted).send(events)
    for name in wanted:
        pairs = list(zip(stream.values(name), whole.values(name), strict=True))[50:]
        assert all(found in (None, right) for found, right in pairs), name
        assert pairs[-1][0] is not None
    assert [stream.values(name)[50] for name in ("same", "n", "total", "shops")] == [6, *[None] * 3]
    assert any("derived.n was" in hint for hint in stream.hints)


def test_a_stray_time_does_not_make_a_new_window_look_full():
    events = [payment(DAY + 60 * n, label="a") for n in range(200)]
    stream = Stream({}).send(events[:100]).change(COUNT).send([payment(0, "stray"), *events[100:]])
    assert set(stream.values("n")[101:]) == {None, 60}


def test_windows_go_with_the_first_event_that_needs_them_no_more():
    stream = Stream().send([payment(0, label="a")]).change({})
    assert stream.change(COUNT).send([payment(1, label="a")]).values("n") == [1, 2]
    stream.change({}).send([payment(2, label="a")]).commit()
    assert not stream.waiting


def test_blocks_that_are_lost_are_noticed_and_those_never_committed_are_deleted():
    stream = Stream().send([payment(0, label="a")])
    stream.commit()
    stream.waiting["windows/5"] = stream.waiting["windows/0"]
    assert stream.restart().send([payment(1, label="a")]).values("n") == [1, 2]
    stream.commit()
    assert "windows/5" not in stream.waiting
    stream.waiting.popitem()
    with pytest.raises(DamagedError, match="of the windows' 2 events were found"):
        stream.restart()


def test_derived_values_are_explained_and_can_be_binned_or_ignored():
    stream = Stream(ALL | {"hour": {"of": "hour"}}, bins={"n": [2]}, ignore=["usual"], explain=9)
    stream.send([payment(900 * n, n % 7, hour="own", label=n % 2) for n in range(40)])
    assert stream.features[-1] == {
        "amount": 1,
        "n": "under 2",
        "total": 2,
        "pause": 6_300,
        "hour": "9",
    }
    assert {"n", "total", "hour"} <= set(json.dumps(stream.answers[-1]).split('"'))


def test_a_misspelt_key_gets_a_hint():
    engine = Engine(Stream({"n": {"of": "count", "by": "crad", "over": "1h"}}).settings)
    engine.process("0", engine.decoder.from_dicts([payment(0)]), Source())
    assert any("'crad'" in hint for hint in engine.hints())


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({"of": "median"}, "is of count, sum, mean"),
        ({"of": "count", "by": "card"}, "needs the key over"),
        ({"of": "hour", "by": "card"}, "has no key by"),
        ({"of": "count", "by": "card", "over": "soon"}, "not a duration"),
        ({"of": "count", "by": "card", "over": "0s"}, "a window is over"),
        ({"of": "count", "per": "card"}, "not per"),
        ({"of": "mean", "field": "label", "by": "card", "over": "1h"}, "give away the label"),
        ({"of": "mean", "field": "n", "by": "card", "over": "1h"}, "hides a field"),
    ],
)
def test_mistakes_in_the_table_are_named(feature, message):
    with pytest.raises(UserError, match=f"derived.n.*{message}"):
        EventSettings(derived={"n": feature})
