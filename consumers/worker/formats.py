"""How a worker reads its records, and writes its predictions."""

from functools import cached_property

from stream_nb.formats.decoder import Decoder
from stream_nb.formats.output import Write, writer
from stream_nb.formats.registry import Registry
from stream_nb.settings.service import Settings


class Formats:
    """It outlasts a failure, so that the schemas it has fetched need no registry again."""

    def __init__(self, settings: Settings) -> None:
        self.output, self._topic = settings.output, settings.topics.output
        self.registry = Registry.of(settings.schema_registry)
        self.decoder = Decoder(settings.events, settings.limits, self.registry)
        _ = self.decoder.custom, self.decoder.schema  # A mistake in them stops the worker now.

    @cached_property
    def write(self) -> Write:
        """Raises TryLater until the output's schema is registered, if it has to be."""
        return writer(self.output.format, self.registry, self._topic)
