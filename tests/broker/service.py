"""Run the product's commands as real processes, on topics of their own."""

import json
import signal
import subprocess
import sys
import urllib.request
import uuid
from pathlib import Path

from tests.broker.cluster import HOST, free_ports
from tests.broker.topics import PATIENCE, wait_for

STREAM_NB = [str(Path(sys.executable).with_name("stream-nb"))]
ROOT = Path(__file__).parents[2]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class Worker:
    """One process, with its output in the file `log`."""

    def __init__(self, command, log, port=None, cwd=ROOT):
        self.log, self.port = log, port
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    @property
    def alive(self):
        return self.process.poll() is None

    def output(self):
        return self.log.read_text(errors="replace")

    def get(self, path, seconds=10):
        """The body of this HTTP resource, or None while it isn't served with status 200."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{HOST}:{self.port}{path}", timeout=seconds) as response:
                return response.read().decode()
        except OSError:
            return None

    def wait_for(self, condition, seconds=PATIENCE, every=0.05):
        """Like `wait_for`, but fails at once, showing the log, if the process ends."""
        try:
            result = wait_for(lambda: condition() or not self.alive, seconds, every=every)
        except TimeoutError:
            raise TimeoutError(
                f"waited {seconds} s. The log ends:\n{self.output()[-3000:]}"
            ) from None
        if not self.alive:
            raise RuntimeError(f"exit status {self.process.returncode}:\n{self.output()[-3000:]}")
        return result

    def wait_ready(self):
        self.wait_for(lambda: self.get("/readyz") is not None)
        return self

    def wait(self, seconds=PATIENCE):
        """The exit status."""
        return self.process.wait(seconds)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self, seconds=PATIENCE):
        """SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.wait(seconds)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Service:
    """A group with its own topics and settings. As a context manager, it ends its workers.

    `settings` are tables of config.toml, such as `kafka={"client": "kafka-python"}`.
    The input topic is made here, unless `partitions` is None; workers make the others.
    """

    def __init__(self, topics, folder, /, partitions=1, **settings):
        self.topics = topics
        self.group = f"group-{uuid.uuid4().hex[:8]}"
        self.folder = Path(folder) / self.group
        self.folder.mkdir(parents=True)
        self.workers = []
        self.settings = {
            "kafka": {"bootstrap_servers": topics.bootstrap, "group": self.group},
            "topics": {
                "input": f"{self.group}-events",
                "output": f"{self.group}-predictions",
                "dead_letters": f"{self.group}-dead-letters",
                "state": f"{self.group}-state",
            },
        }
        self.settings = self._with(settings)
        names = self.settings["topics"]
        self.input, self.output = names["input"], names["output"]
        self.dead_letters, self.state = names["dead_letters"], names["state"]
        if partitions:
            topics.create(self.input, partitions)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    def config(self, **settings):
        """The path of a new settings file: the service's settings, with these over them."""
        path = self.folder / f"config-{uuid.uuid4().hex[:8]}.toml"
        tables = self._with(settings).items()
        path.write_text("".join(f"{name} = {toml(table)}\n" for name, table in tables), "utf-8")
        return path

    def start(self, **settings):
        """Start a worker on a free HTTP port, without waiting for it."""
        [port] = free_ports(1)
        config = self.config(**settings | {"http": {"port": port} | settings.get("http", {})})
        log = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(self.launch(["worker", "--config", str(config)], log, port))
        return self.workers[-1]

    def launch(self, arguments, log, port):
        return Worker([*STREAM_NB, *arguments], log, port)

    def run(self, *arguments, seconds=PATIENCE, **settings):
        """Run another command, such as `"model", "export", path`, to its end."""
        command = [*STREAM_NB, *map(str, arguments), "--config", str(self.config(**settings))]
        return subprocess.run(command, capture_output=True, text=True, timeout=seconds)

    def committed(self):
        """How many input records the group has committed, given a topic without gaps."""
        return sum(self.topics.committed(self.group, self.input).values())

    def is_shared_by(self, workers, partitions):
        """Whether the group has settled on these workers, each with some of the partitions."""
        if (members := self.topics.members(self.group)) is None:
            return False
        owned = {int(name.rpartition("-")[2]): count for name, count in members.items()}
        alike = owned.keys() == {worker.process.pid for worker in workers}
        return alike and all(owned.values()) and sum(owned.values()) == partitions

    def _with(self, settings):
        return self.settings | {
            name: self.settings[name] | table
            if isinstance(self.settings.get(name), dict)
            else table
            for name, table in settings.items()
        }
