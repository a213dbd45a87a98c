"""Reads damaged files under a cap on memory and time, and prints how many were refused.

Any other error ends the program with its traceback. The argument is the number of files.
"""

import gzip
import io
import random
import resource
import sys
import zipfile
from pathlib import Path

import polars as pl
import xlsxwriter

from stream_nb.errors import UserError
from stream_nb.formats.files.context import Fields
from stream_nb.formats.files.reader import Reader

FRAME = pl.DataFrame(
    {"x": [1.5, None, -3.0] * 9, "town": ["a,b", 'c"', "é"] * 9, "label": [1] * 27}
)
TEXTS = {
    "csv": FRAME.write_csv().encode(),
    "tsv": FRAME.write_csv(separator="\t", decimal_comma=True).encode(),
    "jsonl": FRAME.write_ndjson().encode(),
    "json": FRAME.write_json().encode(),
    "arff": b"@relation r\n@attribute x real\n@attribute label {0,1}\n@data\n1,'a'\n{1 ?}\n?,1\n",
}
WORST = {
    "quotes.csv": b'x,label\n"' + b"a\n" * 50_000,
    "pairs.csv": b"x,label\n" + b'"a","b\n' * 20_000,
    "wide.csv": b"," * 1_000_000 + b"\n1\n",
    "named.csv": b",".join(b"c%d" % n for n in range(200_000)) + b"\n1\n",
    "deep.json": b"[" * 100_000,
    "blank.arff": b"%" + b" " * 100_000 + b"\n@attribute x real\n@data\n" + b"{" + b" " * 100_000,
    "endless.csv.gz": gzip.compress(b"a" * (1 << 20)) * 2000,
}


def damage(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 2, 8])):
        at = chance.randrange(len(data) + 1)
        noise = chance.choice(
            [chance.randbytes(1), b"\xff\xff\xff\x7f", b"9" * 9, b'"', b"\n", b""]
        )
        data[at : at + chance.choice([0, len(noise), len(noise), 20])] = noise
    return bytes(data)


def workbook(chance):
    """Damaged within its archive, where no checksum catches it."""
    with xlsxwriter.Workbook(clean := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([FRAME.columns, *FRAME.rows()[:3]]):
            sheet.write_row(number, 0, row)
    with zipfile.ZipFile(clean) as parts, zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        chosen = chance.choice(
            ["xl/worksheets/sheet1.xml", "xl/workbook.xml", "xl/sharedStrings.xml"]
        )
        for name in parts.namelist():
            content = parts.read(name)
            archive.writestr(name, damage(content, chance) if name == chosen else content)
    return packed.getvalue()


def cases(count):
    yield from WORST.items()
    chance, samples = random.Random(0), TEXTS | {"csv.gz": gzip.compress(TEXTS["csv"], mtime=0)}
    FRAME.write_parquet(parquet := io.BytesIO(), compression="uncompressed")
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("rows.csv"), TEXTS["csv"], zipfile.ZIP_DEFLATED)
    samples |= {"parquet": parquet.getvalue(), "zip": packed.getvalue()}
    for _ in range(count):
        kind = chance.choice([*samples, "xlsx"])
        yield f"rows.{kind}", workbook(chance) if kind == "xlsx" else damage(samples[kind], chance)


if __name__ == "__main__":
    count = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30 + count // 50,) * 2)
    refused = 0
    for name, content in cases(count):
        Path(name).write_bytes(content)
        try:
            for _ in Reader(name, fields=Fields(verbatim=("label",)), floats=True):
                pass
        except UserError as error:
            assert name in str(error) and "\n" not in str(error), error
            refused += 1
    print(refused)
