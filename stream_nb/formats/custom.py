"""The user's own decoder: the function that `events.decoder` names."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from stream_nb.errors import TryLater
from stream_nb.formats.metadata import Metadata
from stream_nb.formats.parsed import Parsed, gather
from stream_nb.settings.functions import import_function
from stream_nb.table.rejection import Reason, RejectedError
from stream_nb.values import as_json_type

_CHECK = msgspec.json.Encoder(enc_hook=as_json_type)


class CustomFormat:
    """Calls `module:function` on each record. The module may be in the working folder."""

    def __init__(self, name: str) -> None:
        self._function = import_function("events.decoder", name)
        self._asks: list[str] = []
        with suppress(ValueError):  # A built-in function may have no signature.
            _, *others = inspect.signature(self._function).parameters.values()
            # A default such as key=SECRET is the function's own affair.
            self._asks = [p.name for p in others if p.default is p.empty or p.default is None]

    def parse(self, records: Sequence[bytes], places: Sequence[int], metadata: Metadata) -> Parsed:
        """The events of the records at these places in a batch."""
        extras = {"key": metadata.key, "headers": metadata.headers}
        asked = {name: extras[name] for name in self._asks if name in extras}
        arguments = ({name: get(place) for name, get in asked.items()} for place in places)
        return gather(list(map(self._call, records, arguments)))

    def _call(self, record: bytes, arguments: dict[str, Any]) -> Any:
        try:
            event = self._function(record, **arguments)
        except TryLater:
            raise
        except Exception as error:
            message = f"the decoder raised {type(error).__name__}: {error}"[:500]
            return RejectedError(message.encode(errors="replace").decode(), Reason.UNDECODABLE)
        try:
            _CHECK.encode(event)
        except UnicodeEncodeError:
            return RejectedError("the decoder gave text that is not valid Unicode")
        except RecursionError:
            return RejectedError("nested past limits.depth", Reason.TOO_LARGE)
        except (TypeError, OverflowError) as error:
            return RejectedError(f"the decoder gave what no event can hold: {error}")
        return event
