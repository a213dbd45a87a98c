"""A file's own declarations rule, and one table gives one result whichever tool saved it."""

import csv
import json
import shlex
import signal
import subprocess
import sys
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from stream_nb import OnlineNaiveBayes, load
from stream_nb.errors import UserError
from stream_nb.replay import ReadOptions, evaluate, predict, replay
from tests.replay.conftest import labelled

COLUMNS = {
    "size": st.none() | st.integers(-40, 40).map(lambda n: n / 4),
    "count": st.none() | st.integers(0, 10**6),
    "zip": st.none() | st.sampled_from(["01067", "80331", "00120"]),
    "town": st.none() | st.sampled_from(["Köln", "a,b;c", 'the "old" one', "it's", "NA", "5 km"]),
    "open": st.none() | st.booleans(),
    "label": st.sampled_from(["yes", "no", "no", "yes", None]),
}
FIRST = {"size": 0.5, "count": 3, "zip": "04109", "town": "Ulm", "open": True, "label": "yes"}
TABLES = st.lists(st.fixed_dictionaries(COLUMNS), min_size=2, max_size=25).map(
    lambda rows: pl.DataFrame([FIRST, *(row for row in rows if any(row.values())), FIRST])
)


def as_pandas(table):
    shuffled = [(7 * at) % 101 for at in range(len(table))]
    return pd.DataFrame(table.to_dict(as_series=False), index=shuffled)


def pandas_parquet(table, path):
    """Without PyArrow: the index as a last column, and the note that says so."""
    about = json.dumps({"index_columns": ["key"], "columns": []})
    keyed = table.with_columns(key=pl.Series(as_pandas(table).index.tolist()))
    keyed.write_parquet(path, metadata={"pandas": about})


def by_r(separator, header_for_names, quote, decimal="."):
    def cell(value):
        if isinstance(value, str):
            return '"' + value.replace('"', quote) + '"'
        return "NA" if value is None else str(value).upper().replace(".", decimal)

    def write(table, path):
        rows = [[""] * header_for_names + table.columns]
        rows += [(str(number), *row) for number, row in enumerate(table.rows(), 1)]
        Path(path).write_text("".join(separator.join(map(cell, row)) + "\n" for row in rows))

    return write


def by_spark(suffix):
    """A folder of parts. Its JSON leaves out nulls, and its CSV escapes with backslashes."""

    def cell(value):
        text = "" if value is None else json.dumps(value, ensure_ascii=False)
        return text if "," in text or "\\" in text else text.strip('"')

    def write(table, path):
        Path(path).mkdir(exist_ok=True)
        Path(path, "_SUCCESS").touch()
        for number, part in enumerate([table[:2], table[2:]]):
            file = Path(path, f"part-{number:05}.{suffix}")
            file.with_name(f".{file.name}.crc").write_bytes(b"crc\0")
            if suffix == "parquet":
                part.write_parquet(file)
            elif suffix == "json":
                rows = ({k: v for k, v in row.items() if v is not None} for row in part.to_dicts())
                file.write_text("".join(json.dumps(row) + "\n" for row in rows))
            else:
                rows = [part.columns, *part.rows()]
                file.write_text("".join(",".join(map(cell, row)) + "\n" for row in rows))

    return write


def excel_text(encoding, separator, decimal):
    def cell(value):
        plain = value is None or isinstance(value, str)
        return value if plain else str(value).upper().replace(".", decimal)

    def write(table, path):
        with Path(path).open("w", encoding=encoding, newline="") as file:
            rows = [table.columns, *table.rows()]
            csv.writer(file, delimiter=separator).writerows(map(cell, row) for row in rows)

    return write


def workbook(table, path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(number, 0, row)


def arff(table, path):
    def cell(value):
        quoted = isinstance(value, str) and "'" + value.replace("'", "\\'") + "'"
        return "?" if value is None else quoted or str(value)

    kinds = {"size": "real", "count": "integer", "zip": "{00120,01067,04109,80331}"}
    head = "".join(f"@attribute {name} {kinds.get(name, 'string')}\n" for name in table.columns)
    rows = "".join(",".join(map(cell, row)) + "\n" for row in table.rows())
    Path(path).write_text(f"@relation r\n{head}@data\n{rows}")


SAVED = {
    "polars.csv": pl.DataFrame.write_csv,
    "polars.jsonl": pl.DataFrame.write_ndjson,
    "polars.parquet": pl.DataFrame.write_parquet,
    "pandas.csv": lambda table, path: as_pandas(table).to_csv(path),
    "pandas.json": lambda table, path: as_pandas(table).to_json(path, orient="records"),
    "pandas.xlsx": lambda table, path: as_pandas(table).to_excel(path),
    "pandas.parquet": pandas_parquet,
    "r.csv": by_r(",", True, '""'),
    "r2.csv": by_r(";", True, '""', ","),
    "r.txt": by_r(" ", False, '\\"'),
    "r.tsv": by_r("\t", False, '\\"'),
    "spark-parquet": by_spark("parquet"),
    "spark-json": by_spark("json"),
    "spark-csv": by_spark("csv"),
    "excel.xlsx": workbook,
    "excel.csv": excel_text("cp1252", ";", ","),
    "excel-utf8.csv": excel_text("utf-8-sig", ",", "."),
    "excel.txt": excel_text("utf-16", "\t", "."),
    "weka.arff": arff,
}


def outcome(data, **options):
    result = replay(data, drift=False, **options)
    statistics = result.saved.choose().learner().statistics
    return result.events, result.rejected, sorted(statistics.keys), result.scores.to_dict()


@settings(
    max_examples=8, phases=[Phase.generate], deadline=None, suppress_health_check=list(HealthCheck)
)
@given(TABLES)
def test_one_table_gives_one_result_whoever_saved_it(table):
    expected = outcome(table.to_dicts(), categorical="zip")
    assert outcome(as_pandas(table)) == outcome(table) == expected
    for name, save in SAVED.items():
        save(table, name)
        assert outcome(name) == expected, name


@pytest.mark.parametrize("step", [timedelta(days=1), timedelta(hours=6), timedelta(seconds=0.25)])
@pytest.mark.parametrize("choices", [{}, {"time": "at", "delay": "1s"}])
def test_times_give_one_result_however_they_are_spelled(step, choices):
    times = [datetime(2026, 3, 1) + n // 4 * step for n in range(60)]
    table = pl.DataFrame({"at": times, "x": range(60), "label": ["a", "a", "a", "b", "b"] * 12})
    frame = pd.DataFrame(table.to_dict(as_series=False))
    writers = {
        "polars.csv": table.write_csv,
        "polars.jsonl": table.write_ndjson,
        "polars.parquet": table.write_parquet,
        "dates.parquet": table.cast(
            {"at": pl.Datetime if step.days < 1 else pl.Date}
        ).write_parquet,
        "zoned.parquet": table.cast({"at": pl.Datetime("ns", "UTC")}).write_parquet,
        "zoned.csv": table.cast({"at": pl.Datetime("ns", "UTC")}).write_csv,
        "spark.csv": partial(table.write_csv, datetime_format="%FT%T%.3fZ"),
        "pandas.csv": frame.to_csv,
        "pandas.json": partial(frame.to_json, orient="records", date_format="iso"),
        "pandas.xlsx": frame.to_excel,
    }
    expected = replay(table.to_dicts(), **choices).scores.to_dict()
    for name, write in writers.items():
        write(name)
    for data in (table, frame, *writers):
        assert replay(data, **choices).scores.to_dict() == expected, data


def test_codes_are_categories_which_the_saved_model_remembers(small_batches):
    small_batches()
    codes = ["01010", "05050", "03030", "70707"]
    table = pl.DataFrame({"post": codes * 300, "label": ["a", "a", "b", "b"] * 300})
    table.write_csv("rows.csv")
    for run in (replay, evaluate):
        result = run("rows.csv")
        assert result.accuracy > 0.99
        assert "codes such as '01010': 'post'" in result.remarks.notes[0]
    result.save("model")
    assert load("model").predict_one({"post": 70707}) == "b"
    assert predict("model", table.tail(1), "out.csv").remarks.notes == []
    for choice in ({"reading": ReadOptions(numeric="Post")}, {"bins": {"post": [2000]}}):
        result = replay("rows.csv", **choice)
        assert (result.accuracy < 0.8, result.remarks.notes) == (True, [])


def test_a_type_declares_categories():
    rooms, labels = [1, 2, 3] * 40, ["a", "b", "a"] * 40
    table = pl.DataFrame({"rooms": rooms, "label": labels})
    expected = outcome(table, categorical="rooms")
    typed = table.with_columns(pl.col("rooms").cast(pl.String).cast(pl.Categorical))
    typed.write_parquet("polars.parquet")
    about = {"columns": [{"field_name": "rooms", "pandas_type": "categorical"}]}
    table.write_parquet("pandas.parquet", metadata={"pandas": json.dumps(about)})
    head = "@relation r\n@attribute rooms {1, 2, 3}\n@attribute label {a,b}\n@data\n"
    Path("rows.arff").write_text(head + table.write_csv(include_header=False))
    frame = pd.DataFrame({"rooms": pd.Categorical(rooms), "label": labels})
    for data in (typed, frame, "polars.parquet", "pandas.parquet", "rows.arff"):
        assert outcome(data) == expected != outcome(table)
    with pytest.warns(UserWarning, match=r"categorical=\['rooms'\]"):
        OnlineNaiveBayes().fit(frame[["rooms"]], labels)


def test_predict_points_out_a_field_whose_values_are_all_new():
    saved = replay([{"open": n % 2 == 0, "x": n, "label": n % 2} for n in range(9)]).saved
    assert predict(saved, [{"open": "TRUE", "x": 1}], "out.csv").remarks.notes == []
    [note] = predict(saved, [{"open": 1, "x": 1}], "out.csv").remarks.notes
    assert note.endswith("spelled as when it learned: open")


def test_a_saved_index_is_written_out_and_can_be_named():
    Path("rows.csv").write_text(",x,label\n7,1,a\n3,2,b\n")
    result = replay("rows.csv", predictions="out.csv")
    assert "saved index" in result.remarks.notes[0]
    assert pl.read_csv("out.csv")[:, 0].to_list() == [7, 3]
    assert replay("rows.csv", label="column_1").scores.classes == ("3", "7")


def test_a_folder_has_its_partition_columns():
    table = labelled(90).with_columns(month=pl.int_range(90) // 30 + 9)
    table = table.with_columns(site=pl.when(pl.col("month") < 11).then(pl.lit("New York/5")))
    for (month, site), part in table.group_by("month", "site"):
        name = "New%20York%2F5" if site else "__HIVE_DEFAULT_PARTITION__"
        (folder := Path(f"table/month={month}/site={name}")).mkdir(parents=True)
        part.drop("month", "site").write_parquet(folder / "part-0.snappy.parquet")
    files = [next(Path(f"table/month={month}").rglob("*.parquet")) for month in (9, 10, 11)]
    for data in ("table", "table/*/*/*.parquet", files):
        assert outcome(data) == outcome(table)
    with pytest.raises(UserError, match="also an input"):
        replay("table", predictions=files[0])


def test_cross_validation_is_judged_against_the_majority(command):
    labelled(200).sort("label").write_csv("sorted.csv")
    shown = command("evaluate", "sorted.csv").out
    assert "ahead of guessing the majority class" in shown
    assert "repeat" not in shown


@pytest.mark.parametrize("run", [replay, evaluate])
@pytest.mark.parametrize(
    ("labels", "choices", "hint"),
    [
        (["no", "yes", "no.", "Yes"], {}, "events.relabel = {"),
        (["1", "0", "true"], {}, "differ only in spelling"),
        (["100000", "1e+05"], {}, "differ only in spelling"),
        (["a", "b", "NA"], {}, 'events.missing = ["NA"]'),
        (["ok", "fraud"], {"thresholds": {"Fraud": 0.1}}, "did you mean 'fraud'?"),
        (["ok", "fraud"], {"thresholds": {"theft": 0.1}}, "'theft', which no label has had"),
        ([str(n / 10) for n in range(12)], {}, "like a measurement"),
        ([str(n) for n in range(12)], {"thresholds": {"1.0": 0.1}}, None),
    ],
)
def test_hints_about_labels(run, labels, choices, hint):
    hints = run([{"x": n % 7, "label": name} for n, name in enumerate(labels * 9)], **choices).hints
    assert [hint in each for each in hints] == [True] * bool(hint)


def test_the_command_gives_flags_that_work(command):
    Path("rows.csv").write_text("x,label\n1,it's\n9,b\n1,it's.\n9,B\n5,NA\n")
    hints = command("replay", "rows.csv", "--json").json["hints"]
    flags = [word for hint in hints for word in shlex.split(hint.rpartition(" give ")[2])]
    mended = command("replay", "rows.csv", "--json", *flags).json
    assert (sorted(mended["classes"]), mended["hints"]) == (["b", "it's"], [])


def test_a_hint_about_a_field_that_is_spelled_two_ways():
    rows = [{"open": value, "label": n % 2} for n, value in enumerate([True, 0, 1, "FALSE"])]
    assert "both numbers and true or false" in replay(rows).hints[0]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_ended_leaves_nothing(ending, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    head, rows = labelled(100_000).write_csv().encode().split(b"\n", 1)
    command = [sys.executable, "-m", "stream_nb", "replay", "-", "--predictions", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(head + b"\n" + rows * 6)  # More than it reads ahead.
        process.send_signal(ending)
        assert process.wait() in (-signal.SIGKILL, 128 + signal.SIGTERM)
    assert list(tmp_path.iterdir()) == []
