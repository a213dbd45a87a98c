"""The operations page's ACLs, on a broker that enforces them."""

import re

from confluent_kafka.admin import AclBinding

from tests.broker.cluster import PASSWORD, USER
from tests.broker.service import ROOT, Service
from tests.broker.topics import Topics

PAGE = (ROOT / "docs" / "operations.md").read_text()
ENFORCING = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",  # the plain listener: the broker itself, and this test
}


def documented_acls():
    for resource, name, pattern, operations in re.findall(
        r"^\| ([\w ]+) \| `(.*)` \| (literal|prefixed) \| (.*) \|$", PAGE, re.MULTILINE
    ):
        for operation in operations.replace("Configs", "_Configs").split(", "):
            kind = resource.replace(" ", "_")
            yield AclBinding(kind, name, pattern, f"User:{USER}", "*", operation, "allow")


def test_the_documented_topics_and_acls_are_enough(new_cluster, tmp_path):
    cluster = new_cluster(secure=True, properties=ENFORCING)
    topics = Topics(cluster.bootstrap)
    compacted = dict(re.findall(r"`((?:cleanup|segment|min)[\w.]+)=(\w+)`", PAGE))
    names = {"input": "events", "output": "predictions", "dead_letters": "stream-nb-dead-letters"}
    for name in names.values():
        topics.create(name)
    for name in ("stream-nb-state", "stream-nb-waiting"):
        topics.create(name, config=compacted)
    for created in topics.admin.create_acls(list(documented_acls())).values():
        created.result()
    kafka = {
        "bootstrap_servers": cluster.secure_bootstrap,
        "group": "stream-nb",
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "SCRAM-SHA-256",
        "sasl_username": USER,
        "sasl_password": PASSWORD,
        "ssl_ca_file": str(cluster.certificate),
    }
    names["state"] = "stream-nb-state"
    with Service(topics, tmp_path, None, kafka=kafka, topics=names) as service:
        for turn, client in enumerate(["confluent", "kafka-python"], 1):
            topics.send("events", [b'{"x": 1, "label": "a"}', b'{"id": %d, "x": 2}' % turn, b"bad"])
            worker = service.start(kafka={"client": client}).wait_ready()
            assert len(topics.read("predictions", 2 * turn)) == 2 * turn
            assert len(topics.read("stream-nb-dead-letters", turn)) == turn
            assert worker.stop() == 0, worker.output()
        for command in ("check", "status"):
            assert (done := service.run(command)).returncode == 0, done.stdout + done.stderr
        unfit = service.run("check", topics={"input": "predictions", "output": "events"})
        assert "may not read the topic predictions" in unfit.stdout
        assert "may not write the topic events" in unfit.stdout
        assert service.run("check", kafka={"group": "another"}).stdout.count("\nfailed") == 3
