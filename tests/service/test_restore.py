"""State that has been compacted, has lost its offsets, or is large."""

import pytest

from consumers.state.log import LogReader
from tests.service.support import events

EAGER = {
    "cleanup.policy": "compact",
    "segment.ms": "50",
    "min.cleanable.dirty.ratio": "0.001",
    "delete.retention.ms": "1",
    "max.message.bytes": "4096",
}


def forget_offsets(group):
    """To a worker, offsets that were deleted are offsets that have expired."""
    group.topics.admin.delete_consumer_groups([group.group])[group.group].result()
    assert group.committed() == 0


def test_a_restore_after_compaction_and_after_the_offsets_are_gone(new_group, client):
    group = new_group(client, worker={"checkpoint_interval": "200ms"})
    waiting = f"{group.group}-waiting"
    for topic in (group.state, waiting):
        group.topics.create(topic, config=EAGER)
    sent, labels = [], []

    def is_compacted(topic):
        offsets = [record.offset() for record in group.topics.read(topic)]
        return offsets and offsets[0] > 0

    with group.worker() as running:
        # Each round's labels come in the next, so waiting groups are written and tombstoned.
        while len(sent) < 600 or not (is_compacted(group.state) and is_compacted(waiting)):
            assert len(sent) < 100_000, "the broker compacted nothing"
            group.send([*events(100, len(sent), label=False), *labels])
            sent += events(100, len(sent))
            labels = [{"id": event["id"], "label": event["label"]} for event in sent[-100:]]
            running.until(group.caught_up)

    group.send(labels[:50])
    group.drain()
    forget_offsets(group)
    group.send(labels[50:])
    group.drain()
    group.assert_learned(sent)
    assert (len(group.predictions()), group.rejected()) == (len(sent), [])


def test_a_reset_holds_when_the_restore_must_scan_older_checkpoints(new_group):
    group, fading = new_group(), {"model": {"half_life": 1000}}
    group.send(events(50))
    group.drain()
    group.command("model", "reset", **fading)
    forget_offsets(group)
    group.send(events(1, 50))
    group.drain(**fading)
    assert sum(group.counts(**fading).values()) == pytest.approx(1)


def test_a_commit_writes_what_its_batch_changed_however_large_the_state(new_group):
    group = new_group(model={"text": ["words"]}, worker={"checkpoint_interval": "1h"})
    stores = [group.state, f"{group.group}-waiting"]
    wordy = (
        event | {"words": " ".join(f"w{number}x{word}" for word in range(100))}
        for number, event in enumerate(events(1000))
    )
    group.send([*wordy, *events(20_000, 1000, label=False)])
    group.drain()

    def stored_from(starts):
        found = [group.topics.read(topic) for topic in stores]
        return [
            sum(len(record.value() or b"") for record in records if record.offset() >= start)
            for records, start in zip(found, starts, strict=True)
        ]

    with group.worker() as running:
        running.until(lambda: running.worker.monitor.ready)
        starts = [group.topics.ends(topic)[0] for topic in stores]
        fresh = {"id": "fresh", "x": 0, "words": "w1x1 unheard", "label": "a"}
        group.send([fresh, {"id": "e5000", "label": "b"}, {"id": "waits", "x": 1}])
        running.until(group.caught_up)
        written = stored_from(starts)
    assert all(0 < size < 10_000 for size in written)
    assert all(size > 2_000_000 for size in stored_from([0, 0]))
    assert sum(group.counts().values()) == 1002


def test_a_restore_reads_no_history_before_the_last_checkpoint(new_group, monkeypatch):
    group = new_group()
    with group.worker() as running:
        for start in range(0, 100, 10):
            group.send(events(10, start))
            running.until(group.caught_up)
    read, original = [], LogReader.read
    monkeypatch.setattr(LogReader, "read", lambda s, r: read.extend(r.keys) or original(s, r))
    group.assert_learned(events(100))
    assert read == [b"0"]
    assert len(group.topics.read(group.state)) > 10
