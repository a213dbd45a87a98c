"""The demo, run as its users run it."""

import json
import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import threading
import urllib.request

import pytest

from stream_nb.cli import demo as cli
from tests.broker.cluster import HOST, free_ports
from tests.broker.service import ROOT, STREAM_NB
from tests.broker.topics import PATIENCE, wait_for

DEMO = [*STREAM_NB, "demo"]


def test_it_ends_by_itself_despite_a_taken_port_and_a_foreign_config(tmp_path):
    (tmp_path / "config.toml").write_text('baseURL = "/blog"')
    with socket.create_server((HOST, 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run(
            [*DEMO, "--seconds", "2"],
            cwd=tmp_path,
            env=os.environ | {"STREAM_NB_HTTP__PORT": port, "PYTHONIOENCODING": "ascii"},
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert done.returncode == 0, done.stderr
    assert "without config.toml" in done.stderr
    assert f"Port {port} is taken" in done.stderr
    assert not re.search("can't be read|set model", done.stderr)
    assert "\x1b" not in done.stdout + done.stderr
    assert "6,000 events sent, 6,000 predictions read back" in done.stdout
    now = dict(re.findall(r"^ (plain|adaptive|majority) [ -]*([\d.]+)%", done.stdout, re.MULTILINE))
    assert float(now["adaptive"]) > 85 > 65 > float(now["plain"]) > 2 * float(now["majority"])
    assert "drift was flagged" in " ".join(done.stdout.split())


def test_in_a_terminal_it_serves_http_until_interrupted(tmp_path):
    [port] = free_ports(1)
    (tmp_path / "config.toml").write_text(f"[http]\nport = {port}\n[model]\nkind = 'adaptive'")
    screen, terminal = pty.openpty()
    variables = {"TERM": "xterm", "COLUMNS": "80", "LINES": "24", "PYTHONIOENCODING": "utf-8"}
    demo = subprocess.Popen(
        [*DEMO, "--seconds", "inf"],
        cwd=tmp_path,
        env=os.environ | variables,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    shown = bytearray()
    watcher = threading.Thread(target=_watch, args=(screen, shown))
    watcher.start()
    try:
        wait_for(lambda: b"Learning curve" in shown or demo.poll() is not None, 600)
        wait_for(lambda: _predict(port, b"{}")["learned"] > 500)
        [example] = re.findall("^curl .*", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)
        answer = _predict(port, shlex.split(example)[-1].encode())
        assert (answer["model"], answer["prediction"]) == ("plain", "sky")
        demo.send_signal(signal.SIGINT)
        assert demo.wait(PATIENCE) == 0
    finally:
        demo.kill()
        watcher.join()
    assert f"{port}/metrics" in shown.decode()
    assert "predictions read back" in shown.decode()
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor stays hidden"


@pytest.mark.parametrize("seconds", ["0", "nan"])
def test_no_time_is_refused(seconds):
    with pytest.raises(ValueError, match="--seconds"):
        cli.demo(seconds=float(seconds))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("kafka.group=x", "has its own kafka.group"), ("model.halflife=9", "model.half_life")],
)
def test_a_setting_that_does_not_fit_is_refused(setting, cause):
    with pytest.raises(ValueError, match=cause):
        cli.demo(set=[setting])


def _predict(port, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{HOST}:{port}/predict", body, timeout=30) as response:
        return json.load(response)


def _watch(screen, shown):
    try:
        while data := os.read(screen, 65536):
            shown += data
    except OSError:  # How Linux says that the other end has closed.
        pass
    os.close(screen)
