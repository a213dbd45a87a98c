import pytest

from stream_nb.replay import replay
from tests.broker.fixtures import unavailable
from tests.broker.jars import Unavailable
from tests.broker.topics import wait_for
from tests.engine.driver import Driver
from tests.formats.neighbours import Postgres, debezium
from tests.formats.support import as_json, avro, meaning, new_decoder, record
from tests.service.manual import blocks, example
from tests.service.support import headers


def test_a_connect_schema_explains_its_payload():
    def field(name, kind, logical=None, **more):
        return {"field": name, "type": kind, "name": logical, **more}

    money = field(
        "money", "bytes", "org.apache.kafka.connect.data.Decimal", parameters={"scale": "1"}
    )
    fields = [
        money,
        field("list", "array", items=money),
        field("at", "int64", "org.apache.kafka.connect.data.Timestamp"),
        field("day", "int32", "org.apache.kafka.connect.data.Date"),
        field("raw", "bytes"),
    ]
    schema = {"type": "struct", "fields": fields}
    payloads = [
        {"money": "/w==", "list": [2.5], "at": 9, "day": 1, "raw": "/w=="},
        None,
        {"raw": "?"},
    ]
    records = as_json([*({"schema": schema, "payload": its} for its in payloads), {"x": 1}])
    *good, [bad], bare = meaning(new_decoder(envelope="connect", time="at"), records)
    plain = {"money": -0.1, "list": [2.5], "at": 0.009, "day": "1970-01-02", "raw": "ff"}
    assert [*good, bare] == meaning(new_decoder(time="at"), as_json([plain, [], {"x": 1}]))
    assert "Connect schema" in bad


def test_each_kind_of_change():
    row = {"id": 1, "x": 2, "label": None}
    changes = [
        {"op": "r", "after": row | {"label": "a"}},
        {"op": "u", "after": row | {"note": "__debezium_unavailable_value"}},
        {"op": "u", "after": row | {"label": "a", "closed_by": "ann"}},
        {"op": "d", "before": row, "after": None},
        {"op": "t"},
        {"op": "c", "after": "text"},
    ]
    records = as_json(change | {"source": {}} for change in changes)
    decoder = new_decoder(envelope="debezium")
    plain = [row | {"label": "a"}, row, {"id": 1, "label": "a"}, [], []]
    *good, [bad] = meaning(decoder, records)
    assert (good, "'after'" in bad) == (meaning(new_decoder(), as_json(plain)), True)
    assert decoder.decode(records).deletes == {3: "1"}


def test_a_value_that_an_update_left_alone_is_neither_a_feature_nor_a_label():
    text = "__debezium_unavailable_value"
    row = {"id": 1, "x": 2, "label": text, "tags": [text], "blob": text.encode().hex()}
    sent = as_json([{"op": "u", "source": {}, "after": row}])
    assert new_decoder(envelope="debezium").decode(sent).table.rows() == [{"id": 1, "x": 2}]


def test_an_unwrapped_row_that_is_marked_as_deleted():
    sent = as_json({"id": 1, "x": 2, "__deleted": mark} for mark in ("false", "true"))
    events = new_decoder(envelope="debezium").decode(sent)
    assert (events.table.rows(), events.deletes) == ([{"id": 1, "x": 2}], {1: "1"})


def test_a_key_of_several_columns_is_an_id(small_registry):
    schema, key = record(order="int", line="int"), {"order": 7, "line": 1}
    keys = [*as_json([key, key | {"line": 2}]), small_registry.add(schema) + avro(schema, key)]
    insert = {"op": "c", "source": {}, "after": {"x": 1}}
    decoder = new_decoder(small_registry.url, envelope="debezium", id="$key")
    events = decoder.decode([*as_json([insert] * 2), None], keys)
    assert events.ids == ['{"order":7,"line":1}', '{"order":7,"line":2}']
    assert events.deletes == {2: events.ids[0]}


@pytest.mark.parametrize(
    ("record", "envelope"),
    [
        ({"schema": {"type": "struct"}, "payload": {"x": 1, "label": "a"}}, "connect"),
        ({"op": "c", "source": {"db": "d"}, "after": {"x": 1, "label": "a"}}, "debezium"),
    ],
)
def test_an_envelope_that_is_not_set_up_is_named(record, envelope):
    setting = f'events.envelope = "{envelope}"'
    assert setting in " ".join(Driver().send([record] * 1000).hints)
    with pytest.raises(ValueError, match=setting):
        replay([record] * 5)


TABLE = """create table tickets (
  id int primary key, x numeric(8, 2), weight numeric, opened timestamp, agent text, label text);
insert into tickets values
  (1, 12.50, 1.5, '2026-01-01 00:01', null, 'sales'),
  (2, 20, 2.5, '2026-01-01 00:02', null, null)"""
CHANGES = [
    "insert into tickets values (3, 30, 3, '2026-01-01 00:03'), (4, 40, 4, '2026-01-01 00:04')",
    "update tickets set x = 31.25 where id = 3",
    "update tickets set label = 'billing', agent = 'ann', x = 0 where id in (2, 3)",
    "update tickets set agent = 'bob' where id in (1, 3)",
    "delete from tickets where id = 4",
    "insert into tickets values (5, 50, 5, '2026-01-01 02:00', null, 'sales')",
]
RECORDS = 12

RECIPE = "debezium.md"
SIGNUP = "insert into signups (email_domain, bio, seconds_on_form, verdict, reviewed_by) values "
PAST_SIGNUPS = SIGNUP + ", ".join(
    f"('mail{n}.example', 'cheap watches', {2 + n}, 'spam', 'ann'), "
    f"('uni.example', 'I study birds', {40 + n}.5, 'real', 'bob')"
    for n in range(5)
)
SIGNUP_CHANGES = [
    SIGNUP + "('new.example', 'watches, cheap!', 3.5, default, null)",
    SIGNUP + "('uni.example', 'birds', 45, default, null)",
    "update signups set verdict = 'spam', reviewed_by = 'ann' where id = 11",
    "update signups set reviewed_by = 'eve' where id = 11",
    "update signups set verdict = 'real' where id = 11",
]


def converters(registry):
    apicurio = {
        "": "io.apicurio.registry.utils.converter.AvroConverter",
        ".apicurio.registry.url": registry.url.replace("ccompat/v6", "registry/v2"),
        ".apicurio.registry.auto-register": "true",
        ".apicurio.registry.as-confluent": "true",
        ".apicurio.registry.use-id": "contentId",
        ".apicurio.registry.headers.enabled": "false",
    }
    bare = {"": "org.apache.kafka.connect.json.JsonConverter", ".schemas.enable": "false"}

    def both(settings):
        return {f"{p}.converter{k}": v for p in ("key", "value") for k, v in settings.items()}

    tickets = {"table.include.list": "public.tickets"}
    return {
        "schemas": tickets,
        "bare": tickets | both(bare) | {"decimal.handling.mode": "double"},
        "avro": tickets | both(apicurio) | {"schema.name.adjustment.mode": "avro"},
        "shop": dict(line.split("=") for line in blocks(RECIPE, "properties")[0].splitlines()),
    }


@pytest.fixture(scope="session")
def captured(topics, apicurio, tmp_path_factory):
    """The topic that each converter has filled with the table's snapshot and changes."""
    by_prefix = converters(apicurio)
    names = {
        prefix: topics.create(f"{prefix}.{its['table.include.list']}")
        for prefix, its in by_prefix.items()
    }

    def all_have(tickets, signups):
        return all(
            topics.ends(name)[0] >= (signups if prefix == "shop" else tickets)
            for prefix, name in names.items()
        )

    try:
        with Postgres() as postgres:
            wait_for(lambda: postgres.run(TABLE), every=0.2)
            assert all(map(postgres.run, [*blocks(RECIPE, "sql"), PAST_SIGNUPS]))
            folder = tmp_path_factory.mktemp("connect")
            with debezium(folder, topics.bootstrap, postgres, by_prefix) as connect:
                connect.wait_for(lambda: all_have(2, 10))
                assert all(map(postgres.run, CHANGES + SIGNUP_CHANGES))
                connect.wait_for(lambda: all_have(RECORDS, 15))
    except Unavailable as reason:
        unavailable(reason)
    return names


@pytest.mark.parametrize("converter", ["schemas", "bare", "avro"])
@pytest.mark.parametrize("id_", ["id", "$key.id"])
def test_debeziums_records_mean_the_same_with_every_converter(
    captured, topics, apicurio, converter, id_
):
    records = topics.read(captured[converter], RECORDS)
    decoder = new_decoder(apicurio.url, envelope="debezium", id=id_, time="opened")
    events = decoder.decode([r.value() for r in records], [r.key() for r in records])
    assert (events.rejections, events.faults, events.deletes) == ([], {}, {9: "4", 10: "4"})
    assert events.id_texts == list("1234323135")
    assert [row.get("x") for row in events.table.rows()] == [
        12.5,
        20,
        30,
        40,
        31.25,
        *[None] * 4,
        50,
    ]
    assert events.table.row(0)["weight"] == 1.5
    assert events.times[0] == 1_767_225_660_000


@pytest.mark.parametrize("converter", ["schemas", "bare", "avro"])
def test_a_row_is_learned_once_from_before_its_label(captured, new_group, apicurio, converter):
    """The deleted row's wait ends too, and it would get the default if it were still there."""
    group = new_group(
        partitions=None,
        topics={"input": captured[converter]},
        schema_registry={"url": apicurio.url},
        events={"envelope": "debezium", "time": "opened"},
        labels={"wait": "1h", "default": "nobody"},
        worker={"idle_after": "100ms"},
    )
    with group.worker() as running:
        running.until(lambda: group.caught_up() and running.total("learned") >= 4)
    lessons = [(12.5, "sales"), (20, "billing"), (31.25, "billing"), (50, "sales")]
    group.assert_learned({"x": x, "label": label} for x, label in lessons)
    assert [its["id"] for its in group.predictions()] == [1, 2, 3, 4, 3, 5]
    assert (running.total("deleted"), group.rejected()) == (1, [])


def test_the_manuals_table_of_signups(captured, new_group, capsys):
    group = new_group(partitions=None, **example(RECIPE, "2. Describe"))
    assert (group.input, blocks(RECIPE, "sh")) == (
        captured["shop"],
        ["stream-nb check\nstream-nb worker\n"],
    )
    group.command("check")
    shown = capsys.readouterr().out
    assert "seconds_on_form" in shown
    assert "reviewed_by" not in shown
    group.drain()
    assert [(its["id"], its["prediction"]) for its in group.predictions()[10:]] == [
        (11, "spam"),
        (12, "real"),
    ]
    assert group.counts() == {"spam": 6, "real": 5}
    assert [headers(each)["stream-nb-reason"] for each in group.rejected()] == ["duplicate_label"]
