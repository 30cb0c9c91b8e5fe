import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_noisy import NoisyJuntaClassifier


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@parametrize_with_checks([NoisyJuntaClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)
