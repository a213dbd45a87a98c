"""The report of a run: as a file, in a notebook and in the app."""

from stream_nb.display import percent
from stream_nb.report import charts, tables, tenants
from stream_nb.report.features import distributions
from stream_nb.report.findings import Findings
from stream_nb.report.markup import STYLE, macros, parts
from stream_nb.report.summary import ModelSummary

_report = macros(
    "report.html",
    STYLE=STYLE,
    parts=parts,
    charts=charts,
    tables=tables,
    tenants=tenants,
    percent=percent,
)


def page(result: Findings) -> str:
    """A document that needs no other file."""
    return str(_report.page(result, _features(result)))


def embedded(result: Findings) -> str:
    """The report with its styles, to stand in another page."""
    return str(_report.embedded(result, _features(result)))


def findings(result: Findings, doubt: str = "") -> str:
    """All but the title and the features' distributions. A `doubt` takes the verdict's place."""
    return str(_report.findings(result, doubt))


def _features(result: Findings) -> str:
    """Tenants have none in common to show."""
    return distributions(result.summary) if isinstance(result.summary, ModelSummary) else ""
