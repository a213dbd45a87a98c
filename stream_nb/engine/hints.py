"""Pointing out likely mistakes, once each, with the setting that mends them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from stream_nb.events.rules import Rules
from stream_nb.model.arrays import Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind, field_of, group_of
from stream_nb.model.statistics import Statistics

SAMPLE = 1_000
FEWEST = 30
"""Fewer events than this show no pattern."""


class Hints:
    """Judges fields by the first thousand events of one shard."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._samples: dict[str, list[Batch]] | None = defaultdict(list)
        self._classes_checked = 0
        self.given: list[str] = []

    def watch(self, shard: str, batch: Batch, rows: Indexes, model: Statistics) -> list[str]:
        """The hints that these predicted rows newly call for."""
        found = list(self._about_classes(model))
        if self._samples is not None and len(rows):
            sample = self._samples[shard]
            wanted = SAMPLE - sum(map(len, sample))
            sample.append(batch.take(rows[:wanted].astype(np.uint32)))
            if len(rows) >= wanted:
                found += self._about_sample(model)
        return self._news(found)

    def finish(self, model: Statistics) -> list[str]:
        """All hints, judging by the events so far if the sample is not full."""
        self._news(self._about_sample(model))
        return self.given

    def overflowed(self, groups: Iterable[str]) -> list[str]:
        """The hints about vocabularies that have newly reached their limits."""
        limits = self._rules.limits
        return self._news(
            f"{group[1:]!r} has reached limits.categories ({limits.categories:,}); "
            f"further categories give no evidence. If it is an id, set {_ignore(group[1:])}"
            if group[0] == Kind.CATEGORICAL
            else f"the model has reached limits.words ({limits.words:,}); "
            "further words give no evidence"
            for group in groups
        )

    def _news(self, hints: Iterable[str]) -> list[str]:
        news = [hint for hint in dict.fromkeys(hints) if hint not in self.given]
        self.given += news
        return news

    def _about_classes(self, model: Statistics) -> Iterator[str]:
        if len(model.classes) == self._classes_checked:
            return
        self._classes_checked = len(model.classes)
        first: dict[str, str] = {}
        for name in model.classes:
            if (other := first.setdefault(name.casefold(), name)) != name:
                yield (
                    f"the labels {other!r} and {name!r} differ only by case and are learned as "
                    "two classes; mend them at the source or in an events.decoder"
                )
                return

    def _about_sample(self, model: Statistics) -> Iterator[str]:
        samples, self._samples = self._samples, None
        if not samples:
            return
        batch = Batch.stack(max(samples.values(), key=lambda parts: sum(map(len, parts))))
        for name in sorted(self._rules.unmet):
            yield (
                f"the settings name the field {name!r}, which the first {len(batch):,} events "
                "lack; check its spelling"
            )
        if len(batch) >= FEWEST and len(model.classes) == 1:
            yield (
                f"every label so far is {model.classes[0]!r}; if only exceptions are labelled, "
                "set labels.default to the usual class"
            )
        yield from _about_fields(batch)


def _about_fields(batch: Batch) -> Iterator[str]:
    series: dict[str, list[object]] = defaultdict(list)
    for code, value in zip(batch.cells.codes.tolist(), batch.cells.values.tolist(), strict=True):
        key = batch.keys[code]
        if value == value and key[0] in (Kind.GAUSSIAN, Kind.CATEGORICAL):
            series[group_of(key)].append(value if key[0] == Kind.GAUSSIAN else key)
    for group, values in series.items():
        name, distinct = field_of(group), len(set(values))
        if len(values) < FEWEST:
            continue
        if group[0] == Kind.GAUSSIAN:
            if distinct >= 10 and (np.diff(np.array(values)) >= 0).all():
                yield (
                    f"{name!r} only counts upward, like a timestamp or a row number, so old "
                    f"values mislead; set {_ignore(name)}"
                )
        elif distinct > 0.9 * len(values) and len(values) > len(batch) / 2:
            yield (
                f"{name!r} almost never repeats, like an id, so it teaches nothing; "
                f"set {_ignore(name)}"
            )


def _ignore(name: str) -> str:
    return f"events.ignore = [{json.dumps(name, ensure_ascii=False)}]"
