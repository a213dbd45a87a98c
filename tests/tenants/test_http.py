"""A worker's HTTP resources, and `serve`, with tenants."""

import threading
from pathlib import Path
from urllib.parse import quote

import pytest

from consumers.http.saved_model import SavedModelServer
from stream_nb import load
from stream_nb.model.saved import SavedModels
from stream_nb.replay import replay
from stream_nb.settings.events import EventSettings
from stream_nb.settings.http import HttpSettings
from stream_nb.settings.loading import load_settings
from stream_nb.settings.model import ModelSettings
from tests.tenants.streams import ERRATIC, help_desk

TICKETS = list(help_desk(900))


def desk(watch, kind="plain", http=None):
    models = {
        "default": ModelSettings(kind, text=["text"], per="customer"),
        "shared": ModelSettings(),
    }
    watched = watch(http, events=EventSettings(label="queue"), models=models)
    watched.commit(TICKETS[:400], "0")
    watched.commit(TICKETS[400:], "1")
    return watched


@pytest.mark.parametrize("kind", ["plain", "adaptive"])
def test_the_model_and_its_metrics(watch, kind):
    watched = desk(watch, kind)
    _, whole = watched.ask("/model")
    assert (whole["observations"], whole["tenants"]["worst"][0]["tenant"]) == (900, ERRATIC)
    _, one = watched.ask(f"/model?tenant={quote(ERRATIC)}")
    assert one["tenant"] == whole["tenants"]["worst"][0]
    assert one["observations"] == sum(each["customer"] == ERRATIC for each in TICKETS)
    assert watched.ask("/model?name=shared")[1]["observations"] == 900
    for query in ("tenant=nobody", "tenant=", "name=shared&tenant=acme"):
        assert watched.ask(f"/model?{query}")[0] == 404
    assert watched.series("tenants", "model") == {"default": 12, "shared": 0}
    assert watched.value("model_bytes", model="default") > 12 * 500
    assert "acme" not in watched.ask("/metrics")[1]

    _, said = watched.ask("/predict", [TICKETS[0], {"customer": 5, "text": "slow"}])
    assert [(each["tenant"], len(each["probabilities"])) for each in said] == [
        (TICKETS[0]["customer"], 4),
        ("5", 0),
    ]
    status, refusal = watched.ask("/predict", {"text": "slow"})
    assert (status, "no tenant in 'customer'" in refusal["error"]) == (400, True)


def test_an_answer_is_bounded_by_its_own_tenants_classes(watch):
    watched = desk(watch, http={"max_answer_bytes": 5000})
    watched.commit([{"customer": "many", "queue": n} for n in range(500)])
    watched.commit([{"customer": "long", "queue": name * 200} for name in "ab"])
    for tenant, status in ("acme", 200), ("many", 413), ("long", 413):
        assert watched.ask("/predict", [{"customer": tenant, "text": "slow"}] * 20)[0] == status


def test_serve_answers_as_the_library_does(watch):
    replay(TICKETS, label="queue", per="customer").save("model.nb")
    (settings := load_settings()).http = HttpSettings(port=0)
    server = SavedModelServer(Path("model.nb"), SavedModels.load, settings)
    asking, said, stop = watch(), [], threading.Event()

    def ask(url):
        asking.url = url
        said.append(asking.ask("/predict", TICKETS[0])[1])
        stop.set()

    server.run(stop, ask)
    expected = load("model.nb").predict_proba_one(TICKETS[0])
    assert said[0]["probabilities"] == pytest.approx(expected)
