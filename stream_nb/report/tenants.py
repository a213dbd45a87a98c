"""Tenants' scores as tables, for the terminal, the report and the app alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_nb.display import percent, several
from stream_nb.evaluation.standings import FEWEST_SCORED, WORST, Standings, saved_scores
from stream_nb.evaluation.tenant_scores import RECENT, TenantScore
from stream_nb.model.saved import SavedModel
from stream_nb.model.saved_tenants import SavedTenants
from stream_nb.report.summary import ModelSummary
from stream_nb.report.text_tables import Tabular, TextTable

RECENT_MEANS = f"Recent is about the last {RECENT} predictions."
MAJORITY_MEANS = "Majority is the accuracy of guessing the tenant's commonest class."


class TenantsSummary(Tabular):
    """What there is to say of a model that has tenants, without choosing one."""

    def __init__(self, per: str, scores: list[TenantScore]) -> None:
        self.per, self.scores, self.standings = per, scores, Standings.of(scores)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON, with every tenant's scores."""
        return {
            "observations": self.standings.learned,
            "tenants": self.standings.to_dict(self.scores),
        }

    def tables(self) -> Iterator[TextTable]:
        learned = several(self.standings.learned, "observation")
        largest = sorted(self.scores, key=lambda each: (-each.learned, each.tenant))
        title = f"Naive Bayes for each “{self.per}”: {learned}"
        shown = largest[:WORST]
        note = f"The {len(shown)} largest of {len(largest):,} tenants." * (shown != largest)
        yield scores(title, shown, note)
        if self.standings.worst and shown != largest:
            yield worst(self.standings)


class TenantSummary(Tabular):
    """One tenant's scores, and what its model has learned."""

    def __init__(self, score: TenantScore, model: ModelSummary) -> None:
        self.score, self.model = score, model

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return self.model.to_dict() | {"tenant": self.score._asdict()}

    def tables(self) -> Iterator[TextTable]:
        yield scores("Tenant", [self.score])
        yield from self.model.tables()


def summary_of(
    saved: SavedModel, tenant: str | None = None
) -> ModelSummary | TenantsSummary | TenantSummary:
    """What a saved model has learned, or one of its tenants."""
    if tenant is None and not saved.settings.per:
        return ModelSummary.of(saved.learner())
    every = saved_scores(saved.tenants) if saved.tenants else []
    if tenant is None:
        return TenantsSummary(saved.settings.per, every)
    model = ModelSummary.of(SavedTenants(saved).choose(tenant).learner())
    return TenantSummary(next(each for each in every if each.tenant == tenant), model)


def worst(standings: Standings) -> TextTable:
    """The tenants that do worst, with a word on those that can't be judged yet."""
    count, ranked, shown = standings.count, standings.ranked, len(standings.worst)
    title = f"The {shown} worst of " * (0 < shown < count) + several(count, "tenant")
    few = f"Not ranked, with under {FEWEST_SCORED} scored predictions: {count - ranked:,}."
    return scores(title, standings.worst, few * (ranked < count))


def scores(title: str, tenants: Sequence[TenantScore], note: str = "") -> TextTable:
    """A row for each of these tenants."""
    recent = any(each.recent_accuracy is not None for each in tenants)
    header = "tenant", "learned", "scored", "accuracy", *["recent"] * recent, "majority", "log loss"
    rows = [
        (
            each.tenant,
            f"{each.learned:,}",
            f"{each.scored:,}",
            *map(percent, (each.accuracy, *[each.recent_accuracy] * recent, each.majority)),
            "-" if each.log_loss is None else f"{each.log_loss:.3f}",
        )
        for each in tenants
    ]
    if not any(each.scored for each in tenants):
        return TextTable(title, header[:2], [row[:2] for row in rows], note)
    notes = note, RECENT_MEANS * recent, MAJORITY_MEANS
    return TextTable(title, header, rows, " ".join(filter(None, notes)))
