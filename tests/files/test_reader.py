import bz2
import csv
import gzip
import io
import lzma
import zipfile
from datetime import date

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from stream_nb.errors import UserError
from stream_nb.formats.files import text
from stream_nb.formats.files.context import Fields
from stream_nb.formats.files.options import ReadOptions
from stream_nb.formats.files.prefetch import prefetch
from stream_nb.formats.files.reader import Reader

CLEAN = "zip,size,town,label\n007,1.5,Köln,a\n010,2,Bonn,b\n007,3.25,,a\n"
ROWS = [("007", "1.5", "Köln", "a"), ("010", "2", "Bonn", "b"), ("007", "3.25", None, "a")]
FIELDS = Fields(known=("size", "town"), verbatim=("zip", "label"))


class Read:
    def __init__(self, path, floats=False, **options):
        reader = Reader(path, ReadOptions(**options), FIELDS, floats=floats)
        self.chunks = list(reader)
        self.lines = [line for chunk in self.chunks for line in chunk.lines.tolist()]
        self.rows = [
            row
            for chunk in self.chunks
            for row in (chunk.rows if isinstance(chunk.rows, list) else chunk.rows.rows())
        ]
        self.remarks = reader.remarks
        self.bad = [(row.line, row.message) for row in reader.remarks.first_bad]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(content, name="rows.csv", block=text.BLOCK, **options):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(text, "BLOCK", block)
            return Read(path, **options)

    return read


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("3.25", '"3,25"'),
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,,\n,,,\n" + CLEAN,
    "comments": "# exported, today, by, me\n" + CLEAN,
    "title of three cells": "Sales,Q3,2026,\n" + CLEAN,
    "title as wide as the table": "Sales,by,town,Q3\n\n" + CLEAN,
    "group names": "Where,What,Which,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("010", "\n  \n,,,\n010") + "\n,,,\n",
    "header case and spaces": CLEAN.replace("zip,size,town,label", "ZIP , Size,Town ,LABEL"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
}


@pytest.mark.parametrize("name", SAME)
def test_a_variant_gives_the_clean_rows(read, name):
    result = read(SAME[name])
    assert (result.rows, result.bad) == (ROWS, [])
    assert result.chunks[0].rows.columns == ["zip", "size", "town", "label"]


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16")])
def test_the_usual_encodings_are_read_with_a_note(read, encoding, name):
    late = CLEAN.replace("007,1.5", "007,1,Ulm,a\n" * 50 + "007,1.5")
    result = read(late.encode(encoding), block=101)
    assert result.rows[50:] == ROWS
    assert result.remarks.notes[0].endswith(f"read as {name}; --encoding names another")


def test_utf_8_is_never_taken_for_another_encoding(read):
    assert read("size,label\n1,KÃ¶ln Ã©Ã©\n2,☃€¿\n").rows == [("1", "KÃ¶ln Ã©Ã©"), ("2", "☃€¿")]


@pytest.mark.parametrize(
    "start", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"%PDF-1.7\n" + bytes(range(1, 256))]
)
def test_a_picture_is_not_a_table(read, start):
    with pytest.raises(UserError, match="not a table") as refusal:
        read(start * 3)
    assert "\\x" not in str(refusal.value)


HEADLESS = {
    "numbers and a class": "5.5,3.5,red\n4.5,3.0,red\n6.5,2.5,blue\n",
    "numbers": "0.5,-3,1\n4.5,3.0,0\n6.5,2.5,1\n",
    "a sentence": "ok,see you at the station,1\nok,on my way,2\nspam,win now,x\n",
    "words": "round,red,yes\nflat,red,no\nround,blue,yes\n",
}


@pytest.mark.parametrize("name", HEADLESS)
def test_a_row_of_data_is_not_taken_for_the_header(read, name):
    with pytest.raises(UserError, match=r"line 1 looks like data.*--columns.*--skip-lines 0"):
        read(HEADLESS[name])
    assert len(read(HEADLESS[name], columns="a,b,c").rows) == 3
    assert len(read(HEADLESS[name], skip_lines=0).rows) == 2


@pytest.mark.parametrize("header", ["0,1,2", "2019,2021,kind", "0.5,0.25,label"])
def test_numbers_may_name_columns(read, header):
    assert read(f"{header}\n" + HEADLESS["numbers and a class"]).lines == [2, 3, 4]


@pytest.mark.parametrize(
    "content",
    [
        "tea,milk,kind\ntea,,a\n,milk,b\ntea,milk,a\n",
        "2019,2020,label\n1.5,2,label\n2.5,1,other\n3,4,label\n",
        "round,label\nround,other\nflat,label\nflat,other\n",
        "text,spam\nwin now,spam\non my way,ham\nfree cash,spam\n",
    ],
)
def test_a_column_may_hold_its_own_name(read, content):
    result = read(content)
    assert (result.lines, result.bad) == ([2, 3, 4], [])


@pytest.mark.parametrize("first", [",x,label", '\ufeff"",X,label'])
def test_a_repeated_header_may_begin_with_an_index(read, first):
    assert read(f",x,label\n0,1,a\n{first}\n0,2,b\n").bad == [(3, "the header is repeated")]


@pytest.mark.parametrize(("first", "doubted"), [("31,1", True), ("0,1", False)])
def test_a_header_of_only_numbers_is_doubted_unless_it_counts(read, first, doubted):
    notes = read(f"{first}\n40,0\n25,1\n").remarks.notes
    assert ["--columns" in note for note in notes] == [True] * doubted


@pytest.mark.parametrize(("other", "meaning"), [("ZA", "NA"), ('"ZA"', None)])
def test_a_bare_na_is_a_gap_only_where_all_strings_are_quoted(read, other, meaning):
    assert read(f'"x","land"\n1e-3,NA\n2,{other}\n').rows[0][1] == meaning


@pytest.mark.parametrize("title", ["Flowers,by,name,,", "Flowers,May,2026", "a,b,c,d,e\n"])
def test_a_title_is_found_without_help_from_the_settings(read, title):
    result = read(f"{title}\nv,w,x,y,kind\n" + "1,2,3,4.5,red\n" * 3)
    assert (result.chunks[0].rows.columns, len(result.rows)) == ([*"vwxy", "kind"], 3)


def test_a_title_above_no_header_is_refused(read):
    with pytest.raises(UserError, match=r"line 1 does not name every column.*--columns"):
        read("Flowers,by,name,,\n" + "1,2,3,4.5,red\n" * 3)


def test_rows_that_are_too_long_are_not_taken_to_have_names(read):
    result = read("text,label\nyes, please,a\nno, thanks,b\nmaybe,a\n")
    assert (result.rows, len(result.bad)) == ([("maybe", "a")], 2)


def test_libsvm_is_refused_by_name(read):
    with pytest.raises(UserError, match="LIBSVM"):
        read("+1 3:0.25 17:1\n-1 qid:2 1:4e-2 # remark\n", "rows.txt")


def test_a_word_that_may_mean_a_gap_gets_a_note(read):
    assert "--missing NA" in read("size,town,label\n1,NA,a\n2,Ulm,b\n").remarks.notes[0]
    assert read("size,town,label\nNA,Bonn,a\n2,Ulm,b\n3,Ulm,b\n").remarks.notes == []


def test_a_point_is_never_read_two_ways_in_one_column(read):
    assert "1.234 for 1234" in read("size;label\n1.234;a\n2,5;b\n").remarks.notes[0]
    for floats in (True, False):
        with pytest.raises(UserError, match="--decimal"):
            read("size;label\n" + "1.234;a\n" * 300 + "2,5;b\n", block=500, floats=floats)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_another_encoding_names_the_flag_that_reads_it(read, encoding):
    with pytest.raises(UserError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).rows == ROWS


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_files_and_their_damage(read, tmp_path, suffix):
    with xopen(tmp_path / f"rows.{suffix}", "wb", threads=0) as file:
        file.write(CLEAN.encode())
    packed = (tmp_path / f"rows.{suffix}").read_bytes()
    assert read(packed, f"rows.csv.{suffix}").rows == read(packed, "no-extension").rows == ROWS
    for damaged in (packed[:-9], packed[:5] + bytes(range(200, 240))):
        with pytest.raises(UserError, match="damaged or cut short"):
            read(damaged, f"rows.csv.{suffix}")


def test_a_zip_of_one_file(read):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("rows.csv", CLEAN)
    assert read(packed.getvalue(), "rows.zip").rows == ROWS


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_standard_input(monkeypatch, pack):
    stream = io.BufferedReader(io.BytesIO(pack(CLEAN.encode())))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
    assert Read("-").rows == ROWS


def test_files_follow_each_other_under_the_first_ones_names(tmp_path):
    (tmp_path / "1.csv").write_text("Unit Price,label\n1,a\n")
    (tmp_path / "2.csv").write_text("label;unit_price\nb;2\n")
    chunks = Read([tmp_path / "1.csv", tmp_path / "2.csv"]).chunks
    assert [chunk.rows["Unit Price"].item() for chunk in chunks] == ["1", "2"]


def test_bad_rows_are_named_by_line_and_harm_no_neighbour(read):
    result = read(
        'x,label\n1,a\n2\n"two\nlines",b\n3,a,extra\n"open,b\n4,a\nx,label\n5" pipe,b\nTotal,9\n'
    )
    assert result.rows == [
        ("1", "a"),
        ("two\nlines", "b"),
        ("4", "a"),
        ('5" pipe', "b"),
        ("Total", "9"),
    ]
    assert result.lines == [2, 4, 8, 10, 11]
    assert result.remarks.notes[0].endswith(
        "line 11 was read as an event; if it is a row of totals, delete it"
    )
    assert [line for line, _ in result.bad] == [3, 6, 7, 9]
    assert result.bad[0][1] == "1 field where the header has 2"


def test_all_bad_rows_are_counted_and_few_kept(read):
    remarks = read("x,label\n" + "1,a\n2,b\n3\n" * 500).remarks
    assert (remarks.bad, len(remarks.first_bad)) == (500, 10)


def test_floats_never_change_what_a_value_means(read):
    for odd in ("word", "inf", "NaN", "12e456", "1e200"):
        body = "007,1\n" * 300 + f"007,{odd}\n"
        result = read("zip,size\n" + body, block=500, floats=True)
        assert result.rows[0] == ("007", 1.0)
        assert result.rows[-1] == ("007", odd)
        assert result.lines == list(range(2, 303))


def test_decimal_commas_may_first_appear_late(read):
    assert read("size;label\n" + "1;a\n" * 300 + "2,5;b\n", block=500).rows[-1] == ("2.5", "b")


def test_a_number_that_reads_two_ways_is_not_guessed(read):
    content = "size;label\n7;a\n1,234;b\n"
    with pytest.raises(UserError, match=r"line 3: '1,234' in 'size'.*--decimal"):
        read(content)
    assert read(content, decimal="comma").rows[1][0] == "1.234"
    assert read(content, decimal="point").rows[1][0] == "1234"
    assert [row[0] for row in read("size;label\n1.234,5;a\n2.000;b\n").rows] == ["1234.5", "2000"]
    with pytest.raises(UserError, match=r"'2\.000'.*--decimal"):
        read("size;other;label\n1,5;2.000;a\n", floats=True)
    assert read("size;label\n2.000;a\n", floats=True, decimal="comma").rows[0][0] == 2000


@pytest.mark.parametrize("negative", ["\u22121.5", "(1.5)", "1.5-", '"(1,5)"'])
def test_other_ways_to_write_a_negative(read, negative):
    rows = read(f"size,town,label\n2,(1),a\n{negative},Bonn,b\n3,Köln,a\n4,Bonn,b\n5,Ulm,b\n").rows
    assert [row[:2] for row in rows[:2]] == [("2", "(1)"), ("-1.5", "Bonn")]


@pytest.mark.parametrize(
    ("first", "is_units"),
    [(",kg,,", True), ("-,[m],text,class", True), ("1,NA,Ulm,c", False), ("1,big,Ulm,a", False)],
)
def test_what_may_be_a_row_of_units_is_kept_and_pointed_out(read, first, is_units):
    result = read(CLEAN.replace("\n", f"\n{first}\n", 1))
    assert (len(result.rows), result.bad) == (4, [])
    assert sum("line 2" in note and "units" in note for note in result.remarks.notes) == is_units


def test_skipped_lines_may_fill_blocks(read):
    assert read("remark\n" * 50 + CLEAN, block=40, skip_lines=50).rows == ROWS


def test_amounts_with_signs_get_a_note(read):
    assert "'$12.50' (line 2)" in read("size,label\n$12.50,a\n$3,b\n").remarks.notes[0]


def test_bare_quotes_in_a_file_without_a_header(shared_data):
    result = Read(shared_data / "SMSSpamCollection", columns="label,text")
    assert (result.lines, result.bad) == (list(range(1, 5575)), [])


def test_arff(read):
    result = read(
        "% about\n@RELATION r\n@attribute 'the size' numeric\n@attribute town string\n"
        "@attribute label {a,b}\n@DATA\n1,'New York, NY',a\n% remark\n\n?, \"it's\", b\n"
        "2,'a\\'b',?\n{0 3, 1 Bonn}\n4,x\n",
        "rows.arff",
    )
    assert result.rows == [
        ("1", "New York, NY", "a"),
        (None, "it's", "b"),
        ("2", "a'b", None),
        ("3", "Bonn", "a"),
    ]
    assert (result.lines, result.bad[0][0]) == ([7, 10, 11, 12], 13)


def test_arff_by_its_specification(read):
    result = read(
        "@relation r\n@attribute size\treal % in metres\n@attribute town {'100%' Ulm}\n"
        "@attribute day date \"dd/MM/yyyy'h'HHmm\"\n@attribute label {a,\n  b}\n@data\n"
        "1 Ulm 02/03/2026h0400 a\n2\t'100%'\t?\tb % remark\n3, Ulm ,?,a, {5}\n{3 b}, {0.5}\n"
        "4,Bonn,?,a\n",
        "rows.arff",
    )
    assert result.rows == [
        ("1", "Ulm", "2026-03-02T04:00:00", "a"),
        ("2", "100%", None, "b"),
        ("3", "Ulm", None, "a"),
        ("0", "100%", "0", "b"),
    ]
    assert result.bad == [(12, "'Bonn' is not among the declared values of 'town'")]
    assert "weights" in result.remarks.notes[0]


def test_a_stray_cell_far_out_in_a_sheet_is_refused_at_once(read):
    with xlsxwriter.Workbook(packed := io.BytesIO()) as book:
        for name in ("Stray", "Styled"):
            sheet = book.add_worksheet(name)
            sheet.write_column("A1", ["label", "a"])
            sheet.write("BZ900000", "x" if name == "Stray" else None, book.add_format({"bold": 1}))
    with pytest.raises(UserError, match="900,000 rows and 78 columns but has only 3 values"):
        read(packed.getvalue(), "rows.xlsx")
    assert read(packed.getvalue(), "rows.xlsx", sheet="Styled").rows == [("a",)]


def test_so_is_one_in_an_opendocument_sheet(read):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("table", "office")
    )
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(
            "content.xml",
            f'<table:table {spaces}><table:table-row table:number-rows-repeated="700000"/>'
            '<table:table-row><table:table-cell table:number-columns-repeated="80"/>'
            '<table:table-cell office:value-type="float"/></table:table-row></table:table>',
        )
    with pytest.raises(UserError, match="700,001 rows and 81 columns"):
        read(packed.getvalue(), "rows.ods")


def test_json_lines_stay_untouched(read):
    result = read(b'\xef\xbb\xbf{"a": 1}\r\n\r\n{broken\xff\r\n[{"a": 2}]', "rows.jsonl")
    assert result.rows == [b'{"a": 1}', b"{broken\xff", b'[{"a": 2}]']
    assert result.lines == [1, 3, 4]


def test_one_json_array(read):
    assert read('[\n {"a": 1},\n {"a": 2}\n]', "rows.json").rows == [b'{"a": 1}', b'{"a": 2}']


def test_parquet(read):
    frame = pl.DataFrame({"ZIP": ["007"], "size": [1.5], "day": [date(2020, 1, 2)]})
    frame.write_parquet(packed := io.BytesIO())
    for content in (packed.getvalue(), gzip.compress(packed.getvalue())):
        assert read(content, "rows").chunks[0].rows.to_dicts() == [
            {"zip": "007", "size": 1.5, "day": "2020-01-02"}
        ]
    with pytest.raises(UserError, match="Parquet"):
        read(packed.getvalue()[:-20], "rows.parquet")


def test_excel_with_a_cover_sheet_and_a_title(read):
    with xlsxwriter.Workbook(packed := io.BytesIO()) as book:
        book.add_worksheet("Cover").write("A1", "Read me")
        sheet = book.add_worksheet("Data")
        sheet.write("B2", "Sales report")
        sheet.write_row("B4", ["Zip", "size", "town", "label"])
        for number, (code, size, town, label) in enumerate(ROWS, 5):
            sheet.write_row(f"B{number}", [code, float(size), town, label])
    result = read(packed.getvalue(), "rows.xlsx")
    assert (result.rows, result.lines) == (ROWS, [5, 6, 7])
    with pytest.raises(UserError, match="Cover, Data"):
        read(packed.getvalue(), "rows.xlsx", sheet="Other")
    with pytest.raises(UserError, match="workbook"):
        read(packed.getvalue()[:200], "rows.xlsx")


@pytest.mark.parametrize(
    ("content", "message"), [("", "no rows"), ("a,a\n1,2\n", "2 columns are named 'a'")]
)
def test_refusals(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_reading_ahead_keeps_the_order_and_the_error():
    def items():
        yield from range(9)
        raise UserError("late")

    seen = []
    with pytest.raises(UserError, match="late"):
        seen.extend(prefetch(items()))
    assert seen == list(range(9))


CELL = st.text('ab,;"\n\té\ufeff\0', max_size=5)


@given(st.lists(st.tuples(CELL, CELL), max_size=30), st.integers(12, 200), st.sampled_from(",;"))
def test_whatever_csv_writes_is_read_back_across_blocks(read, rows, block, separator):
    rows = [(first, "x", last) for first, last in rows]
    writer = csv.writer(content := io.StringIO(), delimiter=separator)
    writer.writerows([("zip", "k", "label"), *rows])
    result = read(content.getvalue(), block=block, separator=separator, skip_lines=0)
    assert result.rows == [(first or None, key, last or None) for first, key, last in rows]


NOISE = st.lists(st.sampled_from([*"\"',,;\t\n\n\r 1.a{}[]%?\\\0", "label", "1e9"]), max_size=60)
HEADS = {
    "rows.csv": "x,label\n",
    "bare.csv": "",
    "rows.arff": "@attribute x numeric\n@attribute label {a}\n@data\n",
    "bare.arff": "@attribute ",
    "rows.jsonl": "",
}


@given(NOISE, st.sampled_from(list(HEADS)), st.booleans())
def test_noise_is_read_or_refused(read, noise, name, floats):
    try:
        result = read(HEADS[name] + "".join(noise), name, floats=floats)
    except UserError as error:
        assert name in str(error)
    else:
        assert len(result.rows) == len(result.lines)
        assert result.lines == sorted(set(result.lines) - {line for line, _ in result.bad})
