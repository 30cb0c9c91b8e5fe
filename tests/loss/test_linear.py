import naive_loss as naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_noisy.loss import (
    AbsoluteShift,
    ArgmaxChange,
    BitRows,
    Effort,
    FlipSource,
    Query,
    SignChange,
    draw_masks,
)
from sklearn_noisy.loss.linear._few_bits import EnumeratedLinear, SharedThreshold
from sklearn_noisy.loss.linear._shift import Shift, fewest_tilts, tilt_ranges
from sklearn_noisy.loss.linear.tail._bracket import bracket
from sklearn_noisy.loss.linear.tail._outcomes import outcomes_near_margin

WEIGHTS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy-tailed": lambda rng, n: rng.standard_cauchy(n),
    "dominant": lambda rng, n: np.append(40, rng.normal(size=n - 1)),
    "giants": lambda rng, n: rng.normal(size=n) + 1e7 * np.append([1, -1, 1], np.zeros(n - 3)),
    "fixed-point": lambda rng, n: np.outer(rng.normal(size=n), 0.5 ** np.arange(8)).ravel()[:n],
    "nearly whole": lambda rng, n: rng.integers(1, 4, n) + 1e-3 * rng.normal(size=n),
}


def make_case(kind, n_bits, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    weights, bits = WEIGHTS[kind](rng, n_bits), rng.integers(2, size=(n_rows, n_bits))
    return weights, bits, bits @ weights - weights[3:].sum() / 2


def query(eps, bits, **options):
    return Query(naive.both_ways(eps, bits.shape[1]), np.full(len(bits), 1 / len(bits)), **options)


def assert_contract(estimate, truth):
    gaps = np.abs(estimate.samples - truth)
    assert np.all(estimate.samples >= 0)
    assert np.all(gaps <= estimate.error + 1e-12 * truth)
    assert np.all(gaps <= 0.01 * np.maximum(truth, 1e-12))
    assert estimate.samples.mean() == pytest.approx(truth.mean(), rel=1e-3)


@pytest.mark.parametrize("eps", [1e-5, 0.01, 0.2])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_mean_alone_against_enumeration(kind, eps):
    weights, bits, scores = make_case(kind, 28, 60)
    rows, asked = BitRows.from_matrix(bits), query(eps, bits, mean_only=True)
    for loss, margins in (
        (SignChange(weights, rows, scores, Effort()), -scores),
        (AbsoluteShift(weights, rows), None),
    ):
        truth = EnumeratedLinear(weights, rows, np.arange(28), margins)(asked)
        assert loss(asked).samples.mean() == pytest.approx(truth.samples.mean(), rel=1e-3, abs=0)


def test_a_loss_far_below_the_contract_is_still_close():
    weights, bits, _ = make_case("normal", 28, 5)
    rows, asked, scores = BitRows.from_matrix(bits), query(1e-6, bits), np.full(5, -7.0)
    estimate = SignChange(weights, rows, scores, Effort())(asked)
    truth = EnumeratedLinear(weights, rows, np.arange(28), -scores)(asked).samples
    assert 0 < truth.mean() < 1e-15
    assert estimate.samples.mean() == pytest.approx(truth.mean(), rel=0.03, abs=0)
    assert np.all(np.abs(estimate.samples - truth) <= estimate.error + 1e-12 * truth)


RATES = [1e-6, 1e-3, 0.05, 0.5, (np.geomspace(1e-9, 0.3, 28), 0.02)]


@pytest.mark.parametrize("eps", RATES, ids=range(len(RATES)))
@pytest.mark.parametrize("kind", WEIGHTS)
def test_contract_against_enumeration(kind, eps):
    weights, bits, scores = make_case(kind, 28, 20)
    rows, asked = BitRows.from_matrix(bits), query(eps, bits, gradient=True)
    for loss, margins in (
        (SignChange(weights, rows, scores, Effort()), -scores),
        (AbsoluteShift(weights, rows), None),
    ):
        estimate, truth = (
            loss(asked),
            EnumeratedLinear(weights, rows, np.arange(28), margins)(asked),
        )
        assert estimate.method == "fourier"
        assert_contract(estimate, truth.samples)
        assert_allclose(estimate.gradient, truth.gradient, atol=0.03 * np.abs(truth.gradient).max())


@pytest.mark.parametrize("eps", [1e-6, 1e-3, 0.05, 0.5, (0.001, 0.2)])
@pytest.mark.parametrize("n_bits", [40, 600])
def test_whole_weights_are_exact(n_bits, eps):
    rng = np.random.default_rng(n_bits)
    weights, bits = rng.integers(-4, 5, n_bits), rng.integers(2, size=(6, n_bits))
    scores, rows = np.array([-30, -7, -1, 2, 5, 12]) + 1e-9, BitRows.from_matrix(bits)
    shifts = [naive.convolved(weights, row, eps) for row in bits]
    changes = [
        p[np.sign(s + u) != np.sign(s)].sum() for s, (u, p) in zip(scores, shifts, strict=True)
    ]
    found = SignChange(0.3 * weights, rows, 0.3 * scores, Effort())(query(eps, bits))
    assert_allclose(found.samples, changes, rtol=1e-9, atol=1e-20)
    found = AbsoluteShift(0.3 * weights, rows)(query(eps, bits))
    assert_allclose(found.samples, [0.3 * np.abs(u) @ p for u, p in shifts], rtol=1e-9)


@pytest.mark.parametrize("eps", [1e-6, 1e-3, 0.05])
@pytest.mark.parametrize("kind", ["normal", "heavy-tailed", "dominant"])
def test_contract_on_many_bits_against_certain_bounds(kind, eps):
    weights, bits, _ = make_case(kind, 300, 6)
    scores = np.array([-9, -5, -0.3, 2, 4, 7.0])
    estimate = SignChange(weights, BitRows.from_matrix(bits), scores, Effort())(query(eps, bits))
    for row, score, value, error in zip(bits, scores, *estimate[:2], strict=True):
        pushes, size = -np.sign(score) * weights * (1 - 2 * row), max(value, 1e-12)
        lower, upper, _ = bracket(pushes, np.full(300, eps), abs(score), value, 2e-3 * size)
        assert lower - error <= value <= upper + error
        assert error <= 0.0101 * size


@pytest.mark.parametrize("seed", range(18))
def test_the_bounds_hold_the_truth(seed):
    weights, bits, scores = make_case(list(WEIGHTS)[seed % 6], 22, 1, seed)
    eps = [1e-4, 0.03, 0.4][seed // 6]
    truth = SignChange(weights, BitRows.from_matrix(bits), scores, Effort())(
        query(eps, bits)
    ).samples[0]
    pushes = -np.sign(scores) * weights * (1 - 2 * bits[0])
    lower, upper, _ = bracket(pushes, np.full(22, eps), abs(scores[0]), truth, 1e-3 * truth)
    assert lower * (1 - 1e-12) <= truth <= upper * (1 + 1e-12)
    assert upper - lower <= 3e-3 * truth + 1e-200


def test_no_noise_gives_no_loss_and_the_slopes_of_single_flips():
    weights, bits, scores = make_case("normal", 50, 30)
    rows, asked = BitRows.from_matrix(bits), query(0.0, bits, gradient=True)
    change, absolute = (
        SignChange(weights, rows, scores, Effort())(asked),
        AbsoluteShift(weights, rows)(asked),
    )
    assert_array_equal([change.samples, absolute.samples], 0)
    crosses = np.sign(scores[:, None] + weights * (1 - 2 * bits)) != np.sign(scores[:, None])
    assert_allclose(change.gradient.sum(axis=0), crosses.mean(axis=0), atol=1e-9)
    assert_allclose(absolute.gradient.sum(axis=0), np.abs(weights), atol=2e-3)


def test_sparse_rows_give_what_dense_rows_do():
    rng = np.random.default_rng(0)
    weights, bits, scores = rng.normal(size=5000), rng.random((9, 5000)) < 0.01, rng.normal(size=9)
    dense, packed = (
        SignChange(weights, BitRows.from_matrix(each), 9 * scores, Effort())(query(0.01, bits))
        for each in (bits, sparse.csr_array(bits))
    )
    assert_array_equal(dense.samples, packed.samples)


def test_a_row_far_from_the_zero_row_does_not_underflow():
    bits = np.ones((1, 4000), int)
    bits[0, :30] = 0
    eps = (0.3, 1e-4)
    shifts, chances = naive.convolved(np.ones(4000), bits[0], eps)
    found = SignChange(np.ones(4000), BitRows.from_matrix(bits), np.array([-14.5]), Effort())(
        query(eps, bits)
    )
    assert_allclose(found.samples, chances[shifts > 14.5].sum(), rtol=1e-9)


@pytest.mark.parametrize("eps", [1e-6, 0.01, 0.3, (0.2, 0.001)])
def test_several_classes_are_within_their_error(eps):
    rng = np.random.default_rng(0)
    weights, bits = rng.normal(size=(12, 5)), rng.integers(2, size=(40, 12))
    bias = rng.normal(size=5)
    scores = bits @ weights + bias
    leads = scores - scores.max(axis=1, keepdims=True)
    loss = ArgmaxChange(weights, BitRows.from_matrix(bits), leads, scores.argmax(axis=1), Effort())
    estimate = loss(query(eps, bits))
    truth = naive.enumerated(lambda each: (each @ weights + bias).argmax(axis=1), bits, eps)
    assert np.all(np.abs(estimate.samples - truth) <= estimate.error)
    assert np.median(estimate.error / truth) < 0.25
    assert estimate.samples.mean() == pytest.approx(truth.mean(), rel=0.01)


@pytest.mark.parametrize("eps", [0.0, 1e-6, 0.02, 0.4, (0.2, 0.001)])
@pytest.mark.parametrize("from_clean", [True, False])
def test_sampled_scores_against_enumeration(eps, from_clean):
    rng = np.random.default_rng(0)
    weights, bits = rng.normal(size=(8, 4)), rng.integers(2, size=(30, 8))
    bias = rng.normal(size=4)
    scores = bits @ weights + bias

    def predict(patterns):
        return (patterns @ weights + bias).argmax(axis=1)

    own = predict(bits) if from_clean else np.arange(30) % 4
    leads = scores - scores[np.arange(30), own, None]
    loss = ArgmaxChange(weights, BitRows.from_matrix(bits), leads, own, Effort(budget=0))
    estimate = loss(query(eps, bits, gradient=True))
    truth = naive.enumerated(predict, bits, eps, targets=own)
    assert estimate.method == "sampled"
    assert np.all(np.abs(estimate.samples - truth) <= estimate.error)
    assert abs(estimate.samples.mean() - truth.mean()) <= estimate.mean_error
    assert estimate.mean_error <= 0.03 * truth.mean()
    if from_clean:
        slopes = naive.enumerated_gradient(predict, bits, eps)
        assert_allclose(estimate.gradient, slopes, atol=0.05 * np.abs(slopes).max())


@pytest.mark.parametrize("budget", [0, 5e6, 2e7])
@pytest.mark.parametrize("kind", ["nearly whole", "heavy-tailed"])
def test_a_spent_budget_widens_the_error_and_keeps_it_true(kind, budget):
    weights, bits, scores = make_case(kind, 28, 40)
    rows, asked = BitRows.from_matrix(bits), query(0.02, bits, gradient=True)
    truth = EnumeratedLinear(weights, rows, np.arange(28), -scores)(asked)
    estimate = SignChange(weights, rows, scores, Effort(budget=budget))(asked)
    assert np.all(np.abs(estimate.samples - truth.samples) <= estimate.error)
    assert_allclose(estimate.gradient, truth.gradient, atol=0.05 * np.abs(truth.gradient).max())


@pytest.mark.parametrize("theta", [0.5, 4.0])
def test_the_walk_meets_every_likely_outcome_near_the_margin(theta):
    weights, bits, scores = make_case("normal", 10, 5)
    shift, margins = Shift(weights, naive.both_ways((0.02, 0.1), 10)), np.abs(scores)
    tilt, flips = shift.tilt(theta), naive.all_patterns(10)
    crossed, histogram = outcomes_near_margin(
        shift, tilt, BitRows.from_matrix(bits), margins, np.full(5, 1e-4), 2.0
    )
    for row, states in enumerate(bits):
        flip, pushes = (each[states, np.arange(10)] for each in (tilt.flip, shift.pushes))
        chances, excess = (
            np.where(flips, flip, 1 - flip).prod(axis=1),
            flips @ pushes - margins[row],
        )
        chances *= (chances > 1e-4) & (np.abs(excess) < 2) & (flips.sum(axis=1) > 1)
        assert crossed[row] == pytest.approx(chances @ (np.exp(-theta * excess) * (excess > 0)))
        moments = histogram[row].sum(), histogram[row] @ np.linspace(-2, 2, histogram.shape[1])
        assert moments == pytest.approx((chances.sum(), chances @ excess))


@pytest.mark.parametrize("n_bits", [1, 2, 3, 7, 14])
def test_a_shared_threshold_gives_what_each_row_would_alone(n_bits):
    rng = np.random.default_rng(n_bits)
    weights, bits = rng.normal(size=n_bits), rng.integers(2, size=(600, n_bits))
    rows, scores = BitRows.from_matrix(bits), (bits - 0.4) @ weights
    asked = query((0.3, np.geomspace(1e-9, 0.1, n_bits)), bits, gradient=True)
    found = SharedThreshold.find(weights, rows, scores)(asked)
    truth = EnumeratedLinear(weights, rows, np.arange(n_bits), -scores)(asked)
    assert_allclose(found.samples, truth.samples, rtol=1e-12)
    assert_allclose(found.gradient, truth.gradient, atol=1e-13)
    assert SharedThreshold.find(weights, rows, scores + 9 * rng.normal(size=600)) is None


@pytest.mark.parametrize("kind", WEIGHTS)
def test_the_mean_of_many_rows_keeps_its_contract(kind):
    weights, bits, scores = make_case(kind, 27, 1500)
    rows, asked = BitRows.from_matrix(bits), query(0.03, bits, mean_only=True)
    truth = EnumeratedLinear(weights, rows, np.arange(27), -scores)(asked).samples.mean()
    found = SignChange(weights, rows, scores, Effort())(asked).samples.mean()
    assert found == pytest.approx(truth, rel=1e-3)


@pytest.mark.parametrize("eps", [1e-3, 0.03, 0.2])
@pytest.mark.parametrize("ratio", [100, 3000])
def test_a_mean_allows_for_errors_that_share_their_sign(ratio, eps):
    weights, bits, _ = make_case("normal", 28, 400)
    weights[:6], bits[:, :6] = ratio * weights[:6], 0  # As the high bits of small integers are.
    rows, asked = BitRows.from_matrix(bits), query(eps, bits, mean_only=True)
    scores = (bits - bits.mean(axis=0)) @ weights
    truth = EnumeratedLinear(weights, rows, np.arange(28), -scores)(asked).samples.mean()
    found = SignChange(weights, rows, scores, Effort(budget=1e9))(asked).samples.mean()
    assert found == pytest.approx(truth, rel=1e-3)


@pytest.mark.parametrize("density", [0.05, 0.6])
@pytest.mark.parametrize("n_columns", [1, 7, 300])
def test_products_with_rows_of_bits(density, n_columns):
    rng = np.random.default_rng(0)
    bits = rng.random((40, 300)) < density
    table, rows = rng.normal(size=(300, n_columns)), BitRows.from_matrix(bits)
    assert_allclose(rows.dot(table), bits @ table, atol=1e-12)
    assert_allclose(rows.transposed_dot(table[:40]), bits.T @ table[:40], atol=1e-12)


@pytest.mark.parametrize(("lead", "method"), [(0, "sampled"), (9, "pairwise")])
def test_the_mean_of_several_classes_goes_by_pairs_only_for_rare_changes(lead, method):
    rng = np.random.default_rng(0)
    weights, bits = rng.normal(size=(12, 3)), rng.integers(2, size=(60, 12))
    bias = np.array([0, 0, lead]) - weights.sum(axis=0) / 2
    scores = bits @ weights + bias
    is_kept = scores[:, 2] - scores[:, :2].max(axis=1) > (lead or -np.inf)
    bits, scores = bits[is_kept], scores[is_kept]
    leads, own = scores - scores.max(axis=1, keepdims=True), scores.argmax(axis=1)
    loss = ArgmaxChange(weights, BitRows.from_matrix(bits), leads, own, Effort())
    estimate = loss(query(1e-3, bits, mean_only=True))
    truth = naive.enumerated(lambda each: (each @ weights + bias).argmax(axis=1), bits, 1e-3)
    assert estimate.method == method
    assert estimate.samples.mean() == pytest.approx(truth.mean(), rel=0.01, abs=0)


def test_shared_tilts_are_within_the_slack_and_fewer():
    weights, bits, scores = make_case("normal", 60, 200)
    shift = Shift(weights, naive.both_ways(0.02, 60))
    log_bounds = shift.log_bounds(BitRows.from_matrix(bits), np.abs(scores))
    tilts = fewest_tilts(log_bounds, 1.0)
    assert np.all(log_bounds[np.arange(200), tilts] <= log_bounds.min(axis=1) + 1)
    assert len(set(tilts)) < len(set(tilt_ranges(log_bounds, 1.0)[1]))


@pytest.mark.parametrize("density", [0.01, 0.5])
def test_flipped_rows(density):
    rng = np.random.default_rng(0)
    bits, masks = rng.random((9, 300)) < density, rng.random((5, 300)) < 0.05
    which = np.array([2, 2, 3, 7, 7])
    found = BitRows.from_matrix(bits).flipped(which, sparse.csr_array(masks, dtype=np.uint8))
    assert_array_equal(sparse.csr_array(found).toarray(), bits[which] ^ masks)


@pytest.mark.parametrize("eps", [1e-12, 0.1, (0.5, 0.01)])
@pytest.mark.parametrize("kind", [*WEIGHTS, "equal"])
def test_the_absolute_shift_on_few_bits_is_exact(kind, eps):
    weights, bits, _ = make_case(kind if kind in WEIGHTS else "normal", 9, 12)
    weights = weights if kind in WEIGHTS else np.sign(weights)
    found = AbsoluteShift(weights, BitRows.from_matrix(bits))(query(eps, bits))
    truth = naive.enumerated(lambda each: each @ weights, bits, eps, "absolute")
    assert_allclose(found.samples, truth, rtol=1e-9)


@pytest.mark.parametrize("eps", [0.02, 0.4, (0.02, 0.2)])
def test_an_integral_that_ends_early_allows_for_a_revival(eps):
    rng = np.random.default_rng(0)
    whole, bits = rng.integers(1, 4, 300), rng.integers(2, size=(5, 300))
    weights = whole + 1e-7 * rng.normal(size=300)  # The spectrum is back at every multiple of 2 pi.
    truth = [np.abs(u) @ p for u, p in (naive.convolved(whole, row, eps) for row in bits)]
    estimate = AbsoluteShift(weights, BitRows.from_matrix(bits))(query(eps, bits))
    assert estimate.method == "fourier"
    assert np.all(np.abs(estimate.samples - truth) <= estimate.error)
    assert np.all(estimate.error <= 1e-3 * estimate.samples)


@pytest.mark.parametrize("active", [False, True])
@pytest.mark.parametrize("scale", [0.05, 1.0])
def test_flips_are_drawn_independently_at_their_rates(scale, active):
    rates = scale * np.array([[0.1, 0.5, 0.0, 0.9], [0.3, 0.2, 0.4, 0.9]])
    row, patterns, source = (
        np.array([0, 1, 1, 0]),
        naive.all_patterns(4),
        FlipSource.from_rates(rates),
    )
    rows, n_draws = BitRows.from_matrix(row[None]), 50_000
    masks = draw_masks(source, rows, n_draws, active, np.random.default_rng(0))
    counts = np.bincount(masks @ np.array([8, 4, 2, 1]), minlength=16)
    flip = rates[row, np.arange(4)]
    expected = n_draws * np.where(patterns, flip, 1 - flip).prod(axis=1)
    expected /= source.activity if active else 1
    assert np.all(np.abs(counts - expected)[1:] <= 4 * np.sqrt(expected[1:]) + 1)
