import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from sklearn_noisy.interactions import find_interactions

N = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def study(rng):
    X = rng.binomial(2, 0.35, (N, 12))
    return X, X[:, 0] + 0.8 * X[:, 3] * X[:, 7] + rng.normal(size=N)


def cases(log_odds, rng):
    return rng.random(N) < special.expit(log_odds)


def supports(found):
    return [item.support for item in found]


def without_interaction(kind, rng):
    X, noise = (
        rng.binomial(2, rng.uniform(0.02, 0.5, 30), (N, 30)).astype(float),
        rng.normal(size=N),
    )
    X[:, :2] = rng.binomial(2, 0.4, (N, 2))
    if kind == "main effects":
        return X, cases(X[:, 0] + X[:, 1] - 1.6, rng)
    if kind == "rare cases":
        return X, cases(0.5 * X[:, 0] - 3, rng)
    if kind == "additive on the log scale":
        return X, np.exp(X[:, 0] + X[:, 1] + noise)
    if kind == "skewed noise":
        return X, X[:, 0] + X[:, 1] + np.exp(noise)
    if kind == "variance":
        return X, noise * 2 ** X[:, 0]
    if kind == "variance beside a main effect":
        return X, 2 * X[:, 1] + noise * 3 ** X[:, 0]
    if kind == "mostly zero":
        return X, rng.random(N) * (rng.random(N) < 0.05 + 0.15 * (X[:, 0] + X[:, 1]))
    if kind == "populations":
        population = np.arange(N) % 2
        X = rng.binomial(2, rng.uniform(0.05, 0.7, (2, 30))[population])
        return X, cases(2 * population - 1.5, rng)
    if kind == "correlated measurements":
        X = 0.8 * rng.normal(size=(N, 1)) + 0.6 * rng.normal(size=(N, 12))
        return X, X[:, 0] + X[:, 1] ** 2 + noise
    y = cases(0, rng)
    X[rng.random(X.shape) < 0.6 * (y & (rng.random(N) < 0.4))[:, None]] = np.nan
    return X, y


@pytest.mark.parametrize(
    "kind",
    [
        "main effects",
        "rare cases",
        "additive on the log scale",
        "skewed noise",
        "variance",
        "variance beside a main effect",
        "mostly zero",
        "populations",
        "correlated measurements",
        "calls that fail together in cases",
    ],
)
def test_what_is_no_interaction_is_not_reported(kind, rng):
    scans = [find_interactions(*without_interaction(kind, rng), alpha=0.01) for _ in range(4)]
    assert not any(scans)
    p_values = 10 ** np.concatenate([scan.search.top_log10_p_values for scan in scans])
    assert np.mean(p_values < 0.05) < 0.08


def test_alpha_holds_on_thirty_rows(rng):
    scans = (
        find_interactions(rng.binomial(2, 0.35, (30, 30)), np.arange(30) % 2) for _ in range(8)
    )
    p_values = 10 ** np.concatenate([scan.search.top_log10_p_values for scan in scans])
    assert 0.025 < np.mean(p_values < 0.05) < 0.07


def test_result(study):
    X, y = study
    found = find_interactions(X, y)
    (pair,) = found
    assert (pair.support, pair.names, pair.test) == ((3, 7), ("x3", "x7"), "product")
    assert pair.effect == pytest.approx(0.8, abs=0.15)
    assert pair.p_value == pytest.approx(66 * pair.raw_p_value, rel=1e-9, abs=0)
    assert pair.log10_p_value == pytest.approx(np.log10(pair.p_value))
    assert_array_equal(found.tables[0].counts, pd.crosstab(X[:, 3], X[:, 7]))
    assert_allclose(found.tables[0].means, pd.crosstab(X[:, 3], X[:, 7], y, aggfunc="mean"))
    assert pd.DataFrame(found)["support"].tolist() == [(3, 7)]
    assert found.to_frame("polars")["name_2"].to_list() == ["x7"]


def test_a_column_with_a_strong_effect_becomes_a_lead(rng):
    X = rng.binomial(2, 0.35, (N, 40))
    found = find_interactions(X, X[:, 5] + (X[:, 9] == 1) + rng.normal(size=N))
    assert (found, found.search.leads) == ([], (5, 9))


def test_an_empty_result_still_has_its_columns(study):
    assert "p_value" in find_interactions(*study, among=[0, 1, 2]).to_frame()


def test_a_table_without_a_trend_is_found(rng):
    X = rng.binomial(2, 0.5, (N, 12))
    (pair,) = find_interactions(X, cases(2.0 * ((X[:, 1] + X[:, 5]) % 2) - 1, rng))
    assert (pair.support, pair.test) == ((1, 5), "table")


def test_a_triple_is_tested_given_its_pairs(study, rng):
    X, y = study
    assert not find_interactions(X, y, r=3)
    assert supports(find_interactions(X, y + (X[:, [1, 2, 5]] - 0.7).prod(axis=1), 3)) == [
        (1, 2, 5)
    ]


def test_linked_pairs_make_one_row(study, rng):
    X, y = study
    tags = np.where(rng.random((N, 2)) < 0.85, X[:, [7, 3]], rng.binomial(2, 0.35, (N, 2)))
    found = find_interactions(np.c_[X, tags], y + 0.8 * X[:, 3] * X[:, 9])
    assert sorted(supports(found)) == [(3, 7), (3, 9)]
    linked = {item.support: set(item.linked) for item in found}
    assert linked == {(3, 7): {(3, 12), (7, 13), (12, 13)}, (3, 9): {(9, 13)}}


def test_alpha_and_top(study):
    found = find_interactions(*study, alpha=None, top=4)
    assert [item.p_value < 0.05 for item in found] == [True, False, False, False]
    assert supports(found[:1]) == supports(find_interactions(*study, top=4))


@pytest.mark.parametrize(
    ("among", "n_sets"),
    [
        (["x3", "x7", "x9"], 3),
        ((["x3"], None), 11),
        (np.arange(12) % 2, 15),
        (("x3", [7, -1]), 2),
        ((slice(5), np.arange(12) > 5), 30),
        ([{3, 7}, pd.Series([7, 8])], 3),
    ],
)
def test_among(study, among, n_sets):
    found = find_interactions(*study, among=among)
    assert (supports(found), found.search.n_sets) == ([(3, 7)], n_sets)
    assert found[0].raw_p_value == pytest.approx(find_interactions(*study)[0].raw_p_value, abs=0)


def test_covariates_explain_an_interaction_away(study):
    X, y = study
    site = np.array(["a", "b", "c", "d", "e"])[X[:, 3] * X[:, 7]]
    for covariates in site, pd.DataFrame({"age": X[:, 3] * X[:, 7] * 1e6, "one": 1}):
        assert not find_interactions(X, y, covariates=covariates)


def test_rows_with_a_missing_trait_or_covariate_are_dropped(study, rng):
    X, y = study
    covariates = pd.DataFrame({"sex": rng.choice(["f", "m"], N), "age": rng.random(N)})
    expected = find_interactions(X[30:], y[30:], covariates=covariates[30:])
    y[:10], covariates.loc[10:19, "sex"], covariates.loc[20:29, "age"] = np.nan, None, np.nan
    found = find_interactions(X, y, covariates=covariates)
    assert found == expected
    assert (found.search.n_rows, found.search.n_dropped) == (N - 30, 30)


def as_frame(X):
    return pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        sparse.csr_array,
        lambda X: X - 1.0,
        lambda X: np.array(["AA", "AG", "GG"])[X],
        lambda X: as_frame(X).astype("category"),
        lambda X: pl.from_pandas(as_frame(X)),
        lambda X: pa.table(as_frame(X)),
    ],
)
def test_containers_give_the_same(study, convert):
    X, y = study
    (found,), (expected,) = find_interactions(convert(X), y), find_interactions(X, y)
    assert found.names == expected.names
    assert found.log10_p_value == pytest.approx(expected.log10_p_value, rel=1e-5)


@pytest.mark.parametrize("is_binary", [True, False])
def test_duplicates_of_a_row_count_once(rng, is_binary):
    X, y = rng.binomial(2, 0.3, (400, 40)), rng.normal(size=400)
    rows = np.r_[:400, rng.choice(np.flatnonzero(y > 1), 300)]
    y = y > 1 if is_binary else y
    found = find_interactions(X[rows], y[rows], alpha=None, top=3)
    assert found == find_interactions(X, y, alpha=None, top=3)
    assert "400 rows (300 dropped as duplicates)" in str(found.search)


@pytest.mark.parametrize(("n_columns", "frequency"), [(2, 0.3), (6, 0.3), (30, 0.02)])
def test_rows_that_agree_by_chance_are_kept(rng, n_columns, frequency):
    X = rng.binomial(2, frequency, (N, n_columns))
    for table in X, np.repeat(X, 5, axis=1):
        for y in cases(0, rng), cases(-3, rng), rng.normal(size=N):
            assert find_interactions(table, y, among=slice(10)).search.n_duplicates == 0


def one_region(n_snps, rng):
    """Draw each person's two haplotypes from a few, most of which are rare."""
    haplotypes, frequencies = rng.integers(2, size=(6, n_snps)), 0.4 ** np.arange(6)
    return haplotypes[rng.choice(6, (N, 2), p=frequencies / frequencies.sum())].sum(axis=1)


@pytest.mark.parametrize("n_snps", [4, 12])
@pytest.mark.parametrize("seed", range(5))
def test_people_who_share_their_haplotypes_are_kept(n_snps, seed):
    rng = np.random.default_rng(seed)
    X, ages = one_region(n_snps, rng), rng.integers(40, 60, N)
    for y, covariates in (
        (rng.normal(X[:, 0] * X[:, 1] / 2).round(1), None),
        (cases(0, rng), ages),
        (cases(3 * X[:, 0] - 3, rng), None),
    ):
        assert find_interactions(X, y, covariates=covariates).search.n_duplicates == 0


def test_a_region_that_was_merged_twice_counts_once(rng):
    X, y = one_region(12, rng), rng.normal(size=N)
    assert find_interactions(np.tile(X, (2, 1)), np.tile(y, 2)).search.n_duplicates == N


@pytest.mark.parametrize("differing", [slice(30), slice(120, 150)])
def test_rows_are_compared_in_all_columns(rng, differing):
    X, y = np.tile(rng.binomial(2, 0.3, (100, 150)), (2, 1)), np.tile(rng.normal(size=100), 2)
    X[100:150, differing] = rng.binomial(2, 0.3, (50, 30))
    assert find_interactions(X, y, among=slice(5)).search.n_duplicates == 50


def test_a_few_twins_are_kept(rng):
    X = rng.binomial(2, 0.3, (N, 30))
    X[:3] = X[3:6]
    assert find_interactions(X, np.arange(N) > 500).search.n_duplicates == 0


@pytest.mark.parametrize(
    "words",
    [
        ("control", "case"),
        ("Unaffected", "Affected"),
        ("no", "yes"),
        ("no T2D", "T2D"),
        ("non-case", "case"),
    ],
)
def test_words_tell_who_is_a_case(study, words):
    X, y = study
    found = find_interactions(X, np.where(y > 1, words[1], words[0]))
    assert (found, found.search.case_label) == (find_interactions(X, y > 1), words[1])


def test_a_categorical_series_of_numbers_names_groups(study, rng):
    X, y = study
    site = rng.integers(4, size=N)
    y, series = y + 3 * (site == 1), pd.Series(site, dtype="category")
    expected = find_interactions(X, y, covariates=site.astype(str))
    assert find_interactions(X, y, covariates=series) == expected


def test_no_covariates_may_be_an_empty_frame(study):
    empty = pd.DataFrame(index=range(N))
    assert find_interactions(*study, covariates=empty) == find_interactions(*study)


@pytest.mark.parametrize(
    "levels", [(0, 1, 2, -9), (0, 1, 2, -127), (0, 1, 2, -1), ("ref", "het", "alt", "NA")]
)
def test_a_code_for_failed_calls_is_pointed_out(study, levels):
    X, y = study
    X[:30, 5] = 3
    with pytest.warns(UserWarning, match="x5.*missing call") as caught:
        find_interactions(np.array(levels)[X], y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("spellings", "names"),
    [
        (("AA", "AG", "GG", "GA", "00"), ["x3=A/A", "x3=A/G", "x3=G/G"]),
        (("0|0", "0|1", "1|1", "1|0", "./."), ["x3=0/0", "x3=0/1", "x3=1/1"]),
        (("0", "1", "2", "1", "-9"), ["x3=0", "x3=1", "x3=2"]),
    ],
)
def test_genotypes_in_text_are_allele_counts(study, rng, spellings, names):
    X, y = study
    is_failed = rng.random(X.shape) < 0.05
    text = np.array(spellings)[
        np.where(is_failed, 4, X + 2 * (X == 1) * rng.integers(2, size=X.shape))
    ]
    found = find_interactions(text, y)
    assert found == find_interactions(np.where(is_failed, np.nan, X), y)
    assert found.tables[0].levels[0] == names


@pytest.mark.parametrize("n_grades", [3, 6, 12, 40])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_ordered_categories_are_read_as_their_ranks(rng, n_grades, library):
    X, grades = as_frame(rng.integers(n_grades, size=(N, 2))), rng.permutation(n_grades)
    y = 8 * X.x0 * X.x1 / n_grades**2 + rng.normal(size=N)
    words = [f"grade {grade}" for grade in grades]
    text = X.map(words.__getitem__)
    if library == "pandas":
        ordered = text.astype(pd.CategoricalDtype(words, ordered=True))
    else:
        ordered = pl.DataFrame(text.to_dict("list")).cast(pl.Enum(words))
    found, (expected,) = find_interactions(ordered, y), find_interactions(X, y)
    assert (found[0].test, found[0].effect) == ("product", pytest.approx(expected.effect, rel=0.05))
    assert "grade" in found.tables[0].levels[0][0]


def test_categories_without_an_order_have_no_trend(study):
    X, y = study
    found = [
        find_interactions(np.array(words)[X], y)[0]
        for words in (["low", "medium", "high"], ["a", "b", "c"])
    ]
    assert all((pair.support, pair.test) == ((3, 7), "table") for pair in found)
    assert np.isnan([pair.effect for pair in found]).all()
    assert found[0].log10_p_value == pytest.approx(found[1].log10_p_value, rel=0.05)


def test_the_later_of_two_ordered_labels_marks_the_cases(study):
    X, y = study
    labels = pd.cut(pd.Series(y), [-np.inf, 1, np.inf], labels=["low", "high"])
    assert find_interactions(X, labels) == find_interactions(X, y > 1)


def test_an_index_in_another_order_is_pointed_out(study):
    X, y = as_frame(study[0]), pd.Series(study[1])
    with pytest.warns(UserWarning, match=r"y.loc\[X.index\]") as caught:
        find_interactions(X, y.sort_values())
    assert caught[0].filename == __file__


def test_a_trait_in_plinks_three_codes_is_pointed_out(study):
    with pytest.warns(UserWarning, match="read as a measurement") as caught:
        find_interactions(study[0], np.arange(N) % 3)
    assert caught[0].filename == __file__


def test_minus_nine_among_its_like_is_a_measurement(study):
    X, y = study
    assert supports(find_interactions(X, np.round(5 * y) - 9)) == [(3, 7)]


def test_tables_follow_a_sorted_list(study):
    found = find_interactions(*study, alpha=None, top=3)
    best = found.tables[0]
    found.reverse()
    assert pickle.loads(pickle.dumps(found)).tables[-1].levels == best.levels


def test_labels_give_the_same(study):
    X, y = study
    sick = y > 1
    for labels in np.where(sick, "sick", "healthy"), pl.Series(2 * sick - 1), sick[:, None]:
        assert find_interactions(X, labels) == find_interactions(X, sick)


@pytest.mark.parametrize("n_other", [3, 60])
def test_measurements_and_categories(rng, n_other):
    X = as_frame(rng.normal(size=(N, n_other)))
    X["dose"], X["shop"] = rng.exponential(size=N), rng.choice(list("abcdefghijkl"), N)
    X["day"], X["constant"] = rng.integers(7, size=N), 1
    commonest = X["shop"] == X["shop"].mode()[0]
    y = 0.5 * X["x0"] * X["dose"] + 3 * commonest * (X["day"] % 2) + rng.normal(size=N)
    found = find_interactions(X, y)
    assert {item.names for item in found} == {("x0", "dose"), ("shop", "day")}
    assert found.search.n_sets == (n_other + 3) * (n_other + 2) / 2
    assert {table.counts.shape for table in found.tables} == {(3, 3), (8, 7)}
    assert all(len(set(names)) == len(names) for table in found.tables for names in table.levels)


def test_a_trait_without_noise(study):
    X, _ = study
    assert not find_interactions(X, X[:, 0] + 2.0 * X[:, 1])
    assert not find_interactions(X, X[:, 0] > 0)
    assert supports(find_interactions(X, (X[:, 0] > 0) ^ (X[:, 1] > 0))) == [(0, 1)]


def test_a_skewed_trait_costs_no_power_and_keeps_its_units(study):
    X, y = study
    (skewed,), (normal,) = find_interactions(X, 100 * np.exp(y)), find_interactions(X, y)
    assert skewed.log10_p_value < 0.6 * normal.log10_p_value
    assert skewed.effect > 500


def test_one_wild_value_hides_nothing(study):
    X, y = study
    y[5] = 1e6
    assert supports(find_interactions(X, y)) == [(3, 7)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "X.trait"),
        ({"y": np.ones(N)}, "only one value"),
        ({"y": np.ones(N - 1)}, "1000 rows, but y has 999"),
        ({"y": np.full(N, np.nan)}, "Only 0 of 1000"),
        ({"y": np.resize([1, 2, -9], N)}, "PLINK's code"),
        ({"y": np.resize([170, 182.5, 155, -9], N)}, "PLINK's code"),
        ({"covariates": np.resize([18, 40, 85, -9], N)}, "covariates holds -9"),
        ({"y": pd.Series(np.arange(N) % 4, dtype="category")}, "4 classes"),
        ({"y": np.resize(["a", "b", "c"], N)}, "3 classes"),
        ({"y": np.resize([1, np.inf], N)}, "infinity"),
        ({"y": np.ones((N, 2))}, "one trait"),
        ({"covariates": np.arange(N).astype(str)}, "identifiers"),
        ({"covariates": pd.DataFrame({"a": 1, "b": ["x", 2] * 500})}, "'b' of covariates"),
        ({"among": ["rs1", "x2"]}, "'rs1'"),
        ({"among": [3, 12]}, "12 columns"),
        ({"among": np.zeros(12, bool)}, "selects no columns"),
        ({"y": np.where(np.arange(N) % 50, np.linspace(-20, 20, N), -9)}, "PLINK's code"),
        ({"y": np.arange(N), "covariates": 2 * np.arange(N)}, "the trait itself"),
        ({"covariates": pd.DataFrame({"IID": range(N), "a": 1})}, "column of IDs"),
        ({"among": [3]}, "nothing to scan"),
        ({"among": ([1], [2], [3])}, "r=2 lists"),
        ({"alpha": None}, "give top"),
        ({"r": 4}, "'r' parameter"),
        ({"X": np.ones(N)}, "rows by columns"),
    ],
)
def test_bad_input(study, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        find_interactions(**{"X": study[0], "y": study[1], **change})
