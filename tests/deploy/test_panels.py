"""A worker's series through the dashboard's transformations, run by Grafana's own library."""

import hashlib
import json
import os
import shutil
from pathlib import Path

from tests.broker.jars import CACHE
from tests.deploy.stack import program, run
from tests.deploy.test_files import DASHBOARD
from tests.monitor.conftest import watch  # noqa: F401

FOLDER = Path(__file__).with_name("grafana")


def node_modules():
    package = FOLDER / "package.json"
    folder = CACHE / f"npm-{hashlib.sha256(package.read_bytes()).hexdigest()[:12]}"
    if not (folder / "node_modules" / ".package-lock.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(package, folder)
        run(program("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts", cwd=folder)
    return folder / "node_modules"


def transformed(title, rows):
    [panel] = (panel for panel in DASHBOARD["panels"] if panel["title"] == title)
    given = json.dumps({"steps": panel["transformations"], "rows": rows})
    env = os.environ | {"NODE_PATH": str(node_modules())}
    return json.loads(run(program("node"), FOLDER / "transform.cjs", input=given, env=env))


def test_the_confusion_table_keeps_its_diagonal_when_cells_are_empty(watch):  # noqa: F811
    worker = watch()
    worker.commit(
        [{"x": n % 2, "label": "cb"[n % 2]} for n in range(40)] + [{"x": 0, "label": "a"}]
    )
    cells = worker.series("confusion_events", "label", "predicted")
    assert (cells["a", "a"], cells["a", "c"]) == (0, 1)
    rows = [{"label": r, "predicted": c, "Value": n} for (r, c), n in reversed(cells.items())]
    (_, labels), *columns = transformed("Confusion counts", rows)
    assert labels == [name for name, _ in columns] == ["a", "b", "c"]
    assert dict(columns) == {c: [cells[r, c] for r in labels] for c in labels}


def test_the_learning_curve_is_in_the_order_of_numbers_and_leaves_gaps_empty():
    points = [("1000", "old", 0.9), ("20", "old", 0.6), ("20", "new", 0.5), ("300", "old", 0.8)]
    rows = [{"learned": at, "model": model, "Value": share} for at, model, share in points]
    assert dict(transformed("Accuracy by events learned", rows)) == {
        "learned\\model": [20, 300, 1000],
        "old": [0.6, 0.8, 0.9],
        "new": [0.5, None, None],
    }
