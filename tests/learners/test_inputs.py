"""Labels, names and sizes that every learner treats alike."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_noisy import (
    BoostedParityClassifier,
    DNFClassifier,
    NoisyJuntaClassifier,
    NothingFoundWarning,
    ParityFeatures,
    SparseParityClassifier,
    TruthTableWarning,
    find_parities,
)

X = np.random.default_rng(0).integers(2, size=(2000, 6))
y = X[:, 0] ^ X[:, 1]
WORDS = np.array(["no", "yes"])[y]
LEARNERS = [
    SparseParityClassifier,
    NoisyJuntaClassifier,
    BoostedParityClassifier,
    DNFClassifier,
    ParityFeatures,
]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (y.astype(object), "i"),
        (y.astype(bool).astype(object), "b"),
        (pd.Series(y, dtype="Int64"), "i"),
        (pd.Series(y, dtype="boolean"), "b"),
        (WORDS.tolist(), "U"),
        (WORDS.astype("T"), "O"),
    ],
)
def test_labels_keep_their_type(labels, kind):
    predicted = SparseParityClassifier().fit(X, labels).predict(X)
    assert (predicted.tolist(), predicted.dtype.kind) == (list(labels), kind)


@pytest.mark.parametrize(
    "labels",
    [
        [np.nan, *WORDS[1:]],
        np.append(np.nan, y[1:]),
        pd.Series([None, *y[1:]], dtype="Int64"),
        pd.Series([None, *y[1:]], dtype="boolean"),
        np.ma.array(y, mask=np.arange(len(y)) == 0),
    ],
)
def test_a_missing_label_is_not_a_class(labels):
    with pytest.raises(ValueError, match="y contains missing values"):
        NoisyJuntaClassifier().fit(X, labels)


def test_labels_of_two_types():
    with pytest.raises(ValueError, match="y mixes text"):
        NoisyJuntaClassifier().fit(X, ["?", *y[1:]])


@pytest.mark.parametrize("cls", [NoisyJuntaClassifier, DNFClassifier])
def test_a_column_name_is_not_read_as_an_operator(cls):
    table = pd.DataFrame(X[:, :2], columns=["NOT a", "a"])
    assert cls().fit(table, X[:, 0]).formula_ in ("`NOT a`", "`NOT a`=1")
    assert cls().fit(table, 1 - X[:, 1]).formula_ == "NOT a"


@pytest.mark.parametrize("cls", LEARNERS)
def test_absurd_sizes_are_refused(cls):
    with pytest.raises(ValueError, match="2000 classes, but the limit is 1024"):
        cls().fit(X, np.arange(len(X)))
    with pytest.raises(ValueError, match=r"2\*\*24 columns"):
        cls().fit(sparse.csr_array((2, 10**9)), [0, 1])


def test_too_many_scores_or_output_cells():
    table = np.random.default_rng(0).integers(2, size=(2**18, 24), dtype=np.uint8)
    labels = np.arange(len(table)) % 1000
    with pytest.raises(ValueError, match=r"limit is 2\*\*26 scores"):
        BoostedParityClassifier().fit(table, labels)
    with pytest.raises(ValueError, match="n_components<=8192"):
        ParityFeatures(n_components=10_000).fit(table, labels)


@pytest.mark.parametrize(
    "model",
    [
        BoostedParityClassifier(10**30, n_estimators=10**30, verbose=1),
        BoostedParityClassifier(10**30, n_estimators=10**30, verbose=1, booster="branching"),
        DNFClassifier(10**30, max_terms=10**30, verbose=1),
    ],
)
def test_absurd_bounds_cost_nothing(model):
    assert_array_equal(model.fit(X, y).predict(X), y)


def test_unit_weights_leave_a_ranking_unchanged():
    labels = y & X[:, 2]
    weighted = find_parities(X, labels, 3, sample_weight=np.ones(len(X)), random_state=0)
    assert find_parities(X, labels, 3, random_state=0) == weighted


@pytest.mark.parametrize("other", ["Yes", "yes ", " YES"])
def test_labels_that_differ_only_in_spelling_are_refused(other):
    with pytest.raises(ValueError, match=f"{other!r}.* differ only in case or spaces"):
        NoisyJuntaClassifier().fit(X, [other, *WORDS[1:]])


@pytest.mark.parametrize("cls", LEARNERS[:4])
def test_hex_text_points_to_read_frames(cls):
    rng = np.random.default_rng(0)
    frames = [rng.bytes(6).hex(" ") for _ in range(50)]
    with pytest.raises(ValueError, match="read_frames"):
        cls().fit(frames, y[:50])
    with pytest.warns(NothingFoundWarning, match="read_frames"):
        cls().fit(pd.DataFrame({"frame": frames}), y[:50])


@pytest.mark.parametrize("cls", LEARNERS)
def test_max_time_may_be_infinite(cls):
    assert cls(max_time=np.inf, random_state=0).fit(X, y).support_.tolist()[:2] == [0, 1]


@pytest.mark.parametrize("cls", LEARNERS[1:4])
def test_random_labels_on_a_factorial_are_not_followed_in_silence(cls):
    factorial = (np.arange(32)[:, None] >> np.arange(5)) & 1
    with pytest.warns(TruthTableWarning):
        cls(random_state=0).fit(factorial, np.random.default_rng(0).integers(2, size=32))


@pytest.mark.parametrize("n_grades", [6, 20])
@pytest.mark.parametrize(
    "cls", [SparseParityClassifier, NoisyJuntaClassifier, BoostedParityClassifier, DNFClassifier]
)
def test_a_threshold_of_ordered_categories_is_learned(cls, n_grades):
    rng = np.random.default_rng(0)
    grades, codes = list("zyxwvutsrqponmlkjihg")[:n_grades], rng.integers(n_grades, size=2000)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, grades, ordered=True)})
    X["flag"] = rng.random(2000) < 0.5
    y = (codes >= 4) ^ X.flag
    model = cls(r=2, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) == 1
    if cls is SparseParityClassifier:
        assert model.formula_ == "(grade>=v) XOR flag"
