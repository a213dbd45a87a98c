"""A KRaft cluster of one or more Apache Kafka processes on loopback. Standard library only."""

import base64
import os
import socket
import subprocess
import time
import uuid
from pathlib import Path

from tests.broker import jars

HOST = "127.0.0.1"
USER, PASSWORD = "tester", "tester-password"
READY = "Kafka Server started"

QUICK_START = ["-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
QUICK_START += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]
FULL_SPEED = ["-Xms1g", "-Xmx1g"]

# Short timers, so that a test waits seconds for what takes a production broker minutes.
PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 0,
    "log.index.size.max.bytes": 1 << 20,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def free_ports(count):
    """Distinct loopback ports that nothing listens on now.

    Each is left in TIME_WAIT. A server can still ask for it, but for a minute the system gives it
    to no other test that asks for any port.
    """
    ports = []
    for _ in range(count):
        with socket.create_server((HOST, 0)) as listener:
            ports.append(listener.getsockname()[1])
            with socket.create_connection((HOST, ports[-1])):
                listener.accept()[0].close()
    return ports


def kafka_classpath(version=None):
    """By default, of the release that pom.xml and compose.yaml name."""
    options = [f"-Dkafka.version={version}"] if version else []
    return jars.classpath(Path(__file__).with_name("pom.xml"), *options)


class Cluster:
    """Brokers that keep their data and logs in `folder`. As a context manager, they run.

    `secure` adds a SCRAM-SHA-256 listener over TLS: see `secure_bootstrap` and `certificate`.
    `plugins` is a folder of further classes. The first `controllers` nodes vote (default: all).
    Raises `jars.Unavailable` where Java or the artifacts can't be had.
    """

    def __init__(
        self,
        folder,
        brokers=1,
        port=None,
        properties=None,
        secure=False,
        jvm=QUICK_START,
        version=None,
        plugins=None,
        controllers=None,
    ):
        classpath = kafka_classpath(version) + (f"{os.pathsep}{plugins}" if plugins else "")
        self._java = ["java", *jvm, "-Dorg.slf4j.simpleLogger.showDateTime=true", "-cp", classpath]
        self.folder = Path(folder).resolve()
        self.nodes = range(brokers)
        self._controllers = controllers or brokers
        self.processes = {}
        free = free_ports(3 * brokers)
        self._ports, self._controller_ports, self._secure_ports = free[::3], free[1::3], free[2::3]
        self._ports[0] = port or self._ports[0]
        self.bootstrap = ",".join(f"{HOST}:{port}" for port in self._ports)
        self.folder.mkdir(parents=True, exist_ok=True)
        properties = dict(properties or {})
        if secure:
            self.secure_bootstrap = ",".join(f"{HOST}:{port}" for port in self._secure_ports)
            self.certificate = self.folder / "certificate.pem"
            properties = self._secure_properties() | properties
        identity = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        for node in self.nodes:
            self._configure(node, properties, secure)
            user = [f"--add-scram=SCRAM-SHA-256=[name={USER},password={PASSWORD}]"] * secure
            arguments = [f"--cluster-id={identity}", f"--config={self._config(node)}", *user]
            _run([*self._java, "kafka.tools.StorageTool", "format", *arguments])

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self, *nodes, detached=False):
        """Start these nodes (default: all), and return when they serve clients."""
        nodes = nodes or self.nodes
        for node in nodes:
            with self.log(node).open("w") as log:
                self.processes[node] = subprocess.Popen(
                    [*self._java, "kafka.Kafka", str(self._config(node))],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=detached,
                )
        try:
            for node in nodes:
                self._await(node)
        except BaseException:
            self.kill()
            raise

    def stop(self, *nodes):
        """Shut these nodes down cleanly (default: all). Their data stays."""
        for process in self._take(nodes):
            process.terminate()
            process.wait()

    def kill(self, *nodes):
        """SIGKILL these nodes (default: all). Their data stays."""
        for process in self._take(nodes):
            process.kill()
            process.wait()

    def log(self, node=0):
        return self.folder / f"broker-{node}.log"

    def _config(self, node):
        return self.folder / f"broker-{node}.properties"

    def _take(self, nodes):
        return [self.processes.pop(node) for node in nodes or list(self.processes)]

    def _await(self, node, seconds=180):
        deadline = time.monotonic() + seconds
        while READY not in (log := self.log(node).read_text(errors="replace")):
            if self.processes[node].poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start. {self.log(node)} ends:\n{log[-2000:]}")
            time.sleep(0.1)

    def _configure(self, node, extra, secure):
        served = f"PLAINTEXT://{HOST}:{self._ports[node]}"
        if secure:
            served += f",SASL_SSL://{HOST}:{self._secure_ports[node]}"
        replicas = min(3, len(self.nodes))
        in_sync = replicas // 2 + 1
        voters = [f"{n}@{HOST}:{port}" for n, port in enumerate(self._controller_ports)]
        del voters[self._controllers :]
        properties = PROPERTIES | {
            "node.id": node,
            "log.dirs": self.folder / f"data-{node}",
            "listeners": f"{served},CONTROLLER://{HOST}:{self._controller_ports[node]}",
            "advertised.listeners": served,
            "controller.quorum.voters": ",".join(voters),
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "transaction.state.log.min.isr": in_sync,
        }
        if node >= self._controllers:
            properties |= {"process.roles": "broker", "listeners": served}
        lines = (f"{key}={value}\n" for key, value in (properties | extra).items())
        self._config(node).write_text("".join(lines))

    def _secure_properties(self):
        store = self.folder / "keystore.p12"
        keytool = ["keytool", "-keystore", store, "-storepass", PASSWORD, "-alias", "broker"]
        names = f"SAN=ip:{HOST},dns:localhost"
        _run([*keytool, "-genkeypair", "-keyalg", "RSA", "-dname", "CN=localhost", "-ext", names])
        _run([*keytool, "-exportcert", "-rfc", "-file", self.certificate])
        return {
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": store,
            "ssl.keystore.password": PASSWORD,
            "sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
        }


def _run(command):
    done = subprocess.run(command, capture_output=True, text=True)
    if "UnsupportedClassVersionError" in done.stderr:
        raise jars.Unavailable("Apache Kafka needs Java 25, and `java` is older")
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
