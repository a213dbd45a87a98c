"""The models of one run: the champion, and those that it is compared with."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from stream_nb.engine import Engine, EngineSettings
from stream_nb.engine.opening import alone
from stream_nb.errors import UserError
from stream_nb.model.learner import Learner
from stream_nb.model.saved import SavedModels
from stream_nb.settings.engine import DEFAULT_MODEL
from stream_nb.settings.model import ModelSettings
from stream_nb.settings.overrides import EVENT_KEYS, MODEL_KEYS, changed

Compare = str | Iterable[Any] | Mapping[str, Any]
"""Each is text as for --compare, a dict of `[model]` keys, or a River classifier."""


class Comparison:
    """Makes engines in which the compared models, ours or River's, are the challengers."""

    def __init__(self, settings: EngineSettings, compare: Compare = ()) -> None:
        models = dict(settings.models)
        champion = models[settings.champion]
        self._river: dict[str, Any] = {}
        for name, wanted in _named(compare):
            if name in models:
                raise UserError(f"two of the models to compare are named {name!r}")
            chosen = _parse(wanted) if isinstance(wanted, str) else wanted
            if isinstance(chosen, Mapping):
                models[name] = _variant(champion, chosen)
            else:
                models[name] = replace(champion, kind="plain", half_life=None, explain=0, per="")
                self._river[name] = chosen
        self.settings = replace(settings, models=models)

    def title(self, name: str) -> str:
        """What to call a model. An unnamed champion goes by its kind."""
        kind = self.settings.models[name].kind
        return kind if name == DEFAULT_MODEL and kind not in self.settings.models else name

    def engine(self, *names: str) -> Engine:
        """An engine that has learned nothing, and runs these models, or all."""
        models = {name: self.settings.models[name] for name in names or self.settings.models}
        learners: dict[str, Learner] = {}
        for name in self._river.keys() & models.keys():
            from stream_nb.replay.river_models import RiverLearner

            learners[name] = RiverLearner(models[name], self._river[name])
        return alone(replace(self.settings, models=models), learners)

    def is_order_free(self, name: str) -> bool:
        """Whether a model ends up the same, whatever the order of its events."""
        model = self.settings.models[name]
        return model.kind == "plain" and not model.half_life and name not in self._river

    def export(self, engine: Engine) -> SavedModels:
        """What our models have learned."""
        saved = engine.export()
        for name in self._river:
            del saved.models[name]
        return saved


def _named(compare: Compare) -> Iterable[tuple[str, Any]]:
    if isinstance(compare, Mapping):
        return compare.items()
    return [(_name(each), each) for each in ([compare] if isinstance(compare, str) else compare)]


def _name(wanted: Any) -> str:
    if isinstance(wanted, Mapping):
        return ", ".join(f"{key}={value}" for key, value in wanted.items())
    return str(wanted).strip()


def _variant(champion: ModelSettings, changes: Mapping[str, Any]) -> ModelSettings:
    if shared := [key for key in changes if key in EVENT_KEYS and key not in MODEL_KEYS]:
        raise UserError(f"compared models read the same events, so {shared[0]} cannot differ")
    return changed(champion, {"kind" if key == "model" else key: v for key, v in changes.items()})


def _parse(text: str) -> Any:
    """`NAME`, `NAME(KEY=VALUE, ...)` or `KEY=VALUE, ...`. Values are literals; nothing is run."""
    call = re.fullmatch(r"(?:river[:.])?([\w.]+)(?:\((.*)\))?", text.strip())
    name, listed = (call[1], call[2] or "") if call else (None, text)
    try:
        match ast.parse(f"_({listed})", mode="eval").body:
            case ast.Call(ast.Name(), [], keywords) if all(word.arg for word in keywords):
                arguments = {str(word.arg): _literal(word.value) for word in keywords}
            case _:
                raise ValueError
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        raise UserError(
            f"cannot compare with {text!r}; write it like adaptive, half_life=500 or "
            "'ARFClassifier(n_models=5)'"
        ) from None
    if name is None:
        return arguments
    if name in ("plain", "adaptive"):
        return {"kind": name, **arguments}
    from stream_nb.replay.river_models import river_classifier

    return river_classifier(name, arguments)


def _literal(node: ast.expr) -> Any:
    """A bare word is a string, which saves a second level of quotes in the shell."""
    match node:
        case ast.Name(word):
            return {"true": True, "false": False}.get(word, word)
        case ast.List(items):
            return [_literal(item) for item in items]
    return ast.literal_eval(node)
