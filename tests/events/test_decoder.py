import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
