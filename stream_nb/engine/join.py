"""The late-label join: the rules by which tickets meet, wait and expire."""

import math
from collections import Counter

import msgspec

from stream_nb.engine.tickets import EventTicket, LabelTicket
from stream_nb.engine.waiting import WaitingRoom
from stream_nb.model.arrays import NO_CLASS
from stream_nb.settings.engine import OWN_PREDICTION, LabelSettings, parse_duration
from stream_nb.table.rejection import Origin, Reason, Rejection
from stream_nb.values import class_name

REMEMBERED_IDS = 8192


class Match(msgspec.Struct, gc=False):
    """An event to score and learn now. `ticket` is the label's, unless a wait has ended."""

    event: EventTicket
    label: str
    ticket: LabelTicket | None


class Join:
    """Each call may append to `matches` and `rejections`, which the caller empties."""

    def __init__(self, settings: LabelSettings, room: WaitingRoom, counts: Counter[str]) -> None:
        self.room, self._counts = room, counts
        self.last_wins = settings.repeat == "last"
        self._wait = parse_duration(settings.wait)
        self._default = class_name(settings.default)
        self.matches: list[Match] = []
        self.rejections: list[Rejection] = []
        self.deadline: float = -math.inf
        """No wait ends before this time."""
        # Only to refuse a second label at once. Without these it is refused when its wait ends.
        self._settled: set[str] = set()
        self._settled_before: set[str] = set()

    def event(self, event: EventTicket) -> None:
        """An event has been predicted. It takes the place of any earlier one with its id."""
        room = self.room
        if event.id in room.places:
            waiting = room.peek(event.id)
            room.remove(event.id)
            if isinstance(waiting, EventTicket):
                self._end_wait(waiting, None, "replaced")
            elif self.last_wins:
                self._counts["overruled"] += event.label is not None
                event.label = waiting.label
            else:
                self._settle(event, waiting)
                return
        room.add(event)
        if event.time + self._wait < self.deadline:
            self.deadline = event.time + self._wait

    def label(self, label: LabelTicket) -> None:
        """A late label has come, perhaps before its event."""
        room = self.room
        waiting = room.peek(label.id) if label.id in room.places else None
        if type(waiting) is EventTicket and not self.last_wins:
            room.remove(label.id)
            self._settle(waiting, label)
        elif waiting is not None and self.last_wins:
            self._counts["overruled"] += waiting.label is not None
            room.relabel(label.id, label.label)
        elif waiting is not None or label.id in self._settled or label.id in self._settled_before:
            self.reject(label, Reason.DUPLICATE_LABEL, f"{label.id!r} already has a label")
        else:
            room.add(label)
            self.deadline = min(self.deadline, label.time + self._wait)

    def expire(self, now: int) -> bool:
        """End the waits that are over. False if one first needs its prediction to be made."""
        while oldest := self.room.oldest():
            id_, since = oldest
            if now < since + self._wait:
                self.deadline = since + self._wait
                return True
            ticket, default = self.room.peek(id_), self._default
            if isinstance(ticket, EventTicket) and default == OWN_PREDICTION:
                if not ticket.published:
                    return False
                default = _prediction(ticket)
            self.room.remove(id_)
            self._end_wait(ticket, default, "expired")
        self.deadline = math.inf
        return True

    def evict(self, most_bytes: int) -> None:
        """End the oldest waits early. Their silence proves nothing, so they get no default."""
        while self.room.nbytes > most_bytes and (oldest := self.room.oldest()):
            ticket = self.room.peek(oldest[0])
            self.room.remove(ticket.id)
            self._end_wait(ticket, None, "evicted")

    def reject(self, label: LabelTicket, reason: Reason, message: str) -> None:
        """Make a label a dead letter."""
        origin = Origin(*label.origin)
        self.rejections.append(Rejection(None, reason, message, label.payload, origin))

    def _end_wait(self, ticket: EventTicket | LabelTicket, default: str | None, how: str) -> None:
        if isinstance(ticket, LabelTicket):
            message = f"no event {ticket.id!r} came for this label ({how})"
            self.reject(ticket, Reason.UNMATCHED_LABEL, message)
            return
        self._counts[how] += 1
        if label := ticket.label or default:
            self._counts["defaulted"] += ticket.label is None
            self.matches.append(Match(ticket, label, None))

    def _settle(self, event: EventTicket, label: LabelTicket) -> None:
        self.matches.append(Match(event, label.label, label))
        self._settled.add(event.id)
        if len(self._settled) >= REMEMBERED_IDS:
            self._settled_before, self._settled = self._settled, set()


def _prediction(event: EventTicket) -> str | None:
    champion = event.published[0]
    if champion.predicted == NO_CLASS:
        return None
    return msgspec.json.decode(champion.classes, type=list[str])[champion.predicted]
