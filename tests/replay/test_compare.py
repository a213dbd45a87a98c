import pytest
from pytest import approx
from river import datasets, linear_model, metrics, naive_bayes, preprocessing, tree
from river.evaluate import progressive_val_score

from stream_nb.errors import UserError
from stream_nb.replay import evaluate, replay
from tests.replay.conftest import labelled


def test_each_setting_scores_as_it_does_alone():
    frame = labelled(600)
    wanted = {
        "half_life=20": {"half_life": 20},
        "adaptive": {"model": "adaptive"},
        "plain(alpha=9, bins={'x': [0.5]})": {"alpha": 9, "bins": {"x": [0.5]}},
        "categorical=[y]": {"categorical": "y"},
    }
    together = replay(frame, compare=list(wanted), drift=False)
    assert list(together.performances) == ["plain", *wanted]
    for name, choices in wanted.items():
        alone = replay(frame, drift=False, **choices)
        assert together.performances[name].to_dict() == alone.performance.to_dict()


@pytest.mark.parametrize("delay", [None, 25])
def test_river_classifiers_score_as_in_river(delay, small_batches):
    small_batches()
    rows = list(datasets.Phishing().take(400))
    pipeline = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    rivals = {
        "naive_bayes.GaussianNB": naive_bayes.GaussianNB(),
        "HoeffdingTreeClassifier(grace_period=50)": tree.HoeffdingTreeClassifier(grace_period=50),
    }
    result = replay(rows, compare=[*rivals, pipeline], delay=delay, drift=False)
    for name, model in rivals.items():
        theirs = progressive_val_score(rows, model, metrics.Accuracy(), delay=delay and delay + 1)
        assert result.performances[name].scores.accuracy == approx(theirs.get())
    assert result.performances[str(pipeline)].scores.accuracy > 0.8
    assert not pipeline["LogisticRegression"].weights
    assert list(result.saved.models) == ["default"]


@pytest.mark.parametrize("name", ["GaussianNB", "ARFClassifier(n_models=2)", "MultinomialNB"])
def test_river_classifiers_take_categories(name):
    frame = labelled(250, "abc").drop("x", "y")
    for run in (
        replay(frame, compare=name, drift=False),
        evaluate(frame, holdout=0.3, compare=name),
    ):
        assert run.performances[name].scores.balanced_accuracy > 0.38


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("HoefdingTree", "did you mean HoeffdingTreeClassifier"),
        ("half_lif=5", "did you mean half_life"),
        ("half_life=soon", "half_life"),
        ("label=x", "same events"),
        ("GaussianNB(depth=3)", "cannot make River's GaussianNB"),
        ("LogisticRegression", "only two classes"),
        ("alpha=print(1)", "write it like"),
        ("alpha=1) + _(", "write it like"),
        (["adaptive", "adaptive"], "two of the models"),
        ([42], "not a River classifier"),
    ],
)
def test_refusals(wanted, message):
    with pytest.raises(UserError, match=message):
        replay(labelled(50, "abc"), compare=wanted, drift=False)
