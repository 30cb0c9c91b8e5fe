"""The screen, against least squares on each pair and against the test of every set."""

import itertools

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import special

from sklearn_noisy.interactions import _scan, find_interactions
from sklearn_noisy.interactions._levels import FactorColumns, PackedLevels
from sklearn_noisy.interactions._recodings import Recodings
from sklearn_noisy.interactions._scope import Scope
from sklearn_noisy.interactions._screen import Screen, ScreenTile


def slow_score(a, b, residuals):
    def explained(*terms):
        design = np.column_stack(terms).astype(float)
        coef, _, rank, _ = np.linalg.lstsq(design, residuals)
        return np.sum((design @ coef) ** 2), rank

    main = a[:, None] == np.arange(3), b[:, None] == np.arange(3)
    (lower, n_lower), (product, _) = explained(*main), explained(*main, a * b)
    table, n_cells = explained((3 * a + b)[:, None] == np.arange(9))
    return max(product - lower, table - lower - 3 * (n_cells - n_lower - 1))


def linked_genotypes(rng, n_rows, n_columns):
    """Runs of correlated columns, with allele frequencies from 0.02."""
    latent = rng.normal(size=(2, n_rows, n_columns))
    for j in range(1, n_columns):
        latent[..., j] = 0.8 * latent[..., j - 1] + 0.6 * latent[..., j]
    return (latent < special.ndtri(rng.uniform(0.02, 0.5, n_columns))).sum(axis=0)


def test_scores_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    X = linked_genotypes(rng, 333, 70)
    residuals = rng.permutation(np.repeat([-1.5, 0, 1.5], 111)) / 1.5**0.5
    table = PackedLevels.empty(*X.shape, 3)
    table.write(slice(None), X.T.astype(np.int8))
    screen = Screen(Recodings(FactorColumns(table), [np.arange(70)]), residuals, 2)
    scores = np.zeros((80, 80))
    for left, right, block in screen.scores(ScreenTile(range(5), range(5))):
        scores[left : left + len(block), right:] = block
    pairs = [(i, j) for i, j in itertools.combinations(range(70), 2) if j - i in (1, 2, 17, 40)]
    pairs = [(i, j) for i, j in pairs if len(np.unique(3 * X[:, i] + X[:, j])) > 5]
    expected = [slow_score(X[:, i], X[:, j], residuals) for i, j in pairs]
    assert_allclose(scores[tuple(np.transpose(pairs))], expected, rtol=0.06, atol=0.06)


@pytest.mark.parametrize(("r", "n_columns"), [(2, 80), (3, 26)])
@pytest.mark.parametrize("kind", ["rare cases", "skewed"])
def test_the_screen_loses_nothing(r, n_columns, kind, monkeypatch):
    rng = np.random.default_rng(0)
    X = linked_genotypes(rng, 1500, n_columns).astype(float)
    z = (X - X.mean(axis=0)) / X.std(axis=0)
    signal = sum(
        0.25 * z[:, rng.choice(n_columns, r, replace=False)].prod(axis=1) for _ in range(4)
    )
    if kind == "skewed":
        y = signal + rng.exponential(size=1500)
    else:
        y = rng.random(1500) < special.expit(2 * signal - 2.3)
    X[rng.random(X.shape) < 0.03] = np.nan
    screened = find_interactions(X, y, r)
    monkeypatch.setattr(_scan, "_MAX_UNSCREENED", 10_000)
    everything = find_interactions(X, y, r)
    assert screened.search.n_tested < everything.search.n_tested / 3
    assert everything
    assert [(s.support, s.linked) for s in screened] == [(s.support, s.linked) for s in everything]


@pytest.mark.parametrize(
    ("r", "among"),
    [
        (2, None),
        (2, (range(50), range(30, 90))),
        (2, (range(0, 90, 3), None)),
        (3, range(40, 62)),
        (3, ([5, 45, 60], range(40, 70), range(55, 85))),
    ],
)
def test_every_set_is_covered_once(r, among, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(0, np.where(np.arange(90) % 7, 3, 4), (100, 90))
    lists = among if isinstance(among, tuple) else [among] * r
    choices = itertools.product(*(part or range(90) for part in lists))
    expected = {tuple(sorted(choice)) for choice in choices if len(set(choice)) == r}
    seen, passing_sets = set(), Screen.passing_sets

    def record(self, tile, _):
        seen.update(map(tuple, np.sort(passing_sets(self, tile, -np.inf)).tolist()))
        return np.empty((0, r), int)

    monkeypatch.setattr(Screen, "passing_sets", record)
    monkeypatch.setattr(_scan, "_MAX_TILE_PANELS", 2)
    report = find_interactions(X, rng.normal(size=100), r, among=among).search
    assert seen == expected
    assert report.n_sets == report.n_covered == len(expected)


@pytest.fixture
def in_many_tasks(monkeypatch):
    monkeypatch.setattr(_scan, "_TASK_WORK", 1e7)
    monkeypatch.setattr(_scan, "_WORK_PER_NANOSECOND", 1e-3)
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.3, (400, 300))
    return X, X[:, 3] * X[:, 290] + rng.normal(size=400)


@pytest.mark.parametrize("back_end", ["threading", "loky"])
def test_workers_change_nothing(in_many_tasks, back_end):
    with parallel_config(backend=back_end, max_nbytes=None):
        found = find_interactions(*in_many_tasks, alpha=None, top=5, n_jobs=2)
    assert found == find_interactions(*in_many_tasks, alpha=None, top=5)
    assert found[0].support == (3, 290)


def test_dask_changes_nothing(in_many_tasks):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, **options) as cluster,
        distributed.Client(cluster),
        distributed.get_task_stream() as stream,
        parallel_config(backend="dask"),
    ):
        found = find_interactions(*in_many_tasks, alpha=None, top=5, n_jobs=2)
    assert len(stream.data) > 1
    assert found == find_interactions(*in_many_tasks, alpha=None, top=5)


def test_a_scan_that_runs_out_of_time_says_so(in_many_tasks):
    with pytest.warns(UserWarning, match="reached max_time.*of 44,850 pairs"):
        report = find_interactions(*in_many_tasks, max_time=1e-9).search
    assert not report.complete
    assert 0 < report.n_covered < report.n_sets


def test_the_time_left_is_shown_if_asked_for(in_many_tasks, capsys):
    find_interactions(*in_many_tasks, verbose=0)
    assert not capsys.readouterr().err
    find_interactions(*in_many_tasks, verbose=1)
    assert "left" in capsys.readouterr().err


def test_sampled_sets_are_uniform_over_the_scope():
    scope = Scope(np.array([[1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 1, 0], [0, 1, 1, 1, 1, 1]], bool))
    drawn, counts = np.unique(
        scope.sample(20_000, np.random.default_rng(0)), axis=0, return_counts=True
    )
    assert drawn.tolist() == sorted(scope.every_set().tolist())
    assert_allclose(counts, 20_000 / scope.n_sets, rtol=0.12)
