import io
import itertools
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import is_math_text
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from sklearn_noisy import (
    FixedPointEncoder,
    NoisyJuntaClassifier,
    NothingFoundWarning,
    RedundancyAllocator,
    RepetitionPlan,
    find_interactions,
    find_parities,
    plotting,
)
from sklearn_noisy.metrics import expected_noise_loss, noise_loss_report
from sklearn_noisy.plotting import (
    BudgetDisplay,
    CopiesDisplay,
    InteractionDisplay,
    JuntaTableDisplay,
    NoiseLossDisplay,
    PairTableDisplay,
    QQDisplay,
    SensitivityDisplay,
)

NAMES = [r"$\bad{$", "_hidden $1 or $2", "very long " * 30 + "end", "two\nlines", r"\$ and $ $"]
X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 5)), columns=NAMES)
LINEAR = X.to_numpy() @ [5, -3, 2, 1, 1] > 3
JUNTA = X[NAMES[0]] ^ (X[NAMES[1]] & X[NAMES[2]])


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def allocator():
    return RedundancyAllocator(eps=0.1, budget=40).fit(X, LINEAR)


@pytest.fixture(scope="module")
def junta():
    return NoisyJuntaClassifier(random_state=0).fit(X, np.where(JUNTA, r"$\yes$", "$no$"))


@pytest.fixture(params=plotting.__all__)
def draw(request, allocator, junta):
    model = allocator.estimator_
    return {
        "BudgetDisplay": lambda ax: BudgetDisplay.from_estimator(allocator, X, ax=ax),
        "CopiesDisplay": lambda ax: CopiesDisplay.from_estimator(allocator, ax=ax),
        "InteractionDisplay": lambda ax: InteractionDisplay.from_ranking(
            find_parities(X, JUNTA, r=3), ax=ax
        ),
        "JuntaTableDisplay": lambda ax: JuntaTableDisplay.from_estimator(junta, ax=ax),
        "NoiseLossDisplay": lambda ax: NoiseLossDisplay.from_estimators(
            dict.fromkeys(NAMES, model), X, [0.01, 0.1], ax=ax
        ),
        "PairTableDisplay": lambda ax: PairTableDisplay.from_interactions(
            find_interactions(X, JUNTA, r=3, alpha=None, top=1), ax=ax
        ),
        "QQDisplay": lambda ax: QQDisplay.from_interactions(find_interactions(X, JUNTA), ax=ax),
        "SensitivityDisplay": lambda ax: SensitivityDisplay.from_estimator(model, X, 0.1, ax=ax),
    }[request.param]


def texts(artists):
    return [artist.get_text() for artist in artists]


def assert_readable(display):
    display.figure_.savefig(io.BytesIO(), dpi=display.figure_.dpi)
    maths = filter(is_math_text, texts(display.figure_.findobj(Text)))
    assert all("mathdefault" in text for text in maths)  # The ticks of a logarithmic axis.
    assert display.ax_.get_position().width > 0.3
    if display.ax_.get_yscale() == "linear":
        boxes = [label.get_window_extent() for label in display.ax_.get_yticklabels()]
        assert all(box.x0 >= 0 for box in boxes)
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


# The oldest scikit-learn and matplotlib use what scipy and pyparsing have since deprecated.
@pytest.mark.filterwarnings("error", "ignore:scipy.optimize|.* deprecated.* use:DeprecationWarning")
def test_awkward_names_stay_readable_text(draw):
    assert_readable(draw(None))


def test_draws_on_given_axes_and_again_elsewhere(draw):
    figure, (left, right) = plt.subplots(1, 2)
    display = draw(left)
    assert (display.ax_, display.figure_, right.has_data()) == (left, figure, False)
    assert display.plot(right, alpha=0.5) is display
    assert (display.ax_, right.has_data(), len(plt.get_fignums())) == (right, True, 1)


def test_matplotlib_is_needed_only_to_draw():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import sklearn_noisy.plotting as p; "
        "print('imported'); p.NoiseLossDisplay([0.1], {'a': [0.1]}).plot()"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert "pip install matplotlib" in result.stderr.splitlines()[-1]


def test_noise_loss_lines():
    values = X.to_numpy() * np.linspace(1, 2, len(X))[:, None]
    models = {"_linear": LogisticRegression(), "tree": DecisionTreeClassifier(max_depth=3)}
    models = {name: model.fit(values, LINEAR) for name, model in models.items()}
    storage = FixedPointEncoder(2).fit(values)
    display = NoiseLossDisplay.from_estimators(models, values, [0.2, 0.01], storage=storage)
    for line, model in zip(display.lines_, models.values(), strict=True):
        expected = [expected_noise_loss(model, values, e, storage=storage) for e in (0.01, 0.2)]
        assert_allclose(line.get_data(), [[0.01, 0.2], expected])
    assert display.ax_.get_xscale() == display.ax_.get_yscale() == "log"

    NoiseLossDisplay.from_estimator(
        models["tree"], values, [0, 0.1], storage=storage, ax=display.ax_
    )
    names = [name.strip() for name in texts(display.ax_.get_legend().get_texts())]
    assert names == ["_linear", "tree", "DecisionTreeClassifier"]
    assert display.ax_.get_xscale() == display.ax_.get_yscale() == "linear"


def test_a_zero_does_not_squeeze_small_rates_together():
    rates = np.array([0, 1e-5, 1e-3, 0.1])
    ax = NoiseLossDisplay(rates, {"model": 2 * rates}).plot().ax_
    ax.figure.canvas.draw()
    places = (ax.transData - ax.transAxes).transform(np.column_stack([rates, 2 * rates]))
    assert places.min() >= 0
    assert np.diff(places, axis=0).min() > 0.05


def test_sensitivity_bars(allocator):
    report = noise_loss_report(allocator.estimator_, X, 0.1)
    display = SensitivityDisplay.from_report(report, top=2)
    assert_allclose(display.bars_.datavalues, np.sort(report.sensitivity)[:-3:-1])

    display = SensitivityDisplay(np.array([0.1, -0.3, 0.2]), np.array(["a", "b", "c"]))
    assert texts(display.plot(top=2).ax_.get_yticklabels()) == ["b", "c"]
    assert display.bars_.datavalues.tolist() == [-0.3, 0.2]
    assert display.ax_.get_ylabel() == "Top 2 of 3 features"


def test_budget_curves_end_at_the_fitted_losses(allocator):
    display = BudgetDisplay.from_estimator(allocator, X, n_points=5)
    assert_array_equal(display.line_.get_data(), [allocator.budgets_, allocator.loss_curve_])
    budgets, losses = display.uniform_line_.get_data()
    assert budgets.tolist() == [0, 10, 20, 30, 40]
    assert_allclose(losses[[0, -1]], [allocator.unprotected_loss_, allocator.uniform_loss_])


def test_copies_are_stacked_from_the_high_bit():
    levels = FixedPointEncoder().fit([[0, 0, 0], [1, 1, 1], [1, 7, 3]]).levels_
    display = CopiesDisplay.from_plan(RepetitionPlan(levels, [5, 3, 1, 1, 7, 3], ["a", "b", "c"]))
    assert texts(display.ax_.get_yticklabels()) == ["c", "a", "b"]
    segments = [
        [(round(bar.get_center()[1]), bar.get_x(), bar.get_width()) for bar in bars]
        for bars in display.bars_
    ]
    assert segments == [[(0, 0, 7), (1, 0, 5), (2, 0, 3)], [(0, 7, 3), (2, 3, 1)], [(2, 4, 1)]]


@pytest.mark.parametrize(("top", "n_bars"), [(20, 20), (None, 1000)])
def test_a_thousand_features(top, n_bars):
    names, sizes = np.array([f"${i}$ {'long' * 20}" for i in range(1000)]), np.arange(1000)
    sensitivity = SensitivityDisplay(sizes / 1000, names).plot(top=top)
    copies = CopiesDisplay(1 + 2 * sizes[:, None], names).plot(top=top)
    assert len(sensitivity.bars_) == len(copies.bars_[0]) == n_bars
    for display in sensitivity, copies:
        assert_readable(display)
        assert "999" in display.ax_.get_yticklabels()[0].get_text()


def test_interactions_beside_the_significance_line():
    bits = np.random.default_rng(0).integers(2, size=(2000, X.shape[1]))
    ranking = find_parities(bits, bits[:, 0] ^ bits[:, 1], r=2)
    assert ranking[0].p_value == 0  # It underflows, and is still drawn.
    display = InteractionDisplay.from_ranking(ranking, alpha=1e-20)
    evidence = display.points_.get_offsets()[:, 0]
    assert_allclose(evidence, [-parity.log10_p_value for parity in ranking])
    assert_allclose(display.line_.get_xdata(), 20)
    is_grey = np.ptp(display.points_.get_facecolors()[:, :3], axis=1) == 0
    assert is_grey.tolist() == [parity.p_value > 1e-20 for parity in ranking]


def test_long_and_empty_rankings():
    formula = " XOR ".join(f"column{i}" for i in range(40))
    display = InteractionDisplay([formula] * 3, np.array([-9.0, -2, 3])).plot()
    assert_readable(display)
    label = display.ax_.get_yticklabels()[0].get_text()
    assert label.count("column") + int(label.split()[-2]) == 40
    assert not len(InteractionDisplay.from_ranking([]).points_.get_offsets())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_junta_cells_match_their_labels(n_classes):
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(1500, 3)), columns=[*"abc"])
    y = (table.a + table.b * table.c) % 3 % n_classes
    model = NoisyJuntaClassifier(random_state=0).fit(table, y)
    display = JuntaTableDisplay.from_estimator(model)
    likeliest = display.im_.get_array()
    chances = display.plot(pos_label=0).im_.get_array()
    rows, columns = texts(display.ax_.get_yticklabels()), texts(display.ax_.get_xticklabels())
    for (i, j), text in zip(np.ndindex(chances.shape), texts(display.text_), strict=True):
        conditions = f"{rows[i]}, {columns[j]}".replace("\n", ", ").split(", ")
        cell = table.query(
            " and ".join(c if {*c} & {*"<>"} else c.replace("=", "==") for c in conditions)
        )
        assert_allclose(model.predict_proba(cell)[:, 0], chances[i, j])
        assert_array_equal(model.predict(cell), round(likeliest[i, j]))
        assert text == f"{chances[i, j]:.2f}\nn={len(cell)}"


def test_large_junta_table_masks_empty_cells():
    counts = np.random.default_rng(0).poisson(1, (2,) * 13)
    levels = [[f"x{i}=0", f"x{i}=1"] for i in range(12)]
    names = [f"x{i}" for i in range(12)]
    display = JuntaTableDisplay(counts / 10, counts, levels, names, np.array([0, 1])).plot()
    assert_readable(display)
    assert_array_equal(display.im_.get_array().mask.ravel(), counts.sum(axis=-1).ravel() == 0)
    assert (len(display.ax_.get_yticks()), len(display.ax_.get_xticks())) == (16, 8)
    assert not display.text_


def test_junta_of_no_columns_shows_the_prior():
    with pytest.warns(NothingFoundWarning):
        model = NoisyJuntaClassifier().fit(X, np.arange(len(X)) % 4 == 0)
    assert texts(JuntaTableDisplay.from_estimator(model).text_) == ["0.25\nn=400"]


def test_bad_arguments(allocator, junta):
    model = allocator.estimator_
    for error, message, call in [
        (ValueError, "must be a dict", lambda: NoiseLossDisplay.from_estimators([model], X)),
        (ValueError, "eps must list", lambda: NoiseLossDisplay.from_estimator(model, X, 0.1)),
        (ValueError, "top", lambda: CopiesDisplay.from_estimator(allocator, top=-1)),
        (ValueError, "n_points", lambda: BudgetDisplay.from_estimator(allocator, X, n_points=1)),
        (ValueError, "alpha", lambda: InteractionDisplay.from_ranking([], alpha=0)),
        (ValueError, "pos_label", lambda: JuntaTableDisplay.from_estimator(junta, pos_label=1)),
        (TypeError, "RedundancyAllocator", lambda: BudgetDisplay.from_estimator(model, X)),
        (TypeError, "RedundancyAllocator", lambda: CopiesDisplay.from_estimator(model)),
        (TypeError, "NoisyJuntaClassifier", lambda: JuntaTableDisplay.from_estimator(model)),
        (NotFittedError, "fit", lambda: CopiesDisplay.from_estimator(RedundancyAllocator())),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not plt.get_fignums()


def test_pair_table_shows_each_filled_cell():
    rng = np.random.default_rng(0)
    snps = pd.DataFrame(rng.binomial(2, 0.3, (600, 2)), columns=["a", "b"]).query("a + b < 4")
    trait = snps.a * snps.b + rng.normal(size=len(snps))
    found = find_interactions(snps, trait)
    display = PairTableDisplay.from_interactions(found)
    means = pd.crosstab(snps.a, snps.b, trait, aggfunc="mean")
    assert_allclose(display.im_.get_array().filled(np.nan), means)
    assert len(display.ax_.texts) == 8
    assert texts(display.ax_.get_xticklabels()) == ["b=0", "b=1", "b=2"]
    assert_allclose(display.im_.colorbar.ax.get_ylim(), [means.min().min(), means.max().max()])
    assert len({len(text.split("\n")[0].split(".")[1]) for text in texts(display.ax_.texts)}) == 1
    with pytest.raises(IndexError, match="alpha=None"):
        PairTableDisplay.from_interactions(found, 1)


def test_qq_plot_of_a_screened_scan_follows_the_diagonal_up_to_the_finding():
    rng = np.random.default_rng(0)
    snps = rng.binomial(2, 0.3, (600, 300))
    found = find_interactions(snps, snps[:, 1] * snps[:, 2] + rng.normal(size=600))
    display = QQDisplay.from_interactions(found)
    assert np.all(np.diff(display.expected) > 0)
    assert display.observed[-1] == pytest.approx(-np.log10(found[0].raw_p_value))
    assert display.expected[-1] == pytest.approx(np.log10(found.search.n_sets / np.log(2)), 1e-3)
    # Neighbouring quantiles leave the band together, so the sample gets Kolmogorov's 1% bound.
    assert np.abs(10**-display.observed - 10**-display.expected).max() < 1.63 / np.sqrt(200)
    (low, high), best = display.band[:, display.n_sampled :], display.points_.get_offsets()[:, 1]
    assert np.mean((low < best) & (best < high)) > 0.8
