"""The kernel and the Python interfaces, beside River and scikit-learn."""

from unittest import mock

import numpy as np
import polars as pl

from benchmarks.harness import Figure, benchmark, rate
from benchmarks.workloads import frames

PEER_SECONDS = 0.15
OTHER_SHAPES = [(2, 2), (50, 2), (1000, 2), (10, 100), (50, 100)]


def table(count, **shape):
    """Features as a frame, and labels as an array of numbers."""
    frame = pl.concat(frames(count, **shape))
    return frame.drop("id", "label"), frame["label"].str.slice(1).cast(pl.Int64).to_numpy()


def one_by_one(model, rows, labels):
    for x, y in zip(rows, labels, strict=False):
        model.predict_proba_one(x)
        model.learn_one(x, y)


def warm_rate(model, features, labels, count):
    """The rate of a model's one-event calls on `count` rows, once it has met every class."""
    rows, labels = features.head(count + 600).to_dicts(), labels.tolist()
    for x, y in zip(rows[count:], labels[count:], strict=False):
        model.learn_one(x, y)
    return rate(count, lambda: one_by_one(model, rows[:count], labels))


def river_rows(features, classes):
    """About as many events as River takes in PEER_SECONDS."""
    return max(int(PEER_SECONDS / (1.5e-6 * features * classes)), 10)


@benchmark
def kernel(run):
    from river.naive_bayes import GaussianNB

    from stream_nb.model.admission import admit_whole
    from stream_nb.model.batch import Batch, Steps
    from stream_nb.model.learner import Learner
    from stream_nb.settings.model import Limits, ModelSettings

    for numbers, classes in [(10, 4), *OTHER_SHAPES]:
        few = river_rows(numbers, classes)
        features, labels = table(few * run.size(100, 300), numbers=numbers, classes=classes)
        learner = Learner(ModelSettings(outliers="keep"))  # As River and the library do.
        batch = Batch.dense([f"g{name}" for name in features.columns], features.to_numpy())
        steps = Steps.in_order(labels.astype(np.int32), predict=True)
        names = list(map(str, range(classes)))
        lesson = admit_whole(learner.statistics, batch, steps, names, Limits())
        yield Figure(
            f"Kernel, {numbers:,} features, {classes} classes",
            rate(len(batch), lambda: learner.run(lesson)),  # noqa: B023 - called at once
            "events/s",
            "River GaussianNB",
            warm_rate(GaussianNB(), features, labels, few),
            at_least=300 if (numbers, classes) == (10, 4) else 200,
        )


@benchmark
def one_event(run):
    from river.naive_bayes import CategoricalNB, GaussianNB

    from stream_nb import OnlineNaiveBayes

    shapes = [("numbers", 10, 4), ("categories", 10, 4), ("numbers", 2, 2), ("categories", 2, 2)]
    shapes += [("numbers", 50, 2), ("numbers", 1000, 2), ("numbers", 10, 100)]
    for kind, size, classes in shapes:
        few, peer = river_rows(size, classes), GaussianNB if kind == "numbers" else CategoricalNB
        features, labels = table(2 * few + 600, **{"numbers": 0, kind: size}, classes=classes)
        yield Figure(
            f"One event, {size:,} {kind}, {classes} classes",
            warm_rate(OnlineNaiveBayes(), features, labels, 2 * few),
            "events/s",
            f"River {peer.__name__}",
            warm_rate(peer(), features, labels, few),
            at_least=10,
        )


@benchmark
def text(run):
    from river.feature_extraction import BagOfWords
    from river.naive_bayes import MultinomialNB

    from stream_nb import OnlineNaiveBayes

    for words, classes in [(15, 2), (200, 4)]:
        features, labels = table(
            run.size(60_000, 200_000) // words, numbers=0, words=words, classes=classes
        )
        rows, count = features.to_dicts(), len(labels)

        def ours(rows=rows, labels=labels):
            OnlineNaiveBayes(text=["text"]).prequential(rows, labels)

        def river(rows=rows, labels=labels):
            one_by_one(BagOfWords(on="text") | MultinomialNB(), rows, labels.tolist())

        name, peer = f"prequential, texts of {words} words", "River BagOfWords | MultinomialNB"
        yield Figure(name, rate(count, ours), "events/s", peer, rate(count, river, 1), at_least=10)


def fit_and_predict(name, new_model, new_peer, X, y):
    def timed(new):
        return rate(len(y), lambda: new().fit(X, y).predict_proba(X), repeat=2)

    title = f"fit + predict_proba, {name}"
    return Figure(title, timed(new_model), "rows/s", "scikit-learn", timed(new_peer), at_least=3)


@benchmark
def arrays(run):
    from scipy import sparse
    from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    import stream_nb

    count, random = run.size(300_000, 1_000_000), np.random.default_rng(5)
    gaussian = stream_nb.OnlineGaussianNaiveBayes, GaussianNB
    features, y = table(count)
    yield fit_and_predict("10 numbers, array", *gaussian, features.to_numpy(order="c"), y)
    yield fit_and_predict("10 numbers, Polars", *gaussian, features, y)
    for numbers, classes in [(2, 2), (1000, 2), (50, 100)]:
        features, y = table(
            count * 10 // max(numbers * classes // 2, 10), numbers=numbers, classes=classes
        )
        name = f"{numbers:,} numbers, {classes} classes"
        yield fit_and_predict(name, *gaussian, features.to_numpy(order="c"), y)

    features, y = table(count, numbers=0, categories=10)
    categorical = stream_nb.OnlineCategoricalNaiveBayes
    strings = pandas_frame(features)

    def encoded():
        return make_pipeline(OrdinalEncoder(), CategoricalNB())

    yield fit_and_predict("10 categories, pandas strings", categorical, encoded, strings, y)
    codes = features.select(pl.all().str.slice(1).cast(pl.Int64)).to_numpy(order="c")
    yield fit_and_predict("10 categories, codes", categorical, CategoricalNB, codes, y)

    multinomial = stream_nb.OnlineMultinomialNaiveBayes, MultinomialNB
    yield fit_and_predict("20 counts, array", *multinomial, random.poisson(2, (count, 20)), y)
    bags = sparse.random_array((count, 20_000), density=0.001, format="csr", rng=random).ceil()
    yield fit_and_predict("20,000 counts, sparse", *multinomial, bags, y)


@benchmark
def shortcuts(run):
    """Each shortcut of the model beside the general loop, which it must beat to be kept."""
    from stream_nb import OnlineNaiveBayes
    from stream_nb.model.batch import Cells
    from stream_nb.model.learner import Learner

    def row_by_row(learner, batches):
        return np.concatenate([learner.run(learner.question(b))[0].probabilities for b in batches])

    def gain(name, work, *general):
        ours = rate(count, work)
        with mock.patch.object(*general):
            return Figure(name, ours, "rows/s", "the general loop", rate(count, work), at_least=1.1)

    count, no_matrix = run.size(100_000, 400_000), (Cells, "as_matrix", lambda *_: None)
    features, y = table(count)
    X = features.to_numpy(order="c")
    codes = X.astype(int)
    numbers = OnlineNaiveBayes().fit(X, y)
    categories = OnlineNaiveBayes(default_kind="categorical").fit(codes, y)
    yield gain("Shortcut, dense prequential", lambda: numbers.prequential(X, y), *no_matrix)
    unfrozen = Learner, "predict", row_by_row
    yield gain("Shortcut, frozen numbers", lambda: numbers.predict_proba(X), *unfrozen)
    yield gain("Shortcut, frozen categories", lambda: categories.predict_proba(codes), *unfrozen)


def pandas_frame(frame):
    import pandas as pd

    return pd.DataFrame(frame.to_dict(as_series=False))
