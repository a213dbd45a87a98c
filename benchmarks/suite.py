"""The stream suite: both models beside River's Adaptive Random Forest and Hoeffding tree.

`python -m benchmarks.suite` prints each stream's accuracy, as in docs/adaptive.md.
"""

import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.harness import Figure, Run, benchmark

DELAY = 100
PARTITIONS, FETCH = 6, 500
ARF, TREE = "ARF", "Hoeffding tree"


def from_file(name, separator=","):
    def read(locate):
        frame = pl.read_csv(locate(name), separator=separator, infer_schema_length=None)
        return frame.rename({frame.columns[-1]: "label"})

    return read


def _bundled(name):
    def read(_):
        from river import datasets

        return pl.DataFrame([x | {"label": y} for x, y in getattr(datasets, name)()])

    return read


STREAMS = {
    "Electricity": from_file("elec2.csv"),
    "Weather": from_file("weather.csv"),
    "Airlines": from_file("airlines_2007.csv"),
    "Cover type": from_file("covtype_15k.csv"),
    "Keystrokes": from_file("keystroke_4users.csv"),
    "Phishing, large": from_file("phishing_11k.csv"),
    "Adult": from_file("adult.csv"),
    "Bank": from_file("bank-additional-full.csv", ";"),
    "Phishing": _bundled("Phishing"),
    "Image segments": _bundled("ImageSegments"),
    "Shuttle": _bundled("Shuttle"),
}
"""Each reads its frame, given a function from a file's name to its path."""


class Score(NamedTuple):
    accuracy: float  # in %
    log_loss: float


def score(frame, kind, delay=None):
    from stream_nb.replay import replay

    result = replay(frame, model=kind, delay=delay, drift=False)
    return Score(100 * result.accuracy, result.scores.log_loss)


def partitioned_accuracy(frame):
    """Rows are dealt to the partitions in turn, and one worker fetches from each in turn."""
    from stream_nb.engine import Engine, EngineSettings
    from stream_nb.settings.model import ModelSettings

    engine = Engine(EngineSettings(models={"adaptive": ModelSettings("adaptive")}))
    for rows in frame.iter_slices(PARTITIONS * FETCH):
        for partition in range(PARTITIONS):
            fetched = rows.gather_every(PARTITIONS, partition)
            engine.process(str(partition), engine.decoder.from_frame(fetched))
    boards = [shard.scoreboards["adaptive"] for shard in engine.shards.values()]
    return 100 * sum(board.correct for board in boards) / sum(board.scored for board in boards)


def our_seconds(frame):
    from stream_nb import AdaptiveNaiveBayes

    X, y = frame.drop("label"), frame["label"]
    AdaptiveNaiveBayes().prequential(X.head(1000), y.head(1000))  # Loads the kernels.
    start = time.process_time()
    AdaptiveNaiveBayes().prequential(X, y)
    return time.process_time() - start


def run_peer(name, frame, delay=0):
    """Accuracy and seconds. The forest takes categories as codes, and the tree as they are."""
    from river import forest, tree

    X, words = frame.drop("label"), frame.drop("label").select(pl.col(pl.String)).columns
    if name == ARF:
        model, X = forest.ARFClassifier(seed=1), X.with_columns(pl.col(words).rank("dense"))
    else:
        model = tree.HoeffdingTreeClassifier(nominal_attributes=words)
    events = [{field: v for field, v in x.items() if v is not None} for x in X.to_dicts()]
    stream, waiting, hits = list(zip(events, frame["label"], strict=True)), deque(), []
    start = time.process_time()
    for x, y in stream:
        if (prediction := model.predict_one(x)) is not None:
            hits.append(prediction == y)
        waiting.append((x, y))
        if len(waiting) > delay:
            model.learn_one(*waiting.popleft())
    return 100 * sum(hits) / len(hits), time.process_time() - start


def measure(run, late_peers=False):
    """A row of figures for each stream.

    A quick run times the peers on a stream's first rows only, where their trees are still small.
    """
    rows = []
    for stream, read in STREAMS.items():
        frame = read(run.data)
        prompt, head = score(frame, "adaptive"), frame.head(run.size(1500, len(frame)))
        row = {"Stream": stream, "Repeat": 100 * (frame["label"] == frame["label"].shift()).mean()}
        row |= {"Plain": score(frame, "plain").accuracy, "Adaptive": prompt.accuracy}
        row |= {"Adaptive, late": score(frame, "adaptive", DELAY).accuracy}
        row |= {"Adaptive, six partitions": partitioned_accuracy(frame)}
        for peer in (ARF, TREE):
            row[peer], seconds = run_peer(peer, head)
            row[f"{peer} seconds"] = seconds * len(frame) / len(head)
            if late_peers:
                row[f"{peer}, late"] = run_peer(peer, frame, DELAY)[0]
        row |= {"Log loss": prompt.log_loss, "events": len(frame), "seconds": our_seconds(frame)}
        rows.append(row)
    return pl.DataFrame(rows)


def figures(table, quick):
    mean = table.mean().row(0, named=True)

    def accuracy(name, column, peer, least=None):
        yield Figure(f"Adaptive, suite accuracy{name}", mean[column], "%", at_least=least)
        if peer in mean and not quick:
            yield Figure(f"Adaptive, suite accuracy{name}", mean[column], "%", peer, mean[peer])

    yield from accuracy("", "Adaptive", ARF, 88.4)
    yield from accuracy(f", labels {DELAY} late", "Adaptive, late", f"{ARF}, late", 82)
    yield from accuracy(", six partitions", "Adaptive, six partitions", "Repeat")
    yield Figure("Adaptive, suite log loss", mean["Log loss"], "nats", at_most=0.3)
    gain = (table["Adaptive"] - table["Plain"]).min()
    yield Figure("Adaptive, least gain on plain", gain, "points", at_least=-0.5)
    for peer, least in ((ARF, None if quick else 15), (TREE, None)):
        ours, theirs = (mean["events"] / mean[key] for key in ("seconds", f"{peer} seconds"))
        yield Figure("Adaptive, prequential", ours, "events/s", f"River {peer}", theirs, least)


@benchmark
def streams(run):
    yield from figures(measure(run), run.quick)


def main():
    table = measure(Run(quick=False, folder=Path()), late_peers=True)
    shown = table.drop("events", "^.*seconds$")
    shown = pl.concat([shown, shown.mean().with_columns(Stream=pl.lit("Mean"))])
    print("|", " | ".join(shown.columns), "|\n|---|" + "---:|" * (shown.width - 1))
    for stream, *accuracies, log_loss in shown.iter_rows():
        print(f"| {stream} |", *(f"{value:.1f} |" for value in accuracies), f"{log_loss:.2f} |")
    print()
    for figure in figures(table, quick=False):
        beside = f", {figure.ratio:.3g} times {figure.peer}" if figure.peer else ""
        print(f"{figure.name}: {figure.ours:,.2f} {figure.unit}{beside}")


if __name__ == "__main__":
    main()
