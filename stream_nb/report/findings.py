"""What a run found, as the plain values that tables and charts are made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from stream_nb.evaluation.performance import Performance
from stream_nb.evaluation.scores import Baselines, Scores
from stream_nb.evaluation.standings import Standings
from stream_nb.evaluation.tenant_scores import TenantScore
from stream_nb.formats.files.chunk import Remarks
from stream_nb.model.arrays import Floats
from stream_nb.model.saved import SavedModels
from stream_nb.report.summary import ModelSummary
from stream_nb.report.tenants import TenantsSummary


class Points(NamedTuple):
    """Events by their numeric features, with NaN for a gap, and the class predicted for each."""

    features: list[str]
    values: Floats
    predicted: list[str]


class DriftPoint(NamedTuple):
    """Drift that was noticed at the `scored`-th prediction: in a feature, or else in the errors."""

    scored: int
    feature: str | None
    description: str


@dataclass(repr=False, eq=False)
class Findings:
    """The figures of a replay or an evaluation, and the models that it trained.

    `events` were predicted, or in an evaluation split. `performances` has each model's figures,
    the champion's first. `drift` is None where it was not looked for.
    """

    method: Literal["replay", "folds", "holdout"]
    description: str
    sources: list[str]
    events: int
    remarks: Remarks
    hints: list[str]
    performances: dict[str, Performance]
    saved: SavedModels
    points: Points
    drift: list[DriftPoint] | None = None
    tenants: list[TenantScore] | None = None
    """Each tenant's scores, if the champion has tenants."""

    def __post_init__(self) -> None:
        plain = self.saved.models and self.saved.choose().settings.kind == "plain"
        if plain and (how := self.performance.overconfidence):
            advice = 'for probabilities that can be trusted, set model.kind = "adaptive"'
            self.hints = [*self.hints, f"the plain model is overconfident: {how}; {advice}"]

    @property
    def performance(self) -> Performance:
        """The champion's figures."""
        return next(iter(self.performances.values()))

    @property
    def scores(self) -> Scores:
        """Its confusion counts, and all that follows from them."""
        return self.performance.scores

    @property
    def scores_by_model(self) -> dict[str, Scores]:
        """Every model's, the champion's first."""
        return {name: each.scores for name, each in self.performances.items()}

    @property
    def accuracy(self) -> float | None:
        """The share of its scored predictions that were right."""
        return self.scores.accuracy

    @property
    def baselines(self) -> Baselines:
        """The accuracy of guessing the majority class, and of repeating the last label."""
        return self.scores.baselines

    @property
    def rejected(self) -> int:
        """How many rows were bad. `remarks.first_bad` has the first of them."""
        return self.remarks.bad

    @cached_property
    def standings(self) -> Standings | None:
        """The champion's worst tenants."""
        return None if self.tenants is None else Standings.of(self.tenants)

    @cached_property
    def summary(self) -> ModelSummary | TenantsSummary:
        """What the champion has learned."""
        saved = self.saved.choose()
        if self.tenants is None:
            return ModelSummary.of(saved.learner())
        return TenantsSummary(saved.settings.per, self.tenants)
