import json
import logging

import pytest

from consumers.logs import OURS, configure_logs
from stream_nb.settings.worker import LogSettings


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    levels = {name: logging.getLogger(name).level for name in ("", *OURS)}
    yield
    logging.captureWarnings(False)
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)


def test_data_cannot_forge_a_line(capsys):
    configure_logs(LogSettings())
    logging.getLogger("consumers.worker").info("field %s", "a\nERROR \x1b[2J")
    [line] = capsys.readouterr().err.splitlines()
    assert line.endswith(r"INFO    field a\nERROR \x1b[2J")


def test_json_lines_hold_the_traceback(capsys):
    configure_logs(LogSettings(format="json"))
    logging.getLogger("consumers.worker").error("a\nb", exc_info=KeyError("gone"))
    entry = json.loads(capsys.readouterr().err)
    assert (entry["level"], entry["message"]) == ("error", "a\nb")
    assert "gone" in entry["exception"]


def test_libraries_stay_quiet_at_debug(capsys):
    configure_logs(LogSettings(level="debug"))
    logging.getLogger("kafka.conn").info("the password")
    logging.getLogger("consumers.worker").debug("ours")
    [line] = capsys.readouterr().err.splitlines()
    assert line.endswith("ours")
