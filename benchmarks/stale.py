"""Stale labels: the adaptive model beside a retrained LightGBM, and Vowpal Wabbit.

LightGBM is retrained on all rows so far after each twentieth of a stream. The online models get
each label a fortieth of the stream late, so that all are equally stale on average. The first
twentieth is not scored. `python -m benchmarks.stale` prints the table in docs/adaptive.md.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Figure, Run, benchmark
from benchmarks.suite import STREAMS, Score, from_file

STALE_STREAMS = {
    **dict(list(STREAMS.items())[:8]),
    "Occupancy": from_file("occupancy.csv"),
    "Activities": from_file("wisdm.csv"),
}
SHUFFLED = ("Adult", "Bank", "Phishing, large")
WABBIT_SETTINGS = [
    f"{rate} {pairs}" for rate in ("-l 0.1", "-l 0.5", "--coin") for pairs in ("-q ::", "")
]


def codes(frame):
    return frame["label"].rank("dense").cast(pl.Int64).to_numpy() - 1


def scored(probabilities, y):
    """Both are of every row."""
    probabilities, y = probabilities[len(y) // 20 :], y[len(y) // 20 :]
    of_label = probabilities[np.arange(len(y)), y].clip(1e-4)
    return Score(100 * (probabilities.argmax(1) == y).mean(), -np.log(of_label).mean())


def stale_score(frame, kind, partitions=1, workers=1, delay=None):
    """Workers take their partitions' records at the same time, and then read each other's commits.

    They do so four times while a label is on its way.
    """
    from stream_nb.engine import Engine, EngineSettings
    from stream_nb.settings.model import ModelSettings

    y, delay = codes(frame), len(frame) // 40 if delay is None else delay
    events = frame.drop("label").with_row_index("id").with_columns(due=2 * pl.col("id"))
    labels = events.select("id", label=y, due=pl.col("due") + 2 * delay + 1)
    records = pl.concat([events, labels], how="diagonal").sort("due").drop("due")
    settings = EngineSettings(models={kind: ModelSettings(kind)})
    engines = [Engine(settings) for _ in range(workers)]
    probabilities = np.zeros((len(y), y.max() + 1))
    size = max(delay // 2, 12) if partitions > 1 else 20_000
    for turn, some in enumerate(records.iter_slices(size)):
        commits = []
        for partition in range(partitions):
            engine, own = (
                engines[partition % workers],
                some.filter(pl.col("id") % partitions == partition),
            )
            outcome = engine.process(str(partition), engine.decoder.from_frame(own))
            places = np.ix_(own["id"].to_numpy()[outcome.rows], [*map(int, outcome.classes)])
            probabilities[places] = outcome.probabilities
            if workers > 1:
                commits.append((engine, str(partition), engine.dump(str(partition), turn == 0)))
        for owner, partition, changes in commits:
            for peer in set(engines) - {owner}:
                peer.apply(partition, changes)
    return scored(probabilities, y)


def lightgbm_probabilities(frame, cuts):
    """Those of the rows between each two cuts, after training on all before."""
    from lightgbm import LGBMClassifier

    X, y = frame.drop("label"), codes(frame)
    categories = [at for at, kind in enumerate(X.dtypes) if kind == pl.String]
    X = X.with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy()
    probabilities = np.zeros((len(y), y.max() + 1))
    for start, stop in pairwise(cuts):
        model = LGBMClassifier(reg_lambda=1, verbose=-1, n_jobs=1)
        model.fit(X[:start], y[:start], categorical_feature=categories)
        said = model.booster_.predict(X[start:stop])
        said = said if said.ndim == 2 else np.column_stack([1 - said, said])
        probabilities[start:stop, model.classes_] = said[:, : len(model.classes_)]
    return probabilities


def wabbit_score(frame):
    """The best for this stream of six settings. Numbers are standardised, with hindsight."""
    from vowpalwabbit import Workspace

    X, y, delay = frame.drop("label"), codes(frame), len(frame) // 40

    def feature(at, column):
        if column.dtype == pl.String:
            return f"f{at}=" + column.rank("dense").cast(pl.String)
        scaled = column if column.n_unique() <= 2 else (column - column.mean()) / column.std()
        return f"f{at}:" + scaled.cast(pl.Float32).cast(pl.String)

    features = pl.DataFrame([feature(at, column).alias(str(at)) for at, column in enumerate(X)])
    lines = features.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series()
    lines, scores = lines.to_list(), []
    for settings in WABBIT_SETTINGS:
        model = Workspace(
            f"--oaa {y.max() + 1} --probabilities --loss_function logistic -b 20 --quiet {settings}"
        )
        said = []
        for at, line in enumerate(lines):
            said.append(model.predict(f"|x {line}"))
            if at >= delay:
                model.learn(f"{y[at - delay] + 1} |x {lines[at - delay]}")
        model.finish()
        scores.append(scored(np.array(said), y))
    return max(scores)


def measure(run):
    """For each stream, each model's score. A quick run takes two short streams."""
    for stream in run.size(["Keystrokes", "Activities"], STALE_STREAMS):
        frame = STALE_STREAMS[stream](run.data)
        cuts = [len(frame) * part // 20 for part in range(1, 21)]
        yield (
            stream,
            {
                "Plain": stale_score(frame, "plain"),
                "Adaptive": stale_score(frame, "adaptive"),
                "Adaptive, three workers": stale_score(frame, "adaptive", partitions=6, workers=3),
                "LightGBM": scored(lightgbm_probabilities(frame, cuts), codes(frame)),
                "Vowpal Wabbit": wabbit_score(frame),
            },
        )


def means(rows):
    return {name: Score(*np.mean([row[name] for row in rows], axis=0)) for name in rows[0]}


@benchmark
def labels(run):
    rows = [row for _, row in measure(run)]
    mean, whole = means(rows), None if run.quick else 1
    ours = mean["Adaptive"]
    for peer in ("LightGBM", "Vowpal Wabbit"):
        yield Figure("Stale labels, accuracy", ours.accuracy, "%", peer, mean[peer].accuracy, whole)
        losses = ours.log_loss, "nats", peer, mean[peer].log_loss
        yield Figure("Stale labels, log loss", *losses, at_most=whole and 0.9)
    gain = min(row["Adaptive"].accuracy - row["Plain"].accuracy for row in rows)
    yield Figure("Stale labels, least gain on plain", gain, "points", at_least=-1)
    loss = ours.accuracy - mean["Adaptive, three workers"].accuracy
    yield Figure("Stale labels, lost on six partitions", loss, "points", at_most=whole)


@benchmark
def shuffled(run):
    from sklearn.metrics import roc_auc_score

    from stream_nb import AdaptiveNaiveBayes

    for stream in SHUFFLED:
        frame = STREAMS[stream](run.data).sample(fraction=1, shuffle=True, seed=0)
        X, y, cut = frame.drop("label"), codes(frame), len(frame) * 7 // 10
        ours = AdaptiveNaiveBayes().fit(X[:cut], y[:cut]).predict_proba(X[cut:])
        theirs = lightgbm_probabilities(frame, [cut, len(y)])[cut:]
        ours, theirs = (roc_auc_score(y[cut:], said[:, 1]) for said in (ours, theirs))
        yield Figure(f"AUC after fit, {stream}", ours, "", "LightGBM", theirs, 1 - 0.01 / theirs)


def main():
    rows = dict(measure(Run(quick=False, folder=Path())))
    rows["Mean"] = means(list(rows.values()))
    print("| Stream |", " | ".join(rows["Mean"]), "|\n|---|" + "---:|" * len(rows["Mean"]))
    for stream, row in rows.items():
        print(f"| {stream} |", *(f"{s.accuracy:.1f}, {s.log_loss:.2f} |" for s in row.values()))


if __name__ == "__main__":
    main()
