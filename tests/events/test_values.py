import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.features.reader import Reader
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.frames import polars_table
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.values import class_name


def rows_of(reading):
    """Each row's cells as (kind and field, token, value), or the message of its fault."""
    (starts, codes, values), keys = reading.batch.cells, reading.batch.keys
    return [
        str(reading.faults[row])
        if row in reading.faults
        else [
            (*keys[codes[at]].partition("\x1f")[::2], values[at])
            for at in range(starts[row], starts[row + 1])
            if values[at] == values[at]
        ]
        for row in range(len(reading.batch))
    ]


def read(events, model=ModelSettings(), **settings):  # noqa: B008 - frozen
    """Read as JSON twice over, so that the second time takes the parser's shortcuts."""
    decoder = Decoder(EventSettings(**settings), Limits())
    reader = Reader(decoder.settings, model, Limits())
    records = [json.dumps(event).encode() for event in events]
    first, second = (rows_of(reader.read(decoder.decode(records).table)) for _ in range(2))
    assert first == second
    return first


def words(*tokens):
    return [("tx", token, 1) for token in tokens]


@pytest.mark.parametrize(
    ("value", "cells"),
    [
        (12.5, [("gx", "", 12.5)]),
        (" 1e3 ", [("gx", "", 1000)]),
        ("12e45678", [("cx", "12e45678", 1)]),
        (" ZU\u0308RICH", [("cx", "zürich", 1)]),
        (True, [("cx", "true", 1)]),
        ("N/A", [("cx", "na", 1)]),
        ("?", [("cx", "na", 1)]),
        ("Win $5, or 6 now!", words("win", "$", "5", "or", "6", "now")),
        ("Ein großes Glas für €2", words("ein", "grosses", "glas", "für", "€", "2")),
        (["b", "A"], [("cx", "a", 1), ("cx", "b", 1)]),
        ([4, None, 5], [("gx.0", "", 4), ("gx.2", "", 5)]),
        ({"os": "iOS"}, [("cx.os", "ios", 1)]),
        *((missing, []) for missing in (None, "", " ", "NaN", [], {})),
        (1e200, "the field 'x' holds a number beyond 1e100"),
        (10**400, "the field 'x' holds a number beyond 1e100"),
    ],
)
@pytest.mark.parametrize("copies", [1, 300])
def test_what_a_value_means(value, cells, copies):
    assert read([{"id": 1, "x": value, "label": "a"}] * copies) == [cells] * copies


@pytest.mark.parametrize(
    ("declared", "value", "cells"),
    [
        ({"categorical": ["x"]}, 10115.0, [("cx", "10115", 1)]),
        ({"categorical": ["x"]}, "007", [("cx", "007", 1)]),
        ({"text": ["x"]}, "天气很好", words("天气", "气很", "很好")),
        ({"counts": ["x"]}, {"p": 2}, [("n", "x.p", 2)]),
        ({"counts": ["x"]}, -1, "the field 'x' holds a negative count"),
        ({"bins": {"x": [18, 65]}}, 18, [("cx", "18 to 65", 1)]),
        ({"bins": {"x": [18, 65]}}, "3", [("cx", "under 18", 1)]),
    ],
)
@pytest.mark.parametrize("copies", [1, 300])
def test_what_a_declared_value_means(declared, value, cells, copies):
    assert read([{"x": value}] * copies, ModelSettings(**declared)) == [cells] * copies


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({"ignore": ["meta"]}, ["gp.a", "gp.b"]),
        ({"include": ["p.b"]}, ["gp.b"]),
        ({"features": "p", "ignore": ["a"]}, ["gb"]),
        ({"id": "meta.n", "label": "p.a"}, ["gp.b"]),
        ({"missing": [-999], "ranges": {"meta": [0, 5]}}, ["gp.a"]),
    ],
)
@pytest.mark.parametrize("copies", [1, 30])
def test_settings_choose_the_features(settings, fields, copies):
    rows = read([{"p": {"a": 1, "b": -999}, "meta": {"n": 6}}] * copies, **settings)
    assert [cell[0] for cell in rows[-1]] == fields


SCALARS = st.sampled_from(
    [
        *(None, True, False, 0, 1, 1.0, -2.5, 1e200, 2**70, "", "1", " 2.5", "1.0", "NA", "NaN"),
        *(
            "Red",
            "red ",
            "É",
            "a\x00b",
            "one two three four five",
            "1 2 3 4",
            "a_b c-d e\x1ff g $h",
        ),
        *("Ünö two three four five", "a b c d e" + "f" * 50, "... ! ? - ;", "A\tb\nC d e"),
    ]
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)
MODELS = [
    ModelSettings(),
    ModelSettings(categorical=["a"], text=["b"]),
    ModelSettings(counts=["a"], bins={"b": [0, 2]}),
    ModelSettings(default_kind="counts"),
]


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), SCALARS | VALUES), min_size=1, max_size=6),
    st.sampled_from(MODELS),
    st.sampled_from([[], [1, "red", "1 2 3 4", "one two three four five"]]),
)
def test_a_value_means_the_same_whatever_its_neighbours(events, model, missing):
    alone = [read([event], model, missing=missing)[0] for event in events]
    assert read(events * 60, model, missing=missing) == alone * 60


LETTERS = "aZ9 \t\x1f$.-_é天\x00"
TEXTS = st.lists(st.text(LETTERS, max_size=4) | st.just("x" * 45), max_size=8).map(" ".join)


@given(st.lists(TEXTS | SCALARS, max_size=20), st.sampled_from(MODELS[:2]))
def test_a_text_means_the_same_among_many_as_alone(texts, model):
    others = [{"b": f"the text with the number {n}"} for n in range(50)]
    alone = [read([{"b": text}], model)[0] for text in texts]
    assert read([{"b": text} for text in texts] + others, model)[: len(texts)] == alone


@given(st.lists(st.sampled_from([None, 0, -1, 2.5, 1e200, True]), min_size=2, max_size=3))
def test_events_whose_fields_vary_mean_the_same_together_as_alone(values):
    events = [{f"k{n * step % 97}": v for step, v in enumerate(values, 3)} for n in range(60)]
    for model in MODELS[::3]:
        assert read(events, model) == [read([event], model)[0] for event in events]


@pytest.mark.parametrize(
    ("spellings", "name"),
    [([1, 1.0, "1", " 1", "1.0"], "1"), ([True, "True", "true"], "true"), ([None, "", " "], None)],
)
def test_spellings_of_one_class(spellings, name):
    assert set(map(class_name, spellings)) == {name}


@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize(
    ("event", "path"),
    [
        ({"p": {"q": 2}, "p.q": 7}, "p.q"),
        ({"p": [2, 3], "p.1": 7}, "p.1"),
        ({"n": {"p": {"q.r": "a"}, "p.q": {"r": "b"}}}, "n.p.q.r"),
    ],
)
def test_two_values_with_one_path_reject_their_event(event, path, copies):
    fine = {"p": {"q": None, "s": 1}, "p.q": 7}
    message = f"two fields are named {path!r}, one of them by nesting"
    cells = [("gp.s", "", 1), ("gp.q", "", 7)]
    assert read([event, fine] * copies) == [message, cells] * copies
    reader = Reader(EventSettings(), ModelSettings(), Limits())
    assert rows_of(reader.read(polars_table(pl.DataFrame([event] * copies)))) == [message] * copies
    with pytest.raises(ValueError, match="two fields"):
        reader.read_one(event)


@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize("setting", [{"ignore": ["Car"]}, {"label": "Car"}, {"id": "Car"}])
def test_a_dotted_name_beside_its_beginning_is_a_field_of_its_own(setting, copies):
    events = [{"Car": "a", "Car.Age": 3}, {"Car": None, "Car.Age": 3}] * copies
    expected = [[("gCar.Age", "", 3)]] * len(events)
    assert read(events, **setting) == expected
    reader = Reader(EventSettings(**setting), ModelSettings(), Limits())
    assert rows_of(reader.read(polars_table(pl.DataFrame(events)))) == expected
    assert reader.read_one(events[0])[0] == ["gCar.Age"]


def test_a_setting_still_covers_the_columns_of_a_flattened_object():
    events = [{"car.age": 3, "x": 1}, {"car": "a", "car.age": 3}] * 20
    assert read(events, ignore=["car"]) == [[("gx", "", 1)], [("gcar.age", "", 3)]] * 20


def test_relabel_renames_a_class_in_any_spelling_once():
    settings = EventSettings(relabel={"ok.": "ok", "1": "yes", "yes": "no", "unknown": ""})
    labels = ["ok", " ok.", 1.0, "1", "yes", "unknown"]
    events = Decoder(settings, Limits()).from_dicts([{"label": label} for label in labels])
    names = [[*events.labels.classes, None][code] for code in events.labels.codes]
    assert names == ["ok", "ok", "yes", "yes", "no", None]
