"""The stored formats, without a broker: whole commits only, and each format for ever."""

import base64
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from consumers.kafka import Partition, Records
from consumers.state import pieces
from consumers.state.forwarding import by_id, parcels, unwrap
from consumers.state.log import Commit, Log, LogReader, Progress
from consumers.state.waiting import WaitingLog
from stream_nb.engine import Engine, EngineSettings
from stream_nb.engine.join.arrivals import EVENT, Arrivals
from stream_nb.engine.join.hashes import hash_ids
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.restoring import restore_owned
from stream_nb.errors import UserError
from tests.service.support import events

STATE = Partition("state", 0)
ROOM = 150
LABELS = [{"id": event["id"], "label": event["label"]} for event in events(10, 50)]


def stored(topic, version):
    """The keys and values that a worker wrote in that format."""
    pairs = json.loads(Path(__file__).with_name(f"state-format-{version}.json").read_text())[topic]
    return [(key.encode(), value and base64.b64decode(value)) for key, value in pairs]


def as_records(pairs):
    keys, values = [key for key, _ in pairs], [value for _, value in pairs]
    offsets = np.arange(len(pairs))
    return Records(STATE, offsets, offsets, keys, values, [None] * len(pairs))


def read(pairs):
    reader = LogReader()
    reader.read(as_records(pairs))
    return reader


def written(wholes):
    """A log whose commit n has learned the byte n, many times; and each record's commit."""
    log, pairs, owners = Log(), [], []
    for number, whole in enumerate(wholes):
        commit = Commit(
            group="g",
            time=0,
            sources=[(Partition("input", 0), Progress(number))],
            founders=1,
            joins=0,
            waiting_from=0,
            learned=bytes([number]) * (1 + 40 * (number % 5)),
        )
        records = log.add(commit, whole, ROOM)
        pairs += records
        owners += [number] * len(records)
    return pairs, owners


histories = st.lists(st.booleans(), max_size=12).map(lambda later: [True, *later])


def since_checkpoint(wholes, last):
    return list(range(max(n for n in range(last + 1) if wholes[n]), last + 1))


@given(histories, st.data())
def test_compaction_at_any_point_leaves_the_last_checkpoint_and_its_changes(wholes, data):
    pairs, _ = written(wholes)
    assert all(len(key) + len(value) <= ROOM for key, value in pairs)
    cleaned = data.draw(st.integers(0, len(pairs)))
    newest = {key: at for at, (key, _) in enumerate(pairs[:cleaned])}
    reader = read([pair for at, pair in enumerate(pairs) if at >= cleaned or newest[pair[0]] == at])
    assert reader.damage is None
    assert [dump[0] for dump in reader.dumps()] == since_checkpoint(wholes, len(wholes) - 1)


@given(histories, st.data())
def test_a_lost_or_altered_record_is_told_and_never_applied(wholes, data):
    pairs, owners = written(wholes)
    at = data.draw(st.integers(0, len(pairs) - 1))
    key, value = pairs[at]
    spot = data.draw(st.integers(0, len(value) - 1))
    flipped = value[:spot] + bytes([value[spot] ^ 1]) + value[spot + 1 :]
    harm = data.draw(st.sampled_from([[], *([(key, v)] for v in (None, value[:spot], flipped))]))
    reader = read([*pairs[:at], *harm, *pairs[at + 1 :]])

    applied = [dump[0] for dump in reader.dumps()]
    assert owners[at] not in applied
    assert not applied or applied == since_checkpoint(wholes, applied[-1])
    healed = any(wholes[owners[at] + 1 :])
    # The loss of a whole last commit shows only against the sequence in the group's note.
    assert healed or reader.damage or reader.log.sequence < len(wholes)


@given(st.sampled_from([1, 2]), st.data())
def test_any_bytes_under_a_valid_checksum_are_read_or_refused(version, data):
    state, waiting = stored("state", version), stored("waiting", version)
    pairs = data.draw(st.sampled_from([state, waiting]))
    at = data.draw(st.sampled_from([at for at, (_, value) in enumerate(pairs) if value]))
    piece = pieces.parse(pairs[at][1])
    spot = data.draw(st.integers(0, len(piece.data)))
    tail = piece.data[spot + data.draw(st.integers(0, 8)) :]
    fields = {"data": piece.data[:spot] + data.draw(st.binary(max_size=8)) + tail}
    fields |= data.draw(st.dictionaries(st.sampled_from(["place", "total"]), st.just(2**32 - 1)))
    pairs[at] = pairs[at][0], pieces.seal(piece._replace(**fields))
    with suppress(UserError, pieces.Damaged):
        engine = restored(state, waiting)
        engine.process("0", engine.decoder.from_dicts(LABELS))
        outcome = engine.predict(engine.decoder.from_dicts([{"x": 1.0}]))
        assert np.isfinite(outcome.probabilities).all()


def restored(state, waiting):
    engine, log = Engine(EngineSettings()), WaitingLog(STATE)
    for dump in read(state).dumps():
        engine.apply("0", dump)
    log.read(as_records(waiting), engine.shard("0").cache)
    log.check()
    restore_owned(engine, "0")
    return engine


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens(version):
    """It has learned e0 to e49. The events e50 to e59 wait."""
    reader = read(stored("state", version))
    assert reader.damage is None
    assert [progress.offset for _, progress in reader.last.sources] == [70]
    assert len(reader.dumps()) > 1

    engine, fresh = (
        restored(stored("state", version), stored("waiting", version)),
        Engine(EngineSettings()),
    )
    engine.process("0", engine.decoder.from_dicts(LABELS))
    fresh.process("0", fresh.decoder.from_dicts(list(events(60))))
    ours, theirs = (e.predict(e.decoder.from_dicts(list(events(5, 99)))) for e in (engine, fresh))
    assert ours.probabilities == pytest.approx(theirs.probabilities, rel=1e-9)
    assert engine.shard("0").scoreboards["default"].scored == 59


def test_a_later_format_is_refused_and_not_taken_for_damage():
    with pytest.raises(UserError, match="format version 3"):
        read([(b"0", pieces.seal(pieces.Piece(1, 0, 1, b"", version=3)))])


def test_arrivals_reach_their_ids_partition_in_order_and_in_records_that_fit():
    ids, engine = list("abcd" * 30), Engine(EngineSettings())
    arrivals = Arrivals.of(EVENT, hash_ids(ids), np.arange(120), carried=Rows.of([b"x" * 50] * 120))
    sent = [(to, parcel) for to, some in by_id(arrivals, 5) for parcel in parcels(some, room=500)]
    assert all(len(parcel) <= 500 for _, parcel in sent)
    arrived = [(to, at) for to, parcel in sent for at in unwrap(parcel, engine).columns.times]
    # CRC-32 of each id, modulo 5. Stored events depend on it, so it must never change.
    homes = {"a": 0xE8B7BE43 % 5, "b": 0x71BEEFF9 % 5, "c": 0x06B9DF6F % 5, "d": 0x98DD4ACC % 5}
    assert arrived == sorted((homes[id_], at) for at, id_ in enumerate(ids))


@given(st.lists(st.sampled_from(["change", "small", "large", "abandoned"]), max_size=8), st.data())
def test_a_checkpoint_in_pages_overwrites_nothing_until_it_is_complete(later, data):
    pairs, expected, must_begin, log = [], [], True, Log()
    for number, kind in enumerate(["large", *later]):
        pages = {"large": [True, True, False], "abandoned": [True, True]}.get(kind, [False])
        whole = must_begin or kind != "change"
        dumps = [bytes([number, page]) for page in range(len(pages))]
        for page, (dump, more) in enumerate(zip(dumps, pages, strict=True)):
            fields = {"group": "g", "time": 0, "sources": [], "founders": 1, "joins": 0}
            commit = Commit(**fields, waiting_from=0, learned=dump, more=more)
            pairs += log.add(commit, whole and not page, ROOM)
        if must_begin := kind == "abandoned":
            log = read(pairs).log
        else:
            expected = dumps if whole else expected + dumps
    cleaned = data.draw(st.integers(0, len(pairs)))
    keys = [key for key, _ in pairs]
    reader = read([pair for at, pair in enumerate(pairs) if pair[0] not in keys[at + 1 : cleaned]])
    assert (reader.dumps(), reader.damage) == (expected, None)
