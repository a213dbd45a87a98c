"""A monitor's figures as Prometheus metrics. docs/metrics.md says how to add each kind up."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from consumers.metrics.activity import OTHER, Histogram
from consumers.metrics.monitor import Monitor, ShardSnapshot
from stream_nb.display import printable
from stream_nb.engine.join.context import COUNTS
from stream_nb.engine.records.outcome import UNLEARNED
from stream_nb.engine.task.deriver import TOO_LATE
from stream_nb.evaluation.scoreboard import merge
from stream_nb.evaluation.scores import Scores
from stream_nb.settings.http import HttpSettings
from stream_nb.table.rejection import Reason

OUTCOMES = (
    *("predicted", "abstained", "rejected", "skipped", "labelled", "joined", "learned"),
    *("defaulted", *COUNTS, TOO_LATE),
)
LISTED_CLASSES = 20
LISTED_FEATURES = 20
LABEL_LETTERS = 256

Series = Iterable[Sequence[Any]]
"""For each series, its labels' values and then its own. None is no series."""


def new_registry(monitor: Monitor, settings: HttpSettings) -> CollectorRegistry:
    """One worker's metrics, and its process's."""
    registry = CollectorRegistry()
    registry.register(WorkerCollector(monitor, settings))
    ProcessCollector(registry=registry)
    return registry


class WorkerCollector(Collector):
    """Builds every series anew for each scrape, so a partition's series leave with it."""

    def __init__(self, monitor: Monitor, settings: HttpSettings) -> None:
        self._monitor, self._settings = monitor, settings
        models = monitor.models
        self._roles = dict.fromkeys(models, "challenger") | {models[0]: "champion"}

    def collect(self) -> Iterator[Metric]:
        monitor = self._monitor
        owned = {name: monitor.snapshots[name] for name in sorted(monitor.owned)}
        scores = monitor.scores()
        champion = monitor.models[0]
        yield from self._quality(scores)
        yield from _baselines(scores[champion])
        yield from _classes(
            scores[champion], merge(s.scoreboards[champion] for s in owned.values())
        )
        yield from self._partition_counts(owned)
        yield from self._partition_health(owned)
        yield from self._drift()
        yield from self._activity()
        yield from self._worker()

    def _quality(self, scores: Mapping[str, Scores]) -> Iterator[Metric]:
        models = [((name, self._roles[name]), one) for name, one in scores.items()]
        for path, about in {
            "accuracy": "Correct over scored, since the start",
            "balanced_accuracy": "The classes' mean recall, since the start",
            "log_loss": "Mean log loss, since the start",
            "rolling.accuracy": "Accuracy on the last 1,000 labels",
            "rolling.balanced_accuracy": "The classes' mean recall on the last 1,000 labels",
        }.items():
            rows = ((*who, attrgetter(path)(one)) for who, one in models)
            yield _gauge(path.replace(".", "_"), about, "model role", rows)
        for name, about in (
            ("roc_auc", "Area under the ROC curve"),
            ("average_precision", "Average precision"),
        ):
            areas = (
                (*who, class_[:LABEL_LETTERS], getattr(one.areas[class_], name))
                for who, one in models
                if (class_ := one.rarest) and class_ in one.areas
            )
            yield _gauge(
                name, f"{about} of the rarest class, since the start", "model role class", areas
            )
        yield _gauge(
            "learning_curve_accuracy",
            "Accuracy of the predictions made between the previous point and this many events",
            "model role learned",
            ((*who, point.end, point.accuracy) for who, one in models for point in one.curve),
        )

    def _partition_counts(self, owned: Mapping[str, ShardSnapshot]) -> Iterator[Metric]:
        shards = owned.items()
        events = [(p, name, s.counts.get(name, 0)) for p, s in shards for name in OUTCOMES]
        yield _counter("events", "Events by what became of them", "partition outcome", events)
        letters = ((p, why.value, s.dead_letters.get(why, 0)) for p, s in shards for why in Reason)
        yield _counter("dead_letters", "Dead letters", "partition reason", letters)
        tokens = ((p, s.counts.get("tokens_over_limit", 0)) for p, s in shards)
        about = "Categories and words that were not learned, being past a limit"
        yield _counter("tokens_over_limit", about, "partition", tokens)
        left_out = ((p, why, s.counts.get(why, 0)) for p, s in shards for why in UNLEARNED)
        about = "Readings and labels that were left out of lessons"
        yield _counter("unlearned", about, "partition reason", left_out)
        boards = [
            ((p, *who), s.scoreboards[who[0]]) for p, s in shards for who in self._roles.items()
        ]
        for name, about in (("scored", "Predictions that met a label"), ("correct", "Right ones")):
            rows = ((*who, getattr(board, name)) for who, board in boards)
            yield _counter(name, about, "partition model role", rows)

    def _partition_health(self, owned: Mapping[str, ShardSnapshot]) -> Iterator[Metric]:
        monitor, now = self._monitor, time.time()
        lags, checkpoints = monitor.lags.copy(), monitor.checkpoints.copy()
        sizes = {name: size for name, (size, _) in checkpoints.items()}
        ages = {name: max(now - at, 0) for name, (_, at) in checkpoints.items()}
        for name, about, read in (
            ("lag_records", "Input records not yet committed", lags.get),
            ("checkpoint_bytes", "Size of the latest checkpoint", sizes.get),
            ("checkpoint_age_seconds", "Age of the latest checkpoint", ages.get),
            ("waiting_events", "Events and labels waiting to meet", lambda p: owned[p].waiting),
            ("waiting_bytes", "Memory and disk that they take", lambda p: owned[p].waiting_bytes),
            ("longest_wait_seconds", "The wait that is achieved", lambda p: owned[p].longest_wait),
        ):
            yield _gauge(name, about, "partition", ((p, read(p)) for p in owned))
        peers = ((p, max(now - at, 0)) for p, at in monitor.peers.copy().items())
        about = "Age of the last commit seen of a partition that another worker owns"
        yield _gauge("peer_age_seconds", about, "peer", peers)

    def _drift(self) -> Iterator[Metric]:
        drift = self._monitor.drift
        rises = ((*who, drift.error_drifts[who[0]]) for who in self._roles.items())
        yield _counter("error_drifts", "Rises in a partition's error rate", "model role", rises)
        shifts = [[drift.feature_drifts]]
        yield _counter("feature_drifts", "Shifts in a partition's features", "", shifts)
        furthest = list(drift.ratios.items())[:LISTED_FEATURES]
        about = "How far a feature has lately moved; above 1 is drift"
        yield _gauge("feature_drift_ratio", about, "feature", furthest)

    def _activity(self) -> Iterator[Metric]:
        activity = self._monitor.activity
        for name, about, counts in (
            ("predictions", "Published predictions, by class", activity.predictions),
            ("class_scored", "Scored predictions, by their label", activity.scored),
            ("class_correct", "Right predictions, by their label", activity.correct),
        ):
            yield _counter(name, about, "class", dict(counts).items())
        for name, about, histogram in (
            ("prediction_confidence", "Probability of the predicted class", activity.confidence),
            ("latency_seconds", "From a record's timestamp to its commit", activity.latency),
            ("label_delay_seconds", "From an event to its late label", activity.label_delay),
            ("commit_seconds", "Time to commit a transaction", activity.commit_time),
        ):
            yield _histogram(name, about, histogram)
        about = "Times that Kafka was absent or refused"
        yield _counter("interruptions", about, "", [[activity.interruptions]])

    def _worker(self) -> Iterator[Metric]:
        monitor = self._monitor
        healthy = time.monotonic() - monitor.last_beat < self._settings.stuck_seconds
        yield _gauge("healthy", "1 unless the loop is stuck", "", [[healthy]])
        ready, stalled = monitor.ready, monitor.stall is not None
        yield _gauge("ready", "1 while restored and making progress", "", [[ready and not stalled]])
        yield _gauge("stalled", "1 while work fails again, or a transaction hangs", "", [[stalled]])
        yield _gauge("partitions", "Partitions that this worker owns", "", [[len(monitor.owned)]])
        yield _gauge("model_bytes", "Size of a merged model", "model", monitor.model_bytes.items())
        yield _gauge("tenants", "Tenants that have a model", "model", monitor.tenants.items())


def _baselines(scores: Scores) -> Iterator[Metric]:
    about = "Accuracy of guessing the commonest class, or the previous label"
    yield _gauge("baseline_accuracy", about, "baseline", scores.baselines._asdict().items())
    rolling = scores.rolling.baselines._asdict().items()
    yield _gauge("rolling_baseline_accuracy", f"{about}, on the last 1,000", "baseline", rolling)


def _classes(service: Scores, own: Scores) -> Iterator[Metric]:
    """The service's commonest classes are listed, so that all workers list the same."""
    named = (item for item in service.per_class.items() if item[0] != OTHER)
    classes = sorted(named, key=lambda item: -item[1].support)[:LISTED_CLASSES]
    for name, about in (
        ("precision", "How often this prediction was right"),
        ("recall", "How often this label was predicted"),
    ):
        yield _gauge(f"class_{name}", about, "class", ((c, getattr(s, name)) for c, s in classes))
    names = [*dict(classes), OTHER]
    place = np.array([names.index(c) if c in names else -1 for c in own.classes], int)
    cells = np.zeros((len(names), len(names)), np.int64)
    rows, columns = own.confusion.nonzero()
    np.add.at(cells, (place[rows], place[columns]), own.confusion[rows, columns])
    # Empty cells too: Grafana orders a matrix's rows and columns by where they first appear.
    size = len(names) - (not (cells[-1].any() or cells[:, -1].any()))
    counts = ((names[r], names[c], cells[r, c]) for r, c in np.ndindex(size, size))
    about = "Scored predictions on this worker's partitions"
    yield _gauge("confusion_events", about, "label predicted", counts)


def _gauge(name: str, about: str, labels: str, rows: Series) -> Metric:
    return _family(Metric(f"stream_nb_{name}", f"{about}.", "gauge"), "", labels, rows)


def _counter(name: str, about: str, labels: str, rows: Series) -> Metric:
    return _family(Metric(f"stream_nb_{name}", f"{about}.", "counter"), "_total", labels, rows)


def _family(metric: Metric, suffix: str, labels: str, rows: Series) -> Metric:
    """Names that look alike once printed share a series: a repeated one would spoil the scrape."""
    series = {tuple(map(_label, row[:-1])): row[-1] for row in rows if row[-1] is not None}
    name, keys = metric.name + suffix, labels.split()
    for values, value in series.items():
        metric.add_sample(name, dict(zip(keys, values, strict=True)), value)
    return metric


def _label(value: object) -> str:
    text = str(value)[:LABEL_LETTERS]
    return text if text.isprintable() else printable(text)


def _histogram(name: str, about: str, histogram: Histogram) -> Metric:
    counts, total = histogram.totals
    bounds = map(floatToGoString, histogram.bounds)
    buckets = list(zip(bounds, counts.tolist(), strict=True))
    return HistogramMetricFamily(f"stream_nb_{name}", f"{about}.", buckets, total)
