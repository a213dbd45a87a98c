import hashlib
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb import AdaptiveNaiveBayes, OnlineGaussianNaiveBayes, OnlineNaiveBayes, load
from stream_nb.errors import DamagedError, UserError
from stream_nb.model.saved import HEADER, SIGNATURE, VERSION
from stream_nb.model.summary import summarize

FIXTURES = Path(__file__).parent / "fixtures"
ASK = {"amount": 30.0, "zip": 10115, "age": 40, "note": "free cash", "clicks": 2}


def example(kind):
    model = kind(categorical="zip", text="note", counts=["clicks", "views"], bins={"age": [18, 65]})
    for n in range(60):
        note = ["free cash now", "see you soon", "cash refund"][n % 3]
        event = {"amount": n * n % 37 + 9 * (n % 3), "zip": 10115 + n % 4, "age": 10 + n}
        model.learn_one(event | {"note": note, "clicks": n % 5, "views": 3}, [1, "b", False][n % 3])
    return model


def sealed(body):
    return HEADER.pack(SIGNATURE, VERSION, hashlib.sha256(body).digest()) + body


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.nb"
    example(OnlineNaiveBayes).save(path)
    return path.read_bytes()


@pytest.mark.parametrize("kind", [OnlineNaiveBayes, AdaptiveNaiveBayes])
def test_a_file_of_format_1_opens_whole(kind):
    model, fresh = load(FIXTURES / f"{kind._kind}-1.nb"), example(kind)
    assert (type(model), model.classes, model.n_learned) == (kind, [1, False, "b"], 60)
    assert summarize(model._learner.statistics) == summarize(fresh._learner.statistics)
    assert model.predict_one(ASK) == fresh.predict_one(ASK)
    if kind is OnlineNaiveBayes:
        assert model.predict_proba_one(ASK) == pytest.approx(fresh.predict_proba_one(ASK))


def test_a_preset_comes_back_as_itself(tmp_path):
    OnlineGaussianNaiveBayes(min_confidence=0.8).fit([[1], [3]], [True, False]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert (type(model), model.min_confidence) == (OnlineGaussianNaiveBayes, 0.8)
    assert model.predict([[1], [2]]).tolist() == [True, None]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "not a saved stream-nb model"),
        (lambda data: b"\x80\x04" + data, "not a saved stream-nb model"),
        (lambda data: data[:-1], "checksum"),
        (lambda data: data[:-1] + b"!", "checksum"),
        (lambda data: data[:16] + b"\x09" + data[17:], "format version 9"),
        (lambda data: sealed(msgspec.msgpack.encode({"models": {}})), "holds no model"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, saved, spoil, cause):
    (tmp_path / "m").write_bytes(spoil(saved))
    with pytest.raises(DamagedError, match=cause):
        load(tmp_path / "m")


@settings(max_examples=300)
@given(st.data())
def test_any_change_under_a_valid_checksum_is_refused_or_works(tmp_path_factory, saved, data):
    body = bytearray(saved[HEADER.size :])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(body) - 1))
        body[at : at + data.draw(st.sampled_from([1, 1, 0, 8]))] = data.draw(st.binary(max_size=1))
    path = tmp_path_factory.getbasetemp() / "fuzzed.nb"
    path.write_bytes(sealed(bytes(body)))
    try:
        model = load(path)
        model.learn_one(ASK, "b")
    except UserError as refusal:
        assert "\n" not in str(refusal)
    else:
        assert sum(model.predict_proba_one(ASK).values()) == pytest.approx(1)
        assert str(model)


def test_a_failed_save_keeps_the_old_file(tmp_path, saved, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "m").write_bytes(saved)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="No space"):
        OnlineNaiveBayes().save(tmp_path / "m")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [saved]
