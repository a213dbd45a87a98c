"""The model's slow, obvious twin: it keeps every event, and recounts for each prediction.

Floats are numbers, strings are categories, and lists are bags of words.
"""

import math
from collections import Counter

import numpy as np


class Naive:
    def __init__(self, alpha=1.0, text_alpha=0.1, half_life=None):
        self.alpha, self.text_alpha, self.half_life = alpha, text_alpha, half_life
        self.history = []

    def learn(self, x, y, weight=1.0):
        self.history.append((x, y, weight))

    def lessons(self):
        for age, (x, y, weight) in enumerate(reversed(self.history)):
            yield x, y, weight * (0.5 ** (age / self.half_life) if self.half_life else 1)

    def predict(self, x):
        priors = Counter()
        for _, y, weight in self.lessons():
            priors[y] += weight
        scores = {y: math.log(weight) for y, weight in priors.items()}
        for name, value in x.items():
            for y in scores:
                if isinstance(value, float):
                    scores[y] += self.log_density(name, value, y)
                elif isinstance(value, str):
                    scores[y] += self.log_share(name, value, y, self.alpha)
                elif value:
                    scores[y] += sum(self.log_share(name, w, y, self.text_alpha) for w in value)
        best = max(scores.values(), default=0)
        total = sum(math.exp(score - best) for score in scores.values())
        return {y: math.exp(score - best) / total for y, score in scores.items()}

    def log_density(self, name, value, label):
        seen = [(x[name], y, w) for x, y, w in self.lessons() if x.get(name) is not None]
        if len({y for _, y, _ in seen}) < 2 or len({v for v, _, _ in seen}) < 2:
            return 0
        own = [sample for sample in seen if sample[1] == label]
        count, mean, variance = moments(own or seen)
        if len({v for v, _, _ in own}) == 1:
            if self.half_life:  # The class's n is as it was at this feature's latest lesson.
                ages = (
                    age for age, (x, _, _) in enumerate(self.lessons()) if x.get(name) is not None
                )
                count *= 2 ** (next(ages) / self.half_life)
            variance = moments(seen)[2] / max(count, 1) ** 2
        return -0.5 * math.log(variance) - (value - mean) ** 2 / (2 * variance)

    def log_share(self, name, token, label, alpha):
        everywhere, own = Counter(), Counter()
        for x, y, weight in self.lessons():
            value = x.get(name) or []
            for seen in [value] if isinstance(value, str) else value:
                everywhere[seen] += weight
                own[seen] += weight * (y == label)
        if token not in everywhere:
            return 0
        counts = own if own.total() else everywhere
        return math.log((counts[token] + alpha) / (counts.total() + alpha * len(everywhere)))


def moments(samples):
    values, _, weights = zip(*samples, strict=True)
    mean = np.average(values, weights=weights)
    return sum(weights), mean, np.average((np.array(values) - mean) ** 2, weights=weights)
