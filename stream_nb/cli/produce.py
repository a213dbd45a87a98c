"""`stream-nb produce`."""

from contextlib import closing, suppress
from time import monotonic

from rich.live import Live

from consumers.kafka import Interrupted, connect
from consumers.produce import Sender
from consumers.produce import produce as send_rows
from stream_nb.cli.options import NO_READ_FLAGS, ReadFlags
from stream_nb.cli.output import print_notes, standard_error
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.display import several
from stream_nb.errors import UserError
from stream_nb.formats.files.context import Fields
from stream_nb.formats.files.reader import Reader
from stream_nb.settings.service import Settings


def produce(
    files: list[str],
    /,
    *,
    rate: float | None = None,
    time: str | None = None,
    labels: bool = False,
    reading: ReadFlags = NO_READ_FLAGS,
    flags: ServiceFlags = NO_FLAGS,
) -> None:
    """Send a file's rows to the input topic as events, keyed by their ids.

    Where the windows of `[derived]` go by one field, that is the key instead.

    Args:
        files: Any files that replay reads, in order. "-" is standard input.
        rate: Records a second. By default, as fast as the broker takes them.
        time: Stamp each record with this field's time, not with the present.
        labels: Send to topics.labels, not to the input.
    """
    settings = flags.load()
    fields = Fields.of(settings.events, settings.engine.models.values(), [time] if time else [])
    reader = Reader(files, reading, fields, floats=True)
    with (
        flags.explaining(),
        closing(connect(settings.kafka)) as cluster,
        closing(Sender(cluster, settings.topics, rate, bool(time), labels)) as sender,
    ):
        _send(reader, sender, settings, time)


def _send(reader: Reader, sender: Sender, settings: Settings, time: str | None) -> None:
    """However it ends, say how much of the input is in the topic."""
    console, started = standard_error(), monotonic()

    def progress() -> str:
        pace = sender.sent / max(monotonic() - started, 1e-3)
        return f"{several(sender.sent, 'record')} to {sender.topic}, {pace:,.0f} a second"

    try:
        with Live(console=console, get_renderable=progress, transient=True):
            send_rows(reader, sender, settings, time)
    except KeyboardInterrupt:
        sender.flush()
        console.print(f"Interrupted after {progress()}.")
        raise
    except (UserError, Interrupted) as error:
        if not sender.sent:
            raise
        with suppress(UserError, Interrupted):
            sender.flush()
        some = "" if sender.delivered == sender.sent else "at least "
        fate = f"{some}the first {sender.delivered:,} records are in {sender.topic}"
        raise UserError(f"{error} ({fate})") from None
    remarks = reader.remarks
    print_notes(remarks.lines)
    left_out = f" Bad rows left out: {remarks.bad:,}." if remarks.bad else ""
    print(f"Sent {progress()}.{left_out}")
