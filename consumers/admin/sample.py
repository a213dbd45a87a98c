"""The latest input and labels, as a worker would read them."""

from collections.abc import Iterator, Sequence

from consumers.admin.finding import Finding
from consumers.admin.records import Latest, Record
from consumers.kafka import Cluster
from consumers.worker.formats import Formats
from stream_nb.display import listed, several
from stream_nb.engine import Engine
from stream_nb.engine.records.labels import LabelReader
from stream_nb.engine.records.outcome import Source
from stream_nb.engine.task.deriver import Partitions
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.registry import Registry
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind, field_of
from stream_nb.settings.service import Settings
from stream_nb.table.events import Events
from stream_nb.table.rejection import Rejection

SAMPLE_RECORDS = 1000
MOST_NAMED = 12


def try_input(settings: Settings, cluster: Cluster) -> Iterator[Finding]:
    """What is made of the last records, with the hints that a worker would log."""
    decoder, topic = Formats(settings).decoder, settings.topics.input
    records = Latest(cluster, topic, SAMPLE_RECORDS).read()
    if not records:
        yield Finding("input", "warning", f"{topic} has no records to try")
        return
    events, engine = _decode(decoder, records), Engine(settings.engine)
    engine.deriver.serve(Partitions(partitions := cluster.partitions(topic), partitions))
    outcome = engine.process("0", events, Source(times=[record.time for record in records]))
    labelled = int((events.labels.codes >= 0).sum())
    counts = f"{several(len(outcome.rows), 'event')} to predict and {several(labelled, 'label')}"
    usable = len(outcome.rows) or len(outcome.rejections) < len(records)
    yield Finding(
        "input",
        "ok" if usable else "failed",
        f"its last {several(len(records), 'record')} give {counts}",
    )
    yield from _rejected("input", topic, records, outcome.rejections)
    if not len(outcome.rows):
        return
    tenants = dict.fromkeys(events.tenants.names if events.tenants else ())
    found = {"features": _features(outcome.batch), "classes": events.labels.classes}
    for about, names in (found | {"tenants": list(tenants)}).items():
        if names:
            yield Finding("input", "ok", f"{about}: {listed(names, MOST_NAMED)}")
    if not (labelled or settings.topics.labels):
        message = f"none has a label under {settings.events.label!r}; check events.label"
        yield Finding("input", "warning", message)
    if labelled < len(events) and events.ids is None:
        message = f"none has an id under {settings.events.id!r}, for a late label; check events.id"
        yield Finding("input", "warning", message)
    yield from (Finding("input", "warning", hint) for hint in engine.hints())


def try_labels(settings: Settings, cluster: Cluster) -> Iterator[Finding]:
    """What is made of the last records of `topics.labels`, if that is set."""
    if not (topic := settings.topics.labels):
        return
    records = Latest(cluster, topic, SAMPLE_RECORDS).read()
    if not records:
        yield Finding("labels", "warning", f"{topic} has no records to try")
        return
    reader = LabelReader(settings.engine)
    registry = Registry.of(settings.schema_registry)
    decoder = Decoder(reader.names, settings.limits, registry, reader.per)
    events = _decode(decoder, records)
    labels, rejections = reader.read(events, Source(topic))
    yield Finding(
        "labels",
        "ok" if len(labels) or len(rejections) < len(records) else "failed",
        f"its last {several(len(records), 'record')} give {several(len(labels), 'label')}",
    )
    yield from _rejected("labels", topic, records, rejections)
    if len(labels):
        yield Finding("labels", "ok", f"classes: {listed(labels.classes, MOST_NAMED)}")
    if len(labels) and events.tenants and not events.tenants.names:
        message = (
            f"none names a tenant in {reader.per!r}, so each joins only if a single tenant has its "
            "id waiting; check labels.tenant"
        )
        yield Finding("labels", "warning", message)


def _decode(decoder: Decoder, records: Sequence[Record]) -> Events:
    _, _, _, keys, values, headers = zip(*records, strict=True)
    return decoder.decode(values, keys, headers)


def _rejected(
    about: str, topic: str, records: Sequence[Record], rejections: Sequence[Rejection]
) -> Iterator[Finding]:
    for reason in dict.fromkeys(rejection.reason for rejection in rejections):
        first, *others = (each for each in rejections if each.reason == reason)
        record = records[first.record or 0]
        where = f"{topic}[{record.partition}] at offset {record.offset}"
        message = f"{len(others) + 1:,} rejected as {reason}, such as {where}: {first.message}"
        yield Finding(about, "warning", message)


def _features(batch: Batch) -> list[str]:
    """Each field that has a value, with the kind that it is read as."""
    return sorted({f"{field_of(key)} ({Kind(key[0]).name.lower()})" for key in batch.used_keys()})
