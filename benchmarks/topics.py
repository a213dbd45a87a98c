"""`produce` and `replay --topic`, as whole processes, beside the plain loops that they replace."""

import subprocess
import time

import polars as pl

from benchmarks import peers, rig, workloads
from benchmarks.harness import Figure, benchmark


def timed(group, *arguments):
    started = time.perf_counter()
    done = group.run(*arguments, seconds=600)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - started


@benchmark
def produce(run):
    count = rig.standard_size(run) // 2
    rows = pl.concat(workloads.frames(count))
    writers = {"csv": rows.write_csv, "jsonl": rows.write_ndjson}
    for suffix in list(writers)[: run.size(quick=1, full=None)]:
        writers[suffix](path := run.folder / f"produce.{suffix}")
        with rig.service(run, rig.backlog(run, [])) as group:
            ours = timed(group, "produce", path)
            started = time.perf_counter()
            subprocess.run([*peers.sender(), group.topics.bootstrap, group.input, path], check=True)
            theirs = time.perf_counter() - started
            if sum(group.topics.ends(group.input).values()) != 2 * count:
                raise RuntimeError("not every row was sent")
            group.topics.delete(group.input)
        name, peer = f"Produce {count:,} rows of {suffix.upper()}", "a confluent-kafka script"
        yield Figure(name, count / ours, "rows/s", peer, count / theirs, at_least=1)


@benchmark
def replay(run):
    count = rig.standard_size(run)
    with rig.service(run, rig.standard_backlog(run)) as group:
        ours = count / timed(group, "replay", "--topic", group.input, "--json")
    name = f"Replay of a topic of {count:,}, whole process"
    yield Figure(name, ours, "events/s", "the running worker", rig.standard(run).rate)
