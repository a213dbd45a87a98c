"""Pointing out likely mistakes, once each, with the setting that mends them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import islice

import numpy as np

from stream_nb.engine.number_hints import about_numbers
from stream_nb.engine.outcome import UNCLASSED, UNPLACED, WILD
from stream_nb.engine.view import View
from stream_nb.formats import envelopes
from stream_nb.model.arrays import Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind, field_of, group_of, token_prefix
from stream_nb.model.statistics import Statistics
from stream_nb.table.coded import factorize
from stream_nb.values import NOT_AVAILABLE, class_name, fold, number_name, parse_number

SAMPLE = 1_000
CONFLICTS = 10
FEWEST = 30
"""Fewer events than this show no pattern."""
MOST_CODES, MOST_FRACTIONS = 30, 6
"""More numbers than this among the classes, or more fractions, suggest a measurement."""
MOST_PAIRS = 5
MISSING_MARKS = NOT_AVAILABLE | {"#n/a", "<na>", "nan", "\\n"}
MOST_NAMED = 3
_UNLEARNED = {
    WILD: "{name} had a wild reading, which was kept out of the statistics; "
    'to learn every reading, set model.outliers = "keep"',
    UNPLACED: "the model is full, so {name} is not learned; raise limits.features or "
    "limits.model_bytes, or free room with events.ignore",
    UNCLASSED: "the model is full, so the class {name} is not learned; raise limits.classes or "
    "limits.model_bytes",
}


class Hints:
    """Judges fields by the first thousand events of one shard."""

    def __init__(self, views: Mapping[str, View], champion: str) -> None:
        self._rules = views[champion].reader.rules
        self._views, self._champion = views, champion
        self._samples: dict[str, list[Batch]] | None = defaultdict(list)
        self._sizes: Counter[str] = Counter()
        self._classes_checked = 0
        self._unlearned: dict[str, Counter[str]] = defaultdict(Counter)
        self.given: list[str] = []

    def watch(self, shard: str, batch: Batch, rows: Indexes, model: Statistics) -> list[str]:
        """The hints that these predicted rows newly call for."""
        found = list(self._about_classes(model))
        if self._samples is not None and len(rows):
            rows = rows[: SAMPLE - self._sizes[shard]]
            self._samples[shard].append(batch.take(rows.astype(np.uint32)))
            self._sizes[shard] += len(rows)
            if self._sizes[shard] == SAMPLE:
                found += self._about_sample(model)
        return self._news(found)

    def finish(self, model: Statistics) -> list[str]:
        """All hints, judging by the events so far if the sample is not full."""
        self._news(self._about_classes(model))
        self._news(self._about_sample(model))
        self._news(self._about_thresholds(model))
        totals = (
            f"{n.total():,} {cause.replace('_', ' ')}" for cause, n in self._unlearned.items()
        )
        return self.given + [f"not learned: {total}" for total in totals]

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

    def unlearned(self, counts: Counter[tuple[str, str]]) -> list[str]:
        """The hints about the first few fields and classes that were left out of lessons."""
        news = []
        for (cause, name), count in counts.items():
            named = self._unlearned[cause]
            if name not in named and len(named) < MOST_NAMED:
                named[name] = 0
                news.append(_UNLEARNED[cause].format(name=repr(name)))
            named[name if name in named else ""] += count
        return self._news(news)

    def conflicting(self, field: str, times: int) -> list[str]:
        """The hint for labelled records that keep differing from the events that wait for them."""
        hint = (
            f"labelled records differ in {field!r} from the events that wait under their ids, so "
            "they count as new events; if that field is their time, name it in events.time, and "
            "if records with one id are versions of one thing, set labels.updates = true"
        )
        return self._news([hint] if times >= CONFLICTS else [])

    def in_seconds(self) -> list[str]:
        """The hint for records that are stamped in seconds."""
        hint = "records' timestamps are in seconds, and are read so; Kafka expects milliseconds"
        return self._news([hint])

    def _news(self, hints: Iterable[str]) -> list[str]:
        news = [hint for hint in dict.fromkeys(hints) if hint not in self.given]
        self.given += news
        return news

    def _about_classes(self, model: Statistics) -> Iterator[str]:
        if len(model.classes) == self._classes_checked:
            return
        self._classes_checked = len(model.classes)
        yield from _about_labels(model.classes)
        yield from self._about_thresholds(model, only_misspelt=True)

    def _about_thresholds(self, model: Statistics, *, only_misspelt: bool = False) -> Iterator[str]:
        """Until the stream ends, a name that is like no class may be that of a rare one."""
        classes = {_loosely(name): name for name in model.classes}
        named = (
            (name, f"model.{key}" if owner == self._champion else f"{key} of the model {owner!r}")
            for owner, view in self._views.items()
            for key in ("thresholds", "flag_rate")
            for name in getattr(view.learner.settings, key)
        )
        for name, setting in named:
            if not classes or class_name(name) in model.classes:
                continue
            like = get_close_matches(_loosely(name), classes, 1, 0.8)
            if like or not only_misspelt:
                advice = f"did you mean {classes[like[0]]!r}?" if like else "check its spelling"
                yield f"{setting} names the class {name!r}, which no label has had; {advice}"

    def _about_sample(self, model: Statistics) -> Iterator[str]:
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
        if len(batch) >= FEWEST and len(model.classes) == 1:
            yield (
                f"every label so far is {model.classes[0]!r}; if only exceptions are labelled, "
                "set labels.default to the usual class"
            )
        yield from _about_fields(batch)
        yield from about_numbers(batch, self._rules)

    def _unmet(self) -> set[str]:
        """The champion alone answers for `[events]`, since a challenger may skip a whole object."""
        events = self._rules.events
        named = set().union(*(view.reader.rules.unmet for view in self._views.values()))
        return self._rules.unmet | named - {*events.include, *events.ignore, *events.ranges}


def _about_labels(classes: list[str]) -> Iterator[str]:
    first: dict[str, str] = {}
    plainest = sorted(classes, key=lambda name: (len(name.encode()), name.isupper()))
    twins = {n: other for n in plainest if (other := first.setdefault(_loosely(n), n)) != n}
    if twins:
        name, other = next(iter(twins.items()))
        pairs = (
            f"{_quoted(old)} = {_quoted(new)}" for old, new in islice(twins.items(), MOST_PAIRS)
        )
        yield (
            f"the labels {other!r} and {name!r} differ only in spelling, and are learned as two "
            f"classes; if they are one, set events.relabel = {{ {', '.join(pairs)} }}"
        )
    if mark := next((name for name in classes if fold(name) in MISSING_MARKS), None):
        yield (
            f"the label {mark!r} is learned as a class; if it means that there is no label, "
            f"set events.missing = [{_quoted(mark)}]"
        )
    numbers = [number for number in map(parse_number, classes) if number is not None]
    if len(numbers) > MOST_CODES or sum(not n.is_integer() for n in numbers) > MOST_FRACTIONS:
        yield (
            "the labels are many different numbers, like a measurement, and each is learned as a "
            "class of its own; use a label that names a class, or group the numbers into ranges"
        )


def _loosely(label: str) -> str:
    """A label without what tools and typists vary: case, punctuation, and a number's form."""
    folded = fold(label).strip("'\"").rstrip(".!")
    number = parse_number({"true": "1", "false": "0"}.get(folded, folded.replace(",", ".")))
    return re.sub(r"[\s_]+", " ", folded) if number is None else number_name(number)


def _about_fields(batch: Batch) -> Iterator[str]:
    groups, group_of_key = factorize(list(map(group_of, batch.keys)))
    present = ~np.isnan(batch.cells.values)
    codes, values = batch.cells.codes[present], batch.cells.values[present]
    tokens = factorize(batch.keys).codes[codes]
    order = np.argsort(group_of_key[codes], kind="stable")
    ends = np.bincount(group_of_key[codes], minlength=len(groups)).cumsum()
    seen = {batch.keys[code] for code in np.unique(codes).tolist()}
    for name in sorted(field_of(key) for key in seen if key[0] == Kind.GAUSSIAN):
        if any(token_prefix(Kind.CATEGORICAL, name) + word in seen for word in ("true", "false")):
            yield (
                f"{name!r} has both numbers and true or false, which are learned apart; "
                "write it one way"
            )
    for group, cells in zip(groups, np.split(order, ends), strict=False):
        if len(cells) < FEWEST:
            continue
        if group[0] == Kind.GAUSSIAN:
            steps = np.diff(values[cells])
            if steps.min() >= 0 and np.count_nonzero(steps) >= 9:
                yield (
                    f"{field_of(group)!r} only counts upward, like a timestamp or a row number, "
                    f"so old values mislead; set {_ignore(field_of(group))}"
                )
        elif group[0] == Kind.CATEGORICAL and (
            len(np.unique(tokens[cells])) > 0.9 * len(cells) > 0.45 * len(batch)
        ):
            yield (
                f"{field_of(group)!r} almost never repeats in the first {len(batch):,} events; "
                f"if it is an id, set {_ignore(field_of(group))}"
            )


def _ignore(name: str) -> str:
    return f"events.ignore = [{_quoted(name)}]"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
