"""Show the demo as it runs: live in a terminal, or else line by line."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from consumers.demo.service import Demo, running
from consumers.demo.traffic import Progress, drive
from consumers.demo.view import View, status, summary
from stream_nb.settings.service import Settings

LINE_SECONDS = 3.0


@contextmanager
def started(settings: Settings) -> Iterator[Demo]:
    """The running service. Each step of its start shows on standard error."""
    console, said = Console(stderr=True), set()
    with ExitStack() as stack:
        with console.status("Starting", spinner="line") as spinner:

            def say(step: str) -> None:
                spinner.update(Text(step))
                if not (console.is_interactive or step in said):
                    console.out(step, highlight=False)
                said.add(step)

            demo = stack.enter_context(running(settings, say))
        if settings.http.port not in (0, demo.settings.http.port):
            console.out(
                f"Port {settings.http.port} is taken: serving at {demo.url}", highlight=False
            )
        yield demo


def show(demo: Demo, seconds: float, app_url: str | None = None) -> None:
    """Run until the time is up or Ctrl-C, and print the result on standard output."""
    console, progress = Console(stderr=True), Progress(seconds, scores=demo.monitor.scores())
    with suppress(KeyboardInterrupt), closing(drive(demo, progress)) as steps:
        if console.is_interactive:
            view = View(progress, [*filter(None, [app_url]), f"{demo.url}/metrics"])
            with Live(view, console=console, auto_refresh=False, transient=True) as live:
                for _ in steps:
                    live.refresh()
        else:
            console.out(f"Metrics are at {demo.url}/metrics", highlight=False)
            due = LINE_SECONDS
            for _ in steps:
                if progress.elapsed >= due:
                    console.out(status(progress), highlight=False)
                    due += LINE_SECONDS
    Console().print(View(progress), summary(progress))
