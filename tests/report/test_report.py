"""The report in real Chromium, which lays it out in frames of two widths."""

import html
import json
import re
import shutil
import subprocess

import polars as pl
import pytest

from stream_nb.replay import evaluate, replay
from stream_nb.report.document import page
from tests.broker.fixtures import unavailable
from tests.replay.conftest import labelled

MARKUP = '<img src=x title="\'"></td></svg><b id=planted>'
MEASURE = """<script>onload = () => document.body.innerText = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    planted: page.querySelectorAll("img, script, link, #planted, [src], [href]").length,
    titles: [...page.querySelectorAll("h4")].map(title => title.textContent),
    rises: page.querySelectorAll("line.rise").length,
    fills: [...new Set([...page.querySelectorAll("circle:not(.solid)")]
      .map(dot => getComputedStyle(dot).fill))].length,
    text: page.body.innerText,
  })))</script>"""


def test_the_report_fits_and_data_stays_text(tmp_path):
    browser = shutil.which("chromium") or unavailable("Chromium is not installed")
    frame = pl.concat([labelled(1500, (MARKUP, "b")), labelled(1500, ("b", MARKUP))])
    frame = frame.with_columns(
        colour=pl.col("colour") + MARKUP, words=pl.col("label") + " and so on and on"
    ).rename({"x": f"x{MARKUP}"})
    frame.write_csv(path := tmp_path / "<b id=planted>.csv")
    path.write_text(path.read_text() + "short\n")
    result = replay(path, compare={MARKUP: "half_life=50"}, text="words", alpha=1e9, text_alpha=1e9)
    result.report(report := tmp_path / "report.html")
    source = html.escape(report.read_text("utf-8"))
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{source}"></iframe>' for width in (1200, 360)
    )
    framed = tmp_path / "frames.html"
    framed.write_text(f'<meta charset="utf-8">{MEASURE}{frames}', "utf-8")
    flags = "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", "--dump-dom"
    flags += ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND")
    dom = subprocess.run(
        [browser, *flags, framed], capture_output=True, text=True, timeout=120, check=True
    ).stdout
    views = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert len(views) == 2
    for view in views:
        assert (view["overflow"], view["planted"], view["fills"]) == (0, 0, 2)
        assert view["rises"] >= 1
        assert MARKUP in view["text"]
        assert f"{result.accuracy:.1%}" in view["text"]
        assert set(view["titles"]) >= {
            *("Learning curve", "Rolling accuracy", "Confusion matrix", "Calibration"),
            *("Events by predicted class", f"x{MARKUP}", "y", "colour", "words", "Rejected: 1"),
        }


ODD = {
    "one row": [{"x": 1, "label": "a"}],
    "one class": [{"x": 1, "y": 0, "label": "a"}] * 30,
    "no features": [{"label": n % 2} for n in range(30)],
    "huge": [{"x": (-1) ** n * 1e100, "y": 1e-300 * n, "label": n % 2} for n in range(30)],
    "narrow": [{"x": 1e15 + n % 3, "y": 1e9 + n / 1e4, "label": n % 2} for n in range(30)],
    "never together": [{"xy"[n % 2]: n, "label": n % 3} for n in range(30)],
    "many": [{f"x{n % 70}": n, "y": n, "label": n % 50} for n in range(300)],
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ODD)
def test_odd_streams_can_be_shown(name):
    rows = ODD[name]
    for result in (replay(rows), evaluate(rows * 2, folds=2), replay(rows, min_confidence=1)):
        assert not re.search(r"\b(nan|inf)\b", page(result) + str(result))
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["events"] >= len(rows)
