"""A model's summary, laid out for reading. Long tables are cut; `Summary.to_dict` has the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from stream_nb.display import percent, several
from stream_nb.model.learner import Learner
from stream_nb.model.summary import Class, Feature, Summary, priors_of, summarize
from stream_nb.report.text_tables import Tabular, TextTable

MOST_CLASSES = 12
MOST_ROWS = 60
MOST_CATEGORIES = 12
NO_CATEGORY = "(No category)"
"""No category can have this name, since theirs are in lower case."""
TELLS = (
    "“Tells” estimates the share of the uncertainty about the class that a feature alone removes."
)


class ModelSummary(Summary, Tabular):
    """A summary that shows as tables, in a terminal and in a notebook."""

    @classmethod
    def of(cls, learner: Learner, categories: int = 100) -> Self:
        """What a model has learned, with at most so many categories of each feature."""
        return cls(**vars(summarize(learner.statistics, categories, priors_of(learner))))

    def tables(self) -> Iterator[TextTable]:
        return _tables(self)


def _tables(summary: Summary) -> Iterator[TextTable]:
    """Classes, features, means and deviations, category tables, then telling words."""
    features, classes = summary.features, summary.classes
    title = (
        f"Naive Bayes: {several(summary.observations, 'observation')}, "
        f"{several(len(classes), 'class', 'classes')}, "
        f"{several(len(features), 'feature')}"
    )
    largest = sorted(classes, key=lambda name: -classes[name].count)
    rows = [(n, _number(classes[n].count), percent(classes[n].prior)) for n in largest[:MOST_ROWS]]
    note = f"The tables below show the {MOST_CLASSES} largest classes."
    note = note if len(classes) > MOST_CLASSES else ""
    total = sum(each.count for each in classes.values())
    if any(abs(each.prior * total - each.count) > total / 1000 for each in classes.values()):
        note = (
            f"The priors are what it predicts for an empty event, and follow recent labels. {note}"
        )
    yield TextTable(title, ("class", "count", "prior"), sorted(rows), note)
    if features:
        rows = [(name, _kinds(f), percent(f.information)) for name, f in features.items()]
        note = f"{_more(rows, MOST_ROWS)} {TELLS}".strip()
        yield TextTable("Features", ("feature", "kind", "tells"), rows[:MOST_ROWS], note, 2)

    shown = {name: classes[name] for name in sorted(largest[:MOST_CLASSES])}
    numbers = [name for name, feature in features.items() if "gaussian" in feature.kinds]
    title, note = "Means ± standard deviations", _more(numbers, MOST_ROWS)
    if numbers:
        yield _by_class(title, "feature", numbers[:MOST_ROWS], shown, _spread, note)
    for name in list(features)[:MOST_ROWS]:
        if features[name].categories:
            yield _category_table(name, features[name].categories, summary, shown)
        if features[name].words:
            words = [(n, ", ".join(_part(c, name).get("words", ()))) for n, c in shown.items()]
            yield TextTable(f"{name}: the most telling words", ("class", "words"), words, "", 2)


def _category_table(
    name: str, distinct: int, summary: Summary, shown: dict[str, Class]
) -> TextTable:
    def share(learned: Class, category: str) -> str:
        part = _part(learned, name)
        gaps = max(learned.count - part.get("total", 0), 0)
        count = gaps if category == NO_CATEGORY else part.get("categories", {}).get(category, 0)
        return percent(count / (learned.count or 1))

    tables = (_part(learned, name).get("categories") for learned in summary.classes.values())
    categories = list(next(filter(None, tables), ()))[:MOST_CATEGORIES]
    if any(share(learned, NO_CATEGORY) != percent(0) for learned in shown.values()):
        categories.append(NO_CATEGORY)
    note = _more(range(distinct), MOST_CATEGORIES)
    return _by_class(f"{name}: share within each class", name, categories, shown, share, note)


def _by_class(
    title: str,
    corner: str,
    names: Sequence[str],
    classes: dict[str, Class],
    cell: Callable[[Class, str], str],
    note: str,
) -> TextTable:
    rows = [(name, *(cell(learned, name) for learned in classes.values())) for name in names]
    return TextTable(title, (corner, *classes), rows, note)


def _part(learned: Class, feature: str) -> dict[str, Any]:
    return learned.features.get(feature, {})


def _spread(learned: Class, feature: str) -> str:
    part = _part(learned, feature)
    return f"{_number(part['mean'])} ± {_number(part['deviation'])}" if "mean" in part else ""


def _kinds(feature: Feature) -> str:
    words = several(feature.words, "word")
    sizes = {
        "categorical": f" ({several(feature.categories, 'category', 'categories')})",
        "text": f" ({words})",
        "counts": f" ({several(feature.words, 'field')})",
    }
    return ", ".join(kind + sizes.get(kind, "") for kind in feature.kinds)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _more(items: Sequence[object], shown: int) -> str:
    return f"… and {len(items) - shown:,} more" if len(items) > shown else ""
