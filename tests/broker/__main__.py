"""`python -m tests.broker start|stop`: one broker on port 9092, or on KAFKA_PORT."""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

from tests.broker.cluster import HOST, Cluster
from tests.broker.jars import CACHE, Unavailable

# As a stock broker does, this one makes a topic for any producer that names it.
PROPERTIES = {"auto.create.topics.enable": "true"}


def running(folder):
    """The id of the broker process that was started in `folder`, if it still runs."""
    if not (folder / "pid").exists():
        return None
    pid = (folder / "pid").read_text()
    shown = subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True, text=True)
    # Ids are reused, so the process must also name this folder's configuration.
    return int(pid) if f"{folder}{os.sep}" in shown.stdout else None


def start(folder, port):
    if not running(folder):
        try:
            socket.create_server((HOST, port)).close()
        except (OSError, OverflowError) as error:
            sys.exit(f"Port {port} can't be used ({error}). Choose another with KAFKA_PORT.")
        shutil.rmtree(folder, ignore_errors=True)
        cluster = Cluster(folder, port=port, properties=PROPERTIES, jvm=["-Xmx1g"])
        cluster.start(detached=True)
        (folder / "pid").write_text(str(cluster.processes[0].pid))
    print(f"Apache Kafka is ready on {HOST}:{port}. Until it is stopped, its data is in {folder}")


def stop(folder, port):
    if not (pid := running(folder)):
        print(f"No broker of ours runs on port {port}.")
        return
    os.kill(pid, signal.SIGTERM)
    while running(folder):
        time.sleep(0.1)
    shutil.rmtree(folder)
    print(f"Stopped Apache Kafka on port {port}, and removed its data.")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.broker", description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("--port", type=int, default=os.environ.get("KAFKA_PORT") or "9092")
    arguments = parser.parse_args()
    folder = (CACHE / f"broker-{arguments.port}").resolve()
    try:
        {"start": start, "stop": stop}[arguments.action](folder, arguments.port)
    except Unavailable as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main()
