"""A program that follows an earlier release's manual keeps working."""

import json
import re
import tomllib
from pathlib import Path

import polars as pl
import pytest
from river.datasets import Phishing

from stream_nb.settings.loading import load_settings, setting_names
from tests.broker.service import ROOT, toml
from tests.replay.conftest import command, in_empty_folder  # noqa: F401

RELEASED = tomllib.loads(Path(__file__).with_name("release-0.1.0.toml").read_text())
CHANGED_DEFAULTS = {"limits.waiting_bytes"}
"""Each has its upgrade step in the changelog."""


@pytest.mark.parametrize(("name", "flags"), RELEASED["flags"].items(), ids=RELEASED["flags"])
def test_commands_keep_their_flags(name, flags, command):  # noqa: F811
    shown = command(*name.split(), "--help").out
    assert set(flags.split()) <= set(re.findall(r"--[a-z-]+", shown))


def test_settings_keep_their_names_and_defaults():
    changelog, present = (ROOT / "CHANGELOG.md").read_text(), load_settings()
    changed = set()
    for table, defaults in RELEASED["defaults"].items():
        assert {f"{table}.{key}" for key in defaults} <= set(setting_names())
        stated = {key: value for key, value in defaults.items() if value != "unset"}
        Path("old.toml").write_text(f"{table} = {toml(stated)}")
        old, new = getattr(load_settings(Path("old.toml")), table), getattr(present, table)
        pairs = {key: (getattr(old, key), getattr(new, key)) for key in stated}
        changed |= {f"{table}.{k}" for k, (a, b) in pairs.items() if a != b and (a, b) != ([], ())}
    assert changed == CHANGED_DEFAULTS
    assert all(name in changelog for name in changed)


def paths(value, above=""):
    if isinstance(value, list):
        return paths(value[0], above) if value else set()
    found = value.items() if isinstance(value, dict) else ()
    return {path for key, its in found for path in {above + key} | paths(its, f"{above}{key}.")}


def test_json_keeps_its_keys(command):  # noqa: F811
    pl.DataFrame([x | {"label": y} for x, y in Phishing()]).write_csv("sites.csv")
    lines = {
        "replay": "sites.csv --drift --compare adaptive --save sites.model",
        "evaluate": "sites.csv --folds 3",
        "inspect": "sites.model",
    }
    for name, line in lines.items():
        printed = json.loads(command(name, *line.split(), "--json").out)
        assert set(RELEASED["json"][name].split()) <= paths(printed)


@pytest.mark.parametrize(("names", "page"), [("metrics", "metrics"), ("alerts", "operations")])
def test_metrics_and_alerts_keep_their_names(names, page):
    """Other tests hold these pages to what a worker and `alerts.yml` have."""
    listed = re.findall(r"^\| `(\w+)`", (ROOT / f"docs/{page}.md").read_text(), re.MULTILINE)
    assert set(RELEASED[names].split()) <= set(listed)
