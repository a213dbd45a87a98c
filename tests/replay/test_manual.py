import re
import shlex
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "replay.md"


def test_the_examples_run_in_order(command):
    names, commands, shown = {}, 0, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, names)
            continue
        if language == "text":
            assert shown.endswith(block)
            continue
        for line in block.splitlines():
            ran = command(*shlex.split(line)[1:])
            assert ran.status == 0, (line, ran.err)
            commands, shown = commands + 1, ran.out
    assert commands >= 10
    assert 0.85 < names["mean"] < 0.95
    assert len(Path("predicted.csv").read_text().splitlines()) == 1 + 1250


def test_the_page_names_only_flags_and_keys_that_exist(command):
    page = PAGE.read_text("utf-8") + PAGE.with_name("files.md").read_text("utf-8")
    shown = "".join(command(name, "--help").out for name in ("replay", "evaluate", "predict"))
    assert set(re.findall(r"--[a-z-]*[a-z]", page)) - {"--help"} <= set(
        re.findall(r"--[a-z-]+", shown)
    )
    Path("rows.csv").write_text("x,label\n1,a\n2,b\n1,a\n")
    table = page.partition("| Figure |")[2].partition("\n\n")[0]
    keys = {
        key for row in table.splitlines()[2:] for key in re.findall(r"`(\w+)`", row.split("|")[2])
    }
    assert keys <= command("replay", "rows.csv", "--json").json.keys()
