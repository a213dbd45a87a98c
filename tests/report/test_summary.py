import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mutual_info_score

from stream_nb import OnlineNaiveBayes, confusion_matrix


@pytest.fixture
def model():
    rows = [
        {"size": 1, "colour": "red", "note": "win cash now"},
        {"size": 3, "colour": "Red", "note": "win now"},
        {"size": 10, "colour": "blue", "note": "lunch now"},
    ]
    return OnlineNaiveBayes(text="note").fit(rows, ["spam", "spam", "ham"])


def inspect(*arguments):
    command = [sys.executable, "-m", "stream_nb", "inspect", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_summary_has_counts_moments_categories_and_words(model):
    summary = model.summary().to_dict()
    spam = summary["classes"]["spam"]
    assert (summary["observations"], spam["count"], spam["prior"]) == (3, 2, 2 / 3)
    assert spam["features"]["size"] == {"count": 2, "mean": 2, "variance": 1, "deviation": 1}
    assert spam["features"]["colour"] == {"total": 2, "categories": {"red": 2, "blue": 0}}
    assert next(iter(spam["features"]["note"]["words"])) == "win"
    assert summary["features"]["note"].items() > {"categories": 0, "words": 4}.items()
    assert summary["features"]["note"]["kinds"] == ["text"]


def test_features_are_ranked_by_their_mutual_information_with_the_class():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=4000)
    columns = {
        "an id": [f"n{n}" for n in range(4000)],
        "noise": random.normal(size=4000),
        "rare flag": 1.0 * (np.arange(4000) == 7),
        "weak": random.normal(labels, 2),
        "strong": np.where(random.random(4000) < 0.9, labels, 1 - labels).astype(str) + "!",
    }
    features = OnlineNaiveBayes().fit(pl.DataFrame(columns), labels).summary().features
    tells = {name: feature.information for name, feature in features.items()}
    assert list(tells)[:2] == ["strong", "weak"]
    exact = mutual_info_score(labels, columns["strong"]) / mutual_info_score(labels, labels)
    assert tells["strong"] == pytest.approx(exact, abs=0.005)
    assert tells["weak"] == pytest.approx(0.044, abs=0.015)  # By integration.
    assert max(tells[name] for name in ("an id", "noise", "rare flag")) < 0.001


def test_a_category_is_a_share_of_its_whole_class():
    rows = [{"deck": "a"}, {"deck": "b"}, *[{"x": 1}] * 8]
    *_, table = OnlineNaiveBayes().fit(rows, ["yes"] * 10).summary().tables()
    assert table.rows == [("a", "10.0%"), ("b", "10.0%"), ("(No category)", "80.0%")]


def test_printing_shows_the_summary(model):
    for expected in ("3 observations, 2 classes, 3 features", "66.7%", "2 ± 1", "100.0%", "lunch"):
        assert expected in str(model)


def test_a_large_model_prints_briefly():
    rows = [{f"x{n}": n * row for n in range(300)} for row in range(200)]
    text = str(OnlineNaiveBayes().fit(rows, list(range(100)) * 2))
    assert "and 240 more" in text
    assert len(text.splitlines()) < 400


def test_names_from_data_stay_text():
    model = OnlineNaiveBayes().fit({"<script>[red]": "\x1b[2J"}, "<b>")
    assert "<script>" not in model._repr_html_()
    assert "&lt;b&gt;" in model._repr_html_()
    assert "<script>[red]" in str(model)
    assert "\x1b" not in str(model)


def test_inspect(model, tmp_path):
    model.save(tmp_path / "m")
    assert json.loads(inspect(tmp_path / "m", "--json").stdout) == model.summary().to_dict()
    assert "most telling words" in inspect(tmp_path / "m").stdout
    refusal = inspect(__file__)
    assert (refusal.returncode, refusal.stderr.count("\n")) == (2, 1)


def test_the_confusion_matrix_joins_spellings_and_counts_the_unscored():
    matrix = confusion_matrix([1, "1", 2, 2, 10], [1.0, 2, 2, None, 1])
    assert matrix.classes == [1, 2, 10]
    assert matrix.counts.tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]
    assert (matrix.unscored, matrix.accuracy, matrix.count(10, 1)) == (1, 0.5, 1)
    with pytest.raises(ValueError, match="2 labels but 1 predictions"):
        confusion_matrix([1, 2], [1])
