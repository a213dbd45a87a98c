"""Watching a stream for likely mistakes, and pointing out each of them once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches

import numpy as np

from stream_nb.engine.hints.fields import FEWEST, about_fields, ignoring
from stream_nb.engine.hints.labels import about_labels, loosely
from stream_nb.engine.models.view import View
from stream_nb.engine.records.outcome import UNCLASSED, UNPLACED, WILD
from stream_nb.formats import envelopes
from stream_nb.model.arrays import Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind, field_of
from stream_nb.values import class_name

SAMPLE = 1_000
CONFLICTS = 10
MOST_NAMED = 3
MOST_COMPARED = 1_000
"""Tenants may have far more classes than one model."""
_UNLEARNED = {
    WILD: "{name} had a wild reading, which was kept out of the statistics; "
    'to learn every reading, set model.outliers = "keep"',
    UNPLACED: "the model is full, so {name} is not learned; raise limits.features or "
    "limits.model_bytes, or free room with events.ignore",
    UNCLASSED: "the model is full, so the class {name} is not learned; raise limits.classes or "
    "limits.model_bytes",
}


class Hints:
    """The hints of one engine. Fields are judged by the first thousand events of one shard."""

    def __init__(self, views: Mapping[str, View], champion: str) -> None:
        self._rules = views[champion].reader.rules
        self._views, self._champion = views, champion
        self._samples: dict[str, list[Batch]] | None = defaultdict(list)
        self._sizes: Counter[str] = Counter()
        self._classes_checked = 0
        self._unlearned: dict[str, Counter[str]] = defaultdict(Counter)
        self.given: list[str] = []
        self._noted: list[str] = []

    def watch(self, shard: str, batch: Batch, rows: Indexes, classes: list[str]) -> list[str]:
        """The hints that these predicted rows newly call for."""
        found = list(self._about_classes(classes))
        if self._samples is not None and len(rows):
            rows = rows[: SAMPLE - self._sizes[shard]]
            self._samples[shard].append(batch.take(rows.astype(np.uint32)))
            self._sizes[shard] += len(rows)
            if self._sizes[shard] == SAMPLE:
                found += self._about_sample(classes)
        return self._first_time(found)

    def finish(self, classes: list[str]) -> list[str]:
        """All hints, judging by the events so far if the sample is not full."""
        self._first_time(self._about_classes(classes))
        self._first_time(self._about_sample(classes))
        self._first_time(self._about_thresholds(classes))
        totals = (
            f"{n.total():,} {cause.replace('_', ' ')}" for cause, n in self._unlearned.items()
        )
        return self.given + [f"not learned: {total}" for total in totals]

    def overflowed(self, groups: Iterable[str]) -> list[str]:
        """The hints about vocabularies that have newly reached their limits."""
        limits = self._rules.limits
        return self._first_time(
            f"{group[1:]!r} has reached limits.categories ({limits.categories:,}); "
            f"further categories give no evidence. If it is an id, set {ignoring(group[1:])}"
            if group[0] == Kind.CATEGORICAL
            else f"the model has reached limits.words ({limits.words:,}); "
            "further words give no evidence"
            for group in groups
        )

    def unlearned(self, counts: Counter[tuple[str, str]]) -> list[str]:
        """The hints about the first few fields and classes that were not learned."""
        new = []
        for (cause, name), count in counts.items():
            named = self._unlearned[cause]
            if name not in named and len(named) < MOST_NAMED:
                named[name] = 0
                new.append(_UNLEARNED[cause].format(name=repr(name)))
            named[name if name in named else ""] += count
        return self._first_time(new)

    def conflicting(self, field: str, times: int) -> list[str]:
        """The hint for labelled records that keep differing from the events that wait for them."""
        hint = (
            f"labelled records differ in {field!r} from the events that wait under their ids, so "
            "they count as new events; if that field is their time, name it in events.time, and "
            "if records with one id are versions of one thing, set labels.updates = true"
        )
        return self._first_time([hint] if times >= CONFLICTS else [])

    def in_seconds(self) -> list[str]:
        """The hint for records that are stamped in seconds."""
        hint = "records' timestamps are in seconds, and are read so; Kafka expects milliseconds"
        return self._first_time([hint])

    def note(self, hint: str) -> None:
        """Take a hint that was found elsewhere."""
        self._noted += self._first_time([hint])

    def noted(self) -> list[str]:
        """Those that are new since the last call."""
        noted, self._noted = self._noted, []
        return noted

    def _first_time(self, hints: Iterable[str]) -> list[str]:
        new = [hint for hint in dict.fromkeys(hints) if hint not in self.given]
        self.given += new
        return new

    def _about_classes(self, classes: list[str]) -> Iterator[str]:
        if len(classes) == self._classes_checked:
            return
        self._classes_checked = len(classes)
        yield from about_labels(classes[:MOST_COMPARED], together=not self._rules.model.per)
        yield from self._about_thresholds(classes, only_misspelt=True)

    def _about_thresholds(
        self, classes: list[str], *, only_misspelt: bool = False
    ) -> Iterator[str]:
        """Until the stream ends, a name that is like no class may be that of a rare one."""
        named = (
            (name, f"model.{key}" if owner == self._champion else f"{key} of the model {owner!r}")
            for owner, view in self._views.items()
            for key in ("thresholds", "flag_rate")
            for name in getattr(view.learner.settings, key)
        )
        for name, setting in named:
            if not classes or class_name(name) in classes:
                continue
            loose = {loosely(each): each for each in classes[:MOST_COMPARED]}
            like = get_close_matches(loosely(name), loose, 1, 0.8)
            if like or not only_misspelt:
                advice = f"did you mean {loose[like[0]]!r}?" if like else "check its spelling"
                yield f"{setting} names the class {name!r}, which no label has had; {advice}"

    def _about_sample(self, classes: list[str]) -> Iterator[str]:
        samples, self._samples = self._samples, None
        if not samples:
            return
        batch = Batch.stack(samples[max(samples, key=self._sizes.__getitem__)])
        if envelope := envelopes.advice(set(map(field_of, batch.keys))):
            yield envelope
        for name in sorted(self._unmet()):
            yield (
                f"the settings name the field {name!r}, which the first {len(batch):,} events "
                "lack; check its spelling"
            )
        if len(batch) >= FEWEST and len(classes) == 1:
            yield (
                f"every label so far is {classes[0]!r}; if only exceptions are labelled, "
                "set labels.default to the usual class"
            )
        yield from about_fields(batch, self._rules)

    def _unmet(self) -> set[str]:
        """The champion alone answers for `[events]`, since a challenger may skip a whole object."""
        events = self._rules.events
        named = set().union(*(view.reader.rules.unmet for view in self._views.values()))
        return self._rules.unmet | named - {*events.include, *events.ignore, *events.ranges}
