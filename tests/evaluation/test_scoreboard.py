import doctest
import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import dummy, metrics, utils
from sklearn import metrics as reference

from stream_nb.errors import UserError
from stream_nb.evaluation import scoreboard
from stream_nb.evaluation.scoreboard import Scoreboard, Scored, merge


def stream(rows=3000, classes=4, seed=0, null=0.0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=rows).astype(np.int32)
    truth[1::3] = truth[:-1:3][: len(truth[1::3])]
    truth[:classes] = np.arange(classes)[:rows]
    probabilities = rng.dirichlet(np.ones(classes), rows)
    probabilities[np.arange(rows), truth] += 0.3 * rng.random(rows)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predicted = np.where(rng.random(rows) < null, -1, probabilities.argmax(axis=1))
    names = [f"c{number:04}" for number in range(classes)]
    return Scored(names, truth, predicted.astype(np.int32), probabilities, np.arange(rows) + 1)


def part(scored, rows, seed=0):
    """Some rows, with the classes in another order."""
    order = np.random.default_rng(seed).permutation(len(scored.classes))
    place = np.append(np.argsort(order), -1)
    return Scored(
        [scored.classes[number] for number in order],
        place[scored.truth[rows]],
        place[scored.predicted[rows]],
        scored.probabilities[rows][:, order],
        scored.learned[rows],
    )


def board_of(*batches):
    board = Scoreboard()
    for batch in batches:
        board.add(batch)
    return board


def everything(board):
    scores = board.scores()
    return scores.to_dict(), scores.rolling, scores.labels


def test_the_example_runs():
    assert doctest.testmod(scoreboard) == (0, 4)


@pytest.mark.parametrize("classes", [2, 5, 60])
def test_figures_equal_scikit_learns(classes):
    data = stream(classes=classes, null=0.1)
    scores = board_of(data).scores()
    kept = data.predicted >= 0
    y, guess = data.truth[kept], data.predicted[kept]
    assert (scores.labels, scores.scored) == (3000, kept.sum())
    assert (scores.confusion == reference.confusion_matrix(y, guess)).all()
    assert scores.accuracy == reference.accuracy_score(y, guess)
    assert scores.balanced_accuracy == pytest.approx(reference.balanced_accuracy_score(y, guess))
    assert scores.kappa == pytest.approx(reference.cohen_kappa_score(y, guess))
    assert scores.log_loss == pytest.approx(reference.log_loss(y, data.probabilities[kept]))
    ours = [(c.precision, c.recall, c.f1, c.support) for c in scores.per_class.values()]
    assert np.allclose(np.transpose(ours), reference.precision_recall_fscore_support(y, guess))


def test_rolling_figures_and_baselines_equal_rivers():
    data = stream()
    scores = board_of(data).scores()
    rolling = [utils.Rolling(m, window_size=1000) for m in (metrics.Accuracy, metrics.MacroRecall)]
    rules = [dummy.PriorClassifier(), dummy.NoChangeClassifier()]
    hits = np.zeros((3000, 2))
    for row, (y, guess) in enumerate(zip(data.truth, data.predicted, strict=True)):
        hits[row] = [rule.predict_one({}) == y for rule in rules]
        for rule in rules:
            rule.learn_one({}, y)
        for metric in rolling:
            metric.update(y, guess)
    assert scores.rolling[1:3] == pytest.approx([metric.get() for metric in rolling])
    assert scores.baselines == pytest.approx(hits.mean(axis=0))
    assert scores.rolling.baselines == pytest.approx(hits[-1000:].mean(axis=0))
    repeat = hits[:, 1].mean()
    assert scores.temporal_kappa == pytest.approx((scores.accuracy - repeat) / (1 - repeat))


def test_baselines_learn_from_labels_that_are_not_scored():
    truth, predicted = np.int32([1, 1, 1]), np.int32([-1, -1, 0])
    scores = board_of(Scored("ab", truth, predicted, np.eye(2)[[0, 0, 0]], np.arange(3))).scores()
    assert (scores.scored, scores.accuracy, scores.baselines) == (1, 0, (1, 1))
    assert scores.log_loss == pytest.approx(-np.log(1e-15))
    assert scores.per_class["a"].recall is None
    assert scores.temporal_kappa is None


def test_the_curve_puts_each_prediction_in_its_stretch_in_any_order():
    data = stream()
    data = data._replace(learned=np.random.default_rng(0).permutation(data.learned))
    curve = board_of(data).scores().curve
    right = data.truth == data.predicted
    assert [point.end for point in curve[7:11]] == [10, 12, 15, 20]
    for before, point in pairwise(curve):
        within = (data.learned > before.end) & (data.learned <= point.end)
        assert (point.scored, point.learned) == (within.sum(), data.learned[within].max())
        assert point.accuracy == pytest.approx(right[within].mean())
        assert point.cumulative == pytest.approx(right[data.learned <= point.end].mean())


@pytest.mark.parametrize("boards", [[], [Scoreboard()]])
def test_nothing_scored_gives_no_figure(boards):
    figures = json.loads(json.dumps(merge(boards).to_dict(), allow_nan=False))
    for name in ("accuracy", "rolling_accuracy", "balanced_accuracy", "log_loss", "kappa"):
        assert figures[name] is None


@given(st.lists(st.tuples(st.integers(0, 3000), st.booleans()), max_size=8), st.integers(2, 30))
def test_batches_dumps_and_restores_change_nothing(cuts, classes):
    data = stream(classes=classes, null=0.05)
    board, follower, start = Scoreboard(), Scoreboard(), 0
    for stop, whole in [*sorted(cuts), (3000, False)]:
        board.add(part(data, slice(start, stop), seed=stop))
        follower.apply(board.dump(whole))
        board, follower, start = follower, board, stop
    assert everything(board) == everything(follower) == everything(board_of(data))


def test_merged_shards_add_up_and_an_idle_one_leaves_the_window():
    data = stream(rows=6000)
    slices = [slice(0, 1500), slice(1500, None, 2), slice(1501, None, 2)]
    merged = merge(board_of(part(data, rows, seed)) for seed, rows in enumerate(slices))
    whole = board_of(data).scores()
    assert (merged.confusion == whole.confusion).all()
    assert merged.log_loss == pytest.approx(whole.log_loss)
    assert merged.rolling[:3] == whole.rolling[:3]
    assert [point[:5] for point in merged.curve] == [point[:5] for point in whole.curve]


def test_a_copy_stays_as_it_was():
    board = board_of(stream(rows=10))
    twin, before = board.copy(), everything(board)
    board.add(stream(classes=9))
    assert everything(twin) == before
    assert (board.scored, board.correct) == (3010, board.scores().correct)


def test_changes_are_small_with_a_thousand_classes():
    data = stream(rows=5000, classes=1000)
    board = board_of(data)
    pairs = Counter(zip(data.truth, data.predicted, strict=True))
    assert np.count_nonzero(board.scores().confusion) == len(pairs)
    assert len(board.dump(whole=True)) < 150_000
    board.add(part(data, slice(5)))
    assert len(board.dump(whole=False)) < 2_500


def test_a_missed_dump_is_refused():
    board = board_of(stream())
    board.dump(whole=False)
    with pytest.raises(UserError, match="follow 3000 scored predictions, not 0"):
        Scoreboard().apply(board.dump(whole=False))


def test_a_damaged_dump_is_refused_or_harmless():
    data, refused = stream(rows=12), 0
    good = board_of(data).dump(whole=True)
    for place in range(len(good)):
        board = Scoreboard()
        try:
            board.apply(good[:place] + bytes([good[place] ^ 0x90]) + good[place + 1 :])
        except UserError:
            refused += 1
            assert board.scored == 0
        board.add(data)
        assert board.scores().confusion.any()
    assert refused > 100
