"""The flags that say where the results of replay and evaluate go."""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console

from stream_nb.cli.options import Switch
from stream_nb.cli.output import print_json, standard_error
from stream_nb.cli.progress import progress_bar
from stream_nb.display import several
from stream_nb.errors import UserError
from stream_nb.formats.files.destination import STANDARD_OUTPUT, check_writable, refuse_overwriting
from stream_nb.replay import Result
from stream_nb.replay.feed import Listener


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
                note = f"{self.save} holds {several(handover.events, 'waiting event')}"
                result.remarks.notes.append(
                    f"{note} with their features, for `model import` to go on with"
                )
            if handover and handover.windows:
                result.remarks.notes.append(f"{self.save} holds the windows of [derived]")
        if self.report:
            result.report(self.report)
        if self.json:
            print_json(result.to_dict())
        else:
            console = Console(stderr=STANDARD_OUTPUT in outputs, highlight=False)
            console.print(result, width=min(console.width, 110))
        if written := [path for path in outputs if path != STANDARD_OUTPUT]:
            standard_error().print(f"Wrote {', '.join(written)}.", style="dim")


NO_RESULT_FLAGS = ResultFlags()


def _with_flag(hint: str) -> str:
    """The engine's hints name settings; here they have flags."""
    hint = re.sub(
        r'set events\.(ignore|missing) = \[(".*")\]$',
        lambda match: f"give --{match[1]} {shlex.quote(json.loads(match[2]))}",
        hint,
    )
    return re.sub(
        r"set (events\.relabel) = (.*)$",
        lambda match: f"give --set {shlex.quote(f'{match[1]}={match[2]}')}",
        hint,
    )
