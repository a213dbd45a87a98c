"""How a worker reads its records, and writes its predictions."""

from collections.abc import Callable
from functools import cached_property, partial

from consumers.kafka import Records
from consumers.worker.intake import try_decoding
from consumers.worker.trial import Trial
from stream_nb.engine.records.labels import LabelReader
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.output import Write, writer
from stream_nb.formats.registry import Registry
from stream_nb.settings.service import Settings
from stream_nb.table.events import Events


class Formats:
    """A worker's decoders and its writer of predictions.

    It outlasts a failure, so that the schemas it has fetched need no registry again.
    """

    def __init__(self, settings: Settings) -> None:
        self.output, self._topics = settings.output, settings.topics
        self._registry = Registry.of(settings.schema_registry)
        self.decoder = Decoder(
            settings.events, settings.limits, self._registry, settings.engine.per
        )
        labels = LabelReader(settings.engine)
        self._labels = Decoder(labels.names, settings.limits, self._registry, labels.per)
        _ = self.decoder.custom, self.decoder.schema  # A mistake in them stops the worker now.
        self._undecoded: Records | None = None
        self.trial = Trial(partial(_new_decoder, settings))

    @cached_property
    def write(self) -> Write:
        """The writer of predictions. Making it registers their schema."""
        return writer(self.output.format, self._registry, self._topics.output)

    def decode(self, records: Records) -> Events:
        """Records of the input, or of the topic of labels."""
        decoder = self.decoder if records.partition.topic == self._topics.input else self._labels
        self.trial.check(records)
        self._undecoded = records
        events = decoder.decode(records.values, records.keys, records.headers)
        self._undecoded = None
        return events

    def prepare(self) -> None:
        """Raise TryLater for as long as a restore would only lead to the same failure."""
        _ = self.write
        if self._undecoded:
            try_decoding(self.decode, self._undecoded)


def _new_decoder(settings: Settings) -> Callable[[Records], Events]:
    formats = Formats(settings)
    formats.decoder.from_dicts([{"x": 1, "tag": "a b"}])  # No trial's time goes on loading kernels.
    return formats.decode
