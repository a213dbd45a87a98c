import json
import urllib.error
import urllib.request

import pytest

from stream_nb import EventSettings, OnlineNaiveBayes
from tests.broker.cluster import HOST, free_ports
from tests.broker.service import STREAM_NB, Worker
from tests.service.support import events, one_pass

EVENT = {"x": 1.5, "y": 99, "tag": "a"}


def predict(server, event, token="secret"):
    url, headers = f"http://{HOST}:{server.port}/predict", {"Authorization": f"Bearer {token}"}
    request = urllib.request.Request(url, json.dumps(event).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)


def test_it_answers_from_a_workers_export_and_goes_over_to_newer_ones(new_group, tmp_path):
    group, folder = new_group(), tmp_path / "exports"
    folder.mkdir()
    group.send(events(40))
    group.drain()
    group.command("model", "export", folder / "first.model")
    [port] = free_ports(1)
    flags = "--port", str(port), "--explain", "1", "--json", "--set", "http.token=secret"
    server = Worker([*STREAM_NB, "serve", str(folder), *flags], tmp_path / "log", port, tmp_path)
    try:
        said = predict(server.wait_ready(), EVENT)
        assert said["probabilities"] == pytest.approx(one_pass(events(40)).predict_proba_one(EVENT))
        assert (said["learned"], len(said["explanation"]["contributions"])) == (40, 1)
        assert "stream_nb_ready 1" in server.get("/metrics")
        with pytest.raises(urllib.error.HTTPError, match="401"):
            predict(server, EVENT, token="wrong")

        (tmp_path / "half").write_bytes(b"half a file")
        damaged = (tmp_path / "half").rename(folder / "second.model")
        server.wait_for(lambda: "Keeping the present model" in server.output())
        assert predict(server, EVENT) == said
        newer = OnlineNaiveBayes(events=EventSettings(id="key")).fit([EVENT, {"x": 9}], ["p", "q"])
        newer.save(damaged)
        server.wait_for(lambda: predict(server, EVENT)["learned"] == 2)
        assert predict(server, EVENT | {"key": 5})["id"] == 5
        assert server.stop() == 0
        assert f'{{"url": "http://{HOST}:{port}"}}' in server.output()
        assert server.output().count("Keeping") == 1
    finally:
        server.kill()
