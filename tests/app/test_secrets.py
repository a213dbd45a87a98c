"""A service that logs in to Kafka and a registry shows its secrets nowhere."""

import base64
import json

from playwright.sync_api import expect

from tests.app.browser import App
from tests.app.test_live import tile
from tests.broker.logins import CLIENT_SECRET, OAUTH_PROPERTIES, TokenServer
from tests.broker.service import Service
from tests.broker.topics import Topics
from tests.formats.support import SmallServer, avro, record
from tests.service.support import Group, events
from tests.service.test_security import oidc

PASSWORD = "the-registrys-password"
LOGIN = base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
PATHS, DOWNLOADS = ("/metrics", "/model"), ("Download config.toml", "Download the model")
SCHEMA = record(id="string", x="double", y="double", tag="string", label="string")


def test_not_in_metrics_saved_models_topics_or_the_app(visit, new_cluster, iris, tmp_path, capsys):
    cluster = new_cluster(secure=True, properties=OAUTH_PROPERTIES)
    topics, exports = Topics(cluster.bootstrap), tmp_path / "exports"
    with TokenServer(600) as tokens, SmallServer() as registry:
        settings = {
            "kafka": oidc(cluster, "confluent", tokens),
            "schema_registry": {"url": registry.url, "username": "reader", "password": PASSWORD},
            "export": {"folder": str(exports), "interval": "1s"},
            "log": {"level": "debug"},
        }
        with (
            Service(topics, tmp_path, **settings) as service,
            App(tmp_path, "app", "--port", 0, "--config", service.config()) as app,
        ):
            prefix, unknown = registry.add(SCHEMA), (99).to_bytes(5)
            topics.send(service.input, [*(prefix + avro(SCHEMA, e) for e in events(50)), unknown])
            worker = service.start()
            worker.wait_for(lambda: service.committed() == 51 and any(exports.glob("*.model")))
            worker.wait_for(lambda: 'reason="undecodable"' in (worker.get("/metrics") or ""))
            shown = {path: worker.wait_for(lambda p=path: worker.get(p)) for path in PATHS}

            visitor = visit(app)
            visitor.open(iris)
            visitor.evaluate()
            visitor.go("Predict")
            files = [visitor.download(name, tmp_path) for name in DOWNLOADS]
            visitor.go("Live")
            expect(tile(visitor, "dead letters")).to_have_text("1")
            shown["page"] = visitor.page.content()
            visitor.page.close()
            assert worker.stop() == 0

            group = Group(service)
            files += [tmp_path / name for name in ("a.model", "b.model", "report.html")]
            group.command("model", "export", files[-3])
            group.command(
                "replay", "--topic", group.input, "--save", files[-2], "--report", files[-1]
            )
            for command in ("check", "status"):
                group.command(command, "--json")
            shown |= {"commands": str(capsys.readouterr()), "logs": worker.output() + app.output()}
    shown |= {path.name: str(path.read_bytes()) for path in [*files, *exports.iterdir()]}
    for topic in (service.state, service.output, service.dead_letters):
        shown[topic] = str([(each.value(), each.headers()) for each in topics.read(topic, 1)])

    assert json.loads(shown["/model"])["observations"] == 50
    assert set(registry.logins) == {f"Basic {LOGIN}"}
    assert tokens.issued
    secrets = CLIENT_SECRET, PASSWORD, LOGIN, *tokens.issued
    assert [name for name, text in shown.items() if any(each in text for each in secrets)] == []
