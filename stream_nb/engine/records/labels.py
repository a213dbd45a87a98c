"""Reading a topic or a file that carries only labels, perhaps under another team's field names."""

from dataclasses import replace

import numpy as np

from stream_nb.engine.join.arrivals import TIMED_LABEL, Arrivals
from stream_nb.engine.join.hashes import hash_ids, hash_tenants
from stream_nb.engine.records.input import Input, event_times, record_times
from stream_nb.engine.records.outcome import Source, per_row
from stream_nb.engine.records.waiting import label_records
from stream_nb.formats.decoder import Decoder
from stream_nb.model.arrays import NO_CLASS, Indexes
from stream_nb.settings.engine import EngineSettings
from stream_nb.table.events import Events
from stream_nb.table.rejection import Reason, Rejection
from stream_nb.table.times import NO_TIME
from stream_nb.values import class_name


class LabelReader:
    """Turns every record into a late label. Its fields, other than those named, are ignored."""

    def __init__(self, settings: EngineSettings) -> None:
        events, labels = settings.events, settings.labels
        self._value = class_name(labels.value)
        label = "" if self._value else labels.label or events.label
        self.names = replace(
            events, id=labels.id or events.id, label=label, time=labels.time or events.time
        )
        self.per = settings.ids_per and (labels.tenant or settings.per)
        self.decoder = Decoder(self.names, settings.limits, per=self.per)

    def read(self, events: Events, source: Source) -> tuple[Arrivals, list[Rejection]]:
        """The labels among what `decoder` gave, and the dead letters."""
        classes, codes, _ = events.labels
        if self._value:
            classes, codes = [self._value], np.zeros(len(events), np.int32)
        rejections, ids = list(events.rejections), events.id_texts
        bad = {*events.faults, *np.flatnonzero(codes == NO_CLASS).tolist()}
        for row in sorted(bad | {row for row, id_ in enumerate(ids) if id_ is None}):
            setting = "id" if ids[row] is None else "label"
            message = f"no field {getattr(self.names, setting)!r}; see labels.{setting}"
            fault = events.faults.get(row)
            cause = (fault.reason, str(fault)) if fault else (Reason.BAD_VALUE, message)
            rejections.append(events.rejection(row, *cause))
            bad.add(row)
        rows = np.delete(np.arange(len(events)), list(bad))
        keys = hash_ids([ids[row] or "" for row in rows.tolist()])
        records = label_records(Input(events, source, {}), rows)
        times = label_times(events, source)[rows]
        tenants = hash_tenants(events.tenants)[rows] if events.tenants else 0
        labels = Arrivals.of(TIMED_LABEL, keys, times, codes[rows], classes, records, 0, tenants)
        return labels, rejections


def label_times(events: Events, source: Source) -> Indexes:
    """Each label's own time, or where it states none, its record's."""
    times = event_times(events, source)
    return np.where(times == NO_TIME, per_row(record_times(source), events, NO_TIME), times)
