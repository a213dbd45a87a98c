"""Settings from a file, variables and flags; and what the manual says of them."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from stream_nb.cli.service import ServiceFlags
from stream_nb.errors import UserError
from stream_nb.settings.loading import load_settings
from stream_nb.settings.service import Settings, setting_names
from tests.broker.service import ROOT
from tests.service.manual import blocks


@pytest.fixture
def load(tmp_path):
    def from_text(text, **flags):
        (path := tmp_path / "config.toml").write_text(text, "utf-8")
        return ServiceFlags(config=path, **flags).load()

    return from_text


def comparable(settings):
    return repr(settings).replace("[]", "()")


def test_flags_override_variables_which_override_the_file(load, monkeypatch):
    monkeypatch.setenv("STREAM_NB_KAFKA__GROUP", "variable")
    monkeypatch.setenv("STREAM_NB_TOPICS__INPUT", "variable")
    monkeypatch.setenv("STREAM_NB_EVENTS__IGNORE", '["at"]')
    monkeypatch.setenv("STREAM_NB_WORKER__COMMIT_INTERVAL", "0.5")
    monkeypatch.setenv("STREAM_NB_PORT", "tcp://as-kubernetes-sets-it")
    text = '[kafka]\ngroup = "file"\n[topics]\ninput = "file"\noutput = "out"'
    settings = load(text, group="flag", set=("model.text=['a']", "kafka.options.linger.ms=5"))
    topics = settings.topics
    assert (topics.output, topics.input, topics.state) == ("out", "variable", "flag-state")
    assert (settings.events.ignore, settings.model.text) == (["at"], ["a"])
    assert (settings.worker.commit_interval, settings.kafka.options) == (0.5, {"linger.ms": "5"})


def test_a_misspelt_variable_is_refused_and_a_password_is_never_parsed(load, monkeypatch):
    monkeypatch.setenv("STREAM_NB_KAFKA__SASL_PASSWORD", "[1]")
    login = "kafka = {security_protocol = 'SASL_SSL', sasl_username = 'me'}"
    assert load(login).kafka.sasl_password.get_secret_value() == "[1]"
    monkeypatch.setenv("STREAM_NB_KAFKA_GROUP", "one underscore")
    with pytest.raises(UserError, match="did you mean STREAM_NB_KAFKA__GROUP"):
        load(login)


def test_variables_and_flags_reach_into_nested_tables(load, monkeypatch):
    monkeypatch.setenv("STREAM_NB_KAFKA__OPTIONS__LINGER__MS", "5")
    monkeypatch.setenv("STREAM_NB_MODEL", '{"alpha": 2, "bins": {"age": [1]}}')
    monkeypatch.setenv("STREAM_NB_MODEL__ALPHA", "3")
    text = "model.bins.size = [2]\nkafka.options.'client.rack' = 'a'"
    settings = load(text, set=("model.bins.Geo.lat=[0]", "challengers=[{name='b'}]", "events.id="))
    assert settings.kafka.options == {"linger.ms": "5", "client.rack": "a"}
    assert settings.model.bins == {"age": [1], "size": [2], "Geo.lat": [0]}
    assert (settings.model.alpha, settings.challengers[0].name, settings.events.id) == (3, "b", "")
    assert Settings().model.alpha == 1
    with pytest.raises(UserError, match="unknown setting topic; did you mean topics"):
        load("", set=("topic.input=x",))


def test_replaying_a_file_imports_nothing_of_the_service(tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n1,a\n2,b\n")
    (tmp_path / "config.toml").write_text("kafka.group = 'fraud'")
    command = [sys.executable, "-X", "importtime", "-m", "stream_nb", "replay", "rows.csv"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    imported = set(re.findall(r"\| +(\w+)[\w.]*$", done.stderr, re.MULTILINE))
    assert "stream_nb" in imported
    assert not imported & {"consumers", "confluent_kafka", "kafka", "aiohttp"}


def test_a_file_as_windows_saves_it(load):
    settings = load("\ufeff[kafka]\r\nstart = 2026-01-31T12:00:00\r\n")
    assert settings.kafka.start == datetime(2026, 1, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("kafka.bootstrap_server = 'x'", "did you mean kafka.bootstrap_servers?"),
        ("topic.input = 'x'", "did you mean topics?"),
        ("model.missing = ['x']", "did you mean events.missing?"),
        ("challengers = [{name = 'a', knd = 'plain'}]", "did you mean challengers.kind?"),
        ("[[challengers]]", "give each challenger its own name"),
        ("[challengers]", "[[challengers]]"),
        ("events.ignore = 'at'", "events.ignore: write a list"),
        ("labels.wait = 'a week'", "is not a duration"),
        ("topics.output = 'events'", "has two roles"),
        ("kafka.start = 'yesterday'", '"latest" or a time'),
        ("kafka.group = 'my group'", "named after kafka.group"),
        ("kafka.options.acks = 1", "the guarantees rest on it"),
        ("kafka.options.isolation_level = 'x'", "the guarantees rest on it"),
        ("kafka.options.'sasl.mechanism' = 'PLAIN'", "a setting of its own"),
        ("kafka.oauth_client_secret = 'hunter2'", 'sasl_mechanism = "OAUTHBEARER"'),
        ("kafka = {security_protocol = 'SASL_SSL', sasl_mechanism = 'OAUTHBEARER'}", "either"),
        ("kafka.oauth_token_url = 'https://me:hunter2@host'", "no password in it"),
        ("topics.config.stat = {}", "'state'"),
        ("kafka.sasl_password = 'hunter2'", "needs security_protocol"),
        ("kafka.sasl_password = ['hunter2']", "kafka.sasl_password"),
        ("kafka.sasl_password = hunter2", "line 1"),
    ],
)
def test_a_mistake_gets_one_line_that_quotes_no_secret(load, text, told):
    with pytest.raises(UserError, match=re.escape(told)) as refusal:
        load(text)
    assert not re.search("\n|hunter2", str(refusal.value))


def test_the_commented_file_sets_the_defaults_and_its_examples_load(load, monkeypatch):
    assert comparable(load_settings(ROOT / "config.toml")) == comparable(Settings())
    monkeypatch.setenv("STREAM_NB_KAFKA__SASL_PASSWORD", "secret")
    text = (ROOT / "config.toml").read_text("utf-8")
    settings = load(re.sub(r"^# (?=\w+ = |\[\[)", "", text, flags=re.MULTILINE))
    assert (settings.topics.labels, settings.challengers[0].kind) == ("labels", "adaptive")


def test_the_manual_lists_every_key_with_its_default(load):
    listed, defaults = set(), []
    for line in (ROOT / "docs/settings.md").read_text("utf-8").splitlines():
        if heading := re.match(r"## \[(\w+)\]", line):
            table = heading[1]
        elif row := re.match(r"\| `(\w+)` \|(?: `([^<`]+)` \|)?", line):
            listed.add(f"{table}.{row[1]}")
            defaults += [f"{table}.{row[1]} = {row[2]}"] * bool(row[2])
    assert listed == {name for name in setting_names() if not name.startswith("challengers.")}
    assert comparable(load("\n".join(defaults))) == comparable(Settings())


def test_the_manuals_secured_cluster(load, monkeypatch):
    monkeypatch.setenv("STREAM_NB_KAFKA__SASL_PASSWORD", "secret")
    [example] = blocks("settings.md", "toml")
    assert load(example).kafka.bootstrap_servers.count(",") == 1
