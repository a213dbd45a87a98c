"""The figures for a rare class, beside scikit-learn's."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn import metrics

from stream_nb.evaluation.performance import Record
from stream_nb.evaluation.scoreboard import Scoreboard, Scored, merge
from stream_nb.replay import replay
from stream_nb.report import document, tables

RANDOM = np.random.default_rng(0)
CHANCES = expit(RANDOM.normal(-5, 2, 20_000))
TRUTH = (RANDOM.random(20_000) < CHANCES).astype(np.int32)
SCORED = Scored(
    ["ok", "fraud"], TRUTH, 0 * TRUTH, np.column_stack([1 - CHANCES, CHANCES]), np.arange(20_000)
)


def test_each_threshold_has_its_share_precision_recall_and_calibration():
    record = Record()
    record.add(SCORED)
    rows = record.performance().thresholds["fraud"]
    assert len(rows) > 9
    for row, above in zip(rows, [*(row.threshold for row in rows[1:]), 2], strict=True):
        flags = row.threshold <= CHANCES
        between = flags & (above > CHANCES)
        right = metrics.precision_score(TRUTH, flags), metrics.recall_score(TRUTH, flags)
        calibration = between.sum(), CHANCES[between].mean(), TRUTH[between].mean()
        assert row[1:] == pytest.approx((flags.mean(), *right, *calibration), abs=1e-6)
    assert record.performance().overconfidence is None


def test_the_areas_add_up_over_shards_and_follow_their_dumps():
    boards, copies = [Scoreboard(), Scoreboard()], [Scoreboard(), Scoreboard()]
    for turn in range(10):
        boards[turn % 2].add(SCORED.select(slice(turn, None, 10)))
        copies[turn % 2].apply(boards[turn % 2].dump(whole=turn < 2))
    scores = merge(copies)
    expected = (
        metrics.roc_auc_score(TRUTH, CHANCES),
        metrics.average_precision_score(TRUTH, CHANCES),
    )
    assert scores.areas[scores.rarest] == pytest.approx(expected, abs=0.01)
    assert scores.areas == merge(boards).areas


def test_a_rare_class_is_judged_by_its_ranking_and_overconfidence_is_named():
    x = np.log(CHANCES / (1 - CHANCES))
    frame = pl.DataFrame({f"copy{n}": x for n in range(5)} | {"label": TRUTH})
    plain, adaptive = (replay(frame, model=kind) for kind in ("plain", "adaptive"))
    assert "overconfident" in plain.hints[-1]
    assert adaptive.performance.overconfidence is None
    good, verdict = tables.verdict(adaptive)
    assert good
    assert "'1' is rare" in verdict
    assert "Thresholds for" in document.page(adaptive)
