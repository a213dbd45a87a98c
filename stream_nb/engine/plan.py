"""Planning: which rows are predicted, and which events are learned, in what order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_nb.engine.join import Join, Match
from stream_nb.engine.outcome import Source
from stream_nb.engine.tickets import EventTicket, LabelTicket, Ticket
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Indexes, integers
from stream_nb.table.events import Events


@dataclass
class Plan:
    """Rows to predict, each then learned if it has a label, with matches learned in between.

    `after` says how many of the rows come before each match. `tickets` are the rows that will
    wait.
    """

    rows: Indexes
    labels: Classes
    matches: list[Match] = field(default_factory=list)
    after: list[int] = field(default_factory=list)
    tickets: dict[int, EventTicket] = field(default_factory=dict)
    forward: list[Ticket] = field(default_factory=list)


class Planner:
    """Walks a batch of events through a shard's join.

    With `forwards`, the join is elsewhere, so tickets are handed on and no time passes here.
    """

    def __init__(self, join: Join, envelope: Sequence[str], *, forwards: bool) -> None:
        self._join, self._envelope, self._forwards = join, envelope, forwards

    def plans(self, events: Events, usable: Flags, blank: Flags, source: Source) -> Iterator[Plan]:
        """Usually one plan. Each must be carried out before the next is asked for."""
        join, rows = self._join, np.flatnonzero(usable)
        labels = events.labels.codes[rows]
        times = per_row(source.times, events)
        at_once = events.ids is None or (
            not (join.last_wins or (labels == NO_CLASS).any() or blank[rows].any())
            and (not join.room.places or join.room.places.keys().isdisjoint(events.id_texts))
        )
        expires = not self._forwards and join.room.places and times.max(initial=0) >= join.deadline
        if at_once and not expires:
            yield self.take_matches(Plan(rows, labels))
        else:
            yield from self._walk(events, rows.tolist(), blank.tolist(), times.tolist(), source)

    def take_matches(self, plan: Plan) -> Plan:
        """Move the join's matches to a plan. Those not yet placed come first."""
        plan.matches, self._join.matches = self._join.matches, []
        plan.after += [0] * (len(plan.matches) - len(plan.after))
        return plan

    def _walk(
        self, events: Events, rows: list[int], blank: list[bool], times: list[int], source: Source
    ) -> Iterator[Plan]:
        join, waiting, ids = self._join, self._join.room.places, events.id_texts
        codes, classes = events.labels.codes.tolist(), [*events.labels.classes, None]
        payloads, originals = events.payloads, events.originals()
        offsets = per_row(source.offsets, events).tolist()
        draft = _Draft(join, self._forwards)
        for row in rows:
            time, id_, code = times[row], ids[row], codes[row]
            while time >= join.deadline and not self._forwards and not join.expire(time):
                yield self.take_matches(draft.finish())
                draft = _Draft(join, self._forwards)
            label = classes[code]
            if id_ is None:
                pass
            elif label is not None and (
                blank[row] or isinstance(join.room.peek(id_), EventTicket)
                if id_ in waiting
                else blank[row] and events.has_only(np.array([row]))[0]
            ):
                origin = source.topic, source.partition, offsets[row]
                draft.on_label(LabelTicket(id_, time, originals[row], label, origin))
                continue
            elif label is None or join.last_wins:
                draft.tickets[row] = ticket = EventTicket(id_, time, payloads[row], label, [])
                draft.steps += row, NO_CLASS, len(join.matches)
                draft.on_event(ticket)  # What it matches is learned after it is predicted.
                continue
            draft.steps += row, code, len(join.matches)
        yield self.take_matches(draft.finish())


class _Draft:
    """A plan that is still growing."""

    def __init__(self, join: Join, forwards: bool) -> None:
        self.steps: list[int] = []
        """Three numbers for each prediction: its row, its label, and the matches before it."""
        self.tickets: dict[int, EventTicket] = {}
        self._forward: list[Ticket] = []
        self._matches = join.matches
        self.on_event = self._forward.append if forwards else join.event
        self.on_label = self._forward.append if forwards else join.label

    def finish(self) -> Plan:
        rows, labels, before = integers(self.steps).reshape(-1, 3).T
        after = before.searchsorted(np.arange(len(self._matches)), side="right").tolist()
        return Plan(rows.copy(), labels.astype(np.int32), [], after, self.tickets, self._forward)


def per_row(per_record: Sequence[int] | Indexes | None, events: Events) -> Indexes:
    """Each row's share of a value that records have; 0 if they have none."""
    if per_record is None:
        return np.zeros(len(events), np.int64)
    return np.asarray(per_record, np.int64)[events.records]
