"""What every classifier is made of: a learner, a reader, and the caller's own labels."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

from river import base

from stream_nb.errors import UserError
from stream_nb.estimators.features import Features
from stream_nb.estimators.targets import sorted_positions
from stream_nb.features.reader import Reader
from stream_nb.model.edits import Edit
from stream_nb.model.kinds import new_learner
from stream_nb.model.saved import SavedModel, SavedModels, StrPath
from stream_nb.report.summary import ModelSummary
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.values import as_json_type, class_name

ALL_ARE_FEATURES = EventSettings(id="", label="")
"""Python callers pass the label apart, so no field is an id or a label unless they say so."""
MUST_AGREE = "per", "kind", "half_life", "default_kind", "categorical", "text", "counts", "bins"


class NaiveBayes(base.Classifier):
    """The state of a classifier, and what works on all of it: merge, edit, summarize and save."""

    _keys: list[str] | None = None
    """The last event's keys, if all had slots. Only an edit moves slots, so they can be reused."""

    def __init__(
        self,
        settings: ModelSettings,
        events: EventSettings | None,
        limits: Limits | None,
        width: int | None = None,
    ) -> None:
        self.events, self.limits = events, limits
        thresholds = {class_name(c) or "": bar for c, bar in settings.thresholds.items()}
        self._learner = new_learner(replace(settings, thresholds=thresholds))
        self._reader = Reader(events or ALL_ARE_FEATURES, settings, limits or Limits())
        positions = list(map(str, range(width or 0)))
        self._features = Features(self._reader, positions, fixed=bool(width))
        self._labels: list[Any] = []
        """Each of the learner's classes, as the caller first spelled it."""
        self._column_of: dict[tuple[type, Any], int] = {}
        """The class of each label that `learn_one` has met, by type too since 1 == True."""

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> list[Any]:
        """The classes learned so far, sorted: the columns of `predict_proba`."""
        return [self._labels[column] for column in sorted_positions(self._labels)]

    @property
    def n_learned(self) -> int:
        """How many events have been learned."""
        return self._learner.statistics.learned

    def merge(self, other: NaiveBayes) -> Self:
        """Add what another model with the same settings has learned. The other is unchanged."""
        self._check_merge(other)
        self._learner.merge(other._learner)
        self._reader.keep_kinds(other._learner.statistics.keys)
        self._note_learned(other._learner.statistics.classes, other._labels)
        self._features.columns = max(self._features.columns, other._features.columns, key=len)
        return self

    def rename_class(self, old: Any, new: Any) -> Self:
        """Give a class another label. If that is a class already, the two become one."""
        return self._edit(Edit.rename(old, new), new)

    def drop_class(self, *labels: Any) -> Self:
        """Forget one or more classes, as if their events had never been learned."""
        return self._edit(Edit.drop_class(*labels))

    def drop_field(self, name: str | int) -> Self:
        """Forget a feature and all under it, or an array's column by its position."""
        return self._edit(Edit.drop_field(str(name)))

    def summary(self, categories: int = 100) -> ModelSummary:
        """What has been learned, with at most so many categories of each feature."""
        return ModelSummary.of(self._learner, categories)

    def __str__(self) -> str:
        return str(self.summary()) if self.n_learned else type(self).__name__

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_() if self.n_learned else super()._repr_html_()

    def save(self, path: StrPath) -> None:
        """Write the model to a file, whole or not at all. `load` reads it."""
        events = asdict(self._reader.rules.events) | {"decoder": None}
        SavedModels({"default": self._saved()}, events).save(path)

    def _check_merge(self, other: NaiveBayes) -> None:
        mine, theirs = self._learner.settings, other._learner.settings
        for name in MUST_AGREE:
            if _meaning(getattr(mine, name)) != _meaning(getattr(theirs, name)):
                raise UserError(f"the models differ in {name}, so they can't be merged")
        if other is self:
            raise UserError("a model can't be merged with itself")

    def _saved(self) -> SavedModel:
        learner = self._learner
        spelled = zip(learner.statistics.classes, map(as_json_type, self._labels), strict=True)
        labels = {name: label for name, label in spelled if label != name and _is_storable(label)}
        return SavedModel(learner.settings, learner.snapshot(), labels, self._features.columns)

    def _edit(self, edit: Edit, label: Any = None) -> Self:
        from stream_nb.engine.edits.saved import edited_file  # Little else needs the engine.

        before = SavedModel(self._learner.settings, self._learner.snapshot())
        spelled = dict(zip(before.snapshot.classes, self._labels, strict=True))
        self._learner = edited_file(SavedModels({"": before}), edit)[0].choose().learner()
        self._labels = [spelled.get(name, label) for name in self._learner.statistics.classes]
        self._column_of, self._keys = {}, None
        return self

    def _restore(self, saved: SavedModel) -> None:
        self._learner.restore(saved.snapshot)
        self._reader.keep_kinds(saved.snapshot.keys)
        names = self._learner.statistics.classes
        self._note_learned(names, [saved.labels.get(name, name) for name in names])
        self._features.columns = saved.columns

    def _note_learned(self, names: Sequence[str], labels: Sequence[Any]) -> None:
        """Keep the caller's spelling of each class that is new."""
        statistics = self._learner.statistics
        spelled = dict(zip(names, labels, strict=True))
        self._labels += [spelled[name] for name in statistics.classes[len(self._labels) :]]
        if statistics.width and self._learner.settings.default_kind == "auto":
            self._features.counted = True


def _meaning(setting: Any) -> Any:
    if isinstance(setting, dict):
        return {name: list(edges) for name, edges in setting.items()}
    return sorted(setting) if isinstance(setting, list | tuple) else setting


def _is_storable(label: Any) -> bool:
    return isinstance(label, str | float) or (isinstance(label, int) and abs(label) < 2**63)
