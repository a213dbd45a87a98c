"""The flags by which replay and evaluate describe the events and the model."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from stream_nb.cli.options import Repeated
from stream_nb.engine import EngineSettings
from stream_nb.errors import UserError
from stream_nb.replay import configure


@Parameter(name="*", group="Events and model")
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """Lists take commas or repeat the flag, and add to those of the settings file.

    Attributes:
        label: The field that holds the class. By default, "label".
        id: The field by which a late label finds its event. By default, "id".
        ignore: Fields that are not features, with commas between them.
        include: The only fields that are features.
        missing: Values that mean "missing", such as -999.
        model: The kind of model. By default, plain.
        categorical: Fields whose numbers are categories.
        text: Fields that are bags of words.
        counts: Fields that are counts.
        bins: A field's numbers as ranges, such as age=18,65. May be repeated.
        alpha: The smoothing of categories and counts. By default, 1.
        half_life: The number of events after which a lesson counts half.
        per: The field that names each event's tenant, so that each has a model of its own.
        compare: Another model, such as adaptive, half_life=500 or ARFClassifier. May be repeated.
    """

    label: str | None = None
    id: str | None = None
    ignore: Repeated = ()
    include: Repeated = ()
    missing: Annotated[Repeated, Parameter(allow_leading_hyphen=True)] = ()
    model: Literal["plain", "adaptive"] | None = None
    categorical: Repeated = ()
    text: Repeated = ()
    counts: Repeated = ()
    bins: Repeated = ()
    alpha: float | None = None
    half_life: float | None = None
    per: str | None = None
    compare: Repeated = ()

    def over(self, settings: EngineSettings) -> EngineSettings:
        """The settings with these flags applied."""
        champion = settings.models[settings.champion]
        given = {
            key: vars(self)[key] for key in ("label", "id", "model", "alpha", "half_life", "per")
        }
        choices: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        before = vars(champion) | vars(settings.events)
        for key in ("ignore", "include", "missing", "categorical", "text", "counts"):
            listed = (name.strip() for names in vars(self)[key] for name in names.split(","))
            choices[key] = list(dict.fromkeys([*before[key], *filter(None, listed)]))
        choices["bins"] = {**champion.bins, **dict(map(_edges, self.bins))}
        return configure(settings, **choices)


NO_MODEL_FLAGS = ModelFlags()


def _edges(text: str) -> tuple[str, list[float]]:
    name, _, listed = text.rpartition("=")
    try:
        edges = [float(edge) for edge in listed.split(",")]
    except ValueError:
        edges = [math.nan]
    if not name or math.isnan(sum(edges)):
        raise UserError(f"--bins takes a field and its edges, such as age=18,65, not {text!r}")
    return name.strip(), edges
