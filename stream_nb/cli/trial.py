"""What replay and evaluate have in common: the flags for the model, and where results go."""

import json as json_text
import math
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from stream_nb.cli.options import Repeated, Switch
from stream_nb.engine import EngineSettings
from stream_nb.errors import UserError
from stream_nb.formats.files.destination import STANDARD_OUTPUT, check_writable
from stream_nb.model.compiled import announcing
from stream_nb.replay import Progress as Step
from stream_nb.replay import Result, configure
from stream_nb.replay.feed import Listener, refuse_overwriting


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
    compare: Repeated = ()

    def over(self, settings: EngineSettings) -> EngineSettings:
        """The settings with these flags applied."""
        champion = settings.models[settings.champion]
        given = {key: vars(self)[key] for key in ("label", "id", "model", "alpha", "half_life")}
        choices: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        before = vars(champion) | vars(settings.events)
        for key in ("ignore", "include", "missing", "categorical", "text", "counts"):
            listed = (name.strip() for names in vars(self)[key] for name in names.split(","))
            choices[key] = list(dict.fromkeys([*before[key], *filter(None, listed)]))
        choices["bins"] = {**champion.bins, **dict(map(_edges, self.bins))}
        return configure(settings, **choices)


@Parameter(name="*", group="Results")
@dataclass(frozen=True, kw_only=True)
class ResultFlags:
    """Where results go.

    Attributes:
        json: Print one JSON object in place of the summary.
        report: Write a report, as one HTML file that works offline.
        predictions: Write the rows with their predictions, as .csv, .tsv, .jsonl or .parquet.
        save: Save the model.
    """

    json: Switch = False
    report: str | None = None
    predictions: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    save: Path | None = None

    def deliver(self, inputs: Sequence[str], run: Callable[[Listener], Result]) -> None:
        """Run with a progress bar. An output that cannot be written is refused before any work."""
        outputs = [str(path) for path in (self.predictions, self.report, self.save) if path]
        if len({Path(path).resolve() for path in outputs}) < len(outputs):
            raise UserError("--predictions, --report and --save each need a file of their own")
        if self.json and STANDARD_OUTPUT in outputs:
            raise UserError("--json takes standard output, so write the other results to files")
        refuse_overwriting(inputs, *outputs)
        for path in outputs:
            check_writable(path)
        with progress_bar() as listener:
            result = run(listener)
        result.hints = [_with_flag(hint) for hint in result.hints]
        if self.save:
            result.save(self.save)
            if (handover := result.saved.handover) and handover.events:
                note = f"{self.save} holds {handover.events:,} waiting events with their features"
                result.remarks.notes.append(f"{note}, for `model import` to go on with")
        if self.report:
            result.report(self.report)
        if self.json:
            print(json_text.dumps(result.to_dict(), indent=2))
        else:
            console = Console(stderr=STANDARD_OUTPUT in outputs, highlight=False)
            console.print(result, width=min(console.width, 110))
        if written := [path for path in outputs if path != STANDARD_OUTPUT]:
            errors().print(f"Wrote {', '.join(written)}.", style="dim")


NO_MODEL_FLAGS, NO_RESULT_FLAGS = ModelFlags(), ResultFlags()


def errors() -> Console:
    """Standard error, on which text is never markup."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Listener]:
    """A bar on standard error, if that is a terminal. It leaves no trace."""
    console = errors()
    columns = BarColumn(), TaskProgressColumn(), "{task.description}", TimeRemainingColumn()
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    with bar, announcing(console.print):
        task = bar.add_task("starting", total=None)

        def show(step: Step) -> None:
            accuracy = "" if step.accuracy is None else f", {step.accuracy:.1%} right"
            total = None if step.fraction is None else 1
            words = f"{step.rows:,} rows{accuracy}"
            bar.update(task, total=total, completed=step.fraction, description=words)

        yield show


def _edges(text: str) -> tuple[str, list[float]]:
    name, _, listed = text.rpartition("=")
    try:
        edges = [float(edge) for edge in listed.split(",")]
    except ValueError:
        edges = [math.nan]
    if not name or math.isnan(sum(edges)):
        raise UserError(f"--bins takes a field and its edges, such as age=18,65, not {text!r}")
    return name.strip(), edges


def _with_flag(hint: str) -> str:
    """The engine's hints name settings; here they have flags."""
    hint = re.sub(
        r'set events\.(ignore|missing) = \[(".*")\]$',
        lambda match: f"give --{match[1]} {shlex.quote(json_text.loads(match[2]))}",
        hint,
    )
    return re.sub(
        r"set (events\.relabel) = (.*)$",
        lambda match: f"give --set {shlex.quote(f'{match[1]}={match[2]}')}",
        hint,
    )
