import json

import numpy as np
import polars as pl
import pytest

from stream_nb.errors import UserError
from stream_nb.formats.files.writer import Predictions, write_predictions


def write(path, *parts):
    with write_predictions(path) as writer:
        for rows, classes, *columns in parts:
            writer.write(rows, Predictions(classes, *map(np.array, columns)))


PARTS = (
    (pl.DataFrame({"zip": ["007", "008"]}), ["b"], [-1, 0], [[0.0], [1.0]], [0, 1]),
    ([b'{"zip": "009", "more": {"n": 1}} '], ["b", "a"], [1], [[0.25, 0.75]], [2]),
)


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.tsv", "out.parquet"])
def test_a_table_has_every_class_and_field(tmp_path, name):
    write(tmp_path / name, *PARTS)
    if name.endswith("parquet"):
        frame = pl.read_parquet(tmp_path / name)
    else:
        separator = "\t" if "tsv" in name else ","
        frame = pl.read_csv(
            tmp_path / name, separator=separator, schema_overrides={"zip": pl.String}
        )
    assert frame.to_dict(as_series=False) == {
        "zip": ["007", "008", "009"],
        "more": [None, None, '{"n":1}'],
        "prediction": [None, "b", "a"],
        "probability_a": [None, 0.0, 0.75],
        "probability_b": [None, 1.0, 0.25],
    }


def test_a_file_keeps_its_mode_whether_or_not_columns_come_late(tmp_path):
    (path := tmp_path / "out.csv").touch(0o640)
    for parts, lines in ((PARTS[:1] * 2, 5), (PARTS, 4)):
        write(path, *parts)
        assert (len(path.read_text().splitlines()), path.stat().st_mode & 0o777) == (lines, 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_json_lines(tmp_path):
    write(tmp_path / "out.jsonl", *PARTS)
    first, _, last = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert first == {"zip": "007", "prediction": None, "probabilities": {}}
    assert (last["more"], last["probabilities"]) == ({"n": 1}, {"a": 0.75, "b": 0.25})


def test_values_stay_text_in_a_spreadsheet(tmp_path):
    rows = pl.DataFrame({"=head": ["=1+1", "-2.5e-3", "+1-555"], "prediction": ["a", "b", " +c"]})
    write(tmp_path / "out.csv", (rows, ["=c"], [0, 0, 0], [[1.0]] * 3, [1] * 3))
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "'=head,prediction,prediction_,probability_=c",
        "'=1+1,a,'=c,1.0",
        "-2.5e-3,b,'=c,1.0",
        "'+1-555,' +c,'=c,1.0",
    ]


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(UserError), write_predictions(path):
        raise UserError("stopped")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
