"""Each output format names a prediction's tenant, and has only that tenant's classes."""

import pytest

from stream_nb.engine import Engine, EngineSettings
from stream_nb.formats.output import Answers
from stream_nb.settings.model import ModelSettings
from tests.formats.test_output import FORMATS, written


@pytest.mark.parametrize("format", FORMATS)
def test_a_prediction_has_its_own_tenant_and_classes(format):
    engine = Engine(EngineSettings(models={"default": ModelSettings(per="who")}))
    events = [(7, "a"), ("é", "b"), ("é", "c"), ("7", "a"), ("é", "b")]
    decoded = engine.decoder.from_dicts([{"who": who, "label": label} for who, label in events])
    said = written(format, Answers.of(engine.process("0", decoded), 0, list(range(5))))
    assert [(each["tenant"], each.get("probabilities")) for each in said] == [
        ("7", None),
        ("é", None),
        ("é", {"b": 1}),
        ("7", {"a": 1}),
        ("é", {"b": 0.5, "c": 0.5}),
    ]
