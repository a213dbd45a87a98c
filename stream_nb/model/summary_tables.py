"""A model's summary, laid out for reading. Long tables are cut; `Summary.to_dict` has the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stream_nb.model.summary import Class, Feature, Summary
from stream_nb.text_tables import TextTable

CLASSES_ABREAST = 4
MOST_CLASSES = 12
MOST_ROWS = 60
MOST_CATEGORIES = 12


def summary_tables(summary: Summary) -> Iterator[TextTable]:
    """Classes, features, means and deviations, category tables, then telling words."""
    features, classes = summary.features, summary.classes
    title = (
        f"Naive Bayes: {_several(summary.observations, 'observation', 'observations')}, "
        f"{_several(len(classes), 'class', 'classes')}, "
        f"{_several(len(features), 'feature', 'features')}"
    )
    largest = sorted(classes, key=lambda name: -classes[name].count)
    rows = [(n, _number(classes[n].count), f"{classes[n].prior:.1%}") for n in largest[:MOST_ROWS]]
    note = f"The tables below show the {MOST_CLASSES} largest classes."
    note = note if len(classes) > MOST_CLASSES else ""
    yield TextTable(title, ("class", "count", "prior"), sorted(rows), note)
    if features:
        kinds = [(name, _kinds(feature)) for name, feature in features.items()]
        yield TextTable(
            "Features", ("feature", "kind"), kinds[:MOST_ROWS], _more(kinds, MOST_ROWS), 2
        )

    shown = {name: classes[name] for name in sorted(largest[:MOST_CLASSES])}
    numbers = [name for name, feature in features.items() if "gaussian" in feature.kinds]
    title, note = "Means ± standard deviations", _more(numbers, MOST_ROWS)
    yield from _by_class(title, "feature", numbers[:MOST_ROWS], shown, _spread, note)
    for name in list(features)[:MOST_ROWS]:
        if features[name].categories:
            yield from _category_table(name, features[name].categories, summary, shown)
        if features[name].words:
            words = [(n, ", ".join(_part(c, name).get("words", ()))) for n, c in shown.items()]
            yield TextTable(f"{name}: the most telling words", ("class", "words"), words, "", 2)


def _category_table(
    name: str, distinct: int, summary: Summary, shown: dict[str, Class]
) -> Iterator[TextTable]:
    def share(learned: Class, category: str) -> str:
        part = _part(learned, name)
        return f"{part['categories'][category] / part['total']:.1%}" if "total" in part else ""

    tables = (_part(learned, name).get("categories") for learned in summary.classes.values())
    categories = list(next(filter(None, tables), ()))[:MOST_CATEGORIES]
    note = _more(range(distinct), MOST_CATEGORIES)
    yield from _by_class(f"{name}: share within each class", name, categories, shown, share, note)


def _by_class(
    title: str,
    corner: str,
    names: Sequence[str],
    classes: dict[str, Class],
    cell: Callable[[Class, str], str],
    note: str,
) -> Iterator[TextTable]:
    """A column for each class, in as many tables as keep the columns readable."""
    for start in range(0, len(classes) if names else 0, CLASSES_ABREAST):
        some = list(classes)[start : start + CLASSES_ABREAST]
        rows = [(name, *(cell(classes[label], name) for label in some)) for name in names]
        yield TextTable(f"{title} (continued)" if start else title, (corner, *some), rows, note)


def _part(learned: Class, feature: str) -> dict[str, Any]:
    return learned.features.get(feature, {})


def _spread(learned: Class, feature: str) -> str:
    part = _part(learned, feature)
    return f"{_number(part['mean'])} ± {_number(part['deviation'])}" if "mean" in part else ""


def _kinds(feature: Feature) -> str:
    words = _several(feature.words, "word", "words")
    sizes = {
        "categorical": f" ({_several(feature.categories, 'category', 'categories')})",
        "text": f" ({words})",
        "counts": f" ({_several(feature.words, 'field', 'fields')})",
    }
    return ", ".join(kind + sizes.get(kind, "") for kind in feature.kinds)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _several(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _more(items: Sequence[object], shown: int) -> str:
    return f"… and {len(items) - shown:,} more" if len(items) > shown else ""
