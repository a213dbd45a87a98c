"""The tracker's slow, obvious twin, in dicts. Floats are numbers, and strings are tokens."""

import bisect
import copy
import math
from collections import Counter, defaultdict
from types import SimpleNamespace

import numpy as np
from scipy.special import softmax


def rate(half_life):
    return 1 - 0.5 ** (1 / half_life)


class Weight:
    def __init__(self, value=0.0):
        self.value, self.squares = value, 0.0

    def step(self, gradient, size):
        if abs(gradient) <= 0.01:
            return
        self.squares = 0.998 * self.squares + gradient**2
        self.value += size * gradient / math.sqrt(self.squares + 0.2)


class Effect(Weight):
    excess = 0.0


class Bell:
    count, mean, variance = 1.0, 0.0, 1 / 12
    width = None

    def log_density(self, rank):
        if not self.width:
            return 0.0
        return -0.5 * (math.log(2 * math.pi * self.width) + (rank - self.mean) ** 2 / self.width)

    def learn(self, rank, half_life):
        share, gap = 1 / (self.count + 1), rank - self.mean
        self.mean += share * gap
        self.variance = (1 - share) * (self.variance + share * gap**2)
        self.count = min(self.count + 1, 1 / rate(half_life) - 1)
        if not self.width or abs((self.variance + 0.003) / self.width - 1) > 0.05:
            self.width = self.variance + 0.003


class Histogram:
    """`effects` has, for each bin, each class's mark."""

    def __init__(self):
        self.edges, self.hits, self.effects, self.seen = [], [0.0], [defaultdict(Effect)], 0

    def rank(self, value):
        return (
            np.interp(value, self.edges, np.linspace(-0.5, 0.5, len(self.edges)))
            if self.telling
            else 0.0
        )

    @property
    def telling(self):
        return len(self.edges) > 1

    def observe(self, value):
        at = bisect.bisect_right(self.edges, value)
        self.seen += 1
        self.hits[at] += 1
        if self.seen % 256 == 0:
            self.hits = [hits / 2 for hits in self.hits]
        if value in self.edges or (len(self.edges) == 23 and self.hits[at] <= 40):
            return
        self.edges.insert(at, value)
        self.hits[at : at + 1] = [self.hits[at] / 2] * 2
        self.effects.insert(at, copy.deepcopy(self.effects[at]))
        if len(self.edges) > 23:
            left = min(range(24), key=lambda at: self.hits[at] + self.hits[at + 1])
            del self.effects[left if self.hits[left + 1] > self.hits[left] else left + 1]
            self.hits[left : left + 2] = [self.hits[left] + self.hits[left + 1]]
            del self.edges[left]


class Naive:
    def __init__(self):
        self.labels = []
        self.tokens = defaultdict(lambda: defaultdict(lambda: defaultdict(Effect)))
        self.histograms, self.bells = defaultdict(Histogram), defaultdict(lambda: defaultdict(Bell))
        self.prototypes, self.weights = defaultdict(list), {}
        self.shares = {2: Counter(), 128: Counter()}
        self.alarms, self.restarts = Counter(), 0

    @property
    def classes(self):
        return list(dict.fromkeys(self.labels))

    def weight(self, name, first=0.0):
        return self.weights.setdefault(name, Weight(first))

    def cells(self, x):
        """Each cell's field, its effects by class, whether it counts, and a number's rank."""
        for name, value in x.items():
            if isinstance(value, float):
                histogram = self.histograms[name]
                effects = histogram.effects[bisect.bisect_right(histogram.edges, value)]
                yield name, effects, histogram.telling, histogram.rank(value)
            else:
                varies = sum(bool(effects) for effects in self.tokens[name].values()) > 1
                yield from ((name, self.tokens[name][word], varies, None) for word in value.split())

    def track(self, x):
        """The tracker's probabilities, with each trust and the evidence by class that it weighs."""
        classes, cells, terms = self.classes, list(self.cells(x)), []
        pace, scores = (10 / max(len(cells), 4)) ** 0.25, np.zeros(len(classes))
        for half_life, first in ((2, 0.0), (128, 0.5)):
            shares = np.array([self.shares[half_life][c] for c in classes])
            terms.append((self.weight(half_life, first), np.log(shares + 0.02), 0.03))
        graded = {name for name, histogram in self.histograms.items() if len(histogram.edges) > 2}
        for name, effects, counts, rank in cells:
            excess = np.array([effects.get(c, Effect()).excess for c in classes])
            scores += [counts * effects.get(c, Effect()).value for c in classes]
            if rank is None:  # Its gradient is taken later: a word may come twice.
                scores += self.weight((name, "recent"), 0.03).value * counts * 5.6 * excess
                continue
            terms.append((self.weight((name, "recent"), 0.03), counts * 5.6 * excess, 0.03 * pace))
            for half_life, first in ((4, 0.07), (128, 0.15)) if name in graded else ():
                logs = np.array([self.bells[c][name, half_life].log_density(rank) for c in classes])
                rings = np.maximum(logs - logs.max(initial=0), -6)
                terms.append((self.weight((name, half_life), first), rings, 0.03 * pace))
        scores += sum(trust.value * evidence for trust, evidence, _ in terms)
        ranks = {name: rank for name, _, counts, rank in cells if counts and rank is not None}
        seen = SimpleNamespace(cells=cells, terms=terms, pace=pace, ranks=ranks, graded=graded)
        if ranks:
            scores += self.nearness(seen)
        seen.probabilities = softmax(scores) if classes else scores
        return seen

    def nearness(self, seen):
        trusts = [self.weight((name, "near"), 0.5) for name in seen.ranks]
        relevance = np.array([trust.value for trust in trusts])

        def gaps(prototype):
            return np.array([(rank - prototype[name]) ** 2 for name, rank in seen.ranks.items()])

        choices = {c: self.prototypes[c] or [Counter()] for c in self.classes}
        seen.nearest = {c: min(ps, key=lambda p: relevance @ gaps(p)) for c, ps in choices.items()}
        table = np.array([gaps(prototype) for prototype in seen.nearest.values()])
        table /= -((table @ relevance).mean() + 0.001)
        seen.near = [(self.weight("near", 0.5), table @ relevance, 0.3)]
        seen.near += [(trust, column, 0.09) for trust, column in zip(trusts, table.T, strict=True)]
        return self.weight("near").value * table @ relevance

    def learn(self, x, y):
        seen, classes = self.track(x), self.classes
        truth = np.array([c == y for c in classes])
        errors = (truth - seen.probabilities) * (y in classes)
        if y in classes:
            self.judge(y, truth, seen.probabilities)
        for trust, evidence, size in seen.terms:
            trust.step(errors @ evidence, size)
        self.labels.append(y)
        for half_life, shares in self.shares.items():
            for c in self.classes:
                shares[c] += max(rate(half_life), 1 / len(self.labels)) * ((c == y) - shares[c])
        self.learn_cells(seen, dict(zip(classes, errors, strict=True)), y)
        if seen.ranks:
            for trust, evidence, size in seen.near:
                trust.step(errors @ evidence, size)
                trust.value = max(trust.value, 0.025)
            self.move_prototype(seen, y)
        for name in x.keys() & self.histograms.keys():
            self.histograms[name].observe(x[name])
        if self.alarms[y] > 6.5:
            self.restart(y)
            self.restart(classes[seen.probabilities.argmax()])

    def judge(self, y, truth, tracked):
        shortfall = math.log((0.8 * self.shares[128][y] + 0.02) / (tracked @ truth + 0.02))
        self.alarms[y] = max(self.alarms[y] + shortfall, 0)

    def restart(self, label):
        self.restarts += 1
        self.alarms[label], self.prototypes[label] = 0, []
        self.bells[label].clear()
        bins = [effects for histogram in self.histograms.values() for effects in histogram.effects]
        tokens = [
            effects for field in self.tokens.values() for effects in field.values() if effects
        ]
        for effects in bins + tokens:
            effects[label] = Effect()

    def learn_cells(self, seen, errors, y):
        for name, effects, counts, rank in seen.cells:
            if rank is None:
                gradient = counts * 5.6 * sum(e * effects[c].excess for c, e in errors.items())
                self.weight((name, "recent")).step(gradient, 0.03 * seen.pace)
            for c in self.classes:
                effects[c].step(counts * errors.get(c, 0), 0.07 * seen.pace)
                effects[c].excess += rate(16) * ((c == y) - self.shares[128][c] - effects[c].excess)
            for half_life in (4, 128) if name in seen.graded else ():
                self.bells[y][name, half_life].learn(rank, half_life)

    def move_prototype(self, seen, y):
        moved = Counter() if len(self.prototypes[y]) < 8 else seen.nearest[y]
        if not moved:
            self.prototypes[y].append(moved)
        moved["uses"] = min(moved["uses"] + 1, 10)
        for name, rank in seen.ranks.items():
            moved[name] += (rank - moved[name]) / moved["uses"]
