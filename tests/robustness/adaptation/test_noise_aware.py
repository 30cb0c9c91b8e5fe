import naive_loss as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn import linear_model as lm
from sklearn import naive_bayes as nb
from sklearn.base import clone, is_classifier
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_checks

from sklearn_noisy.encoding import FixedPointEncoder
from sklearn_noisy.metrics import expected_noise_loss, make_noise_scorer
from sklearn_noisy.robustness import FlipRates, NoiseAwareLinearModel, noisy_channel
from sklearn_noisy.robustness.adaptation import _comparison, _refit


@estimator_checks.parametrize_with_checks(
    [
        NoiseAwareLinearModel(lm.LogisticRegression(solver="newton-cholesky", tol=1e-9)),
        NoiseAwareLinearModel(lm.LinearRegression()),
        NoiseAwareLinearModel(lm.Ridge(tol=1e-12), eps=0.001, adapt=True),
        NoiseAwareLinearModel(nb.GaussianNB(), eps=0.001, adapt=True, n_bits=5),
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    estimator_checks.check_dataframe_column_names_consistency("model", NoiseAwareLinearModel())


def make_data(n_rows, n_bits=6, n_classes=2, seed=0):
    """Correlated bits, and labels or (with ``n_classes=0``) a target."""
    weights = np.random.default_rng(1).normal(size=(n_bits, n_classes or 1))
    rng = np.random.default_rng(seed)
    X = (rng.random((n_rows, n_bits)) < 0.35).astype(np.uint8)
    X[:, 1] = X[:, 0] ^ (rng.random(n_rows) < 0.25)
    scores = (X - 0.35) @ weights + rng.gumbel(size=(n_rows, n_classes or 1))
    return X, scores.argmax(axis=1) if n_classes else scores[:, 0]


def scores_of(model, X):
    final = getattr(model, "estimator_", model)
    names = ["decision_function", "predict_log_proba", "predict"]
    return next(getattr(final, name) for name in names if hasattr(final, name))(X)


def test_the_fixed_model_predicts_as_the_wrapped_one():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 5)), rng.choice(["a", "b"], 80)
    plain, model = lm.LogisticRegression().fit(X, y), NoiseAwareLinearModel(eps=0.1).fit(X, y)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert_array_equal(getattr(model, method)(3 * X), getattr(plain, method)(3 * X))
    assert model.enl_ == model.expected_noise_loss(X) == expected_noise_loss(model, X, 0.1)
    assert model.enl_ == expected_noise_loss(plain, X, 0.1, storage=model.storage_)
    assert model.noisy_score(X, y) == make_noise_scorer(0.1)(model, X, y)
    assert NoiseAwareLinearModel(FrozenEstimator(plain), eps=0.1).fit(X).enl_ == model.enl_
    assert not hasattr(NoiseAwareLinearModel(lm.Ridge()), "predict_proba")


CORRECTABLE = [
    (lm.LinearRegression(), 0),
    (lm.Ridge(5, fit_intercept=False, tol=1e-10), 0),
    (lm.RidgeClassifier(tol=1e-10), 3),
    (lm.LogisticRegression(tol=1e-8), 2),
    (lm.LogisticRegression(tol=1e-8, C=0.1, fit_intercept=False, class_weight="balanced"), 2),
    (nb.BernoulliNB(), 3),
    (nb.MultinomialNB(), 2),
    (nb.ComplementNB(), 2),
    (nb.CategoricalNB(), 2),
    (nb.GaussianNB(), 3),
]


@pytest.fixture
def _always_adapt(monkeypatch):
    """Keep the adapted model even where the plain one happens to score higher."""
    monkeypatch.setattr(_refit, "scores_worse", lambda *_: False)


@pytest.mark.usefixtures("_always_adapt")
@pytest.mark.parametrize(("model", "n_classes"), CORRECTABLE, ids=str)
def test_adapting_is_fitting_on_all_noisy_readings(model, n_classes):
    X, y = make_data(60, n_classes=n_classes)
    eps, patterns = FlipRates(np.linspace(0, 0.3, 6), 0.1), naive.all_patterns(6)
    flips = naive.both_ways(eps, 6)[X, np.arange(6)][:, None]
    chances = np.where(patterns != X[:, None], flips, 1 - flips).prod(axis=2)
    expected = clone(model).fit(np.tile(patterns, (60, 1)), y.repeat(64), chances.ravel())
    dense_only = isinstance(model, nb.GaussianNB | nb.CategoricalNB)
    for table in (X,) if dense_only else (X, sparse.csr_array(X, dtype=float)):
        adapted = NoiseAwareLinearModel(model, eps=eps, adapt=True).fit(table, y)
        assert_allclose(scores_of(adapted, X), scores_of(expected, X), atol=2e-3)


@pytest.mark.usefixtures("_always_adapt")
def test_adapting_with_an_l1_penalty_gives_zeros():
    X, y = make_data(200, n_bits=12)
    options = {"l1_ratio": 1} if lm.LogisticRegression().l1_ratio is not None else {"penalty": "l1"}
    model = lm.LogisticRegression(solver="saga", C=0.2, tol=1e-8, max_iter=5000, **options)
    adapted = NoiseAwareLinearModel(model, eps=1e-9, adapt=True).fit(X, y).estimator_
    assert_allclose(adapted.coef_, model.fit(X, y).coef_, atol=2e-3)
    assert_array_equal(adapted.coef_ == 0, model.coef_ == 0)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(40, 1100), (600, 520), (600, 500)], ids=str)
def test_adapting_large_least_squares(shape, container):
    rng = np.random.default_rng(0)
    X, y = (rng.random(shape) < 0.05).astype(float), rng.normal(size=shape[0])
    adapted = NoiseAwareLinearModel(lm.Ridge(), eps=0.1, adapt=True, loss="squared")
    expected = lm.Ridge(1 + len(y) * 0.09).fit(0.1 + 0.8 * X, y)
    assert_allclose(adapted.fit(container(X), y).predict(X), expected.predict(X), atol=1e-7)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (make_pipeline(StandardScaler(), lm.LogisticRegression()), 2),
        (make_pipeline(StandardScaler(), lm.Ridge()), 0),
        (GridSearchCV(lm.LogisticRegression(), {"C": [1, 10]}, cv=2), 3),
        (LinearSVC(), 2),
        (lm.Lasso(1e-3), 0),
    ],
    ids=str,
)
def test_adapted_models_score_higher_under_noise(model, n_classes):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=300)
    X = 5 + signal[:, None] + rng.normal(size=(300, 5)) * [0.01, 0.3, 0.3, 0.3, 0.3]
    y = np.digitize(signal, [0, 0.8][: n_classes - 1]) if n_classes else signal
    fixed, adapted = (
        NoiseAwareLinearModel(model, eps=[0.3, 0.02, 0.02, 0.02, 0.02], adapt=adapt).fit(X, y)
        for adapt in (False, True)
    )
    assert adapted.noisy_score(X, y) > fixed.noisy_score(X, y) + 0.05
    assert (fixed.adapted_, adapted.adapted_) == (False, True)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [*CORRECTABLE[:4], *CORRECTABLE[5:], (lm.LogisticRegression(), 3)],
    ids=str,
)
def test_corrected_models_converge_to_the_clean_ones(model, n_classes):
    train_eps, eta, gaps = FlipRates(0.1, 0.15), 0.1 * is_classifier(model), []
    for n_rows in (500, 30_000):
        X, y = make_data(n_rows, n_classes=n_classes)
        noisy, rng = noisy_channel(X, train_eps, random_state=0), np.random.default_rng(1)
        labels = y
        if eta:
            labels = (
                y + (rng.random(n_rows) < eta) * rng.integers(1, n_classes, n_rows)
            ) % n_classes
        clean = scores_of(clone(model).fit(X, y), X[:200])
        corrected = NoiseAwareLinearModel(model, train_eps=train_eps, train_eta=eta)
        for fitted in (corrected.fit(noisy, labels), clone(model).fit(noisy, labels)):
            gaps.append(np.sqrt(np.mean((scores_of(fitted, X[:200]) - clean) ** 2)) / clean.std())
    few, _, many, uncorrected = gaps
    assert many < min(0.1, few / 2, uncorrected / 4)


@pytest.mark.parametrize("model", [lm.LogisticRegression(), lm.LinearRegression()], ids=str)
def test_a_correction_from_few_rows_stays_sane(model):
    X, y = make_data(30, n_bits=25)
    noisy = noisy_channel(X, 0.3, random_state=0)
    corrected = NoiseAwareLinearModel(model, train_eps=0.3).fit(noisy, y).estimator_
    assert np.linalg.norm(corrected.coef_) < 6 * np.linalg.norm(model.fit(noisy, y).coef_)


def test_rows_as_noisy_as_the_test_rows_need_no_change():
    X, y = make_data(100)
    model = NoiseAwareLinearModel(eps=0.1, train_eps=0.1, adapt=True).fit(X, y)
    assert_array_equal(model.estimator_.coef_, lm.LogisticRegression().fit(X, y).coef_)


@pytest.mark.filterwarnings("error::UserWarning")
def test_frames_keep_their_names():
    X, y = make_data(100)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    for model in (nb.BernoulliNB(), lm.LogisticRegression(), LinearSVC()):
        adapted = NoiseAwareLinearModel(model, adapt=True)
        assert adapted.fit(frame, y).noisy_score(frame, y) == adapted.fit(X, y).noisy_score(X, y)


def test_a_fitted_storage_survives_a_search():
    X, y = make_data(60)
    storage = FixedPointEncoder().fit(np.vstack([X, 3 * X]))
    search = GridSearchCV(NoiseAwareLinearModel(storage=storage), {"adapt": [False]}, cv=2).fit(
        X, y
    )
    assert_array_equal(search.best_estimator_.storage_.widths_, 2)
    assert expected_noise_loss(search, X, 0.05) == search.best_estimator_.enl_


def test_refusals():
    X, y = make_data(40)
    frozen = FrozenEstimator(lm.LogisticRegression().fit(X, y))
    for options, message in [
        ({"eps": 0.7}, r"eps must lie in \[0, 0.5\]"),
        ({"train_eps": [0.1, 0.1]}, "train_eps has the wrong length"),
        ({"train_eps": 0.5}, "says nothing"),
        ({"n_bits": 1000}, "n_bits"),
        ({"loss": "squared"}, "does not suit"),
        ({"estimator": frozen, "adapt": True}, "cannot be frozen"),
        ({"estimator": LinearSVC(), "train_eps": 0.1}, "need LinearRegression"),
        ({"estimator": lm.Ridge(), "train_eta": 0.1}, "needs a classifier"),
    ]:
        with pytest.raises(ValueError, match=message):
            NoiseAwareLinearModel(**options).fit(X, y)
    with pytest.raises(ValueError, match="contains NaN"):
        NoiseAwareLinearModel().fit(np.where(X, np.nan, 0), y)
    with pytest.raises(ValueError, match="the limit is 4096"):
        NoiseAwareLinearModel(lm.Ridge(), train_eps=0.1).fit(sparse.eye_array(40, 5000), y)


def test_replicates_too_large_for_memory_are_refused():
    X, y = sparse.eye_array(10_000, format="csr"), np.arange(10_000) % 2
    with pytest.raises(ValueError, match=r"about 8e\+08 ones"):
        NoiseAwareLinearModel(LinearSVC(), eps=0.5, adapt=True).fit(X, y)


def test_a_model_that_fits_in_place_is_adapted_to_the_rows_as_given():
    X = np.random.default_rng(0).normal(5, size=(50, 3))
    given, y = X.copy(), X.sum(axis=1)
    usual, in_place = (
        NoiseAwareLinearModel(lm.Ridge(copy_X=copy), adapt=True).fit(given, y)
        for copy in (True, False)
    )
    assert_array_equal(given, X)
    assert_allclose(in_place.predict(X), usual.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        lm.SGDRegressor(alpha=0.3, random_state=0),
        MLPRegressor(hidden_layer_sizes=8, alpha=15, learning_rate_init=0.03, random_state=0),
        MLPRegressor(hidden_layer_sizes=8, alpha=15, solver="lbfgs", random_state=0),
        DecisionTreeRegressor(min_samples_leaf=15),
        KNeighborsRegressor(20),
        RandomForestRegressor(5, min_samples_leaf=15, warm_start=True, random_state=0),
    ],
    ids=str,
)
@pytest.mark.usefixtures("_always_adapt")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_replicates_keep_the_meaning_of_penalties_and_counts(model):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y, storage = X @ [1, 0.5], FixedPointEncoder(16)
    plain = clone(model).fit(X, y).score(X, y)
    lowest_bits = np.tile(
        np.arange(16) == 15, 2
    )  # Many flips, and so many replicates, but no harm.
    for eps in (1e-9, 0.5 * lowest_bits):
        adapted = NoiseAwareLinearModel(model, eps=eps, adapt=True, storage=storage).fit(X, y)
        assert adapted.estimator_.score(X, y) == pytest.approx(plain, abs=0.07)


def test_warm_start_does_not_stop_the_adaptation():
    X, y = make_data(100, n_classes=0)
    cold, warm = (
        NoiseAwareLinearModel(
            GradientBoostingRegressor(n_estimators=5, warm_start=is_warm, random_state=0),
            eps=0.2,
            adapt=True,
        ).fit(X, y)
        for is_warm in (False, True)
    )
    assert_array_equal(warm.predict(X), cold.predict(X))


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("wrapping", ["pipeline", "nested", "search", "search in a pipeline"])
def test_weights_reach_the_final_estimator(wrapping, is_routed):
    X, y = make_data(60, n_classes=0)
    weights, pipeline = np.arange(60.0) % 7, make_pipeline(StandardScaler(), lm.Ridge())
    model = {
        "pipeline": pipeline,
        "nested": make_pipeline("passthrough", pipeline),
        "search": GridSearchCV(pipeline, {}, cv=2),
        "search in a pipeline": make_pipeline(StandardScaler(), GridSearchCV(lm.Ridge(), {}, cv=2)),
    }[wrapping]
    expected = clone(pipeline).fit(X, y, ridge__sample_weight=weights).predict(X)
    with config_context(enable_metadata_routing=is_routed):
        assert_allclose(NoiseAwareLinearModel(model).fit(X, y, weights).predict(X), expected)


@config_context(enable_metadata_routing=True)
def test_weights_go_to_every_step_that_requests_them():
    X, y = make_data(60, n_classes=0)
    steps = (step.set_fit_request(sample_weight=True) for step in (StandardScaler(), lm.Ridge(50)))
    model, weights = make_pipeline(*steps), np.arange(60.0) ** 3
    expected = clone(model).fit(X, y, sample_weight=weights).predict(X)
    assert_allclose(NoiseAwareLinearModel(model).fit(X, y, weights).predict(X), expected)


@pytest.mark.usefixtures("_always_adapt")
@pytest.mark.parametrize("model", [lm.Ridge(), lm.LogisticRegression(tol=1e-8)], ids=str)
def test_adapting_to_twos_complement_is_fitting_on_all_noisy_readings(model):
    rng = np.random.default_rng(0)
    X = rng.integers(-60, 60, (40, 1), np.int8)
    y = (X[:, 0] + rng.normal(0, 20, 40) > 0).astype(int)
    readings = np.arange(256, dtype=np.uint8)
    n_flips = np.unpackbits((X.view(np.uint8) ^ readings)[..., None], axis=-1).sum(axis=-1)
    chances = (0.05**n_flips * 0.95 ** (8 - n_flips)).ravel()
    expected = clone(model).fit(
        np.tile(readings.view(np.int8), 40)[:, None], y.repeat(256), chances
    )
    adapted = NoiseAwareLinearModel(model, adapt=True, storage="native").fit(X, y)
    assert_allclose(scores_of(adapted, X), scores_of(expected, X), atol=2e-3)


@pytest.mark.parametrize("storage", ["float16", FixedPointEncoder(gray=True)], ids=str)
def test_formats_that_are_not_sums_of_bits_adapt_on_replicates(storage):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=200)
    X, y = 20 * (signal[:, None] + rng.normal(size=(200, 3)) * [0.01, 0.3, 0.3]), signal > 0
    fixed, adapted = (
        NoiseAwareLinearModel(eps=[0.2, 0, 0], adapt=adapt, storage=storage).fit(X, y)
        for adapt in (False, True)
    )
    assert adapted.noisy_score(X, y) > fixed.noisy_score(X, y)
    with pytest.raises(ValueError, match="Column 0 of X is stored as"):
        NoiseAwareLinearModel(train_eps=0.1, storage=storage).fit(X, y)


def table_with_huge_flips(kind, n_rows, seed):
    """Columns that use little of their stored range, and a target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    target = X @ [1, 0.7, 0.4, 0.1] + 0.3 * rng.normal(size=n_rows)
    if kind == "outlier":
        X[0, :2] = 300
        return X, target
    return (20 + X * [3, 2, 5, 3]).astype(kind), target


@pytest.mark.parametrize("kind", ["int8", "int16", "float16", "outlier"])
@pytest.mark.parametrize(
    "model",
    [
        lm.LogisticRegression(),
        lm.RidgeClassifier(),
        nb.GaussianNB(),
        make_pipeline(StandardScaler(), lm.SGDClassifier(random_state=0)),
        make_pipeline(StandardScaler(), lm.SGDRegressor(random_state=0)),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_adapting_is_no_worse_on_new_rows_where_flips_make_huge_values(model, kind):
    (X, y), (new, new_y) = table_with_huge_flips(kind, 400, 0), table_with_huge_flips(kind, 4000, 1)
    if is_classifier(model):
        y, new_y = y > 0.3, new_y > 0.3
    storage = None if kind == "outlier" else "native"
    aware = NoiseAwareLinearModel(model, eps=0.01, adapt=True, storage=storage).fit(X, y)
    bits = noisy_channel(
        aware.storage_.transform(new.clip(X.min(0), X.max(0))), 0.01, random_state=0
    )
    read = aware.storage_.inverse_transform(bits).astype(float)
    is_finite, plain = np.isfinite(read).all(axis=1), clone(model).fit(X, y)
    before, after = (each.score(read[is_finite], new_y[is_finite]) for each in (plain, aware))
    assert after > before - 0.01 * max(1, -before)
    assert aware.adapted_ != np.array_equal(scores_of(aware, X), scores_of(plain, X))


def test_labels_are_still_corrected_where_adapting_is_given_up():
    X, target = table_with_huge_flips("int16", 400, 0)
    corrected, given_up = (
        NoiseAwareLinearModel(eps=0.01, adapt=adapt, train_eta=0.1, storage="native").fit(
            X, (target > 0) ^ (np.arange(400) % 10 == 0)
        )
        for adapt in (False, True)
    )
    assert not given_up.adapted_
    assert_allclose(given_up.estimator_.coef_, corrected.estimator_.coef_)


@pytest.mark.usefixtures("_always_adapt")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_replicates_of_floats_stay_within_what_a_fit_takes(container):
    rng = np.random.default_rng(0)
    counts = rng.poisson([[0.3, 3], [3, 0.3]] * 50).astype(np.float32)
    X, y = container(counts), np.arange(100) % 2
    aware = NoiseAwareLinearModel(nb.MultinomialNB(), eps=0.01, adapt=True, storage="native")
    assert aware.fit(X, y).score(X, y) > 0.9


def test_several_labels_are_adapted_as_each_would_be_alone():
    signals = np.random.default_rng(0).random((600, 3)) < [0.5, 0.4, 0.6]
    noise = np.random.default_rng(1).random((600, 9)) < [0, 0.05, 0.05] * 3
    X, labels = signals.repeat(3, axis=1) ^ noise, signals.astype(int)
    model = NoiseAwareLinearModel(lm.RidgeClassifier(), eps=0.2, adapt=True, train_eta=0.02)
    alone = [clone(model).fit(X, each).decision_function(X) for each in labels.T]
    assert model.fit(X, labels).adapted_
    assert_allclose(model.decision_function(X), np.transpose(alone))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("final", [lm.LogisticRegression(), lm.RidgeClassifier()], ids=str)
def test_linear_models_are_compared_by_their_own_predictions(final, n_classes, monkeypatch):
    rng, agreements = np.random.default_rng(0), []

    def compare(adapted, _, training, is_linear, rng):
        bits = rng.integers(2, size=training.bits.shape, dtype=np.uint8)
        quick = _comparison._linear_predictor(adapted, training)(bits)
        agreements.append(is_linear and np.array_equal(quick, adapted.predict(bits)))

    monkeypatch.setattr(_refit, "scores_worse", compare)
    X = rng.normal(5, 20, size=(200, 3)).astype(np.int8)
    model = NoiseAwareLinearModel(make_pipeline(StandardScaler(), final), adapt=True)
    model.set_params(storage="native").fit(X, X[:, :n_classes].argmax(axis=1))
    assert agreements == [True]
