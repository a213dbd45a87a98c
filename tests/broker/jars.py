"""Resolve a Maven project's dependencies into the user's cache folder, once."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stream-nb"
PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"
COPY, UNPACK = f"{PLUGIN}:copy-dependencies", f"{PLUGIN}:unpack-dependencies"


class Unavailable(Exception):
    """Java, Maven or an artifact can't be had on this machine."""


def classpath(pom, *options):
    """The class path of `pom`'s dependencies."""
    return str(built(pom, *options, COPY) / "*")


def built(pom, *arguments, maven="mvn"):
    """The folder in which Maven has run on `pom`. Several processes may ask at once."""
    if not shutil.which("java"):
        raise Unavailable("Java 25 is needed, and `java` is not on the PATH")
    digest = hashlib.sha256(pom.read_bytes() + "".join(arguments).encode())
    folder = CACHE / f"jars-{digest.hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _build(pom, arguments, maven, folder)
    return folder


def _build(pom, arguments, maven, folder):
    if not shutil.which(maven):
        raise Unavailable("Maven is needed to fetch Java artifacts, and `mvn` is not on the PATH")
    print(f"Fetching Java artifacts with Maven into {folder}", file=sys.stderr)
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    shutil.copy(pom, partial / "pom.xml")
    command = [maven, "--batch-mode", "--quiet", *arguments, f"-DoutputDirectory={partial}"]
    done = subprocess.run(command, cwd=partial, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(
            f"Maven could not fetch the artifacts: {(done.stdout + done.stderr)[:600]}"
        )
    partial.rename(folder)
