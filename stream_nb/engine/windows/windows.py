"""One shard's windows: a history for each `by` of the `[derived]` table."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

import msgspec
import numpy as np

from stream_nb.engine.clock import FOREVER
from stream_nb.engine.stores.cache import Cache
from stream_nb.engine.stores.store import Change, pack, unpack
from stream_nb.engine.windows.blocks import Blocks
from stream_nb.engine.windows.chains import ANY_PARTITION
from stream_nb.engine.windows.history import ENTRIES_AT_ONCE, History, Needs, Outline, Part
from stream_nb.errors import DamagedError
from stream_nb.settings.derived import Derived
from stream_nb.table.times import NO_TIME

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**60)]


class _Summary(msgspec.Struct):
    features: dict[str, Derived] = {}
    outlines: dict[str, Outline] = {}
    next_block: _Count = 0
    size: _Count = 0


class _Parcel(msgspec.Struct):
    by: str
    outline: Outline
    part: Part


class Windows:
    """A store of the histories' outlines, which is all that peers keep. `blocks` has the entries.

    What is stored changes only when events come, so a command that runs with other settings than
    the workers' loses none of it.
    """

    def __init__(self, cache: Cache) -> None:
        self.histories: dict[str, History] = {}
        self.blocks = Blocks(self.histories, cache)
        self.features: Mapping[str, Derived] = {}
        """The `[derived]` table by which the shard's last events were read."""

    def __len__(self) -> int:
        """How many entries are stored."""
        return self.blocks.size

    @property
    def latest(self) -> int:
        """The time that its events have reached."""
        return max([NO_TIME, *(history.latest for history in self.histories.values())])

    def adapt(self, needs: Mapping[str, Needs], now: int, *, has_past: bool) -> None:
        """Hold just these from `now` on. With `has_past`, a new history has missed events."""
        for by, history in list(self.histories.items()):
            was, wanted = history.needs, needs.get(by)
            if not wanted or (wanted.partitions, wanted.per) != (was.partitions, was.per):
                del self.histories[by]
                self.blocks.discard(by)
                has_past |= by in needs
            elif wanted != was:
                history.adapt(wanted, max(now, history.now))
        for by in sorted(needs.keys() - self.histories.keys()):
            self.histories[by] = History(needs[by], now if has_past else -FOREVER)

    def parcels(self) -> Iterator[bytes]:
        """All that is still needed, in parts, for `inherit`. A stored format."""
        for by, history in self.histories.items():
            needed = history.needed(1, history.stop)
            for at in range(0, len(needed), ENTRIES_AT_ONCE):
                part = history.part(needed[at : at + ENTRIES_AT_ONCE])
                yield pack(_Parcel(by, history.outline, part))

    def inherit(
        self, parcels: Iterable[bytes], partitions: int = 1, partition: int | None = None
    ) -> None:
        """Go on from a backtest: with the events that may belong to one `partition`, or all."""
        for data in parcels:
            by, outline, part = msgspec.structs.astuple(unpack(data, _Parcel))
            if by not in self.histories:
                outline.needs = msgspec.structs.replace(outline.needs, partitions=partitions)
                self.histories[by] = History.of(outline)
            events, values = part.arrays(self.histories[by].needs.fields)
            if partition is not None:
                own = np.flatnonzero(np.isin(events["partition"], (partition, ANY_PARTITION)))
                events, values = events[own], values[own]
            elif partitions > 1:
                events["partition"] = ANY_PARTITION
            self.histories[by].extend(events, values)

    def changes(self, whole: bool) -> Iterable[Change]:
        """The summary. Ask for the changes of `blocks` first."""
        if not (self.features or self.histories or self.blocks.next_serial):
            return []
        outlines = {by: history.outline for by, history in self.histories.items()}
        summary = _Summary(dict(self.features), outlines, self.blocks.next_serial, len(self))
        return [("summary", pack(summary))]

    def restore(self, records: Mapping[str, bytes]) -> None:
        summary = unpack(records["summary"], _Summary) if records else _Summary()
        if summary.size and not summary.outlines:
            raise DamagedError("the counts of the windows do not fit together")
        self.histories.clear()
        self.histories.update({by: History.of(each) for by, each in summary.outlines.items()})
        self.features, self.blocks.are_elsewhere = summary.features, summary.size > 0
        self.blocks.next_serial, self.blocks.size = summary.next_block, summary.size
