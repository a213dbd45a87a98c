"""The topics that a worker makes, and the brokers and topics that it refuses."""

import subprocess
import uuid
from contextlib import ExitStack, closing, suppress

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic

from consumers.kafka import KafkaSettings, connect
from consumers.topics import prepare_topics
from stream_nb.errors import UserError
from stream_nb.settings.service import Settings
from tests.broker.cluster import HOST, QUICK_START, free_ports, kafka_classpath
from tests.broker.fixtures import started, unavailable
from tests.broker.jars import Unavailable
from tests.broker.service import ROOT
from tests.broker.topics import Topics, wait_for
from tests.deploy.stack import program, run

UNCLEAN = "unclean.leader.election.enable"


def classpath(version=None):
    try:
        return kafka_classpath(version)
    except Unavailable as reason:
        unavailable(reason)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two brokers that replicate a new topic once, and allow unclean elections."""
    plugins = tmp_path_factory.mktemp("plugins")
    run(
        program("javac"),
        "-cp",
        classpath(),
        "-d",
        plugins,
        ROOT / "tests/broker/ManagedPolicy.java",
    )
    properties = {
        "default.replication.factor": 1,
        "min.insync.replicas": 1,
        UNCLEAN: "true",
        "create.topic.policy.class.name": "ManagedPolicy",
    }
    with ExitStack() as stack:
        cluster = started(
            stack, tmp_path_factory, brokers=2, properties=properties, plugins=plugins
        )
        yield Topics(cluster.bootstrap)


@pytest.fixture
def cluster(pair, client):
    with closing(connect(KafkaSettings(bootstrap_servers=pair.bootstrap, client=client))) as made:
        yield made


def settle(topics):
    """Wait until both brokers know every topic so far, since both have a newer one's record."""
    name = f"newest-{uuid.uuid4().hex[:8]}"
    topics.admin.create_topics([NewTopic(name, 1, 2)])[name].result()
    topics.send(name, [b""])


def create(topics, name, replicas, config):
    topics.admin.create_topics([NewTopic(name, 1, replicas, config=config)])[name].result()
    settle(topics)


def with_input(topics, prefix="group", of_input=None, **given):
    group = f"{prefix}-{uuid.uuid4().hex[:8]}"
    create(topics, f"{group}-in", 2, {UNCLEAN: "false"} if of_input is None else of_input)
    names = {"input": f"{group}-in", "output": f"{group}-out"}
    return Settings(kafka={"group": group}, topics=names | given).topics


def test_our_topics_are_replicated_like_the_input_and_can_be_configured(pair, cluster):
    given = {"state": {"segment.ms": 60_000}, "dead_letters": {"retention.ms": -1}}
    topics = with_input(pair, of_input={UNCLEAN: "false", "min.insync.replicas": "2"}, config=given)
    prepare_topics(cluster, topics)
    settle(pair)
    ours = topics.output, topics.dead_letters, topics.state, topics.waiting
    assert [cluster.describe_topic(topic).replicas for topic in ours] == [2] * 4
    assert len({cluster.describe_topic(topic).id for topic in ours}) == 4
    state, letters = map(cluster.topic_config, (topics.state, topics.dead_letters))
    assert (state["segment.ms"], state["cleanup.policy"]) == ("60000", "compact")
    assert (letters["retention.ms"], letters["min.insync.replicas"]) == ("-1", "2")


def test_a_managed_service_gets_topics_without_the_tuning_that_it_refuses(pair, cluster, caplog):
    clean = {role: {UNCLEAN: False} for role in ("state", "waiting")}
    topics = with_input(pair, "managed", config=clean)
    prepare_topics(cluster, topics)
    settle(pair)
    assert cluster.topic_config(topics.state)["cleanup.policy"] == "compact"
    assert "goes without its tuning" in caplog.text
    with pytest.raises(UserError, match=r"segment\.ms can't be set"):
        prepare_topics(
            cluster, with_input(pair, "managed", config={"output": {"segment.ms": 9999}})
        )


def test_unclean_elections_are_refused_and_too_few_replicas_are_named(pair, cluster, caplog):
    with pytest.raises(UserError, match=f"-in allows unclean .* --add-config {UNCLEAN}=false$"):
        prepare_topics(cluster, with_input(pair, of_input={}))
    topics = with_input(pair)
    create(pair, topics.output, 1, {})
    prepare_topics(cluster, topics)
    assert f"{topics.output} has fewer replicas (1) than the input (2)" in caplog.text


def test_no_option_is_overridden_in_silence(pair, client):
    spelled = {"confluent": "sasl.kerberos.service.name"}.get(client, "sasl_kerberos_service_name")
    given = {"bootstrap_servers": pair.bootstrap, "client": client, "kerberos_service_name": "a"}
    with pytest.raises(UserError, match=f"{spelled} is set by"):
        connect(KafkaSettings(**given, options={spelled: "b"}))


def is_served(address):
    with suppress(KafkaException):
        return Topics(address).admin.list_topics(timeout=1).brokers


def test_a_broker_that_cannot_fence_is_refused(tmp_path):
    java = ["java", *QUICK_START, "-cp", classpath("2.4.1")]
    port, keeper = free_ports(2)
    (tmp_path / "zookeeper").write_text(
        f"clientPort={keeper}\nclientPortAddress={HOST}\ndataDir={tmp_path}\n"
        "admin.enableServer=false"
    )
    (tmp_path / "kafka").write_text(
        f"listeners=PLAINTEXT://{HOST}:{port}\nzookeeper.connect={HOST}:{keeper}\n"
        f"zookeeper.connection.timeout.ms=60000\nlog.dirs={tmp_path}/data\nlog.cleaner.enable=false"
    )
    mains = {"zookeeper": "org.apache.zookeeper.server.ZooKeeperServerMain", "kafka": "kafka.Kafka"}
    with ExitStack() as stack, (tmp_path / "log").open("w") as output:
        for name, main in mains.items():
            process = subprocess.Popen([*java, main, tmp_path / name], stdout=output, stderr=output)
            stack.enter_context(process)
            stack.callback(process.kill)
        wait_for(lambda: is_served(f"{HOST}:{port}"))
        for client in ("confluent", "kafka-python"):
            settings = KafkaSettings(bootstrap_servers=f"{HOST}:{port}", client=client)
            with closing(connect(settings)) as old, pytest.raises(UserError, match=r"Kafka 2\.5"):
                prepare_topics(old, Settings().topics)
