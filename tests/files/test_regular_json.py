import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.formats.files.regular_json import regular_frame
from stream_nb.replay import replay, sources

EVENT = st.fixed_dictionaries(
    {
        "x.1": st.none()
        | st.floats(-1e14, 1e14).filter(lambda x: abs(x) > 1e-90)
        | st.integers(-9, 9),
        "note": st.none() | st.text(" ,:{}nulé€'\ufeff", max_size=6),
        "open": st.none() | st.booleans(),
    }
)
USUAL = b'{"note": "a", "open": true, "x.1": 1}'


@given(st.lists(EVENT, max_size=20), st.sampled_from([(",", ":"), (", ", ": ")]))
def test_regular_lines_mean_what_json_says(events, separators):
    lines = [
        json.dumps(e, ensure_ascii=False, separators=separators, sort_keys=True).encode()
        for e in events
    ]
    lines += [USUAL] * 1000
    assert regular_frame(lines, 200).to_dicts() == list(map(json.loads, lines))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        *((b": 1", b": " + number) for number in (b"01", b"NaN", b"9007199254740993", b'"1"')),
        *((b'"a"', text) for text in (b'"\\u00e9"', b'"\xff"', b"1", b'"' + b"a" * 200 + b'"')),
        *((b"}", end) for end in (b"", b",}", b"}}", b', "open": false}', b', "more": 1}')),
        (b"x.1", b"x_1"),
    ],
)
def test_one_irregular_line_leaves_all_to_the_decoder(usual, odd):
    assert regular_frame([USUAL, USUAL.replace(usual, odd), *[USUAL] * 1000], 200) is None


@given(st.integers(0, len(USUAL)), st.integers(0, 2), st.text('"\\,:{} \t-+.01eEnt', max_size=4))
def test_a_damaged_line_is_read_as_json_would_or_not_at_all(at, lost, noise):
    line = USUAL[:at] + noise.encode() + USUAL[at + lost :]
    frame = regular_frame([*[USUAL] * 1000, USUAL, line], 200)
    assert frame is None or frame.row(-1, named=True) == json.loads(line)


def test_replay_is_the_same_with_and_without_it(tmp_path, monkeypatch):
    events = [
        {"id": n // 2, "x": n % 7 or None, "label": n % 3 if n % 2 else None} for n in range(5000)
    ]
    events[1::2] = [event | {"x": None} for event in events[1::2]]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, events)))

    def run():
        result = replay(path, predictions=tmp_path / "out.jsonl", drift=False)
        return result.to_dict(), (tmp_path / "out.jsonl").read_text()

    quick = run()
    monkeypatch.setattr(sources, "regular_frame", lambda *_: None)
    assert run() == quick
