"""What a release stores of one made-up history. `python -m tests.promises.stored` writes fixtures.

Write them once for each format, when it is released, and never again.
"""

import random
from compression import zstd
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from stream_nb.model.saved import VERSION
from stream_nb.replay import replay
from stream_nb.settings.model import ModelSettings
from tests.engine.driver import Driver

FIXTURES = Path(__file__).with_name("fixtures")
CASES = {"shared": "", "tenants": "shop"}
"""Each case's `model.per`."""
COUNT, PAST, DELAY = 360, 300, 40
"""So many events, of which a fixture has seen `PAST`. A label comes `DELAY` events late."""
DERIVED = {
    "recent": {"of": "count", "by": "card", "over": "1h"},
    "spent": {"of": "sum", "field": "x", "by": "card", "over": "2h"},
    "pause": {"of": "seconds_since", "by": "card"},
    "hour": {"of": "hour"},
}


def history():
    """The records that a fixture has seen, and those that follow."""
    draw, records, labels = random.Random(0), [], []
    for number in range(COUNT):
        name = {"id": f"e{number}", "shop": f"s{number % 3}", "t": 1_700_000_000 + 60 * number}
        label = draw.choice("abc")
        features = {
            "card": f"c{draw.randrange(8)}",
            "x": round(draw.gauss("abc".index(label), 1), 3),
            "y": draw.randrange(100),
            "tag": draw.choice([label, "other"]),
            "note": " ".join(draw.choices([label * 3, "free", "cash", "soon"], k=3)),
        }
        labels.append({"id": name["id"], "shop": name["shop"], "label": label})
        records.append([name | features])
        if number >= DELAY:
            records[-1].append(labels[number - DELAY] | {"t": name["t"]})
    past, future = records[:PAST], records[PAST:]
    return [r for some in past for r in some], [r for some in future for r in some]


def driver(case):
    """Both kinds of model, with windows."""
    models = {
        kind: ModelSettings(kind=kind, per=CASES[case], text=["note"], flag_rate={"c": 0.2})
        for kind in ("plain", "adaptive")
    }
    return Driver({"time": "t", "ignore": ["card"], "derived": DERIVED}, models=models)


def send(driver, records, shard="0"):
    return driver.send(records, [1000 * record["t"] for record in records], shard)


def stored(case):
    """The past as a worker stores it, in a checkpoint and two changes, and as replay saves it."""
    worker, (past, _) = driver(case), history()
    for part in (past[:400], past[400:480], past[480:]):
        send(worker, part).commit()
    with TemporaryDirectory() as folder:
        replay(past, worker.settings).save(file := Path(folder, "model"))
        return {"state": worker.state, "waiting": worker.waiting, "file": file.read_bytes()}


def path(case, version):
    return FIXTURES / f"{case}-{version}.msgpack.zst"


def fixture(case, version):
    return msgspec.msgpack.decode(zstd.decompress(path(case, version).read_bytes()))


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    for case in CASES:
        path(case, VERSION).write_bytes(zstd.compress(msgspec.msgpack.encode(stored(case)), 19))
