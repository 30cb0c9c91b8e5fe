"""Every storage-side estimator and function, on many models, against plain enumeration."""

from functools import cache

import naive_loss as naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble, feature_selection, multiclass, multioutput, neighbors, svm, tree
from sklearn import linear_model as lm
from sklearn import model_selection as ms
from sklearn import naive_bayes as nb
from sklearn import preprocessing as pre
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.semi_supervised import LabelSpreading

import sklearn_noisy as noisy
from sklearn_noisy.metrics import expected_noise_loss, make_noise_scorer, noise_loss_report
from sklearn_noisy.robustness import Problem

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

N_BITS = 6
EPS = noisy.FlipRates(np.geomspace(1e-5, 0.5, N_BITS), np.linspace(0.3, 0, N_BITS))
NAMES = list("abcdef")
LOGISTIC, RIDGE, TREE = lm.LogisticRegression(), lm.Ridge(), tree.DecisionTreeClassifier()

CONTAINERS = {
    "uint8": lambda bits: bits,
    "bool": lambda bits: bits.astype(bool),
    "float32": lambda bits: bits.astype(np.float32),
    "signs": lambda bits: 2.0 * bits - 1,
    "list": lambda bits: bits.tolist(),
    "csr": lambda bits: sparse.csr_matrix(bits.astype(float)),
    "csc": lambda bits: sparse.csc_array(bits.astype(float)),
    "pandas": lambda bits: pd.DataFrame(bits, columns=NAMES),
    "flags": lambda bits: pd.DataFrame(bits.astype(bool), columns=NAMES),
    "polars": lambda bits: pl.DataFrame(bits, schema=NAMES, orient="row"),
}


class Cautious(tree.DecisionTreeClassifier):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.9).astype(int)]


class Stubborn(lm.LogisticRegression):
    def decision_function(self, X):
        return np.where(np.all(X == [1, 0, 1, 1, 0, 1], axis=1), 9, super().decision_function(X))


class Fitter(lm.LogisticRegression):
    def fit(self, X, y):
        return super().fit(X, y)


class Impostor(neighbors.KNeighborsClassifier):
    formula_, support_, coef_, enl_, best_estimator_ = "x0", (0,), (1,), 0, None


class Contrary(noisy.NoisyJuntaClassifier):
    def predict(self, X):
        return self.classes_[X[:, 5] ^ X[:, 4]]


def as_text(X):
    return X.astype(str)


def conjunction(frame):
    return (frame.a & frame.b).to_frame("ab").assign(c=~frame.c)


def behind(*steps):
    return make_pipeline(*steps, LOGISTIC)


# Each list is (model, number of classes or 0, container). These must be read as linear.
LINEAR = [
    *((model, n, "uint8") for n in (2, 3) for model in [
        LOGISTIC, lm.RidgeClassifier(), lm.Perceptron(), lm.SGDClassifier(), svm.LinearSVC(),
        LinearDiscriminantAnalysis(), nb.BernoulliNB(), nb.MultinomialNB(), nb.ComplementNB(),
        nb.CategoricalNB(), nb.GaussianNB(), multiclass.OneVsRestClassifier(LOGISTIC),
    ]),
    *((model, 2, "uint8") for model in [
        svm.SVC(kernel="linear"), svm.NuSVC(kernel="linear"), lm.RidgeClassifierCV(), Fitter(),
        feature_selection.RFE(LOGISTIC), ms.FixedThresholdClassifier(LOGISTIC, threshold=0.7),
        ms.TunedThresholdClassifierCV(svm.LinearSVC(), cv=2, thresholds=10),
        ms.GridSearchCV(nb.BernoulliNB(), {"alpha": [0.5, 2]}, cv=2),
        ms.RandomizedSearchCV(behind(PCA(3)), {"pca__n_components": [2, 4]}, n_iter=2, cv=2),
        behind(pre.StandardScaler(), PCA(5), "passthrough"), behind(pre.OneHotEncoder()),
        behind(feature_selection.SelectKBest(k=3)), behind(SimpleImputer(), pre.MinMaxScaler()),
        behind(make_union(TruncatedSVD(2), pre.MaxAbsScaler())), behind(pre.Binarizer()),
        behind(make_pipeline(KNNImputer(), pre.RobustScaler())), noisy.NoiseAwareLinearModel(),
    ]),
    *((model, 0, "uint8") for model in [
        lm.LinearRegression(), RIDGE, lm.Lasso(0.01), lm.ElasticNet(0.01), lm.BayesianRidge(),
        lm.HuberRegressor(), lm.SGDRegressor(), lm.RANSACRegressor(), lm.Lars(), svm.LinearSVR(),
        svm.SVR(kernel="linear"), KernelRidge(), PLSRegression(),
        ensemble.BaggingRegressor(RIDGE, 3), ensemble.VotingRegressor([("a", RIDGE)]),
        ensemble.StackingRegressor([("a", RIDGE)], cv=2),
        TransformedTargetRegressor(RIDGE, transformer=pre.StandardScaler()),
    ]),
    *((LOGISTIC, 2, name) for name in CONTAINERS if name != "uint8"),
    (behind(make_column_transformer((pre.StandardScaler(), ["d", "a"]))), 3, "pandas"),
]  # fmt: skip
OTHERS = [
    *((model, 3, "uint8") for model in [
        TREE, tree.ExtraTreeClassifier(), svm.SVC(), svm.SVC(kernel="linear"),
        ensemble.RandomForestClassifier(3), ensemble.ExtraTreesClassifier(3),
        ensemble.GradientBoostingClassifier(n_estimators=3), ensemble.BaggingClassifier(TREE, 3),
        ensemble.HistGradientBoostingClassifier(max_iter=3), DummyClassifier(),
        ensemble.AdaBoostClassifier(n_estimators=3), multiclass.OneVsOneClassifier(LOGISTIC),
        multiclass.OutputCodeClassifier(LOGISTIC), QuadraticDiscriminantAnalysis(reg_param=0.1),
        MLPClassifier(4, solver="lbfgs", max_iter=20), CalibratedClassifierCV(LOGISTIC, cv=2),
    ]),
    *((model, 2, "uint8") for model in [
        Cautious(max_depth=2), Stubborn(), Impostor(1, metric="hamming"), Contrary(r=2, alpha=1),
        ensemble.VotingClassifier([("a", LOGISTIC), ("b", TREE)]), neighbors.NearestCentroid(),
        ensemble.StackingClassifier([("a", TREE)], cv=2), GaussianProcessClassifier(),
        LabelSpreading(), behind(pre.Normalizer()), behind(pre.PolynomialFeatures()),
        behind(TfidfTransformer()), behind(RBFSampler(n_components=9)),
        behind(pre.FunctionTransformer(as_text), pre.OneHotEncoder(handle_unknown="ignore")),
        make_pipeline(pre.StandardScaler(), TREE), make_pipeline(pre.OneHotEncoder(), TREE),
        noisy.NoisyJuntaClassifier(r=2, alpha=1),
        noisy.BoostedParityClassifier(r=2, n_estimators=3, alpha=1),
        noisy.SparseParityClassifier(r=2, alpha=1),
    ]),
    *((model, 0, "uint8") for model in [
        tree.DecisionTreeRegressor(), ensemble.RandomForestRegressor(3), lm.PoissonRegressor(),
        ensemble.GradientBoostingRegressor(n_estimators=3), lm.GammaRegressor(), svm.SVR(),
        ensemble.HistGradientBoostingRegressor(max_iter=3), DummyRegressor(),
        ensemble.AdaBoostRegressor(RIDGE, n_estimators=3), GaussianProcessRegressor(alpha=0.1),
        ensemble.StackingRegressor([("a", RIDGE)], tree.DecisionTreeRegressor(), cv=2),
        MLPRegressor(hidden_layer_sizes=4, solver="lbfgs", max_iter=20),
        TransformedTargetRegressor(RIDGE, func=np.log, inverse_func=np.exp),
        lm.RANSACRegressor(tree.DecisionTreeRegressor(max_depth=2), min_samples=30),
        noisy.BoostedParityRegressor(r=2, n_estimators=3, alpha=1),
    ]),
    *((TREE, 2, name) for name in ("bool", "signs", "csr", "polars")),
    (behind(pre.FunctionTransformer(conjunction)), 2, "flags"),
]  # fmt: skip
SETUPS = [(*each, True) for each in LINEAR] + [(*each, False) for each in OTHERS]


def describe(setup):
    return f"{''.join(repr(setup[0]).split())[:60]}-{setup[1]}-{setup[2]}"


@cache
def make_bits(n_classes):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(90, N_BITS), dtype=np.uint8)
    scores = (bits - 0.5) @ rng.normal(size=(N_BITS, n_classes or 1))
    scores += rng.normal(size=scores.shape) / 2
    labels = np.array(["b", "c", "a"])[scores.argmax(axis=1)]
    return bits, labels if n_classes else np.exp(scores[:, 0] / 4)


def seeded(model):
    model = clone(model)
    return model.set_params(**{key: 0 for key in model.get_params() if "random_state" in key})


@pytest.mark.parametrize("setup", SETUPS, ids=describe)
def test_every_interface_agrees_with_enumeration(setup):
    model, n_classes, container, is_linear = setup
    hold, (bits, y) = CONTAINERS[container], make_bits(n_classes)
    model = seeded(model).fit(hold(bits), y)
    bits, y = bits[:20], y[:20]
    X, frozen = hold(bits), FrozenEstimator(model)
    rtol = 1e-5 if container == "float32" else 1e-9

    def truth(loss, targets=None):
        return naive.enumerated(lambda each: model.predict(hold(each)), bits, EPS, loss, targets)

    report = noise_loss_report(model, X, EPS)
    assert (report.method, report.loss) == ("exact", "change" if n_classes else "absolute")
    assert_allclose(report.samples, expected := truth(report.loss), rtol, atol=1e-13)
    assert is_classifier(model) == bool(n_classes)
    wrapper = noisy.NoiseAwareLinearModel(frozen, eps=EPS).fit(X)
    allocator = noisy.RedundancyAllocator(frozen, eps=EPS, budget=0).fit(X)
    means = expected_noise_loss(model, X, EPS), wrapper.enl_, allocator.compare(X).unprotected
    assert_allclose(means, expected.mean(), rtol, atol=1e-13)

    missed = truth("change", y).mean() if n_classes else truth("squared", y).mean() / y.var()
    scores = make_noise_scorer(EPS)(model, X, y), wrapper.noisy_score(X, y)
    assert_allclose(scores, 1 - missed, rtol, atol=1e-12)
    drawn = noise_loss_report(model, X, EPS, method="sampled", n_draws=50)
    assert abs(drawn.mean - expected.mean()) <= drawn.mean_error + 1e-13
    assert not is_linear or Problem(model, X, wrapper.storage_).affine is not None


@pytest.mark.parametrize(
    "model",
    [
        RIDGE,
        tree.DecisionTreeRegressor(),
        multioutput.RegressorChain(RIDGE),
        multioutput.MultiOutputRegressor(svm.SVR()),
        multioutput.MultiOutputClassifier(LOGISTIC),
        multiclass.OneVsRestClassifier(LOGISTIC),
        lm.RidgeClassifier(),
        TREE,
    ],
    ids=lambda model: type(model).__name__,
)
def test_several_outputs_are_averaged(model):
    bits, y = make_bits(0)
    model = seeded(model).fit(bits, np.column_stack([y > 1, bits[:, 0] | bits[:, 1]]).astype(int))
    report = noise_loss_report(model, bits, EPS)
    assert_allclose(report.samples, naive.enumerated(model.predict, bits, EPS, report.loss), 1e-9)
