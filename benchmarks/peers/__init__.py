"""What a user would run instead of the worker, each exactly-once and at its best settings.

Each is a program that takes BOOTSTRAP GROUP INPUT OUTPUT. None saves its model, checks its input
or keeps metrics, so each does less work than the worker. These functions give their commands.
"""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import Skip
from tests.broker.jars import CACHE, classpath

HERE = Path(__file__).parent
QUIX_STREAMS = "3.28.2"


def loop(client, model):
    return [sys.executable, str(HERE / "loop.py"), client, model]


def sender():
    """Not a worker's peer, but `produce`'s."""
    return [sys.executable, str(HERE / "send.py")]


def java():
    """With the settings for throughput, and the libraries of pom.xml."""
    flags = ["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:+UseCompactObjectHeaders"]
    return ["java", *flags, "-cp", classpath(HERE / "pom.xml")]


def kafka_streams(format="json"):
    return [*java(), str(HERE / "StreamsMoa.java"), format]


def quix_streams(task="plain"):
    """Quix Streams pins an older Kafka client than ours, so it gets an environment of its own."""
    packages = [f"quixstreams=={QUIX_STREAMS}", f"river=={version('river')}"]
    environment = CACHE / f"quix-{QUIX_STREAMS}-river-{version('river')}"
    python, complete = str(environment / "bin" / "python"), environment / "complete"
    if not complete.exists():
        try:
            subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
            install = [python, "-m", "pip", "install", "--quiet", *packages]
            subprocess.run(install, stdout=sys.stderr, check=True)
        except subprocess.CalledProcessError as error:
            raise Skip("Quix Streams could not be installed") from error
        complete.touch()
    return [python, str(HERE / "quix.py"), task]
