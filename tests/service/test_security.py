"""SCRAM, OAuth and Kerberos over TLS, with each client."""

import logging
import socket
import time
from contextlib import ExitStack, closing
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaException, Producer
from kafka.net.transport import KafkaTCPTransport

import consumers.kafka.python  # noqa: F401 - it patches kafka-python
from consumers.kafka import Interrupted, KafkaSettings, connect
from stream_nb.errors import UserError
from tests.broker.cluster import PASSWORD, QUICK_START, USER
from tests.broker.fixtures import started, unavailable
from tests.broker.logins import (
    CLIENT_SECRET,
    OAUTH_PROPERTIES,
    TokenServer,
    kerberos_realm,
    unsigned_token,
)
from tests.broker.service import Service
from tests.broker.topics import Topics
from tests.service.support import Group, events


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with ExitStack() as stack:
        yield started(stack, tmp_path_factory, secure=True, properties=OAUTH_PROPERTIES)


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


def login(cluster, client, mechanism, **settings):
    return {
        "bootstrap_servers": cluster.secure_bootstrap,
        "client": client,
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": mechanism,
        "ssl_ca_file": str(cluster.certificate),
    } | settings


def oidc(cluster, client, server, secret=CLIENT_SECRET):
    grant = {"oauth_client_id": USER, "oauth_client_secret": secret, "oauth_scope": "kafka"}
    return login(cluster, client, "OAUTHBEARER", oauth_token_url=server.url, **grant)


def test_a_worker_outlasts_its_tokens_and_their_servers_absence(secured, client, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    with TokenServer(seconds=600) as server:
        service = Service(Topics(secured.bootstrap), tmp_path, kafka=oidc(secured, client, server))
        with closing(Group(service)) as group:
            group.command("model", "reset")  # A broker's first login may be slow.
            server.seconds = 4
            with group.worker() as running:
                group.send(events(20))
                running.until(lambda: running.total("learned") == 20)
                renewed = len(server.issued) + 2
                running.until(lambda: len(server.issued) >= renewed)
                server.away = True
                running.until(lambda: "status 503" in caplog.text)
                time.sleep(server.seconds)  # Every token has expired by now.
                group.send(events(20, start=20))
                time.sleep(1)
                server.seconds, server.away = 600, False
                running.until(lambda: running.total("learned") == 40)
            group.assert_learned(events(40))
            told = caplog.text + repr(group.settings())
    assert not [secret for secret in (CLIENT_SECRET, *server.issued) if secret in told]


def test_a_wrong_client_secret_is_one_clear_line(secured, client):
    with TokenServer(60) as server, pytest.raises(UserError, match="status 401") as refusal:
        connect(KafkaSettings(**oidc(secured, client, server, "not-the-secret")))
    assert "not-the-secret" not in str(refusal.value)


def as_msk_signs():
    return unsigned_token(60), int(1000 * (time.time() + 60))


def expired():
    return unsigned_token(-0.5)


def failing():
    raise RuntimeError(CLIENT_SECRET)


def test_a_function_may_provide_the_token(secured, client):
    def connected(function):
        provider = f"{__name__}:{function.__name__}"
        return connect(
            KafkaSettings(**login(secured, client, "OAUTHBEARER", token_provider=provider))
        )

    with closing(connected(as_msk_signs)) as cluster:
        assert cluster.partitions("absent") == 0
    with pytest.raises(UserError, match="invalid_token"):
        connected(expired)
    with pytest.raises(Interrupted, match=r"raised RuntimeError$"):
        connected(failing)


def librdkafka_has(feature):
    try:
        Producer({"builtin.features": feature, "log_level": 0})
    except KafkaException:
        return False
    return True


def test_kerberos_where_the_client_has_it(new_cluster, tmp_path, monkeypatch):
    if not find_spec("gssapi"):
        unavailable("the extra `kerberos` is needed")
    with kerberos_realm(tmp_path) as (variables, properties, option):
        cluster = new_cluster(secure=True, properties=properties, jvm=[*QUICK_START, option])
        keytab = variables.pop("KRB5_CLIENT_KTNAME")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        kafka = login(cluster, "kafka-python", "GSSAPI")
        with pytest.raises(UserError, match="kinit"):
            connect(KafkaSettings(**kafka))
        monkeypatch.setenv("KRB5_CLIENT_KTNAME", keytab)
        with closing(Group(Service(Topics(cluster.bootstrap), tmp_path, kafka=kafka))) as group:
            group.send(events(20))
            group.drain()
            if librdkafka_has("sasl_gssapi"):
                group.assert_learned(events(20), kafka={"client": "confluent"})
            else:
                assert "lacks GSSAPI" in group.refusal(kafka={"client": "confluent"})
            group.assert_learned(events(20))
