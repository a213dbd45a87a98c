import gzip
import logging
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from consumers.http import engine_queue, limits, queries, server
from consumers.http.routes import Routes
from stream_nb.errors import UserError
from stream_nb.settings.http import HttpSettings
from stream_nb.settings.model import Limits, ModelSettings
from tests.broker.topics import wait_for
from tests.monitor.conftest import labelled

PRIVATE = [("/model", None), ("/predict", {"x": 1})]


@pytest.fixture
def trained(watch):
    def start(**options):
        worker = watch(**options)
        worker.commit(labelled(200))
        return worker

    return start


def test_predictions_are_those_that_the_worker_would_publish(trained):
    worker = trained()
    status, one = worker.ask("/predict", {"id": "e1", "x": 3.0})
    assert (status, one["id"], one["prediction"], one["learned"]) == (200, "e1", "b", 200)
    status, many = worker.ask("/predict", [{"x": -1}, {"id": "e1", "x": 3.0}])
    assert (status, many[0]["prediction"], many[1]) == (200, "a", one)
    assert worker.ask("/predict", []) == (200, [])
    published = worker.commit([{"x": 3.0}])
    by_class = dict(zip(published.classes, published.probabilities[0], strict=True))
    assert one["probabilities"] == pytest.approx(by_class)


def test_predicting_changes_nothing(trained):
    worker = trained()
    before = worker.engine.dump("0", whole=True)
    for event in ({"id": 1, "x": 1}, {"id": 1, "label": "a"}, {"new": "v", "label": "new"}):
        assert worker.ask("/predict", event)[0] == 200
    assert worker.engine.dump("0", whole=True) == before
    assert list(worker.ask("/model")[1]["classes"]) == ["a", "b"]


def test_an_empty_model_predicts_null(watch):
    worker = watch()
    worker.monitor.beat(True)
    assert worker.ask("/predict", {"x": 1})[1]["prediction"] is None
    assert worker.ask("/model") == (200, {"observations": 0, "features": {}, "classes": {}})


def test_bad_bodies_get_their_cause(trained):
    worker = trained(limits=Limits(record_bytes=5000), http={"max_events": 100})
    for body, status, cause in [
        (b"", 400, "not valid JSON"),
        (b'{"x": ', 400, "not valid JSON"),
        (b'{"x": "\xff"}', 400, "not valid JSON"),
        (b"17", 400, "must be an object"),
        (b'[{"x": 1}, null]', 400, "must be an object"),
        (b'{"far": 1e200}', 400, "far"),
        (b'[{"x": 1}, {"x": 2}, {"far": 1e200}]', 400, "event 2 "),
        (b'{"a":' * 40 + b"1" + b"}" * 40, 400, "limits.depth"),
        ({"id": "x" * 300}, 400, "limits.id_bytes"),
        ({"x": " " * 5000}, 413, "limits.record_bytes"),
        ([{}] * 101, 413, "http.max_events"),
    ]:
        found, answer = worker.ask("/predict", body)
        assert (found, cause in answer["error"]) == (status, True), (body, answer)


def test_the_limit_holds_for_what_a_compressed_body_unpacks_to(trained):
    worker = trained(limits=Limits(record_bytes=5000))
    packed = {"Content_Encoding": "gzip"}
    assert worker.ask("/predict", gzip.compress(b'{"x": 1}'), **packed)[0] == 200
    assert worker.ask("/predict", gzip.compress(b" " * 100_000), **packed)[0] == 413
    assert worker.ask("/predict", b"not gzip", **packed)[0] == 400


def test_the_model_is_summarized_by_name(trained):
    worker = trained(models={"old": ModelSettings(), "new": ModelSettings(half_life=10)})
    values = [event["x"] for event in labelled(200) if event["label"] == "a"]
    learned = worker.ask("/model")[1]["classes"]["a"]
    assert learned["count"] == len(values)
    assert learned["features"]["x"]["mean"] == pytest.approx(sum(values) / len(values))
    assert worker.ask("/model?name=new")[1]["classes"]["a"]["count"] < 15
    status, answer = worker.ask("/model?name=nwe")
    assert (status, answer["error"].endswith("old, new")) == (404, True)


def test_no_answer_comes_from_half_a_batch(trained):
    worker, done = trained(), threading.Event()

    def learn():
        while not done.is_set():
            worker.commit(labelled(200))

    thread = threading.Thread(target=learn)
    thread.start()
    try:
        replies = [worker.ask("/predict", [{"x": 1}] * 50)[1] for _ in range(30)]
    finally:
        done.set()
        thread.join()
    assert all(reply == [reply[0]] * 50 and reply[0]["learned"] % 200 == 0 for reply in replies)
    assert replies[-1][0]["learned"] > replies[0][0]["learned"]


def test_requests_that_are_answered_together_get_their_own_answers(trained):
    worker = trained()
    worker.monitor.lag("0", 10**6)
    events = [{"id": n, "x": 1e200 if n % 5 == 0 else n} for n in range(40)]
    with ThreadPoolExecutor(10) as threads:
        replies = list(threads.map(lambda event: worker.ask("/predict", event), events))
    expected = [(400, None) if n % 5 == 0 else (200, n) for n in range(40)]
    assert [(status, answer.get("id")) for status, answer in replies] == expected


def test_a_worker_that_is_restoring_is_healthy_but_gives_no_answers(trained):
    worker = trained()
    assert worker.ask("/readyz")[0] == 200
    worker.monitor.beat(False)
    assert worker.ask("/healthz")[0] == 200
    assert [worker.ask(*request)[0] for request in [("/readyz",), *PRIVATE]] == [503] * 3


def test_a_stuck_worker_says_so_though_it_holds_the_engine(trained, monkeypatch):
    monkeypatch.setattr(engine_queue, "PATIENCE_SECONDS", 0.01)
    worker = trained()
    worker.monitor.last_beat -= 121
    with worker.lock:
        requests = [("/healthz",), ("/readyz",), *PRIVATE]
        assert [worker.ask(*request)[0] for request in requests] == [503] * 4
        assert worker.value("healthy") == 0


@pytest.mark.parametrize("request_", PRIVATE)
def test_a_token_is_required_once_it_is_set(trained, request_):
    worker = trained(http={"token": "s3cret"})
    for header in ("", "Bearer", "Bearer s3cre", "Bearer s3crét", "Basic s3cret", "s3cret"):
        assert worker.ask(*request_, Authorization=header)[0] == 401
    assert worker.ask(*request_, Authorization="Bearer s3cret", Host="nb.example")[0] == 200
    assert "s3cret" not in worker.ask("/metrics")[1] + repr(HttpSettings(token="s3cret"))


def test_off_loopback_the_model_is_closed_without_a_token(trained, monkeypatch):
    monkeypatch.setattr(server, "Routes", lambda *arguments: Routes(*arguments[:2], loopback=False))
    worker = trained()
    for request in PRIVATE:
        status, answer = worker.ask(*request)
        assert (status, "STREAM_NB_HTTP__TOKEN" in answer["error"]) == (403, True)
    assert [worker.ask(path)[0] for path in ("/metrics", "/healthz", "/readyz")] == [200] * 3


@pytest.mark.parametrize("request_", PRIVATE)
def test_on_loopback_only_a_local_name_reaches_the_model(trained, request_):
    worker = trained()
    for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"):
        assert worker.ask(*request_, Host=host)[0] == 200
    for host in ("nb.example", "localhost.nb.example", "127.0.0.1.nb.example:8000", ""):
        assert worker.ask(*request_, Host=host)[0] == 403


def test_a_malformed_request_is_not_quoted_in_the_log(trained, caplog):
    caplog.set_level(logging.DEBUG)
    address = urlsplit(trained().url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(b"GET /model HTTP/1.1\r\nAuthorization : Bearer s3cret\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    assert "s3cret" not in caplog.text


def test_a_taken_port_names_the_setting(watch):
    worker = watch()
    taken = HttpSettings(port=urlsplit(worker.url).port)
    with (
        pytest.raises(UserError, match="STREAM_NB_HTTP__PORT"),
        server.serve(worker, taken),
    ):
        pytest.fail("it served")
    assert worker.ask("/healthz")[0] == 200


@pytest.fixture
def upload():
    """Begins a request to /predict that promises a megabyte, and sends only so much."""

    def begin(worker, size):
        address = urlsplit(worker.url)
        connection = stack.enter_context(
            socket.create_connection((address.hostname, address.port), 60)
        )
        head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n"
        connection.sendall(head + b" " * size)
        return connection

    with ExitStack() as stack:
        yield begin


def is_closed(connection):
    with suppress(ConnectionResetError):
        return connection.recv(100) == b""
    return True


def test_a_stalled_upload_gets_a_time_limit(trained, upload):
    assert b" 408 " in upload(trained(http={"timeout": 0.05}), 10).recv(100)


def test_stalled_uploads_share_bounded_memory_and_keep_no_small_request_out(trained, upload):
    worker = trained(http={"max_answer_bytes": 1 << 20})
    stalled = [upload(worker, 990_000) for _ in range(2)]
    for _ in range(30):  # Each turn of the server's loop reads more of them.
        assert worker.ask("/healthz")[0] == 200
    many = [{"x": 1, "id": "i" * 200}] * 1000
    assert worker.ask("/predict", many)[0] == 503
    assert worker.ask("/predict", {"x": 1})[0] == 200
    for connection in stalled:
        connection.close()
    wait_for(lambda: worker.ask("/predict", many)[0] == 200)


def test_surplus_and_idle_connections_are_closed(trained, upload, monkeypatch):
    worker = trained(http={"max_connections": 3})
    stalled = [upload(worker, 10) for _ in range(5)]
    assert is_closed(stalled[0]) and is_closed(stalled[1])
    assert worker.ask("/healthz")[0] == 200
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0)
    address = urlsplit(trained(http={"timeout": 0.01}).url)
    with socket.create_connection((address.hostname, address.port), 60) as silent:
        assert is_closed(silent)


def test_an_answer_too_large_is_refused_before_it_is_made(watch, monkeypatch):
    worker = watch(http={"max_answer_bytes": 20_000})
    worker.commit([{"x": n, "label": f"class {n}"} for n in range(200)])
    assert len(worker.ask("/predict", [{"x": 1}] * 2)[1][0]["probabilities"]) == 200
    monkeypatch.setattr(worker.engine, "predict", None)
    for request in ("/predict", [{"x": 1}] * 10), ("/model",):
        status, answer = worker.ask(*request)
        assert (status, "http.max_answer_bytes" in answer["error"]) == (413, True)


def test_health_is_told_while_a_prediction_is_under_way(trained, monkeypatch):
    worker, begun, told = trained(), threading.Event(), threading.Event()
    predict = worker.engine.predict
    monkeypatch.setattr(
        worker.engine, "predict", lambda *e: (begun.set(), told.wait(), predict(*e))[2]
    )
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(worker.ask, "/predict", {"x": 1})
        try:
            assert begun.wait(60)
            assert [worker.ask(path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [
                200
            ] * 3
        finally:
            told.set()
    assert answer.result()[0] == 200


def test_a_large_model_is_summarized_without_a_copy(watch, monkeypatch):
    worker = watch()
    worker.commit([{"shop": f"s{n}", "label": f"c{n % 500}"} for n in range(20_000)])
    copied = worker.ask("/model")
    monkeypatch.setattr(queries, "COPIED_BYTES", 0)
    tracemalloc.start()
    try:
        assert worker.ask("/model") == copied
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert copied[1]["classes"]["c7"]["features"]["shop"]["total"] == 40
    assert peak < 0.75 * worker.engine.model().statistics.nbytes
