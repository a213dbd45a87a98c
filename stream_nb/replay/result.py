"""What a replay or an evaluation found."""

from typing import Any

from stream_nb.formats.files.destination import replacing
from stream_nb.model.saved import StrPath
from stream_nb.report.findings import Findings
from stream_nb.report.text_tables import Printable


class Result(Findings, Printable):
    """Prints as the command's summary, and shows as its report in a notebook.

    >>> from stream_nb.replay import replay
    >>> result = replay([{"x": n % 2, "label": n % 2} for n in range(100)])
    >>> result.events, result.scores.scored, result.rejected
    (100, 99, 0)
    """

    def save(self, path: StrPath) -> None:
        """Write the model, for `load`, `predict` and `model import`."""
        self.saved.save(path)

    def report(self, path: StrPath) -> None:
        """Write the report: one HTML file that needs nothing else."""
        from stream_nb.report.document import page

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
        if self.standings:
            values["tenants"] = self.standings.to_dict(self.tenants)
        if self.drift is not None:
            values["drift"] = [mark._asdict() for mark in self.drift]
        return values

    def __rich_console__(self, console: object, options: object) -> Any:
        from stream_nb.report.terminal import summary

        return summary(self)

    def _repr_html_(self) -> str:
        from stream_nb.report.document import embedded

        return embedded(self)
