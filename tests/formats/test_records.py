"""What holds for records of every format: prefixes, keys, mixtures, damage and the registry."""

import logging
import os
import random
import resource
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from stream_nb import TryLater, UserError
from stream_nb.formats.registry import Registry
from stream_nb.settings.loading import load_settings
from stream_nb.settings.registry import RegistrySettings
from tests.formats import test_protobuf as shop
from tests.formats.support import SmallServer, arrow, as_json, avro, meaning, new_decoder, record
from tests.formats.test_avro import COLOUR, MONEY, array

EVENT = {"id": "a", "x": 1.5, "label": "yes"}
[TEXT] = as_json([EVENT])
SCHEMA = record(id="string", x="double", label=["null", "string"])


@pytest.mark.parametrize("prefix", [b"\xef\xbb\xbf", b"\0\0\0\0\x07", b" \n"])
@pytest.mark.parametrize("text", [TEXT, b"[%b, 7]" % TEXT])
def test_json_is_read_after_a_byte_order_mark_or_a_prefix(prefix, text):
    decoder = new_decoder()
    for records in [prefix + text], [TEXT] * 20 + [prefix + text] * 2:
        plain = [each.removeprefix(prefix) for each in records]
        assert meaning(decoder, records) == meaning(decoder, plain)


@pytest.mark.parametrize(
    ("sent", "setting"),
    [(b"\0\0\0\0\1" + avro(SCHEMA, EVENT), "schema_registry.url"), (b"\x0a\1a", "events.schema")],
)
def test_a_format_that_is_not_set_up_names_its_setting(sent, setting):
    assert setting in meaning(new_decoder(), [TEXT, sent])[1][0]


def test_formats_and_versions_mix_freely_in_a_batch(small_registry):
    newer = record(x="float", more="int", id="string")
    records = [
        small_registry.add(SCHEMA) + avro(SCHEMA, EVENT),
        TEXT,
        None,
        small_registry.add(newer) + avro(newer, EVENT | {"more": 2}),
        arrow([EVENT, EVENT]),
        small_registry.add("{}", "JSON") + TEXT,
        small_registry.add(shop.BY_COLUMNS, "PROTOBUF") + b"\0",
    ]
    events = as_json([EVENT, EVENT, [], {"id": "a", "x": 1.5, "more": 2}, [EVENT] * 2, EVENT])
    decoder = new_decoder(small_registry.url)
    expected = meaning(decoder, events + as_json([shop.DEFAULTS]))
    assert meaning(decoder, records * 9) == expected * 9


def test_a_large_batch_equals_its_records_in_small_ones():
    events = [{"id": n, "x": n / 2, "k": {"a": n % 3}} for n in range(4500)]
    events[2500] |= {"x": "NA", "new": 1}
    records, decoder = [*as_json(events), b"?"], new_decoder()
    small = [e for at in range(0, 4501, 500) for e in meaning(decoder, records[at : at + 500])]
    assert meaning(decoder, records) == small


def test_arrows_types_mean_what_they_do_in_json():
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    columns = {
        "id": (pa.array([2**60 + 1, None]), 2**60 + 1),
        "at": (pa.array([noon, None], pa.timestamp("s", "Asia/Tokyo")), "2026-03-01T12:00Z"),
        "label": (pa.array(["a", None]).dictionary_encode(), "a"),
        "half": (pa.array([0.5, None], pa.float16()), 0.5),
        "money": (pa.array([Decimal("1.25"), None]), 1.25),
        "text": (pa.array(["é", None], pa.string_view()), "é"),
        "bytes": (pa.array([b"\xff", None]), "ff"),
        "took": (pa.array([timedelta(seconds=2), None]), 2),
        "day": (pa.array([noon.date(), None]), "2026-03-01"),
        "in": (pa.array([{"on": True, "v": [1, 2]}, None]), {"on": True, "v": [1, 2]}),
        "map": (pa.array([{3: 4}, None], pa.map_(pa.int8(), pa.int8())), {"3": 4}),
    }
    table = pa.table({name: its for name, (its, _) in columns.items()})
    events = [{name: value for name, (_, value) in columns.items()}, {}]
    decoder = new_decoder(time="at")
    records = [arrow(table, compression=codec) for codec in (None, "lz4", "zstd")] * 20
    assert meaning(decoder, records) == meaning(decoder, as_json([events])) * 60


@pytest.mark.parametrize(
    "column",
    [
        pa.nulls(2**28),
        pa.ListArray.from_arrays([0, 2**28], pa.nulls(2**28)),
        pa.array(["a" * 2**24]),
    ],
    ids=["rows", "items", "bytes"],
)
def test_a_small_arrow_record_may_not_stand_for_a_huge_table(column):
    [[message]] = meaning(new_decoder(), [arrow(pa.table({"x": column}), compression="zstd")])
    assert "expands" in message


def test_the_id_label_and_time_can_come_from_keys_and_headers(small_registry):
    key = record("Key", user="long")
    keys = [b"u1", b'{"user": 2}', small_registry.add(key) + b"\6", None, b"\xff", b"\0\0\0\0\x63k"]
    headers = [[("class", b"old"), ("class", b"a"), ("at", b"12")], None, [("class", None)]] * 2

    def read(path):
        decoder = new_decoder(small_registry.url, id=path, label="$header.class", time="$header.at")
        return decoder.decode([b'{"x": 1}'] * 6, keys, headers)

    whole, field = read("$key"), read("$key.user")
    assert (whole.ids, field.ids) == (
        ["u1", '{"user": 2}', 3, None, "ff", None],
        [None, 2, 3, None, None, None],
    )
    assert (whole.labels.classes, whole.labels.codes.tolist()) == (["a"], [0, -1, -1] * 2)
    assert whole.times[0] == 12_000
    assert [(row, "schema 99" in str(fault)) for row, fault in whole.faults.items()] == [(5, True)]


def test_a_tombstone_deletes_the_id_that_its_key_holds():
    keys = [b"a", b"b", b'{"id": 3}', None]
    assert new_decoder().decode([None, TEXT, None, None], keys).deletes == {0: "a", 2: "3"}


def with_metadata(value, key, headers=None, secret="own"):
    if value == b"later":
        raise TryLater("the vault is sealed")
    return {"id": key.decode(), "label": headers["class"].decode(), secret: 1}


def test_a_decoder_can_ask_for_the_key_and_headers_and_for_another_try():
    decoder = new_decoder(decoder=f"{__name__}:with_metadata")
    metadata = {"keys": [b"j", b"k"], "headers": [None, [("class", b"c")]]}
    assert meaning(decoder, [None, b""], **metadata) == [[], [("k", "c", None, [("gown", "", 1)])]]
    with pytest.raises(TryLater):
        decoder.decode([b"later"])


def test_only_the_registrys_own_word_makes_a_dead_letter(small_registry):
    decoder, sent = new_decoder(small_registry.url), (1).to_bytes(5) + avro(SCHEMA, EVENT)
    assert "doesn't exist" in meaning(decoder, [sent])[0][0]
    small_registry.add(SCHEMA)
    for small_registry.status in 404, 429, 500, 503:
        with pytest.raises(TryLater, match=f"HTTP {small_registry.status}"):
            decoder.decode([sent])
    small_registry.status = None
    assert meaning(decoder, [sent]) == meaning(decoder, [TEXT])
    small_registry.status = 503
    assert meaning(decoder, [sent]) == meaning(decoder, [TEXT])


@pytest.mark.parametrize(
    ("login", "header"),
    [({"username": "u", "password": "hush"}, "Basic dTpodXNo"), ({"token": "hush"}, "Bearer hush")],
)
@pytest.mark.parametrize(("status", "error"), [(401, UserError), (500, TryLater)])
def test_a_login_is_sent_and_never_shown(small_registry, caplog, login, header, status, error):
    caplog.set_level(logging.DEBUG)
    given = login | {"url": small_registry.url}
    settings = load_settings(flags={f"schema_registry.{name}": v for name, v in given.items()})
    small_registry.status = status
    with pytest.raises(error) as raised:
        Registry(settings.schema_registry).format(bytes(5))
    assert small_registry.logins == [header]
    shown = f"{raised.getrepr(style='native')} {settings} {settings.model_dump()} {caplog.text}"
    assert "hush" not in shown
    assert header not in shown


def test_a_registry_over_tls_that_asks_for_a_certificate(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -subj /CN=r -addext subjectAltName=IP:127.0.0.1"
    files = ["-passout", "pass:hush", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key, "hush")
    tls.verify_mode = ssl.CERT_REQUIRED
    with SmallServer(tls) as server:
        prefix = server.add(SCHEMA)
        own = {"ssl_cert_file": certificate, "ssl_key_file": key, "ssl_key_password": "hush"}
        with pytest.raises(TryLater, match="CERTIFICATE_VERIFY_FAILED"):
            Registry(RegistrySettings(url=server.url, **own)).format(prefix)
        registry = Registry(RegistrySettings(url=server.url, ssl_ca_file=certificate, **own))
        assert registry.format(prefix).values([avro(SCHEMA, EVENT)]) == [EVENT]


def test_a_login_in_the_url_is_refused_without_showing_it():
    with pytest.raises(UserError, match="username and password") as raised:
        load_settings(flags={"schema_registry.url": "https://u:hush@127.0.0.1"})
    assert "hush" not in str(raised.value)


def damaged(good, chance):
    huge = [
        b"\xfe" + b"\xff" * 7 + b"\x7f",
        b"\xff" * 9 + b"\1",
        b"\xfe\xff\xff\x7f",
        b"\xff\xff\xff\x7f",
    ]
    junk, at = (
        chance.choice([*huge, good, *map(chance.randbytes, (0, 1, 1, 1, 2, 4))]),
        chance.randrange(len(good)),
    )
    return good[:at] + junk + good[at + chance.choice([0, 1, len(junk), len(junk), len(good)]) :]


def fuzz(seed, rounds):
    """Each damaged record gets the fate that it has alone, and its neighbours keep theirs."""
    nested = {"on": True, "lines": [{"n": 1, "s": "é"}], "m": {"k": 0.5}, "c": "RED", "u": "a"}
    types = {
        "on": "boolean",
        "lines": array(record("Line", n="long", s="string")),
        "m": {"type": "map", "values": "double"},
        "c": COLOUR,
        "u": ["null", "long", "string"],
        "money": ["null", MONEY],
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "day": {"type": "int", "logicalType": "date"},
    }
    event = nested | {"money": Decimal("1.50"), "at": datetime(2026, 3, 1, tzinfo=UTC), "day": 5}
    order = {name: value for its in shop.SAME for name, value in its.items() if name != "account"}
    order |= {"day": {"year": 2026, "month": 3, "day": 1}, "took": "1s"}
    chance = random.Random(seed)
    with SmallServer() as registry:
        schemas = record(**types), record(**types, next=["null", "Event"])
        records = [registry.add(schema) + avro(schema, event) for schema in schemas]
        for schema in shop.BY_COLUMNS, shop.ONE_BY_ONE:
            records.append(registry.add(schema, "PROTOBUF") + b"\0" + shop.encode(schema, order))
        records += [arrow([event] * 3), arrow([event] * 3, compression="zstd"), *as_json([nested])]
        decoder = new_decoder(registry.url)
        for good in records:
            [expected] = meaning(decoder, [good])
            assert not isinstance(expected[0], str), expected
            for _ in range(rounds):
                batch = [each for _ in range(10) for each in (damaged(good, chance), good)]
                found = meaning(decoder, batch)
                assert found[1::2] == [expected] * 10
                for bad, together in zip(batch[::2], found[::2], strict=True):
                    assert [together] == (alone := meaning(decoder, [bad])), (together, alone)
                events = decoder.decode(batch)
                answered = {*events.records.tolist(), *(r.record for r in events.rejections)}
                assert len(answered) + events.skipped == len(batch)
                assert len(events.originals()) == len(events)


def test_damaged_records_under_a_cap_on_time_and_memory():
    done = subprocess.run(
        [sys.executable, "-c", f"from {__name__} import fuzz; fuzz(1, 15)"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30)),
        env=os.environ | {"RUST_BACKTRACE": "0"},
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr[-3000:]
