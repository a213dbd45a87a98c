"""Replay: the whole process beside MOA, a River script and 0.1.0; then each format and shape."""

import io
import json
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.harness import Figure, Skip, benchmark, compile_source, rate

RELEASE = "d6761d1"
"""The commit of version 0.1.0."""
RIVER_SCRIPT = """
import csv, sys
from river import evaluate, metrics, naive_bayes
rows = csv.DictReader(open(sys.argv[1]))
pairs = (({k: float(v) for k, v in r.items() if k != "label"}, r["label"]) for r in rows)
print(evaluate.progressive_val_score(pairs, naive_bayes.GaussianNB(), metrics.Accuracy()))
"""
SHAPES = {
    "2 features": (2.0, {"numbers": 2}),
    "50 features": (0.2, {"numbers": 50}),
    "1,000 features": (0.01, {"numbers": 1000}),
    "100 classes": (0.2, {"classes": 100}),
    "10 categories": (0.5, {"numbers": 0, "categories": 10}),
    "text of 20 words": (0.1, {"numbers": 0, "words": 20}),
    "mixed": (0.1, {"numbers": 6, "categories": 3, "words": 12}),
}
"""Each shape's number of rows, relative to the usual, and its workload."""


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def finish(*command, folder=None):
    """Run a program to its end, and watch its resident memory."""
    import psutil

    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=folder,
    ) as process:
        while True:
            with suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=0.05)
                break
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
    assert process.returncode == 0, errors
    return Finished(time.perf_counter() - start, peak / 1e6, output)


def command(*arguments, checkout=Path(__file__).parents[1]):
    return finish(sys.executable, "-m", "stream_nb", *arguments, folder=checkout)


def ours(path):
    return command("replay", path, "--json")


def released():
    """A folder with the source of 0.1.0. It is kept, and its compiled kernels with it."""
    from tests.broker.jars import CACHE

    folder = CACHE / RELEASE
    if not folder.exists():
        archive = [
            "git",
            "-C",
            Path(__file__).parents[1],
            "archive",
            RELEASE,
            "stream_nb",
            "consumers",
        ]
        packed = subprocess.run(archive, capture_output=True)
        if packed.returncode:
            raise Skip(f"this checkout lacks the commit {RELEASE}")
        with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as files:
            files.extractall(folder, filter="data")
    compile_source(folder)
    return folder


def table(count, **shape):
    import polars as pl

    from benchmarks.workloads import frames

    return pl.concat(frames(int(count), **shape)).drop("id")


def write_rows(path, count, head=None, numbers=10):
    """The usual rows as CSV, or below the `head` of another format."""
    from benchmarks.workloads import frames

    with path.open("wb") as file:
        file.write((head or ",".join([*(f"x{n}" for n in range(numbers)), "label\n"])).encode())
        for frame in frames(count, numbers):
            file.write(frame.drop("id").write_csv(include_header=False).encode())
    return path


def write_arff(path, count, numbers=10):
    features = "".join(f"@attribute x{n} numeric\n" for n in range(numbers))
    head = f"@relation rows\n{features}@attribute label {{c0,c1,c2,c3}}\n@data\n"
    return write_rows(path, count, head, numbers)


def replayed(data, count, **options):
    """Rows a second through the Python API, with the kernels loaded."""
    from stream_nb.replay import replay

    def work():
        result = replay(data, drift=False, **options)
        assert result.scores.scored + result.rejected > 0.4 * count

    return rate(count, work, repeat=2)


@benchmark
def startup(run):
    path = write_rows(run.folder / "small.csv", 1000)
    ours(path)  # Compiles the kernels, if no run has.
    river = partial(finish, sys.executable, "-c", RIVER_SCRIPT, path)
    times = [(ours(path).seconds, river().seconds) for _ in range(run.size(2, 5))]
    mine, theirs = map(min, zip(*times, strict=True))
    yield Figure("Replay of 1,000 rows, whole process", mine, "s", "River", theirs, at_most=1.5)


def beside_moa(run, count, numbers):
    """Our run on a CSV file, and a figure beside MOA's on the same rows as ARFF."""
    java = peers.java()
    mine = ours(path := write_rows(run.folder / "whole.csv", count, numbers=numbers))
    path.unlink()
    path = write_arff(run.folder / "whole.arff", count, numbers)
    task = (
        "EvaluateInterleavedTestThenTrain -l bayes.NaiveBayes "
        f"-s (ArffFileStream -f {path}) -i -1 -f {count} -q {count}"
    )
    theirs = finish(*java, "moa.DoTask", task, "-S")
    path.unlink()
    columns = dict(zip(*(line.split(",") for line in theirs.output.split("\n")[:2]), strict=True))
    accuracy = 100 * json.loads(mine.output)["accuracy"]
    assert abs(accuracy - float(columns["classifications correct (percent)"])) < 0.1
    name = f"Replay of {count:,} rows of {numbers} numbers, whole process"
    speeds = count / mine.seconds, "rows/s", "MOA", count / theirs.seconds
    return mine, Figure(name, *speeds, at_least=run.size(None, 5))


@benchmark
def moa(run):
    """A quick run is mostly start-up, so it has no target."""
    count = run.size(2_000_000, 10_000_000)
    ours(write_rows(run.folder / "small.csv", 1000))
    small = ours(write_rows(run.folder / "tenth.csv", count // 10))
    large, figure = beside_moa(run, count, 10)
    yield figure
    if not run.quick:
        yield beside_moa(run, 8_000_000, 9)[1]
    yield Figure(f"Replay of {count:,} rows, memory", large.megabytes, "MB", at_most=600)
    name, peer = "Replay of ten times the rows", "a tenth"
    yield Figure(name, large.seconds, "s", peer, small.seconds, at_most=10)
    yield Figure(name, large.megabytes, "MB", peer, small.megabytes, at_most=run.size(None, 1.15))


@benchmark
def release(run):
    """Whole commands beside those of 0.1.0, each version predicting with a model that it saved."""
    count, folder = run.size(300_000, 3_000_000), run.folder
    small, rows = write_rows(folder / "small.csv", 1000), write_rows(folder / "rows.csv", count)
    table(count).write_ndjson(lines := folder / "rows.jsonl")
    output, seconds = folder / "out.csv", {}
    for version in (partial(command, checkout=released()), command):
        version("replay", small, "--save", model := folder / "small.model")
        version("replay", small, "--delay", 10)
        version("predict", model, small, "-o", output)
        commands = {
            ("Replay of JSON Lines", 2): ("replay", lines, "--json"),
            ("Replay with --predictions", 2): ("replay", rows, "--json", "--predictions", output),
            ("Replay with --delay 1000", 1): ("replay", rows, "--json", "--delay", 1000),
            ("Predict", 2): ("predict", model, rows, "-o", output),
        }
        for figure, arguments in commands.items():
            best = min(version(*arguments).seconds for _ in range(run.size(1, 2)))
            seconds.setdefault(figure, []).append(best)
    for path in (rows, lines, output):
        path.unlink()
    for (name, target), (theirs, mine) in seconds.items():
        speeds = count / mine, "rows/s", "0.1.0", count / theirs
        yield Figure(f"{name}, whole process", *speeds, at_least=run.size(None, target))


@benchmark
def formats(run):
    import polars as pl
    import xlsxwriter
    from xopen import xopen

    count = run.size(200_000, 2_000_000)
    frame, folder = table(count), run.folder

    def gzipped(path):
        with xopen(path, "wb", compresslevel=1) as file:
            file.write(frame.write_csv().encode())

    def excel(path):
        with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([frame.columns, *frame.head(count // 20).rows()]):
                sheet.write_row(number, 0, row)

    gaps = frame.select(pl.when(pl.col("^x.*$") > -4).then(pl.col("^x.*$")), "label")
    writers = {
        "CSV.csv": frame.write_csv,
        "CSV, gzipped.csv.gz": gzipped,
        "CSV, all quoted.csv": partial(frame.write_csv, quote_style="always"),
        "CSV with decimal commas.csv": partial(frame.write_csv, separator=";", decimal_comma=True),
        "CSV with NA among numbers.csv": partial(gaps.write_csv, null_value="NA"),
        "CSV with ids.csv": frame.with_row_index("id").write_csv,
        "Parquet.parquet": frame.write_parquet,
        "JSON Lines.jsonl": frame.write_ndjson,
        "Excel.xlsx": excel,
    }
    for name, write in writers.items():
        write(path := folder / name)
        speed = replayed(path, count // 20 if write is excel else count)
        path.unlink()
        yield Figure(f"Replay of {name.partition('.')[0]}", speed, "rows/s")
    yield Figure("Replay of a Polars frame", replayed(frame, count), "rows/s")
    dicts = frame.head(count // 4).to_dicts()
    yield Figure("Replay of dicts", replayed(dicts, len(dicts)), "rows/s")


@benchmark
def shapes(run):
    from benchmarks import workloads

    usual, path = run.size(200_000, 2_000_000), run.folder / "shape.csv"
    for name, (share, shape) in SHAPES.items():
        (frame := table(usual * share, **shape)).write_csv(path)
        yield Figure(f"Replay of CSV, {name}", replayed(path, len(frame)), "rows/s")

    count = usual // 5
    for percent in (1, 50):
        head, *lines = table(count).write_csv().splitlines()
        cut = [line[:20] if n % 100 < percent else line for n, line in enumerate(lines, 50)]
        path.write_text("\n".join([head, *cut]))
        speed = replayed(path, count)
        yield Figure(f"Replay of CSV, {percent}% bad rows", speed, "rows/s")

    streams = {
        "keys that vary": workloads.sparse(count),
        "1% bad": workloads.spoiled(count, 0.01),
        "50% bad": workloads.spoiled(count, 0.5),
        "every label late": workloads.late(count, 1000),
    }
    for name, records in streams.items():
        (path := run.folder / "shape.jsonl").write_bytes(b"\n".join(value for _, value in records))
        yield Figure(f"Replay of JSON Lines, {name}", replayed(path, count), "rows/s")


@benchmark
def options(run):
    from stream_nb.replay import evaluate, predict, replay

    count = run.size(200_000, 2_000_000)
    path, output = write_rows(run.folder / "options.csv", count), run.folder / "out.csv"
    choices = {
        "--delay 1000": {"delay": 1000},
        "--model adaptive": {"model": "adaptive"},
        "--predictions": {"predictions": output},
    }
    for name, given in choices.items():
        yield Figure(f"Replay with {name}", replayed(path, count, **given), "rows/s")
    saved = replay(path, drift=False).saved
    yield Figure("Predict", rate(count, lambda: predict(saved, path, output), 2), "rows/s")
    yield Figure("Evaluate, 10 folds", rate(count, lambda: evaluate(path), 2), "rows/s")
