"""The progress bar of the commands that read files."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from stream_nb.cli.output import standard_error
from stream_nb.display import several
from stream_nb.model.compiled import announcing
from stream_nb.replay import Progress as Step
from stream_nb.replay.feed import Listener


@contextmanager
def progress_bar() -> Iterator[Listener]:
    """A bar on standard error, if that is a terminal. It leaves no trace."""
    console = standard_error()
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
            words = f"{several(step.rows, 'row')}{accuracy}"
            bar.update(task, total=total, completed=step.fraction, description=words)

        yield show
