import pickle
import warnings

import naive_loss as naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn import linear_model as lm
from sklearn import naive_bayes as nb
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sklearn_noisy.encoding import FixedPointEncoder
from sklearn_noisy.metrics import (
    FlipRates,
    expected_noise_loss,
    make_noise_scorer,
    noise_loss_report,
)

LINEAR_CLASSIFIERS = [
    lm.LogisticRegression(),
    lm.RidgeClassifier(),
    lm.Perceptron(),
    lm.SGDClassifier(random_state=0),
    LinearSVC(),
    SVC(kernel="linear"),
    LinearDiscriminantAnalysis(),
    nb.BernoulliNB(),
    nb.MultinomialNB(),
    nb.ComplementNB(),
    nb.CategoricalNB(),
    nb.GaussianNB(),
    OneVsRestClassifier(lm.LogisticRegression()),
    make_pipeline(StandardScaler(), PCA(5), "passthrough", lm.LogisticRegression()),
    GridSearchCV(nb.BernoulliNB(), {"alpha": [0.5, 2]}, cv=2),
]
THRESHOLDED = [
    FixedThresholdClassifier(lm.LogisticRegression(), threshold=0.52),
    FixedThresholdClassifier(nb.BernoulliNB(), threshold=0.2, pos_label=0),
    TunedThresholdClassifierCV(LinearSVC(), cv=2, thresholds=10),
]
LINEAR_REGRESSORS = [lm.LinearRegression(), lm.Lasso(0.05), LinearSVR(C=0.1), lm.RANSACRegressor()]


def make_bits(n_bits, n_classes=2, n_rows=120, seed=0):
    """Bits, and labels or (with ``n_classes=0``) a positive target."""
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(n_rows, n_bits), dtype=np.uint8)
    scores = (X - 0.5) @ rng.normal(size=(n_bits, n_classes or 1))
    scores += rng.normal(size=scores.shape)
    return X, scores.argmax(axis=1) if n_classes else np.exp(scores[:, 0] / 4)


def name(model):
    return " ".join(repr(model).split())[:50]


def uneven_rates(n_bits):
    return FlipRates(np.geomspace(1e-5, 0.5, n_bits), np.linspace(0.3, 0, n_bits))


@pytest.mark.parametrize(
    ("model", "n_classes", "loss"),
    [
        (lm.LogisticRegression(), 2, "change"),
        (lm.LogisticRegression(), 3, "change"),
        (DecisionTreeClassifier(), 3, "change"),
        (lm.Ridge(), 0, "absolute"),
        (lm.Ridge(), 0, "squared"),
    ],
)
def test_gradient_agrees_with_enumeration(model, n_classes, loss):
    X, y = make_bits(5, n_classes, n_rows=25)
    report = noise_loss_report(model.fit(X, y), X, uneven_rates(5), loss=loss)
    expected = naive.enumerated_gradient(model.predict, X, uneven_rates(5), loss)
    assert_allclose(report.gradient, expected, atol=1e-12)
    assert_allclose(report.sensitivity, expected.sum(axis=0), atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_ties_go_as_predict_breaks_them(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(2, size=(6, 8)), np.arange(6) % 2
    whole = naive.linear_classifier(rng.integers(-2, 3, 8), 0)
    for model in (whole, nb.BernoulliNB().fit(X, y), SVC(kernel="linear").fit(X, y)):
        expected = naive.enumerated(model.predict, X, 0.1)
        assert_allclose(noise_loss_report(model, X, 0.1).samples, expected, rtol=1e-9)


@pytest.mark.parametrize("model", LINEAR_CLASSIFIERS + THRESHOLDED + LINEAR_REGRESSORS, ids=name)
def test_wide_linear_models_are_read_as_linear(model):
    X, y = make_bits(30, 2 * is_classifier(model), n_rows=200)
    model = clone(model).fit(X, y)
    eps = np.where(np.arange(30) % 3 == 0, 0.2, 0)
    report = noise_loss_report(FrozenEstimator(model), X[:4], eps)
    assert report.method == "exact"
    for row, found in zip(X[:4], report.samples, strict=True):

        def predict(patterns, row=row):
            full = np.tile(row, (len(patterns), 1))
            full[:, ::3] = patterns
            return model.predict(full)

        expected = naive.enumerated(predict, row[None, ::3], 0.2, report.loss)
        assert_allclose(found, expected, rtol=1e-9)


def rare_rule(X):
    return np.where(X[:, :25].all(axis=1, keepdims=True) & (X[:, 25:26] == 0), -X, X * 1.0)


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        make_pipeline(Normalizer(), lm.LogisticRegression()),
        make_pipeline(FunctionTransformer(rare_rule), lm.LogisticRegression()),
        RandomForestClassifier(3, max_depth=1),
        lm.PoissonRegressor(),
    ],
    ids=name,
)
def test_models_that_are_not_affine_are_sampled(model):
    X, y = make_bits(30)
    assert noise_loss_report(model.fit(X * 1.0, y), X[:3], 0.1, n_draws=20).method == "sampled"


def test_multiclass_svc_is_sampled():
    X, y = make_bits(30, 3)
    model = SVC(kernel="linear").fit(X, y)
    assert noise_loss_report(model, X[:3], 0.1, n_draws=20).method == "sampled"


def test_a_predict_that_leaves_the_scores_is_noticed():
    class Shifted(lm.LogisticRegression):
        def predict(self, X):
            return (self.decision_function(X) > 0.1).astype(int)

    X, y = make_bits(40)
    assert noise_loss_report(Shifted().fit(X, y), X[:3], 0.1, n_draws=20).method == "sampled"


@pytest.mark.parametrize(("model", "n_classes"), [(SVC(), 3), (KNeighborsRegressor(1), 0)])
@pytest.mark.parametrize("eps", [1e-6, 0.1, FlipRates(0.01, 0.3)])
def test_sampled_intervals_cover_the_truth(model, n_classes, eps):
    X, y = make_bits(8, n_classes, n_rows=40)
    exact = noise_loss_report(model.fit(X, y), X, eps)
    report = noise_loss_report(model, X, eps, method="sampled")
    assert np.all(np.abs(report.samples - exact.samples) <= report.error)
    assert np.all(report.error > 0)
    assert report.mean == pytest.approx(exact.mean, rel=0.05)
    assert_allclose(report.gradient, exact.gradient, atol=0.2 * np.abs(exact.gradient).max())


def test_no_change_seen_still_has_an_interval():
    X, y = make_bits(30)
    report = noise_loss_report(DummyClassifier().fit(X, y), X[:2], 0.5, n_draws=100)
    assert_array_equal(report.samples, 0)
    assert_allclose(report.error, 1 - 0.0005 ** (1 / 100))


@pytest.mark.parametrize(
    "model",
    [
        lm.LogisticRegression(),
        nb.GaussianNB(),
        DecisionTreeClassifier(random_state=0),
        make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0)),
        make_pipeline(StandardScaler(), lm.Ridge()),
    ],
    ids=name,
)
def test_numeric_columns_flip_bit_by_bit(model):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(60, 2)), rng.integers(3, 6, 60), rng.choice([2, 7], 60)])
    model.fit(X, X[:, 0] + X[:, 1] + X[:, 2] + rng.normal(size=60) > 4)
    storage = FixedPointEncoder(4).fit(X)
    eps = np.array([0.1, 0.01, 0.3, 0.2])
    report = noise_loss_report(model, X, eps, storage=storage)

    def predict(bits):
        return model.predict(storage.inverse_transform(bits))

    bits = storage.transform(X)
    expected = naive.enumerated(predict, bits, eps[storage.bit_columns_], report.loss)
    assert_allclose(report.samples, expected, rtol=1e-9)
    rounding = naive.DISTANCES[report.loss](model.predict(X), predict(bits)).mean()
    assert report.rounding_loss == pytest.approx(rounding)
    assert report.sensitivity.shape == (4,)


def test_a_tree_on_many_bits_is_exact():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 12))
    tree = DecisionTreeClassifier(random_state=0).fit(X, X[:, :4].sum(axis=1) > 0)
    storage = FixedPointEncoder().fit(X)
    exact = noise_loss_report(tree, X[:20], 0.05, storage=storage)
    drawn = noise_loss_report(tree, X[:20], 0.05, storage=storage, method="sampled")
    assert exact.method == "exact"
    assert np.all(np.abs(exact.samples - drawn.samples) <= drawn.error)


@pytest.mark.parametrize("binarize", [0.0, 1.0, 2.5])
def test_counts_mean_the_bits_that_bernoulli_nb_makes_of_them(binarize):
    rng = np.random.default_rng(0)
    counts, y = rng.poisson(2, (80, 8)), rng.integers(2, size=80)
    model = nb.BernoulliNB(binarize=binarize).fit(counts, y)
    bits = counts > binarize
    expected = naive.enumerated(nb.BernoulliNB().fit(bits, y).predict, bits, 0.1)
    for X in (counts, sparse.csr_array(counts)):
        assert_allclose(noise_loss_report(model, X, 0.1).samples, expected, rtol=1e-9)


def test_table_1():
    inputs = naive.all_patterns(2)
    protections = [0.028, 0.1, [0.00856, 0.1], [0.1, 0.00856]]
    for zeros, expected in [
        ([[0.1, 0.11], [0.9, 0.89]], [0.028, 0.1, 0.00856, 0.1]),
        ([[0.2, 0.19], [0.7, 0.7]], [0.027608, 0.095, 0.053852, 0.053852]),
    ]:
        model = nb.BernoulliNB().fit(inputs, [0, 0, 1, 1])
        model.feature_log_prob_ = np.log1p(-np.array(zeros))
        found = [expected_noise_loss(model, inputs, eps) for eps in protections]
        assert_allclose(found, expected, atol=5e-7)


def test_buckets_round_the_weights_and_own_up_to_it():
    X, _ = make_bits(40, n_rows=10)
    weights = np.random.default_rng(1).normal(size=40)
    model = naive.linear_classifier(weights, -weights.sum() / 2)
    report = noise_loss_report(model, X, 0.02, method="buckets")
    unit = 2 * np.abs(weights).max() / 49
    for row, score, found in zip(X, model.decision_function(X), report.samples, strict=True):
        shifts, chances = naive.convolved(np.rint(weights / unit), row, 0.02)
        assert found == pytest.approx(chances[-np.sign(score) * shifts * unit > abs(score)].sum())
    true = noise_loss_report(model, X, 0.02).samples
    assert report.method == "buckets"
    assert np.all(np.abs(report.samples - true) <= report.error)


CONTAINERS = {
    "bool": lambda X: X.astype(bool),
    "int8": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "list": lambda X: X.tolist(),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int8"),
    "categorical": lambda X: pd.DataFrame(X).astype("category"),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "model", [nb.BernoulliNB(), lm.Ridge(), RandomForestClassifier(2)], ids=name
)
def test_containers_agree(model, container):
    X, y = make_bits(30, n_rows=20)
    expected = noise_loss_report(model.fit(X, y), X, 0.2, n_draws=20)
    table = CONTAINERS[container](X.copy())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X has feature names")
        report = noise_loss_report(model, table, 0.2, n_draws=20)
    assert_allclose(report.samples, expected.samples, rtol=1e-9)
    assert_allclose(report.sensitivity, expected.sensitivity, atol=1e-9)
    assert_array_equal(table.toarray() if sparse.issparse(table) else np.asarray(table), X)


def test_signs_are_bits():
    X, y = make_bits(8)
    model = lm.LogisticRegression().fit(signs := 2.0 * X - 1, y)
    expected = naive.enumerated(lambda bits: model.predict(2.0 * bits - 1), X, 0.1)
    assert_allclose(noise_loss_report(model, signs, 0.1).samples, expected, rtol=1e-9)
    assert_allclose(noise_loss_report(model, signs[:6], 0.1).samples, expected[:6], rtol=1e-9)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_model_that_picks_columns_by_name():
    X, y = make_bits(30)
    frame = pd.DataFrame({f"c{i}": X[:, i] for i in range(30)})
    picker = make_column_transformer((StandardScaler(), ["c3", "c1"]), ("passthrough", ["c7"]))
    model = make_pipeline(picker, lm.LogisticRegression()).fit(frame, y)
    report = noise_loss_report(model, frame, 0.1)
    assert report.method == "exact"
    assert set(report.feature_names[report.sensitivity != 0]) <= {"c1", "c3", "c7"}
    with pytest.raises(ValueError, match=r"columns are missing|names"):
        noise_loss_report(model, frame[[f"c{i}" for i in range(4, 30)]], 0.1)


class RidgeWithException(lm.Ridge):
    def predict(self, X):
        return np.where(X[:, 1] == 7, 0, super().predict(X))


@pytest.mark.parametrize(
    ("model", "is_affine"),
    [
        (RidgeWithException(), False),
        (make_pipeline(SimpleImputer(), StandardScaler(), PCA(), lm.Ridge()), True),
        (make_pipeline(make_column_transformer((OneHotEncoder(), [0])), lm.Ridge()), True),
        (make_pipeline(SimpleImputer(missing_values=-1), lm.Ridge()), True),
        (make_pipeline(SimpleImputer(missing_values=7), lm.Ridge()), False),
        (make_pipeline(PCA(), SimpleImputer(missing_values=7), lm.Ridge()), False),
        (
            TransformedTargetRegressor(
                func=np.copy, inverse_func=lambda y: np.where(np.isclose(y, 7), 0, y)
            ),
            False,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The provided functions")
def test_a_rule_for_one_level_is_not_affine(model, is_affine):
    X = np.random.default_rng(0).integers(8, 256, size=(50, 5))
    X[:, 0] %= 2
    X[0] = 0
    model, storage = clone(model).fit(X, X.sum(axis=1)), FixedPointEncoder().fit(X)
    report = noise_loss_report(model, X, 0.01, loss="squared", storage=storage, n_draws=10)
    assert report.method == ("exact" if is_affine else "sampled")


def test_a_model_that_works_in_place_does_not_change_the_rows():
    X = np.random.default_rng(0).normal(5, size=(30, 3))
    given, reports = X.copy(), []
    for copy in (True, False):
        model = make_pipeline(StandardScaler(copy=copy), lm.Ridge()).fit(X.copy(), X[:, 0])
        reports.append(noise_loss_report(model, given, 0.1, storage=FixedPointEncoder().fit(X)))
    assert_array_equal(given, X)
    assert_allclose(reports[1].samples, reports[0].samples)
    assert_allclose(reports[1].rounding_loss, reports[0].rounding_loss)


def test_a_column_of_ones_is_not_given_a_guessed_coding():
    bits, ones = naive.all_patterns(3).astype(int), np.ones((1, 3))
    y = bits.sum(axis=1) > 1
    for X in (bits, 2 * bits - 1, bits * [2, 2, 1] - [1, 1, 0]):
        model, storage = lm.LogisticRegression().fit(X, y), FixedPointEncoder().fit(X)
        with pytest.raises(ValueError, match="Column 0 of X holds only 1"):
            expected_noise_loss(model, ones, 0.1)
        assert_allclose(expected_noise_loss(model, ones, 0.1, storage=storage), 0.028)
        # These models read 0 as they read -1.
        for other in (DecisionTreeClassifier(), nb.BernoulliNB()):
            assert_allclose(expected_noise_loss(other.fit(X, y), ones, 0.1), 0.028)
    with pytest.raises(ValueError, match="Column 0 of X holds only 1"):
        expected_noise_loss(model, X[X[:, 0] == 1], 0.1)
    low = X[X[:, 0] == -1]
    assert expected_noise_loss(model, low, 0.1) == expected_noise_loss(
        model, low, 0.1, storage=storage
    )


def test_a_column_of_ones_follows_the_evidence():
    bits = naive.all_patterns(3).astype(int)
    y = bits.sum(axis=1) > 1
    for X in (bits, 2 * bits - 1):
        model = lm.LogisticRegression().fit(X, y)
        assert_allclose(expected_noise_loss(model, X[[6]], 0.1), 0.172)
    model = lm.LogisticRegression().fit(bits, y)
    for ones in (np.ones((1, 3), bool), sparse.csr_array(np.ones((1, 3)))):
        assert_allclose(expected_noise_loss(model, ones, 0.1), 0.028)


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["y", "n"], "is not binary"),
        (pd.array([1, pd.NA], dtype=object), "is not binary"),
        (pd.array([1, None], dtype="Int8"), "is not binary"),
        (pd.to_datetime(["2020-01-01", "2020-01-02"]), "cannot be stored.*Dates"),
    ],
)
def test_a_column_without_stored_bits_is_named(cells, fault):
    model = lm.LogisticRegression().fit([[0, 0], [1, 1]], [0, 1])
    with pytest.raises(ValueError, match=f"Column 'b' of X {fault}"):
        expected_noise_loss(model, pd.DataFrame({"a": [0, 1], "b": cells}), 0.1)


def test_a_series_of_rates_with_a_wrong_name_is_refused():
    frame = pd.DataFrame({"a": [0, 1], "b": [1, 0]})
    model = nb.BernoulliNB().fit(frame, [0, 1])
    with pytest.raises(ValueError, match="no rate for 'a'"):
        expected_noise_loss(model, frame, pd.Series({"b": 0.1, "A": 0.2}))


def test_a_series_of_rates_is_matched_by_name():
    X, y = make_bits(3)
    frame = pd.DataFrame(X, columns=list("abc"))
    model, eps = nb.BernoulliNB().fit(frame, y), pd.Series({"c": 0.3, "a": 0.0, "b": 0.1})
    assert expected_noise_loss(model, frame, eps) == expected_noise_loss(
        model, frame, [0, 0.1, 0.3]
    )


def test_a_classifier_of_one_class_never_changes():
    X, y = make_bits(30)
    report = noise_loss_report(nb.BernoulliNB().fit(X, 0 * y), X, 0.3)
    assert (report.mean, report.method) == (0, "exact")


def test_weights_act_as_repeated_rows():
    X, y = make_bits(10, n_rows=20)
    model, counts = nb.BernoulliNB().fit(X, y), np.arange(20) % 4
    weighted = noise_loss_report(model, X, 0.1, sample_weight=counts)
    repeated = noise_loss_report(model, X.repeat(counts, axis=0), 0.1)
    assert weighted.mean == pytest.approx(repeated.mean)
    assert_allclose(weighted.sensitivity, repeated.sensitivity)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (lm.LogisticRegression(), 2),
        (lm.LogisticRegression(), 3),
        (DecisionTreeClassifier(max_depth=3), 3),
        (lm.Ridge(), 0),
        (DecisionTreeRegressor(max_depth=3), 0),
    ],
)
def test_the_scorer_gives_accuracy_or_r2_under_noise(model, n_classes):
    X, y = make_bits(8, n_classes)
    loss = "change" if n_classes else "squared"
    missed = naive.enumerated(model.fit(X, y).predict, X, 0.1, loss, targets=y).mean()
    expected = 1 - missed / (1 if n_classes else y.var())
    assert make_noise_scorer(0.1)(model, X, y) == pytest.approx(expected, rel=1e-9)
    assert make_noise_scorer(0)(model, X, y) == pytest.approx(model.score(X, y))
    assert make_noise_scorer(0.1, loss="auto")(model, X, y) == -expected_noise_loss(model, X, 0.1)


def test_the_scorer_on_many_bits_and_unknown_labels():
    X, y = make_bits(40, 3, n_rows=300)
    model, y = lm.LogisticRegression().fit(X, y), np.where(np.arange(300) % 10, y, 7)
    rng = np.random.default_rng(0)
    drawn = np.mean([model.score(X ^ (rng.random(X.shape) < 0.1), y) for _ in range(200)])
    assert make_noise_scorer(0.1)(model, X, y) == pytest.approx(drawn, abs=0.006)
    assert make_noise_scorer(0)(model, X, y) == pytest.approx(model.score(X, y))


def test_the_scorer_in_searches():
    X, y = make_bits(10)
    scorers = {"score": make_noise_scorer(0.1), "change": make_noise_scorer(0.1, loss="change")}
    results = cross_validate(nb.BernoulliNB(), X, y, scoring=scorers, cv=2, error_score="raise")
    assert np.all(results["test_score"] > 0.5)
    assert np.all(results["test_change"] < 0)
    scorer = pickle.loads(pickle.dumps(scorers["score"]))
    search = GridSearchCV(lm.LogisticRegression(), {"C": [1e-9, 1]}, scoring=scorer, cv=2)
    assert search.fit(X, y, sample_weight=np.ones(len(y))).best_params_ == {"C": 1}


def test_errors_name_their_cause():
    X, y = make_bits(4)
    model = lm.LogisticRegression().fit(X, y)
    with pytest.raises(NotFittedError):
        expected_noise_loss(lm.LogisticRegression(), X, 0.1)
    for arguments, message in [
        ((model, X, 0.6), r"eps must lie in \[0, 0.5\]"),
        ((model, X, FlipRates(0.1, np.nan)), r"eps must lie in \[0, 0.5\]"),
        ((model, X, (0.1, 0.2)), "wrong length.*FlipRates"),
        ((model, X, "a lot"), "eps must be a number"),
        ((model, X[:, :3], 0.1), "3 features"),
        ((model, np.where(X, np.nan, 0), 0.1), "not binary"),
        ((model, np.ma.masked_equal(X, 1), 0.1), "not binary"),
        ((model, np.where(X, "y", "n"), 0.1), "is not binary"),
        ((model, ["a text", "another"], 0.1), "holds text"),
        ((model, X * 3, 0.1), "not binary.*storage="),
        ((naive.linear_classifier([1, np.nan, 0, 1], 0), X, 0.1), "non-finite weights"),
        ((naive.linear_regressor([1, np.inf, 0, 1]), X, 0.1), "non-finite weights"),
    ]:
        with pytest.raises(ValueError, match=message), np.errstate(invalid="ignore"):
            expected_noise_loss(*arguments)
    with pytest.raises(ValueError, match="does not suit a classifier"):
        expected_noise_loss(model, X, 0.1, loss="squared")
    with pytest.raises(ValueError, match="needs a linear"):
        expected_noise_loss(SVC().fit(X, y), X, 0.1, method="buckets")
    with pytest.raises(TypeError, match="classifier or a regressor"):
        expected_noise_loss(StandardScaler().fit(X), X, 0.1)
    with pytest.raises(ValueError, match="eps must lie"):
        make_noise_scorer(-0.1)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("several", [False, True])
def test_a_search_hands_its_weights_to_the_scorer(routing, several):
    if not routing:
        pytest.importorskip("sklearn", "1.7")  # Before that, a search gave no scorer its weights.
    X, y = make_bits(6)
    weights, (train, test) = np.where(X[:, 0] == y, 9.0, 1.0), np.split(np.arange(120), 2)
    model, scorer = lm.LogisticRegression(), make_noise_scorer(0.1)
    fitted = clone(model).fit(X[train], y[train], weights[train])
    expected = scorer(fitted, X[test], y[test], sample_weight=weights[test])
    assert abs(expected - scorer(fitted, X[test], y[test])) > 0.01
    with config_context(enable_metadata_routing=routing):
        model = model.set_fit_request(sample_weight=True) if routing else model
        scoring = {"score": scorer} if several else scorer
        search = GridSearchCV(model, {}, scoring=scoring, cv=[(train, test)], refit=False)
        results = search.fit(X, y, sample_weight=weights).cv_results_
    assert results["mean_test_score"] == pytest.approx([expected])


def test_the_scorer_can_decline_or_rename_routed_weights():
    X, y = make_bits(6)
    weights, model = 1.0 + 8 * X[:, 0], FrozenEstimator(nb.BernoulliNB().fit(X, y))
    scorer = make_noise_scorer(0.1).set_score_request(sample_weight="costs")
    with config_context(enable_metadata_routing=True):
        options = {"scoring": scorer, "cv": [(np.arange(120),) * 2], "params": {"costs": weights}}
        found = cross_validate(model, X, y, **options)["test_score"]
    assert found == pytest.approx([scorer(model, X, y, sample_weight=weights)])


def test_the_error_of_the_mean_is_far_below_that_of_the_rows_and_covers_the_truth():
    X, y = make_bits(10, n_rows=200)
    model = lm.LogisticRegression().fit(X, y)
    exact = noise_loss_report(model, X, 0.1)
    assert exact.mean_error < 1e-11
    for seed in range(10):
        report = noise_loss_report(model, X, 0.1, method="sampled", n_draws=50, random_state=seed)
        assert abs(report.mean - exact.mean) <= report.mean_error < report.error.mean() / 10


@pytest.mark.parametrize("model", [lm.LogisticRegression(), DecisionTreeClassifier(), SVC()])
def test_progress_is_shown_when_asked_for(model, capsys):
    X, y = make_bits(30, n_rows=20)
    expected_noise_loss(model.fit(X, y), X, 0.1, n_draws=10)
    assert capsys.readouterr().err == ""
    noise_loss_report(model, X, 0.1, n_draws=10, verbose=True)
    assert "Noise loss: 100%" in capsys.readouterr().err


def test_a_truth_table_is_made_only_where_it_saves_predictions():
    X, sizes = make_bits(16, n_rows=200)[0], []

    def model(rows):
        sizes.append(len(rows))
        return rows[:, 0]

    assert noise_loss_report(model, X[:2], 0.1).method == "sampled"
    assert sum(sizes) < 5000
    assert noise_loss_report(model, X, 0.1).method == "exact"


@pytest.mark.parametrize("n_classes", [2, 4, 30])
def test_the_default_on_few_wide_rows_is_no_less_accurate_than_sampling(n_classes):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((300, 3000)) < 5 / np.arange(5, 3005))
    model = nb.MultinomialNB().fit(X, np.arange(300) % n_classes)
    default, drawn = (noise_loss_report(model, X[:6], 1e-3, method=m) for m in ("auto", "sampled"))
    assert np.all(np.abs(default.samples - drawn.samples) <= default.error + drawn.error)
    assert np.all(default.error <= drawn.error)
