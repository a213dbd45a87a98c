import json

import pytest

from tests.service.conftest import client, new_group  # noqa: F401


@pytest.fixture
def run(capsys):
    """Runs a command with a group's settings, and returns its exit status and its output."""

    def run(group, *words, **tables):
        capsys.readouterr()
        status = 0
        try:
            group.command(*words, **tables)
        except SystemExit as ending:
            status = ending.code
        out = capsys.readouterr().out
        if "--json" not in words:
            return status, out
        return status, list(map(json.loads, out.splitlines())) if words[
            0
        ] == "tail" else json.loads(out)

    return run
