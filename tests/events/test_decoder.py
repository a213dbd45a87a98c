import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.formats.decoder import Decoder
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits
from stream_nb.table.times import NO_TIME
from tests.engine.driver import Driver

GOOD = [b'{"id": "e%d", "x": %d, "label": "%c"}' % (n, n * n % 7, 97 + n % 2) for n in range(30)]


@pytest.mark.parametrize(
    ("record", "reason", "cause"),
    [
        (b'{"x": 1', "undecodable", "not valid JSON"),
        (b"", "undecodable", "not valid JSON"),
        (b'{"x": "\xff"}', "undecodable", "not valid JSON"),
        (b"17", "not_an_object", "not int"),
        (b"null", "not_an_object", "not null"),
        (b'{"x": 1e999}', "bad_value", "'x' holds a number beyond"),
        (b'{"x": 1, "label": {"a": 1}}', "bad_value", "the label must be"),
        (b'{"x": 1, "id": "%b"}' % (b"i" * 257), "too_large", "limits.id_bytes"),
        (b'{"x": "%b"}' % (b"i" * 2**20), "too_large", "limits.record_bytes"),
        (b'{"x":' * 40 + b"1" + b"}" * 40, "too_large", "limits.depth"),
        (b"[" * 100_000, "too_large", "limits.depth"),
        (json.dumps({"x": [1] * 10_001}).encode(), "too_large", "limits.features"),
    ],
    ids=lambda value: value[:20] if isinstance(value, bytes) else "",
)
def test_a_bad_record_is_refused_and_its_neighbours_are_unharmed(record, reason, cause):
    clean, spoiled = Driver(), Driver()
    for _ in range(2):
        clean.send(GOOD)
        spoiled.send([*GOOD[:15], record, *GOOD[15:]])
    assert [(r, cause in m, p) for r, m, p in spoiled.dead] == [(reason, True, record)] * 2
    assert spoiled.said("probabilities") == clean.said("probabilities")


def test_an_array_gets_an_array_and_a_bad_element_goes_alone():
    driver = Driver().send(
        [b'[{"id": 1, "x": 1}, 7, {"x": 1e200}, {"id": 2, "x": 1}]', None, b"[]"]
    )
    assert [[p["id"] for p in answer] for answer in driver.answers] == [[1, 2]]
    assert [payload for _, _, payload in driver.dead] == [b"7", b'{"x": 1e200}']
    assert driver.counts["skipped"] == 2


def test_a_bare_nan_is_a_gap_also_in_an_array_that_waits():
    def sent(gap):
        event = {"id": "NaN", "x": gap, "note": 'a "NaN', "label": gap}
        records = [event, [event | {"id": "b", "y": 1}, 7], {"id": "b", "label": "a"}]
        return Driver().send(GOOD + [json.dumps(record).encode() for record in records])

    with_nan, with_null = sent(float("nan")), sent(None)
    assert with_nan.answers == with_null.answers
    assert with_nan.answers[30]["id"] == "NaN"
    assert (with_nan.counts["joined"], len(with_nan.dead)) == (1, 1)


def from_csv(record):
    x, label = record.decode().split(",")
    return {"x": x, "label": label} if x else None


def test_the_users_decoder():
    driver = Driver(events={"decoder": f"{__name__}:from_csv"}).send([b"1,a", b",a", b"?", b"2,b"])
    assert driver.said("label") == ["a", "b"]
    assert [(r, "ValueError" in m, p) for r, m, p in driver.dead] == [("undecodable", True, b"?")]


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "label", "x", "", "a.b", '"', "\x1f"]), inner)
    ),
    max_leaves=6,
)
DAMAGED = st.tuples(st.sampled_from(GOOD), st.integers(0, 40), st.binary(max_size=2)).map(
    lambda cut: cut[0][: cut[1]] + cut[2] + cut[0][cut[1] + 1 :]
)


@settings(max_examples=120)
@given(st.lists(JSON.map(lambda value: json.dumps(value).encode()) | DAMAGED, max_size=5))
def test_any_bytes_give_the_same_outcome_together_as_alone(records):
    together, alone = Driver().send(GOOD), Driver().send(GOOD)
    together.send([*records, *GOOD]).end()
    for record in records:
        alone.send([record])
    alone.send(GOOD).end()
    assert together.answers == alone.answers
    assert sorted((r, p) for r, _, p in together.dead) == sorted((r, p) for r, _, p in alone.dead)


@pytest.mark.parametrize("record", [rb'{"id":"b","t":"\ud83d"}', rb'{"\udc00": 1, "id": 5}'])
def test_half_a_surrogate_pair_from_a_decoder_is_a_dead_letter(record):
    driver = Driver(events={"decoder": "json:loads"}).send([*GOOD, record]).end()
    assert [(r, "Unicode" in m, p) for r, m, p in driver.dead] == [("bad_value", True, record)]
    assert len(driver.answers) == len(GOOD)


def decode(events, **settings):
    return Decoder(EventSettings(**settings), Limits()).from_dicts(events)


def test_ids_and_labels_that_are_not_unicode_are_faults():
    events = decode([{"id": "a\ud800", "label": "x"}, {"id": "b", "label": "\udfff"}, {"id": "c"}])
    assert (sorted(events.faults), events.labels.classes) == ([0, 1], ["x"])


@pytest.mark.parametrize(
    ("value", "milliseconds"),
    [
        (86_400.25, 86_400_250),
        (1_800_000_000_123, 1_800_000_000_123),
        (1_800_000_000_123_000_000, 1_800_000_000_123),
        ("19700102", 19_700_102_000),
        ("1970-01-02", 86_400_000),
        ("1970-01-02 00:00:01.5", 86_401_500),
        ("1970-01-02T01:00:00+01:00", 86_400_000),
        ("1970-01-02T00:00:00Z", 86_400_000),
        (None, NO_TIME),
        ("", NO_TIME),
    ],
)
@pytest.mark.parametrize("others", [[], [None, 7, "2026-03-01 09:30", "2026-03-01 09:30Z"]])
def test_times(value, milliseconds, others):
    events = decode([{"at": at} for at in [value] * 20 + others], time="at")
    assert (events.times[:20].tolist(), events.faults) == ([milliseconds] * 20, {})


@pytest.mark.parametrize("value", ["noon", "25:00", True, 1e300, 10**400, [1]])
def test_an_unreadable_time_is_a_fault_of_its_row(value):
    events = decode([{"at": 1}, {"at": value}], time="at")
    assert (events.times.tolist(), list(events.faults)) == ([1000, NO_TIME], [1])


@pytest.mark.parametrize("copies", [1, 20])
def test_a_label_record_has_nothing_but_its_id_label_and_time(copies):
    label = {"id": 1, "label": "a", "meta": {"at": 3}}
    more = [{}, {"x": None, "y": ""}, {"x": 0}, {"y": "b"}, {"meta": {"at": 3, "by": "me"}}]
    events = decode([label | fields for fields in more] * copies, time="meta.at")
    assert events.has_only(np.arange(5)).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("odd", [0.25, 2**60 + 1, None, True, "n/a", [1.5]])
def test_a_field_that_had_only_floats_keeps_whatever_comes_next(odd):
    rows = [{"a": n + 0.5, "b": -n - 0.5, "tag": f"t{n}", "c": n / 7} for n in range(300)]
    decoder = Decoder(EventSettings(), Limits())
    for _ in range(3):
        decoder.decode([json.dumps(row).encode() for row in rows])
    rows[200]["b"] = odd
    table = decoder.decode([json.dumps(row).encode() for row in rows]).table
    assert json.dumps(table.rows()) == json.dumps(rows)
