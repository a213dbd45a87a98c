"""The late-label join, written slowly and plainly from docs/late-labels.md."""

from dataclasses import dataclass, field, replace

NEVER = float("-inf")
WINDOW, ENDS_A_RECORD = 32, 16


@dataclass(eq=False)
class Entry:
    id: object
    state: str  # event, held, early or settled
    since: float
    features: dict = field(default_factory=dict)
    label: str | None = None
    in_doubt: bool = False
    gone: bool = False


class NaiveJoin:
    """`lessons` are (features, label), `predicted` features, and `dead` (reason, id)."""

    def __init__(self, wait, default=None, repeat="first", updates=False):
        self.wait, self.default = wait, default
        self.last_wins, self.updates = repeat == "last", updates or repeat == "last"
        self.queue, self.times, self.now = [], [], NEVER
        self.lessons, self.predicted, self.dead = [], [], []
        self.balance = self.doubt = self.behind = 0

    def record(self, time, id_=None, label=None, *, from_topic=False, **features):
        self.forwarded = from_topic
        self._tick(time)
        if id_ is not None and label is None:
            self.balance = max(self.balance - 1, -100)
        elif features and label and label == self.default:
            self.balance = min(self.balance + 1, 100)
        self.end_waits(self.now, ENDS_A_RECORD)
        now = max(self.now, time)
        if id_ is None:
            self.predicted.append(features)
            self._learn_own(features, label)
        elif label is None:
            self._event(now, id_, features, None)
        elif not features:
            events = self._of(id_, "event")
            in_time = [each for each in events if not from_topic or time < each.since + self.wait]
            self._label(now, id_, label, in_time)
        else:
            self._labelled(now, id_, features, label)

    def delete(self, id_):
        self.end_waits(self.now, ENDS_A_RECORD)
        for event in self._of(id_, "event"):
            event.gone = event.label is None

    def end_waits(self, now, most=10**9):
        for _ in range(most):
            while self.queue and self.queue[0].gone:
                self.queue.pop(0)
            if not self.queue:
                return
            coarse = now - now % (self.wait // 16)
            overdue = [e for e in self.queue if not e.gone and coarse >= e.since + self.wait]
            if now >= self.queue[0].since + self.wait:
                self._end(self.queue.pop(0))
            elif not overdue:
                return
            elif self.queue[0].since > now:
                self.queue.append(self.queue.pop(0))
            else:
                self._end(overdue[0])
                overdue[0].gone = True

    def _tick(self, time):
        self.times.append(time)
        self.behind = self.behind + 1 if time + self.wait < self.now else 0
        if self.behind > len(self.times) / 2:
            self.now, self.behind = NEVER, 0
        window, doubt, self.doubt = sorted(self.times[-WINDOW:]), self.doubt, 0
        median = window[(len(window) - 1) // 2] if len(window) > 1 else NEVER
        for step in window:
            if self.now < step <= median:
                leap = step - self.now > max(self.wait // 16, 4 * (self.now - window[0]))
                if leap and self.now != NEVER and doubt < len(self.times) // 64:
                    self.doubt = doubt + (time >= step)
                    return
                self.now = step

    def _end(self, entry):
        if entry.state == "early":
            self.dead.append(("unmatched_label", entry.id))
        label = entry.label or (None if entry.in_doubt else self.default)
        if entry.state in ("event", "held") and label:
            self.lessons.append((entry.features, label))
            if self.updates and entry.state == "event":
                self.queue.append(replace(entry, state="settled", since=entry.since + self.wait))

    def _of(self, id_, *states):
        return [e for e in self.queue if e.id == id_ and e.state in states and not e.gone]

    def _learn_own(self, features, label):
        if label:
            self.lessons.append((features, label))

    def _must_wait(self, label):
        """While only exceptions bring labels, they wait their turn with the silent rest."""
        waiting = any(e.state != "settled" and not e.gone for e in self.queue)
        return self.default not in (None, label) and waiting and self.balance < 0

    def _labelled(self, now, id_, features, label):
        events = self._of(id_, "event")
        agreeing = [
            event
            for event in events
            if self.updates or all(event.features.get(k, v) == v for k, v in features.items())
        ]
        if agreeing or (self.updates and self._of(id_, "settled")):
            self._label(now, id_, label, agreeing)
            return
        if self.updates and (self.last_wins or self._of(id_, "early")):
            self._event(now, id_, features, label)
            return
        self.predicted.append(features)
        for event in events:
            event.in_doubt = True
        if self._must_wait(label):
            self.queue.append(Entry(id_, "held", now, features, label))
        else:
            self._learn_own(features, label)
        if self.updates:
            self.queue.append(Entry(id_, "settled", now, features, label))

    def _event(self, now, id_, features, label):
        self.predicted.append(features)
        if any(each.features == features for each in self._of(id_, "event", "settled")):
            return
        if self.updates and self._of(id_, "settled"):
            return
        for older in self._of(id_, "event") if self.updates else ():
            older.gone, label = True, label or older.label
        self.queue.append(event := Entry(id_, "event", now, features, label))
        for early in self._of(id_, "early"):
            if self.forwarded and early.since >= now + self.wait:
                return
            self._give(now, event, early.label)
            early.gone = True

    def _label(self, now, id_, label, candidates):
        early, settled = self._of(id_, "early"), self._of(id_, "settled")
        if len(candidates) > 1:
            for event in self._of(id_, "event"):
                event.in_doubt = True
            self.dead.append(("ambiguous_label", id_))
        elif candidates:
            self._give(now, candidates[0], label)
        elif self._of(id_, "event"):
            self.dead.append(("unmatched_label", id_))
        elif not (early or settled):
            self.queue.append(Entry(id_, "early", now, label=label))
        elif self.updates and (early or settled)[0].label == label:
            pass
        elif self.last_wins and early:
            early[0].gone = True
            self.queue.append(Entry(id_, "early", now, label=label))
        else:
            self.dead.append(("duplicate_label", id_))

    def _give(self, now, event, label):
        event.label = label
        if self.last_wins:
            return
        if self.default:
            event.state = "held"
        else:
            event.gone = True
            self.lessons.append((event.features, label))
        self.queue.append(Entry(event.id, "settled", now, event.features, label))
