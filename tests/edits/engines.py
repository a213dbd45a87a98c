"""Teaching an engine, editing it, and looking at what it then holds."""

import numpy as np

from stream_nb.engine.edits.shards import edit_shards
from tests.edits.histories import KINDS, unlabelled
from tests.engine.driver import Driver


def learned(events, shards=3, **settings):
    driver, events = Driver(**KINDS, **settings), list(events)
    for shard in range(shards):
        driver.send(events[shard::shards], shard=str(shard))
    return driver


def edited(driver, edit):
    """Edit what was committed, and go on from the checkpoints that follow."""
    driver.commit()
    lines = edit_shards(driver.engine, edit).lines()
    driver.state = []
    driver.commit()
    others = {name: driver.engine.dump(name, True) for name in driver.engine.shards if name != "0"}
    driver.restart()
    for name, dump in others.items():
        driver.engine.apply(name, dump)
    return lines


def stored(driver):
    return b"".join([*driver.state, *driver.waiting.values()])


def probabilities(driver, events):
    engine = driver.engine
    outcome = engine.predict(engine.decoder.from_dicts(unlabelled(events)))
    return dict(zip(outcome.classes, outcome.probabilities.T, strict=True))


def assert_same_answers(found, expected):
    assert found.keys() == expected.keys()
    for name in found:
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=1e-9)
