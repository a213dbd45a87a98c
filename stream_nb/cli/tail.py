"""`stream-nb tail`."""

import sys
from collections.abc import Iterator
from contextlib import closing

import msgspec

from consumers.admin.contents import Contents, Values
from consumers.admin.records import read
from consumers.history import locate
from consumers.kafka import connect
from stream_nb.cli.options import Switch
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.cli.spans import EVERYTHING, Span
from stream_nb.display import percent, printable
from stream_nb.errors import UserError

LONGEST_VALUE = 1000


def tail(
    *,
    id: str | None = None,
    tenant: str | None = None,
    dead_letters: Switch = False,
    span: Span = EVERYTHING,
    json: Switch = False,
    flags: ServiceFlags = NO_FLAGS,
) -> None:
    """Show committed predictions or dead letters, as they come or from a time.

    It follows the topic until Ctrl-C, unless --to or --id is given.

    Args:
        id: Search the topic for this event. If it is not found, the exit status is 1.
        tenant: With model.per, show only what names this tenant.
        dead_letters: Show dead letters with their reasons, in place of predictions.
        json: Print one JSON object on each line.
    """
    settings, (start, stop), found = flags.load(), span.bounds(), 0
    if tenant is not None and not settings.engine.ids_per:
        raise UserError("the service has no tenants, since model.per is not set")
    dead_letters = dead_letters or bool(span.reason)
    topic = settings.topics.dead_letters if dead_letters else settings.topics.output
    contents, follows = Contents(settings), id is None and stop is None
    describe = contents.dead_letters if dead_letters else contents.predictions
    spell = _json if json else _dead_letter if dead_letters else _prediction
    with flags.explaining(), closing(connect(settings.kafka)) as cluster:
        starts = locate(cluster, topic, start if follows else start or 0)
        if follows:
            print(f"Following {topic}. Ctrl-C ends.", file=sys.stderr)
        for records in read(cluster, starts, None if follows else locate(cluster, topic, stop)):
            chosen = [r for r in records if not span.reason or r.header("reason") in span.reason]
            unreadable = contents.unreadable
            if lines := ["\n".join(spell(each)) for each in describe(chosen, id, tenant)]:
                print("\n".join(lines), flush=True)
                found += len(lines)
            if not unreadable and (first := contents.unreadable):
                print(
                    f"Records that are not {settings.output.format} are left out, such as {topic}"
                    f"[{first.partition}] at offset {first.offset}; check output.format",
                    file=sys.stderr,
                )
    if id is not None and not found:
        other = "" if dead_letters else "; try --dead-letters"
        whose = "" if tenant is None else f" of the tenant {tenant!r}"
        print(f"{topic} has nothing for the id {id!r}{whose}{other}", file=sys.stderr)
        sys.exit(1)


def _json(values: object) -> Iterator[str]:
    yield msgspec.json.encode(values, enc_hook=str).decode()


def _prediction(said: Values) -> Iterator[str]:
    guess, label = said["prediction"], said.get("label")
    share = said.get("probabilities", {}).get(guess)
    cells = [
        _clock(said),
        *([f"{said['tenant']!s:<12}"] if "tenant" in said else []),
        f"{said.get('id', '-')!s:<12}",
        "abstained" if said.get("abstained") else "no prediction" if guess is None else str(guess),
        *([] if share is None else [percent(share)]),
        *([] if label is None else [f"label {label}" + " (wrong)" * (guess not in (None, label))]),
    ]
    yield printable("  ".join(cells))


def _dead_letter(letter: Values) -> Iterator[str]:
    place = f"{letter['topic']}[{letter['partition']}] at offset {letter['offset']}"
    yield printable(f"{_clock(letter)}  {letter['reason']}  {place}: {letter['message']}")
    value, events = letter["value"], letter["events"]
    if not (isinstance(value, str) and value.isprintable()) and events:
        [value] = _json(events[0] if len(events) == 1 else events)
    text = value if isinstance(value, str) else f"in Base64: {value['base64']}" if value else ""
    if len(text) > LONGEST_VALUE:
        text = f"{text[:LONGEST_VALUE]}... ({len(text) - LONGEST_VALUE:,} more with --json)"
    yield f"    {printable(text)}{' (truncated)' * letter['truncated']}"


def _clock(values: Values) -> str:
    """In UTC, as --from takes it."""
    return f"{values['time'][:19]}Z"
