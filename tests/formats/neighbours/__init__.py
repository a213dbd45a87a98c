"""Apicurio Registry, PostgreSQL and Debezium, as real processes on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.broker import jars
from tests.broker.cluster import HOST, QUICK_START, free_ports
from tests.broker.service import Worker

HERE = Path(__file__).parent
ASSEMBLE = "io.quarkus:quarkus-maven-plugin:2.2.3.Final:build"


class Apicurio(Worker):
    """`url` serves Confluent's API. It keeps no references, and takes Protobuf as text."""

    def __init__(self, folder):
        [maven] = jars.built(HERE / "maven-pom.xml", jars.UNPACK).glob("*/bin/mvn")
        built = jars.built(HERE / "registry-pom.xml", ASSEMBLE, maven=maven) / "target"
        [port] = free_ports(1)
        where = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}"]
        command = ["java", *QUICK_START, *where, "-jar", built / "registry-1-runner.jar"]
        super().__init__(command, folder / "apicurio.log", port, cwd=folder)
        self.url = f"http://{HOST}:{port}/apis/ccompat/v6"
        self.client = SchemaRegistryClient({"url": self.url})

    def __enter__(self):
        self.wait_for(lambda: self.get("/apis/ccompat/v6/subjects"))
        return self

    def __exit__(self, *_):
        self.kill()


class Postgres:
    """A database that can be followed. It refuses to run as root, so there it runs as nobody."""

    def __init__(self):
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        if not found:
            raise jars.Unavailable("PostgreSQL is needed, and `initdb` was not found")
        self._programs = Path(found).resolve().parent
        [self.port] = free_ports(1)

    def __enter__(self):
        folder = self._folder = tempfile.mkdtemp()
        how = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            shutil.chown(folder, how.setdefault("user", "nobody"))
        create = [self._programs / "initdb", "-Utester", "-Atrust", "--no-sync", folder]
        subprocess.run(create, check=True, **how)
        serve = [self._programs / "postgres", "-D.", "-F", f"-h{HOST}", f"-p{self.port}", "-k", ""]
        self._process = subprocess.Popen([*serve, "-cwal_level=logical"], **how)
        return self

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)

    def run(self, sql):
        """Whether the statements succeeded."""
        login = [f"-h{HOST}", f"-p{self.port}", "-Utester", "postgres"]
        return not subprocess.run([self._programs / "psql", "-q", "-c", sql, *login]).returncode


@contextmanager
def debezium(folder, bootstrap, postgres, converters):
    """Follows every table into `<prefix>.public.<table>`, for each prefix and its converter."""
    [port] = free_ports(1)
    json = "org.apache.kafka.connect.json.JsonConverter"
    files = {
        "connect": {
            "bootstrap.servers": bootstrap,
            "listeners": f"http://{HOST}:{port}",
            "plugin.discovery": "service_load",
            "offset.storage.file.filename": folder / "offsets",
            "key.converter": json,
            "value.converter": json,
        }
    }
    for prefix, converter in converters.items():
        files[prefix] = {
            "name": prefix,
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": HOST,
            "database.port": postgres.port,
            "database.user": "tester",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "slot.name": prefix,
            "publication.name": prefix,
            "topic.prefix": prefix,
            "poll.interval.ms": 50,
        } | converter
    for name, settings in files.items():
        (folder / f"{name}.properties").write_text(
            "".join(f"{k}={v}\n" for k, v in settings.items())
        )
    java = ["java", *QUICK_START, "-cp", jars.classpath(HERE / "connect-pom.xml")]
    arguments = [f"{name}.properties" for name in files]
    command = [*java, "org.apache.kafka.connect.cli.ConnectStandalone", *arguments]
    connect = Worker(command, folder / "connect.log", port, cwd=folder)
    try:
        yield connect
    finally:
        connect.kill()
