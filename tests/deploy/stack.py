"""compose.yaml's services as plain processes, with their own commands and environment.

Only what a container would have isolated is changed: names, ports and paths become local ones.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import yaml

from tests.broker import jars
from tests.broker.cluster import HOST, QUICK_START, READY, free_ports
from tests.broker.fixtures import unavailable
from tests.broker.service import ROOT
from tests.broker.topics import Topics, wait_for

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
HOME = "/home/stream-nb"


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not on the PATH")


def run(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def instruction(name):
    """The JSON array of the Dockerfile's last instruction of this name."""
    return json.loads(re.findall(rf"^{name} .*?(\[.*\])$", DOCKERFILE, re.MULTILINE)[-1])


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=30
    ) as reply:
        return reply.read().decode()


class Stack:
    """`cleanup` is an ExitStack, which ends the processes."""

    def __init__(self, folder, cleanup):
        self.folder, self._cleanup = folder, cleanup
        self._ports = dict(zip((9090, 9092, 19092, 19093), free_ports(4), strict=True))
        self.worker_ports = free_ports(2)
        self.topics = Topics(f"{HOST}:{self._ports[9092]}")
        self.processes = {}

    def local(self, text, port=None):
        text = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", str(text))
        text = text.replace("/var/lib/kafka/data", str(self.folder / "data"))
        ports = self._ports | {8000: port}
        address = r"(?:\bkafka|127\.0\.0\.1|(?<=//)):(\d+)"
        text = re.sub(address, lambda found: f"{HOST}:{ports[int(found[1])]}", text)
        return text.replace("0.0.0.0", HOST)

    def start_kafka(self):
        """Apache's image turns its variables into settings with this same class."""
        try:
            java = ["java", *QUICK_START, "-cp", jars.classpath(ROOT / "tests/broker/pom.xml")]
        except jars.Unavailable as reason:
            unavailable(reason)
        service, final = SERVICES["kafka"], self.folder / "kafka"
        defaults = self.folder / "defaults"
        for folder in (defaults, final):
            folder.mkdir()
        (defaults / "server.properties").touch()
        for name in ("log4j2.yaml", "tools-log4j2.yaml"):
            (defaults / name).write_text("Configuration: {Loggers: {Root: {level: INFO}}}")
        variables = {name: self.local(value) for name, value in service["environment"].items()}
        variables |= {"PATH": os.environ["PATH"], "CLUSTER_ID": "5L6g3nShT-eMCtK--X86sw"}
        folders = "-D", defaults, "-M", self.folder / "unmounted", "-F", final
        run(*java, "kafka.docker.KafkaDockerWrapper", "setup", *folders, env=variables)
        self._start("kafka", [*java, "kafka.Kafka", final / "server.properties"])
        self.wait(lambda: READY in self.log("kafka"))
        _, script, *arguments = service["healthcheck"]["test"]
        assert Path(script).name == "kafka-cluster.sh"
        run(*java, "org.apache.kafka.tools.ClusterTool", *map(self.local, arguments))

    def start_worker(self, number):
        port = self.worker_ports[number]
        command = instruction("ENTRYPOINT") + instruction("CMD")
        self._start_ours(f"worker-{number}", "worker", command, STREAM_NB_HTTP__PORT=str(port))

    def is_healthy(self, number):
        """What the image's health check says."""
        command = [
            self.local(word, self.worker_ports[number]) for word in instruction("HEALTHCHECK")
        ]
        return subprocess.run(command, env=_variables(), capture_output=True).returncode == 0

    def start_producer(self):
        service = SERVICES["producer"]
        self._start_ours("producer", "producer", service["entrypoint"] + service["command"])

    def start_prometheus(self):
        """Compose's DNS is not here, so the workers are listed. It scrapes faster, too."""
        folder = shutil.copytree(ROOT / "deploy" / "prometheus", self.folder / "prometheus")
        settings = yaml.safe_load((folder / "prometheus.yml").read_text())
        settings["global"] |= {"scrape_interval": "500ms", "evaluation_interval": "1s"}
        [job] = settings["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"{HOST}:{port}" for port in self.worker_ports]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
        flags = [
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={HOST}:{self._ports[9090]}",
        ]
        self._start("prometheus", [program("prometheus"), *flags])
        self.wait(lambda: "Server is ready" in self.log("prometheus"))

    def prometheus(self, resource, **query):
        url = f"http://{HOST}:{self._ports[9090]}/api/v1/{resource}?{urllib.parse.urlencode(query)}"
        return json.loads(get(url))["data"]

    def query(self, expression):
        """The values of the series that Prometheus finds now."""
        found = self.prometheus("query", query=expression)["result"]
        return [float(series["value"][1]) for series in found]

    def stop(self, name):
        """SIGTERM, as Compose does, and the exit status."""
        process = self.processes.pop(name)
        process.terminate()
        return process.wait(60)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def wait(self, condition):
        """Like `wait_for`, but fails at once, showing the log, if a process ends."""

        def check():
            for name, process in self.processes.items():
                assert process.poll() is None, f"{name} has ended:\n{self.log(name)[-3000:]}"
            return condition()

        return wait_for(check, 90, every=0.2)

    def _start_ours(self, name, service, command, **more):
        home = self.folder / name
        home.mkdir()
        for volume in SERVICES[service]["volumes"]:
            source, target, _ = volume.split(":")
            shutil.copy(ROOT / source, home / Path(target).relative_to(HOME))
        words = shlex.split(" ".join(re.findall("^ENV (.*)", DOCKERFILE, re.MULTILINE)))
        variables = dict(word.split("=") for word in words if word.startswith("STREAM_NB_"))
        variables |= SERVICES[service]["environment"]
        variables = {name: self.local(value) for name, value in variables.items()}
        self._start(name, command, cwd=home, env=_variables() | variables | more)

    def _start(self, name, command, **options):
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )
        self.processes[name] = process
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)


def _variables():
    """Ours, with this installation first on the PATH, as the image's is."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "no_proxy": HOST}
