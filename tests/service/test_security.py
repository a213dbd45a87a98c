"""SCRAM over TLS, with each client."""

import logging
import socket
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from kafka.net.transport import KafkaTCPTransport

import consumers.kafka.python  # noqa: F401 - it patches kafka-python
from tests.broker.cluster import PASSWORD, USER
from tests.broker.fixtures import started
from tests.broker.service import Service
from tests.broker.topics import Topics
from tests.service.support import Group, events


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with ExitStack() as stack:
        yield started(stack, tmp_path_factory, secure=True)


@pytest.fixture
def group(secured, client, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("STREAM_NB_KAFKA__SASL_PASSWORD", PASSWORD)
    kafka = {
        "bootstrap_servers": secured.secure_bootstrap,
        "client": client,
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "SCRAM-SHA-256",
        "sasl_username": USER,
        "ssl_ca_file": str(secured.certificate),
    }
    with closing(Group(Service(Topics(secured.bootstrap), tmp_path, kafka=kafka))) as group:
        yield group


def test_a_worker_logs_in_and_never_logs_its_password(group, caplog):
    group.command("model", "reset")  # The first time, on a cluster that has never had a group.
    group.send(events(20))
    group.drain()
    group.assert_learned(events(20))
    assert "owned: 0" in caplog.text
    assert PASSWORD not in caplog.text + repr(group.settings())


def test_a_wrong_password_is_one_clear_line(group, monkeypatch, caplog):
    monkeypatch.setenv("STREAM_NB_KAFKA__SASL_PASSWORD", "not-the-password")
    message = group.refusal()
    assert "authentication failed" in message.lower()
    assert "\n" not in message
    assert "not-the-password" not in message + caplog.text


def test_kafka_python_hears_a_reply_that_comes_with_the_hang_up():
    ours, brokers = socket.socketpair()
    with ours:
        with brokers:
            brokers.sendall(b"wrong password")
        transport = SimpleNamespace(_sock=ours)
        assert KafkaTCPTransport._sock_recv(transport) == (b"wrong password", None)
        assert "disconnected" in str(KafkaTCPTransport._sock_recv(transport)[1])


def test_an_unknown_certificate_is_refused(group):
    del group.service.settings["kafka"]["ssl_ca_file"]
    assert "certificate verify failed" in group.refusal()
