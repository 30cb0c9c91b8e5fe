import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_noisy import NoisyJuntaClassifier, ParityFeatures
from sklearn_noisy.datasets import make_junta


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


CONTAINERS = {
    "bool": lambda X, _: X.astype(bool),
    "signs": lambda X, _: 2 * X.astype(np.int8) - 1,
    "float32": lambda X, _: X.astype(np.float32),
    "fortran": lambda X, _: np.asfortranarray(X),
    "memory-mapped": memory_mapped,
    "csr": lambda X, _: sparse.csr_array(X),
    "csc": lambda X, _: sparse.csc_matrix(X),
    "pandas": lambda X, _: pd.DataFrame(X),
    "nullable": lambda X, _: pd.DataFrame(X).astype("boolean"),
    "categorical": lambda X, _: pd.DataFrame(X).astype("category"),
    "polars": lambda X, _: pl.DataFrame(X, orient="row"),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("estimator", "method"),
    [(NoisyJuntaClassifier, "predict_proba"), (ParityFeatures, "transform")],
)
def test_every_container_gives_the_same_result(estimator, method, container, tmp_path):
    X, y = make_junta(500, 12, 4, random_state=0)
    weights = np.arange(500) % 3 + 0.5
    X.flags.writeable = y.flags.writeable = weights.flags.writeable = False

    def result(X):
        return getattr(estimator(random_state=0).fit(X, y, weights), method)(X)

    assert_array_equal(result(CONTAINERS[container](X, tmp_path)), result(X))
