"""What a replay or an evaluation found."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from stream_nb.evaluation.scores import Baselines, Scores
from stream_nb.formats.files.chunk import Remarks
from stream_nb.formats.files.destination import replacing
from stream_nb.model.saved import SavedModels, StrPath
from stream_nb.model.summary import Summary, summarize
from stream_nb.replay.drift_points import Mark
from stream_nb.replay.performance import Performance
from stream_nb.replay.sample import Points
from stream_nb.text_tables import Tabular, TextTable

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(repr=False, eq=False)
class Result(Tabular):
    """Prints as the command's summary, and shows as its report in a notebook.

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
    drift: list[Mark] | None = None

    @property
    def performance(self) -> Performance:
        """The champion's figures."""
        return next(iter(self.performances.values()))

    @property
    def scores(self) -> Scores:
        """Its confusion counts, and all that follows from them."""
        return self.performance.scores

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
    def summary(self) -> Summary:
        """What the champion has learned."""
        return summarize(self.saved.choose().learner().statistics)

    def save(self, path: StrPath) -> None:
        """Write the model, for `load`, `predict` and `model import`."""
        self.saved.save(path)

    def report(self, path: StrPath) -> None:
        """Write the report: one HTML file that needs nothing else."""
        from stream_nb.replay.report import page

        with replacing(path) as file:
            file.write(page(self).encode(errors="replace"))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        values = {
            "method": self.method,
            "sources": self.sources,
            "events": self.events,
            "rejected": self.rejected,
            "labels": self.scores.labels,
            **self.performance.to_dict(),
            "bad_rows": [row._asdict() for row in self.remarks.first_bad],
            "empty_rows": self.remarks.empty,
            "notes": self.remarks.notes,
            "hints": self.hints,
        }
        if len(self.performances) > 1:
            values["models"] = {name: each.to_dict() for name, each in self.performances.items()}
        if self.drift is not None:
            values["drift"] = [mark._asdict() for mark in self.drift]
        return values

    def tables(self) -> Iterator[TextTable]:
        from stream_nb.replay import tables

        return tables.all_tables(self)

    def __rich_console__(self, console: object, options: Any) -> "Iterator[RenderableType]":
        from stream_nb.replay.terminal import summary

        return summary(self, options.max_width)

    def _repr_html_(self) -> str:
        from stream_nb.replay.report import STYLE, body

        return f"<style>{STYLE}</style>{body(self)}"
