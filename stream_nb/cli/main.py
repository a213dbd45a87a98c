"""The `stream-nb` command. Each subcommand is imported only when it runs."""

import gc
import os
import sys

from cyclopts import App, CycloptsError

from stream_nb.cli import short_run
from stream_nb.errors import UserError

COMMANDS = {
    "demo": "Run the whole service on an embedded broker, with a live view.",
    "check": "Try the settings against the cluster, and change nothing.",
    "worker": "Predict, learn and publish from Kafka, exactly once.",
    "produce": "Send a file's rows to the input topic as events.",
    "status": "Say whether the service is well, and show each partition's owner, lag and accuracy.",
    "tail": "Show committed predictions or dead letters, as they come or from a time.",
    "resend": "Send dead letters back to where they came from, each at most once.",
    "model": "Export, import, edit, reset or repair the service's model.",
    "replay": "Evaluate on history: predict, then learn, each event of a file or topic.",
    "evaluate": "Cross-validate, or split into train and test.",
    "predict": "Append a saved model's predictions to a file's rows.",
    "serve": "Answer /predict from a saved model, with no Kafka.",
    "inspect": "Show what a saved model has learned.",
    "app": "Try a file and watch the service in a browser.",
}

app = App(name="stream-nb", help="Online Naive Bayes on Kafka.", result_action="return_none")
for position, (name, summary) in enumerate(COMMANDS.items()):
    app.command(f"stream_nb.cli.{name}:{name}", name=name, help=summary, sort_key=position)


def main() -> None:
    """Run a command. A user's mistake gets one line and exit status 2."""
    gc.set_threshold(100_000)  # Imports and batches make many objects, and hardly any cycles.
    if sys.argv[1:] and sys.argv[1] in short_run.COMMANDS:
        short_run.prepare(sys.argv[1])
    try:
        app(exit_on_error=False, print_error=False)
    except BrokenPipeError:  # As in `stream-nb predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, CycloptsError, OSError) as error:
        print(f"stream-nb: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
