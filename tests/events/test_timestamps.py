"""A timestamp among the features is its hour and its weekday."""

import io
import json
import pickle
from datetime import UTC, datetime, timedelta

import fastavro
import numpy as np
import polars as pl
import pytest
from google.protobuf.timestamp_pb2 import Timestamp

from stream_nb import OnlineNaiveBayes, load
from stream_nb.engine.opening import open_saved
from stream_nb.features.reader import Reader
from stream_nb.model.saved import SavedModels
from stream_nb.replay import replay
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from tests.engine.driver import Driver

MOMENT = datetime(2026, 3, 1, 23, 30, tzinfo=UTC)
DAYS = [{"day": f"2026-03-0{n % 2 + 1}T09:00:00", "label": "ab"[n % 2]} for n in range(20)]


def read(value, **model):
    keys, _ = Reader(EventSettings(), ModelSettings(**model), Limits()).read_one({"at": value})
    return [key[1:].replace("\x1f", "=") for key in keys]


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-01T23:30:00Z",
        "2026-03-01 23:30",
        " 2026-03-02T01:30:00.123456789+02:00",
        "2026-03-01 23:30:00 UTC",
        ["2026-03-01 23:30:00+00"],
        MOMENT,
        np.datetime64("2026-03-01T23:30"),
    ],
)
def test_each_spelling_means_the_same(value):
    assert read(value) == ["at.hour=23:00", "at.weekday=sun"]


@pytest.mark.parametrize("value", ["2026-03", "0000-00-00 00:00:00", "2026-03-01 09:30 late"])
def test_what_is_no_timestamp_is_a_category(value):
    assert read(value) == [f"at={value}"]


def test_a_date_is_its_midnight():
    assert read("2026-03-01") == read(MOMENT.date()) == read("2026-03-01T00:00:00Z")


def test_the_settings_can_keep_it_whole_or_ignore_a_part():
    assert read("2026-03-01 23:30", categorical=["at"]) == ["at=2026-03-01 23:30"]
    assert read(MOMENT, ignore=["at.weekday"]) == ["at.hour=23:00"]


@pytest.mark.parametrize("writer", ["csv", "ndjson", "parquet", "avro"])
def test_every_kind_of_file_teaches_the_same(writer, tmp_path):
    moments = [MOMENT.replace(tzinfo=None) + timedelta(minutes=37 * n) for n in range(400)]
    rows = [{"at": at, "label": "night" if at.hour < 6 else "day"} for at in moments]
    path = tmp_path / f"rows.{writer.replace('ndjson', 'jsonl')}"
    getattr(pl.DataFrame(rows), f"write_{writer}")(path)
    result, expected = replay(path), replay(rows)
    assert result.scores.log_loss == pytest.approx(expected.scores.log_loss, rel=1e-12)
    assert result.scores.accuracy > 0.85
    assert not any("never repeats" in hint for hint in result.hints)


IN_AVRO = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}}
IN_CONNECT = {"field": "at", "type": "int64", "name": "io.debezium.time.Timestamp"}
IN_PROTOBUF = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Event { google.protobuf.Timestamp at = 1; }"""


def as_arrow(_):
    return {}, pl.DataFrame({"at": [MOMENT]}).write_ipc_stream(None).getvalue()


def as_avro(folder):
    schema = {"type": "record", "name": "Event", "fields": [IN_AVRO]}
    (path := folder / "event.avsc").write_text(json.dumps(schema))
    fastavro.schemaless_writer(record := io.BytesIO(), schema, {"at": MOMENT})
    return {"schema": str(path)}, record.getvalue()


def as_protobuf(folder):
    (path := folder / "event.proto").write_text(IN_PROTOBUF)
    at = Timestamp(seconds=int(MOMENT.timestamp())).SerializeToString()
    return {"schema": str(path)}, bytes([0x0A, len(at)]) + at


def as_connect(_):
    schema, at = {"type": "struct", "fields": [IN_CONNECT]}, int(1000 * MOMENT.timestamp())
    return {"envelope": "connect"}, json.dumps({"schema": schema, "payload": {"at": at}}).encode()


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize("write", [as_arrow, as_avro, as_protobuf, as_connect])
def test_every_kind_of_record_means_the_same(write, count, tmp_path):
    settings, record = write(tmp_path)
    engine = Driver(settings).engine
    batch = engine.read(engine.decoder.decode([record] * count)).batch
    assert batch.used_keys() == {"cat.hour\x1f23:00", "cat.weekday\x1fsun"}


def test_a_saved_model_that_learned_whole_timestamps_goes_on_so(tmp_path):
    learned = replay(DAYS, categorical="day").saved
    old = SavedModels.from_bytes(learned.to_bytes())
    object.__setattr__(old.choose().settings, "categorical", ())
    old.save(path := tmp_path / "old.model")
    model = pickle.loads(pickle.dumps(load(path)))
    assert [model.predict_one({"day": row["day"]}) for row in DAYS[:2]] == ["a", "b"]
    engine = open_saved(old)
    assert engine.predict(engine.decoder.from_dicts(DAYS[:2])).predicted.tolist() == [0, 1]
    assert OnlineNaiveBayes().merge(model).predict_one({"day": DAYS[1]["day"]}) == "b"


def test_a_service_that_learned_whole_timestamps_goes_on_so():
    old = Driver(categorical=["day"]).send(DAYS)
    old.commit()
    old.settings = Driver().settings
    assert list(old.restart().send(DAYS).summary.features) == ["day"]
    assert old.said("prediction")[20:22] == ["a", "b"]


@pytest.mark.parametrize("odd", ["0000-00-00 00:00:00", "2026-03-01 09:30\nlate"])
def test_a_restart_does_not_take_one_odd_value_for_such_a_model(odd):
    driver = Driver().send([*DAYS, {"day": odd, "label": "a"}])
    driver.commit()
    driver.restart().send(DAYS)
    assert sum(key.startswith("cday\x1f") for key in driver.engine.model().statistics.keys) == 1
