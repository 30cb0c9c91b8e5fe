import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_noisy import BoostedParityClassifier, BoostedParityRegressor


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@parametrize_with_checks(
    [
        BoostedParityClassifier(),
        BoostedParityClassifier(booster="branching"),
        BoostedParityRegressor(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
