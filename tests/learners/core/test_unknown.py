import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_noisy import (
    BoostedParityClassifier,
    DNFClassifier,
    NoisyJuntaClassifier,
    SparseParityClassifier,
)

rng = np.random.default_rng(0)
X = pd.DataFrame({"reply": rng.choice(["no", "yes"], 1000, p=[0.3, 0.7])})
X = X.assign(flag=rng.integers(2, size=1000), other=rng.integers(2, size=1000))
y = (X.reply == "yes") ^ X.flag


@pytest.fixture(
    scope="module",
    params=[SparseParityClassifier, NoisyJuntaClassifier, BoostedParityClassifier, DNFClassifier],
)
def model(request):
    return request.param(random_state=0).fit(X, y)


@pytest.mark.parametrize(
    "unknown", [{"reply": "maybe"}, {"reply": None}, {"flag": np.nan}, {"reply": "", "flag": None}]
)
def test_an_unknown_cell_is_averaged_over(model, unknown):
    rows = X[:4]
    expected = [
        model.predict_proba(X.assign(**row.drop([*unknown]))).mean(axis=0)
        for _, row in rows.iterrows()
    ]
    mixed = pd.concat([rows.assign(**unknown), rows.astype(object)])
    assert_allclose(model.predict_proba(mixed), [*expected, *model.predict_proba(rows)])


@pytest.mark.parametrize("respell", [str.title, str.upper, " {} ".format])
def test_other_spellings_give_the_clean_result(model, respell):
    assert_allclose(
        model.predict_proba(X.assign(reply=X.reply.map(respell))), model.predict_proba(X)
    )


def test_many_rows_and_patterns_are_sampled_evenly():
    bits = (np.arange(40_000)[:, None] >> np.arange(10)) & 1
    model = SparseParityClassifier(10).fit(bits, bits.sum(axis=1) % 2)
    rows = np.where(np.eye(10), np.nan, 0)
    assert_allclose(model.predict_proba(rows), 0.5, atol=0.05)
