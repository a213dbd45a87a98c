"""A classifier with `per`: each event goes to a classifier of its own tenant."""

import dataclasses
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from stream_nb.display import several
from stream_nb.errors import LimitError, UserError
from stream_nb.estimators.features import column_of
from stream_nb.estimators.many import Classifier, Run
from stream_nb.estimators.targets import label_array, sorted_positions
from stream_nb.evaluation.tenant_scores import ROW, TenantScore
from stream_nb.features import short_texts
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Classes, Floats, Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.decision import decide_all
from stream_nb.model.edits import Edit
from stream_nb.model.explanation import Explanation
from stream_nb.model.saved import SavedModel, SavedModels
from stream_nb.model.saved_tenants import SavedTenants
from stream_nb.model.tenants.rows import by_tenant, own_rows
from stream_nb.model.tenants.stored import StoredTenants
from stream_nb.report.tenants import TenantsSummary
from stream_nb.table.envelope import NO_TENANT, Tenants
from stream_nb.table.rejection import Faults


class Said(NamedTuple):
    """One tenant's predictions for its rows, in its own columns."""

    model: Classifier
    rows: Indexes
    probabilities: Floats
    predicted: Classes


class Opened(UserDict[str, Any]):
    """A file's tenants. Each becomes a classifier when it is first used, since that is slow."""

    def __init__(self, saved: SavedModel, build: Callable[[SavedModel], Classifier]) -> None:
        self._saved, self._build = SavedTenants(saved), build
        self.data = dict.fromkeys(self._saved)

    def __getitem__(self, name: str) -> Any:
        if self.data[name] is None:
            self.data[name] = self._build(self._saved[name])
        return self.data[name]

    def __repr__(self) -> str:
        return f"<the classifiers of {several(len(self), 'tenant')}>"


class PerTenant(Classifier):
    """Its own learner learns nothing. The tenants' classifiers share its reader."""

    _one: ClassVar[type[Any]]
    """The class of a tenant's classifier."""
    per: Any
    _opened: SavedModel | None = None
    """The flag rates of a file, and where they stood, to be saved again."""

    @cached_property
    def tenants(self) -> MutableMapping[str, Classifier]:
        """The classifier of each tenant that has learned anything."""
        return {}

    @property
    def classes(self) -> list[Any]:
        """Those that any tenant has learned, sorted: the columns of `predict_proba`."""
        labels = list(self._spellings().values())
        return [labels[at] for at in sorted_positions(labels)]

    @property
    def n_learned(self) -> int:
        return sum(model.n_learned for model in self.tenants.values())

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        model = self.tenants.get(name := self._tenant_of(x)) or self._new(name)
        model.learn_one(x, y, w)
        if model._labels:
            self.tenants[name] = model

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        model = self.tenants.get(self._tenant_of(x))
        return model.predict_proba_one(x) if model else {}

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        return (model := self.tenants.get(self._tenant_of(x))) and model.predict_one(x)

    def explain_one(self, x: Any) -> Explanation | None:
        model = self.tenants.get(self._tenant_of(x))
        return model.explain_one(x) if model else None

    def prequential(self, X: Any, y: Any, sample_weight: Any = None) -> Run:
        said, scored, correct, size = [], 0, 0, 0
        for model, rows, batch, lesson in self._lessons_by_tenant(
            X, y, sample_weight, predict=True
        ):
            (probabilities, predicted, *_), _ = short_texts.run(model._learner, batch, lesson)
            said.append(Said(model, rows, probabilities, predicted))
            truth = lesson.steps.labels[predicted != NO_CLASS]
            scored += int(np.count_nonzero(truth != NO_CLASS))
            correct += int(np.count_nonzero(truth == predicted[predicted != NO_CLASS]))
            size += len(rows)
        predictions, matrix = _predictions(said, size), self._matrix(said, size)
        return Run(
            predictions, matrix, self.classes, scored, correct / scored if scored else np.nan
        )

    def predict(self, X: Any) -> NDArray[Any]:
        return _predictions(*self._say(X))

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities for `classes`. They are 0 for those that its tenant lacks."""
        return self._matrix(*self._say(X))

    def merge(self, other: Any) -> Self:
        self._check_merge(other)
        new = [name for name in other.tenants if name not in self.tenants]
        self.tenants.update({name: self._new(name, waiting) for waiting, name in enumerate(new)})
        for name, model in other.tenants.items():
            self.tenants[name].merge(model)
        return self

    def summary(self, categories: int = 100) -> TenantsSummary:  # type: ignore[override]
        """How much each tenant has learned. For what, see `tenants[name].summary()`."""
        counts = (TenantScore(name, model.n_learned) for name, model in self.tenants.items())
        return TenantsSummary(self.per, list(counts))

    def _learn(self, X: Any, y: Any, weights: Any) -> None:
        for model, _, _, lesson in self._lessons_by_tenant(X, y, weights, predict=False):
            model._learner.learn([lesson])

    def _edit(self, edit: Edit, label: Any = None) -> Self:
        from stream_nb.engine.edits.saved import edited_file

        labels = {edit.new or "": label} | self._spellings()
        edited = edited_file(SavedModels({"": self._saved()}), edit)[0].choose()
        self._learner = edited.learner()  # It has the thresholds for new tenants.
        self._restore(replace(edited, labels=labels))
        return self

    def _saved(self) -> SavedModel:
        each = {name: model._saved() for name, model in self.tenants.items()}
        labels = {name: label for saved in each.values() for name, label in saved.labels.items()}
        snapshots = {name: saved.snapshot for name, saved in each.items()}
        stored = StoredTenants(list(each), bytes(ROW.itemsize * len(each)), separate=snapshots)
        saved = replace(super()._saved(), labels=labels, tenants=stored)
        if self._opened and self._opened.tenants:
            budgets = {n: its for n, its in self._opened.tenants.budgets.items() if n in each}
            rates = dataclasses.replace(saved.settings, flag_rate=self._opened.settings.flag_rate)
            saved = replace(saved, settings=rates, tenants=replace(stored, budgets=budgets))
        return saved

    def _restore(self, saved: SavedModel) -> None:
        self.tenants = Opened(saved, self._open)
        self._features.columns = saved.columns
        self._opened = saved if saved.settings.flag_rate else None

    def _open(self, saved: SavedModel) -> Classifier:
        (model := self._build(saved.settings.thresholds))._restore(saved)
        return model

    def _new(self, name: str, waiting: int = 0) -> Classifier:
        """A classifier for a new tenant, if there is room beside so many that are `waiting`."""
        if len(self.tenants) + waiting >= (most := self._reader.rules.limits.tenants):
            raise LimitError(f"the tenant {name!r} is past limits.tenants ({most:,})")
        return self._build(self._learner.settings.thresholds)

    def _build(self, thresholds: Mapping[str, float]) -> Classifier:
        model: Classifier = self._one(
            **self._get_params() | {"per": None, "thresholds": thresholds}
        )
        model._reader, model._features = self._reader, self._features
        return model

    def _tenant_of(self, x: Any) -> str:
        name = x.get(self.per) if type(x) is dict else None
        if type(name) is str and name in self.tenants:
            return name
        return self._tenants_of([self._features.as_event(x)]).names[0]

    def _tenants_of(self, X: Any) -> Tenants:
        faults: Faults = {}
        read = Tenants.read(column_of(X, self.per), self._reader.rules.limits.id_bytes, faults)
        for row in np.flatnonzero(read.codes == NO_TENANT)[:1].tolist():
            raise UserError(f"row {row}: {faults.get(row, f'it names no tenant in {self.per!r}')}")
        return Tenants.of(read.tolist())

    def _split(self, X: Any, batches: list[Batch]) -> Iterator[tuple[str, Indexes, Batch]]:
        if sum(map(len, batches)):
            batch, (names, codes) = Batch.stack(batches), self._tenants_of(X)
            for code, rows in by_tenant(codes):
                yield names[code], rows, own_rows(batch, rows)[0]

    def _lessons_by_tenant(
        self, X: Any, y: Any, weights: Any, *, predict: bool
    ) -> list[tuple[Classifier, Indexes, Batch, Lesson]]:
        """Make room in every tenant for what its rows teach, or in none."""
        X = _rows(X)
        batches, columns, labels, steps = self._read_lessons(X, y, weights, predict=predict)
        lessons, new = [], dict[str, Classifier]()
        with ExitStack() as undo:
            for name, rows, batch in self._split(X, batches):
                own = steps.select(rows)._replace(rows=np.arange(len(rows)))
                if name not in self.tenants and (own.labels != NO_CLASS).any():
                    new[name] = self._new(name, len(new))
                model = self.tenants.get(name) or new.get(name) or self._build({})
                undo.enter_context(model._all_or_nothing())
                [lesson] = model._admit([batch], labels.classes, own)
                lessons.append((model, rows, batch, lesson))
        for model, *_ in lessons:
            model._note_learned(labels.classes, labels.given)
        self.tenants.update(new)
        self._features.columns = columns
        return lessons

    def _say(self, X: Any) -> tuple[list[Said], int]:
        batches, _ = self._features.read(X := _rows(X))
        said = []
        for name, rows, batch in self._split(X, batches):
            if model := self.tenants.get(name):
                probabilities = short_texts.predict(model._learner, [batch])
                predicted = np.empty(len(rows), np.int32)
                decide_all(model._learner.rule, probabilities, predicted)
                said.append(Said(model, rows, probabilities, predicted))
        return said, sum(map(len, batches))

    def _spellings(self) -> dict[str, Any]:
        """Each class's label by its name."""
        each = ((m._learner.statistics.classes, m._labels) for m in self.tenants.values())
        return {name: label for its in each for name, label in zip(*its, strict=True)}

    def _matrix(self, said: list[Said], size: int) -> Floats:
        names, labels = list(spellings := self._spellings()), list(spellings.values())
        columns = {names[at]: column for column, at in enumerate(sorted_positions(labels))}
        matrix = np.zeros((size, len(columns)))
        for model, rows, probabilities, _ in said:
            own = [columns[name] for name in model._learner.statistics.classes]
            matrix[np.ix_(rows, own)] = probabilities
        return matrix


def _predictions(said: list[Said], size: int) -> NDArray[Any]:
    labels: list[Any] = []
    places = np.full(size, NO_CLASS)
    for model, rows, _, predicted in said:
        places[rows] = np.where(predicted == NO_CLASS, NO_CLASS, predicted + len(labels))
        labels += model._labels
    abstains = not labels or bool((places == NO_CLASS).any())
    return label_array([*labels, None] if abstains else labels).take(places)


def _rows(X: Any) -> Any:
    """What can be read twice: for the features, and for the tenants."""
    if isinstance(X, Mapping):
        return [X]
    return list(X) if isinstance(X, Iterator) else X
