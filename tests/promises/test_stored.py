"""What format 2 stored opens whole: it goes on just as the same history does today.

Format 1 has its tests in `model/test_saved.py` and `service/test_state_format.py`.
"""

from functools import cache, partial

import pytest

from stream_nb.engine.engine import ONLY_SHARD
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.opening import open_saved
from stream_nb.model.saved import SavedModels
from stream_nb.table.times import NO_TIME
from tests.promises.stored import CASES, COUNT, DELAY, PAST, driver, fixture, history, send, stored

PAST_RECORDS, FUTURE_RECORDS = history()
stored_today = cache(stored)
near = partial(pytest.approx, abs=1e-4)  # The fixtures may come from another kind of processor.


def assert_go_on_alike(old, new, shard="0"):
    """The future has labels for the events that waited, and windows that reach into the past."""
    for each in (old, new):
        each.answers.clear()
        send(each, FUTURE_RECORDS, shard)
    assert (len(old.answers), old.dead) == (COUNT - PAST, [])
    assert old.said("prediction") == new.said("prediction")
    assert old.said("probabilities") == list(map(near, new.said("probabilities")))
    assert old.engine.learned() == COUNT - DELAY


@pytest.mark.parametrize("case", CASES)
def test_a_services_state_opens_whole(case):
    old, topics = driver(case), fixture(case, 2)
    old.state, old.waiting = topics["state"], topics["waiting"]
    new = send(driver(case), PAST_RECORDS)
    assert_go_on_alike(old.restart(), new)
    assert old.counts == new.counts
    for name in old.settings.models:
        assert figures(old, name) == near(figures(new, name))


def figures(worker, name):
    tenants = worker.engine.tenants.get(name)
    scores = tenants.scores() if tenants else [worker.scores(name)]
    return [figure for each in scores for figure in (each.scored, each.accuracy, each.log_loss)]


def imported(case, name, file):
    worker, saved = driver(case), SavedModels.from_bytes(file)
    worker.engine = engine = open_saved(saved, name)
    engine.shard(ONLY_SHARD).windows.inherit(saved.handover.windows, 1, None)
    for parcel in saved.handover.waiting:
        engine.join(ONLY_SHARD, Arrivals.decode(parcel), until=NO_TIME)
    return worker


@pytest.mark.parametrize("name", ["plain", "adaptive"])
@pytest.mark.parametrize("case", CASES)
def test_a_saved_model_opens_whole(case, name):
    old, new = (imported(case, name, its["file"]) for its in (fixture(case, 2), stored_today(case)))
    assert_go_on_alike(old, new, ONLY_SHARD)
