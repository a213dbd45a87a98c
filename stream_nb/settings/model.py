"""What a model is told, and how large it may grow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Literal, get_args

from stream_nb.errors import UserError

FeatureKind = Literal["auto", "gaussian", "categorical", "counts"]


@dataclass(frozen=True)
class ModelSettings:
    """The `[model]` table. `default_kind` is the kind of the fields that no list declares."""

    kind: Literal["plain", "adaptive"] = "plain"
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    counts: Sequence[str] = ()
    bins: Mapping[str, Sequence[float]] = field(default_factory=dict)
    default_kind: FeatureKind = "auto"
    alpha: float = 1.0
    text_alpha: float = 0.1
    half_life: float | None = None
    min_confidence: float = 0.0
    thresholds: Mapping[str, float] = field(default_factory=dict)
    explain: int = 0
    outliers: Literal["drop", "keep"] = "drop"
    include: Sequence[str] = ()
    ignore: Sequence[str] = ()
    flag_rate: Mapping[str, float] = field(default_factory=dict)
    per: str = ""
    """The field that names each event's tenant, if each tenant has a model of its own."""

    def __post_init__(self) -> None:
        if self.kind not in ("plain", "adaptive"):
            raise UserError(f"the model's kind is plain or adaptive, not {self.kind!r}")
        if self.outliers not in ("drop", "keep"):
            raise UserError(f"outliers is drop or keep, not {self.outliers!r}")
        if self.default_kind not in get_args(FeatureKind):
            kinds = ", ".join(get_args(FeatureKind))
            raise UserError(f"default_kind is one of {kinds}, not {self.default_kind!r}")
        declared = [*self.categorical, *self.text, *self.counts, *self.bins]
        if len(set(declared)) < len(declared):
            twice = next(name for name in declared if declared.count(name) > 1)
            raise UserError(f"the field {twice!r} is declared twice; give it one kind")
        for name, edges in self.bins.items():
            if not all(a < b for a, b in pairwise([-math.inf, *edges, math.inf])) or not edges:
                raise UserError(f"the bins of {name!r} must be finite edges in rising order")
        for name in ("alpha", "text_alpha", "explain"):
            if not 0 <= getattr(self, name) <= 1e100:
                raise UserError(f"{name} must be zero or more, not {getattr(self, name)}")
        if self.half_life is not None and not 0 < self.half_life < math.inf:
            raise UserError(f"half_life must be a positive number of events, not {self.half_life}")
        if not 0 <= self.min_confidence <= 1:
            raise UserError(f"min_confidence must be from 0 to 1, not {self.min_confidence}")
        for name, threshold in self.thresholds.items():
            if not 0 < threshold <= 1:
                raise UserError(f"the threshold of {name!r} must be above 0 and at most 1")
        for name, rate in self.flag_rate.items():
            if not 1e-6 <= rate < 1:
                raise UserError(f"the flag_rate of {name!r} must be from 0.000001 to below 1")
            if name in self.thresholds:
                raise UserError(f"{name!r} has both a threshold and a flag_rate; give it one")

    @property
    def decision_thresholds(self) -> dict[str, float]:
        """A class with a flag rate reaches no threshold, since only its budget may choose it."""
        return {**self.thresholds, **dict.fromkeys(self.flag_rate, math.inf)}


@dataclass(frozen=True)
class Limits:
    """The `[limits]` table. Limits apply when learning; a merge or a restore never checks them."""

    record_bytes: int = 2**20
    depth: int = 32
    id_bytes: int = 256
    probabilities: int = 1_000_000
    tenants: int = 100_000
    classes: int = 1_000
    features: int = 10_000
    model_bytes: int = 2**30
    categories: int = 100_000
    words: int = 1_000_000
    waiting_bytes: int | None = None

    def __post_init__(self) -> None:
        for limit in fields(self):
            if (value := getattr(self, limit.name)) is not None and value < 1:
                raise UserError(f"limits.{limit.name} must be at least 1")
