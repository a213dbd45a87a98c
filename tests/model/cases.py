"""The shared model cases, as test parameters. They skip where the folder is absent."""

import json

import pytest

from tests.conftest import SHARED

FILE = SHARED / "cases" / "model.json"
CASES = (
    [pytest.param(case, id=case["name"]) for case in json.loads(FILE.read_text())]
    if FILE.exists()
    else [pytest.param(None, marks=pytest.mark.skip(reason="../shared/cases is absent"))]
)
