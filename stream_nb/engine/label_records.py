"""Reading a topic that carries only labels, perhaps under another team's field names."""

from collections.abc import Sequence
from dataclasses import replace

from stream_nb.engine.outcome import Source
from stream_nb.engine.plan import per_row
from stream_nb.engine.tickets import LabelTicket, Ticket
from stream_nb.formats.decoder import Decoder
from stream_nb.settings.engine import EngineSettings
from stream_nb.table.rejection import Reason, Rejection
from stream_nb.values import class_name


class LabelRecords:
    """Every record is a late label. Its fields, other than the id and the label, are ignored."""

    def __init__(self, settings: EngineSettings) -> None:
        events, labels = settings.events, settings.labels
        self._value = class_name(labels.value)
        label = "" if self._value else labels.label or events.label
        self._names = replace(events, id=labels.id or events.id, label=label)
        self._decoder = Decoder(self._names, settings.limits)

    def read(
        self, records: Sequence[bytes | None], source: Source
    ) -> tuple[list[Ticket], list[Rejection], int]:
        """The tickets, the dead letters, and how many records were skipped."""
        events = self._decoder.decode(records)
        tickets: list[Ticket] = []
        rejections = list(events.rejections)
        classes = [*events.labels.classes, None]
        columns = (
            events.id_texts,
            [self._value or classes[code] for code in events.labels.codes.tolist()],
            per_row(source.times, events).tolist(),
            per_row(source.offsets, events).tolist(),
            events.originals(),
        )
        for row, (id_, label, time, offset, payload) in enumerate(zip(*columns, strict=True)):
            if fault := events.faults.get(row):
                rejections.append(events.rejection(row, fault.reason, str(fault)))
            elif id_ is None or label is None:
                setting = "id" if id_ is None else "label"
                message = f"no field {getattr(self._names, setting)!r}; see labels.{setting}"
                rejections.append(events.rejection(row, Reason.BAD_VALUE, message))
            else:
                origin = source.topic, source.partition, offset
                tickets.append(LabelTicket(id_, time, payload, label, origin))
        return tickets, rejections, events.skipped
