import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.evaluation.drift import MOST_FEATURES, ErrorDrift, FeatureDrift
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.features.reader import Reader
from stream_nb.model.batch import Batch
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.table.columns import tabulate

CUTS = st.lists(st.integers(0, 8000), max_size=6).map(sorted)


def errors(*stretches):
    """For each (length, error rate), predictions of 1 (wrong) or 0 (right)."""
    random = np.random.default_rng(0)
    return np.concatenate([random.random(size) < rate for size, rate in stretches]).astype(np.int32)


def rises(predicted, cuts=()):
    drift, found = ErrorDrift(), []
    for rows in np.split(np.arange(len(predicted)), cuts):
        truth = np.zeros(len(rows), np.int32)
        found += drift.update(Scored("ab", truth, predicted[rows], np.empty((0, 2)), rows + 7))
    return found


@pytest.mark.parametrize(
    ("before", "after", "within"), [(0.1, 0.9, 100), (0.1, 0.2, 2000), (0.001, 0.01, 10_000)]
)
def test_a_rise_in_errors_is_reported_once_with_both_rates(before, after, within):
    (rise,) = rises(errors((20_000, before), (20_000, after)))
    assert 20_000 < rise.at < 20_000 + within
    assert rise.learned == rise.at - 1 + 7
    assert (rise.before, rise.after) == pytest.approx((before, after), rel=0.4)


@pytest.mark.parametrize(
    "stretches",
    [[(10**6, 0.001)], [(10**6, 0.4)], [(5000, 0.4), (5000, 0.1)], [(10**6, 0.4), (10**6, 0.41)]],
    ids=["rare errors", "many errors", "learning", "a trifle"],
)
def test_errors_that_do_not_rise_are_not_reported(stretches):
    assert rises(errors(*stretches)) == []


def test_a_null_prediction_is_no_error():
    assert rises(np.append(errors((5000, 0.1)), np.full(5000, -1, np.int32))) == []


@settings(max_examples=20)
@given(CUTS)
def test_rises_do_not_depend_on_batches(cuts):
    predicted = errors((3000, 0.1), (3000, 0.4), (3000, 0.9))
    predicted[::7] = -1
    assert rises(predicted, cuts) == rises(predicted) != []


def events(size, change=lambda event, random: None, seed=0):
    random = np.random.default_rng(seed)
    for number, (x, pick) in enumerate(
        zip(random.normal(size=size), random.random(size), strict=True)
    ):
        event = {
            "amount": 1e-9 * x,
            "refund": x if pick < 0.03 else 0,
            "country": ["de", "fr", "it"][int(pick * 3)],
            "reference": f"r{seed}-{number}",
            "note": f"these are the words of {seed}",
        }
        yield event | (change(event, random) or {})


def shifts(stream, cuts=()):
    drift, reader, found = FeatureDrift(), Reader(EventSettings(), ModelSettings(), Limits()), []
    for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
        batch = reader.read(tabulate(stream[start:stop])).batch
        found += drift.update(batch, np.arange(len(batch)))
    return found, drift.ratios


STEADY = list(events(3000))
CHANGES = {
    "mean": ("amount", lambda event, _: event["amount"] + 1e-9),
    "spread": ("amount", lambda event, _: event["amount"] * 3),
    "stuck": ("amount", lambda *_: 0),
    "gone": ("amount", lambda *_: None),
    "less often zero": ("refund", lambda _, random: max(random.normal(), 0)),
    "new category": ("country", lambda event, _: event["country"].replace("de", "es")),
    "shares": ("country", lambda event, random: random.choice(["de", event["country"], "de"])),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_shift_names_its_feature_and_then_is_the_new_normal(name):
    field, change = CHANGES[name]
    changed = events(3000, lambda event, random: {field: change(event, random)}, seed=1)
    (shift,), ratios = shifts([*STEADY, *changed])
    assert (shift.at, shift.feature) == (3500, field)
    assert shift.ratio > 1 > max(ratios.values())
    assert ratios.keys() == {"amount", "refund", "country", "reference"}


@settings(max_examples=8)
@given(CUTS)
def test_shifts_do_not_depend_on_batches(cuts):
    later = events(6000, lambda event, _: {"amount": 5, "new": event["refund"]}, seed=1)
    stream = [*STEADY, *later]
    assert shifts(stream, cuts) == shifts(stream)


def test_a_long_steady_stream_is_quiet_and_a_slow_slide_is_not():
    random, drift, rows = np.random.default_rng(0), FeatureDrift(), np.arange(50_000)
    found = []
    for number in range(40):
        matrix = random.normal(size=(len(rows), 3))
        matrix[:, 1] += number / 50
        matrix[:, 2] += 10 * (rows % 4)  # Four sources in turn.
        found += drift.update(Batch.dense(["gsteady", "gsliding", "gturns"], matrix), rows)
    assert {shift.feature for shift in found} == {"sliding"}


def test_only_so_many_features_are_watched():
    drift, keys = FeatureDrift(), [f"g{n}" for n in range(MOST_FEATURES + 50)]
    drift.update(Batch.dense(keys, np.ones((500, len(keys)))), np.arange(500))
    assert len(drift.ratios) == MOST_FEATURES
