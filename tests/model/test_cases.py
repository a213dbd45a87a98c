import pytest

from stream_nb import OnlineNaiveBayes
from tests.model.cases import CASES
from tests.model.streams import statistics


@pytest.mark.parametrize("case", CASES)
def test_case(case):
    model = OnlineNaiveBayes(**case.get("settings", {}))
    for x, y in case["learn"]:
        model.learn_one(x, y)
    if "rejected" in case:
        before = statistics(model)
        with pytest.raises(ValueError, match=r"the field '[up]'"):
            model.learn_one(*case["rejected"])
        assert statistics(model) == before
    chances = model.predict_proba_one(case["ask"])
    assert sum(chances.values()) == pytest.approx(1 if case["learn"] else 0)
    if "predict" in case:
        assert model.predict_one(case["ask"]) == case["predict"]
    if "probabilities" in case:
        assert chances == pytest.approx(case["probabilities"])
    if "same_as" in case:
        assert chances == pytest.approx(model.predict_proba_one(case["same_as"]))
    if "classes" in case:
        assert len(model.classes) == case["classes"]
