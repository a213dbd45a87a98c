"""A few made-up events, by which an engine's kernels are ready before its first batch."""

from itertools import chain
from typing import Any

from stream_nb.engine.clock import FOREVER
from stream_nb.engine.engine import Engine
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.model import ModelSettings


def warm_up(engine: Engine) -> None:
    """Compile or load the kernels and the user's decoder, so that no batch waits for them."""
    _ = engine.decoder.custom
    engine.deriver.warm_up()
    each = (
        ModelSettings(kind=m.kind, per=m.per and "tenant") for m in engine.settings.models.values()
    )
    scratch = Engine(EngineSettings(models={m.kind + m.per: m for m in each}))
    rows = [{"number": n * n % 7, "tag": "ab"[n % 2], "label": n % 2} for n in range(20)]
    numbers = [{"number": n * n % 7, "label": n % 2} for n in range(100)]
    texts = [{"text": f"one of many texts {n}", "label": n % 2} for n in range(100)]
    waiting, late = [{"id": 1, "x": 1}], [{"id": 1, "y": 1, "label": 0}, {"id": 2, "label": 0}]
    given: Any = rows, numbers, texts, waiting, late
    for event in chain(*given) if engine.tenants else ():
        event["tenant"] = 1
    for many in (numbers, texts, waiting, late):
        scratch.process("own", scratch.decoder.from_dicts(many))
    scratch.expire("own", FOREVER)
    scratch.process("own", events := scratch.decoder.from_dicts(rows))
    scratch.apply("peer", scratch.dump("own", whole=True))
    scratch.predict(events)
    scratch.process("own", events)
