import pytest
from rich.console import Console

from consumers.demo.traffic import Progress
from consumers.demo.view import View
from tests.evaluation.test_scoreboard import board_of, stream


@pytest.mark.parametrize(("width", "height"), [(60, 22), (80, 24), (200, 60)])
@pytest.mark.parametrize("rows", [0, 1, 3000])
def test_the_view_fits_its_terminal_from_the_first_frame(width, height, rows):
    scores = (board_of(stream(rows)) if rows else board_of()).scores()
    progress = Progress(30, scores={"plain": scores, "adaptive": scores})
    progress.history = [(n, {"plain": 0.5, "adaptive": 1.0}) for n in range(0, 4 * rows, 100)]
    progress.latest = [{"id": 1, "prediction": None, "probabilities": {}, "label": "sky"}]
    console = Console(width=width, height=height)
    with console.capture() as capture:
        console.print(View(progress, ["http://127.0.0.1:8000/metrics"]))
    lines = capture.get().splitlines()
    assert len(lines) < height
    assert "8000/metrics" in lines[-1]
