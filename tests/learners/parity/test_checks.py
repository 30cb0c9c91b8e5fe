import pytest
from old_sklearn import skip_if_broken_for_two_classes
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_noisy import SparseParityClassifier


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@parametrize_with_checks([SparseParityClassifier()])
def test_estimator_checks(estimator, check):
    skip_if_broken_for_two_classes(check)
    check(estimator)
