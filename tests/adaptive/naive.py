"""The adaptive model's slow, obvious twin, in dicts. Floats are numbers, and strings are tokens."""

import bisect
import copy
import math
from collections import Counter, defaultdict
from itertools import pairwise
from types import SimpleNamespace

import numba
import numpy as np
from scipy.special import softmax

from stream_nb import OnlineNaiveBayes
from stream_nb.model.evidence import add_cell, set_priors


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


class Mark(Weight):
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


class Ruler:
    """`marks` has, for each bin, each class's mark."""

    def __init__(self):
        self.edges, self.hits, self.marks, self.seen = [], [0.0], [defaultdict(Mark)], 0

    def rank(self, value):
        return (
            np.interp(value, self.edges, np.linspace(-0.5, 0.5, len(self.edges)))
            if self.telling
            else 0.0
        )

    @property
    def telling(self):
        return len(self.edges) > 1

    def is_far_out(self, value):
        if len(self.edges) < 6:
            return False
        low, high = self.edges[1], self.edges[-2]
        return not low - 20 * (high - low) <= value <= high + 20 * (high - low)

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
        self.marks.insert(at, copy.deepcopy(self.marks[at]))
        if len(self.edges) > 23:
            left = min(range(24), key=lambda at: self.hits[at] + self.hits[at + 1])
            del self.marks[left if self.hits[left + 1] > self.hits[left] else left + 1]
            self.hits[left : left + 2] = [self.hits[left] + self.hits[left + 1]]
            del self.edges[left]


@numba.njit
def plain_scores(state, slots, values):
    scores = np.empty(state.head[0].classes)
    set_priors(state, scores)
    for cell in range(len(slots)):
        add_cell(state, slots[cell], values[cell], scores)
    return scores


class Naive:
    """Only the plain model's scores, which have a twin of their own, come from the product."""

    def __init__(self):
        self.plain, self.labels, self.tame = OnlineNaiveBayes(text=["note"]), [], defaultdict(list)
        self.tokens = defaultdict(lambda: defaultdict(lambda: defaultdict(Mark)))
        self.rulers, self.bells = defaultdict(Ruler), defaultdict(lambda: defaultdict(Bell))
        self.prototypes, self.weights = defaultdict(list), {}
        self.shares = {2: Counter(), 128: Counter()}
        self.alarms, self.wildness = Counter(), Counter()
        self.lead = self.restarts = self.screened = 0

    @property
    def classes(self):
        return list(dict.fromkeys(self.labels))

    @property
    def tracks(self):
        returns = sum(a != b for a, b in pairwise(self.labels)) - len(self.classes) + 1
        return self.lead >= 2 and returns >= 10

    def weight(self, name, first=0.0):
        return self.weights.setdefault(name, Weight(first))

    def cells(self, x):
        """Each cell's field, its marks by class, whether it counts, and a number's rank."""
        for name, value in x.items():
            if isinstance(value, float):
                ruler = self.rulers[name]
                marks = ruler.marks[bisect.bisect_right(ruler.edges, value)]
                yield name, marks, ruler.telling, ruler.rank(value)
            else:
                varies = sum(bool(marks) for marks in self.tokens[name].values()) > 1
                yield from ((name, self.tokens[name][word], varies, None) for word in value.split())

    def tempered(self, x):
        statistics, (keys, values) = self.plain._learner.statistics, self.plain._reader.read_one(x)
        scores = plain_scores(statistics.state, statistics.find(keys), values)
        margin = np.ptp(np.sort(scores)[-2:])
        shrink = math.asinh(margin) / margin if margin else 1
        return softmax(scores * shrink * math.exp(self.weight("sharpness").value))

    def track(self, x):
        """The tracker's probabilities, with each trust and the evidence by class that it weighs."""
        classes, cells, terms = self.classes, list(self.cells(x)), []
        pace, scores = (10 / max(len(cells), 4)) ** 0.25, np.zeros(len(classes))
        for half_life, first in ((2, 0.0), (128, 0.5)):
            shares = np.array([self.shares[half_life][c] for c in classes])
            terms.append((self.weight(half_life, first), np.log(shares + 0.02), 0.03))
        graded = {name for name, ruler in self.rulers.items() if len(ruler.edges) > 2}
        for name, marks, counts, rank in cells:
            excess = np.array([marks.get(c, Mark()).excess for c in classes])
            scores += [counts * marks.get(c, Mark()).value for c in classes]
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

    def predict(self, x):
        if not self.labels:
            return {}
        answer = self.track(x).probabilities if self.tracks else self.tempered(x)
        return dict(zip(self.classes, answer, strict=True))

    def learn(self, x, y):
        seen, classes = self.track(x), self.classes
        truth = np.array([c == y for c in classes])
        errors = (truth - seen.probabilities) * (y in classes)
        if y in classes:
            self.judge(y, truth, seen.probabilities, self.tempered(x))
        for trust, evidence, size in seen.terms:
            trust.step(errors @ evidence, size)
        self.labels.append(y)
        for half_life, shares in self.shares.items():
            for c in self.classes:
                shares[c] += max(rate(half_life), 1 / len(self.labels)) * ((c == y) - shares[c])
        self.plain.learn_one(self.screen(x, y), y)
        self.learn_cells(seen, dict(zip(classes, errors, strict=True)), y)
        if seen.ranks:
            for trust, evidence, size in seen.near:
                trust.step(errors @ evidence, size)
                trust.value = max(trust.value, 0.025)
            self.move_prototype(seen, y)
        for name in x.keys() & self.rulers.keys():
            self.rulers[name].observe(x[name])
        if self.alarms[y] > 6.5:
            self.restart(y)
            self.restart(classes[seen.probabilities.argmax()])

    def judge(self, y, truth, tracked, plain):
        merits = [(p @ truth == p.max()) + math.log(p @ truth + 0.02) / 2 for p in (tracked, plain)]
        if self.lead < 6 or len(self.labels) * (5**0.5 - 1) / 2 % 1 < 0.25:
            self.lead = np.clip(self.lead + merits[0] - merits[1], -10, 10)
            self.weight("sharpness").step((truth - plain) @ np.log(np.maximum(plain, 1e-4)), 0.05)
        shortfall = math.log((0.8 * self.shares[128][y] + 0.02) / (tracked @ truth + 0.02))
        self.alarms[y] = max(self.alarms[y] + shortfall, 0)

    def restart(self, label):
        self.restarts += 1
        self.alarms[label], self.prototypes[label] = 0, []
        self.bells[label].clear()
        bins = [marks for ruler in self.rulers.values() for marks in ruler.marks]
        tokens = [marks for field in self.tokens.values() for marks in field.values() if marks]
        for marks in bins + tokens:
            marks[label] = Mark()

    def screen(self, x, y):
        """The event without its wild readings."""
        numbers = [name for name in x if name in self.rulers]
        wild = [name for name in numbers if self.is_wild(name, x[name], self.tame[y, name])]
        dropped = wild if self.wildness[y] < 0.05 else []
        self.wildness[y] += rate(64) * (bool(wild) - self.wildness[y])
        self.screened += len(dropped)
        for name in set(numbers) - set(dropped):
            self.tame[y, name].append(x[name])
        return {name: value for name, value in x.items() if name not in dropped}

    def is_wild(self, name, value, past):
        far = self.rulers[name].is_far_out
        odd = far(value) and past and not far(np.mean(past))
        return odd and abs(value - np.mean(past)) > 50 * np.std(past)

    def learn_cells(self, seen, errors, y):
        for name, marks, counts, rank in seen.cells:
            if rank is None:
                gradient = counts * 5.6 * sum(e * marks[c].excess for c, e in errors.items())
                self.weight((name, "recent")).step(gradient, 0.03 * seen.pace)
            for c in self.classes:
                marks[c].step(counts * errors.get(c, 0), 0.07 * seen.pace)
                marks[c].excess += rate(16) * ((c == y) - self.shares[128][c] - marks[c].excess)
            for half_life in (4, 128) if name in seen.graded else ():
                self.bells[y][name, half_life].learn(rank, half_life)

    def move_prototype(self, seen, y):
        moved = Counter() if len(self.prototypes[y]) < 8 else seen.nearest[y]
        if not moved:
            self.prototypes[y].append(moved)
        moved["uses"] = min(moved["uses"] + 1, 10)
        for name, rank in seen.ranks.items():
            moved[name] += (rank - moved[name]) / moved["uses"]
