"""docs/getting-started.md, followed from top to bottom."""

import shlex

from stream_nb.cli.main import app
from stream_nb.settings.loading import load_settings
from tests.service.manual import blocks
from tests.service.support import Running


def test_the_page_works_as_written(broker, topics, tmp_path, monkeypatch, capsys):
    page = "getting-started.md"
    config, challenger, promotion = blocks(page, "toml")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAM_NB_KAFKA__BOOTSTRAP_SERVERS", broker.bootstrap)
    (tmp_path / "config.toml").write_text(config)
    (tmp_path / "history.csv").write_text(*blocks(page, "csv"))

    def follow(*lines):
        for line in lines:
            if line == "stream-nb worker":
                end = topics.ends("customers")
                with Running(load_settings()) as running:
                    running.until(lambda end=end: topics.committed("churn", "customers") == end)
            else:
                app(shlex.split(line)[1:], exit_on_error=False)

    start, look, warm = (block.splitlines() for block in blocks(page, "sh"))
    follow(*start, *look)
    shown = capsys.readouterr().out
    assert "has learned 4 events" in shown
    assert "logins" in shown
    assert '"prediction":"yes","id":"c5"' in shown
    follow(*warm)
    assert "Imported a model that has learned 4 events" in capsys.readouterr().out
    for models in (challenger, promotion):
        (tmp_path / "config.toml").write_text(config + models)
        follow(*start)
    assert b'"model":"quick","learned":8' in topics.read("churn-predictions", 15)[-1].value()
