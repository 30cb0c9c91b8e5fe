"""Declared categories, spellings, dosages and packed tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sklearn_noisy._bits import pack_columns
from sklearn_noisy.encoding import BitEncoder


def names(X, **parameters):
    return BitEncoder(**parameters).fit(X).get_feature_names_out().tolist()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["1", "2", "3", "?"], "?"),
        (["1.5", "2.5", "NA", "4"], "NA"),
        (["$1,234.50", "$2.00", "$3.10", "$7.00"], "$1,234.50"),
        (["12.5%", "13%", "40%", "7%"], "12.5%"),
    ],
)
def test_amounts_held_as_text_are_refused_unless_declared(frame, cells, named):
    X = frame({"flag": [0, 1, 0, 1], "dose": cells})
    with pytest.raises(TypeError, match=r"'dose'.*categorical=\['dose'\]") as error:
        names(X)
    assert repr(named) in str(error.value)
    typed = X.astype("category") if frame is pd.DataFrame else X.cast({"dose": pl.Categorical})
    assert names(X, categorical=["dose"]) == names(X, categorical=[1]) == names(typed)


def test_declared_numbers_are_categories_in_any_type():
    encoder = BitEncoder(categorical=["x0"]).fit([[10], [20], [30.5], [np.nan]])
    assert encoder.get_feature_names_out().tolist() == [
        "x0=10",
        "x0=20",
        "x0=30.5",
        "x0 is missing",
    ]
    assert encoder.transform([["20"], [10], [11]])[:, :2].tolist() == [[0, 1], [1, 0], [0, 0]]
    assert encoder.text_columns_.tolist() == [0]


@pytest.mark.parametrize("column", ["b", 1, True])
def test_categorical_must_list_columns(column):
    with pytest.raises(ValueError, match="not a column of X"):
        names(pd.DataFrame({"a": [0, 1]}), categorical=[column])


def test_case_is_kept_where_it_tells_categories_apart():
    encoder = BitEncoder().fit([["AA"], ["Aa"], ["aa"]])
    encoded = encoder.read_bits([["aa "], ["AA"], ["aA"], [None]])
    assert encoded.packed.ravel().tolist() == [0b0010, 0, 0b0001]
    assert (encoded.unseen[0, 0], encoded.missing[0, 0]) == (0b0100, 0b1000)


@pytest.mark.parametrize("frequency", [0.02, 0.1, 0.5, 0.9])
def test_dosages_are_cut_between_the_genotypes(frequency):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, frequency, (2000, 3))
    dosages = np.clip(genotypes + rng.normal(0, 0.08, genotypes.shape), 0, 2)
    assert_array_equal(*(BitEncoder().fit_transform(X) for X in (dosages, genotypes)))


def test_skewed_fractions_are_not_dosages():
    fractions = np.random.default_rng(0).exponential(0.15, (2000, 20)).clip(0, 2)
    assert (BitEncoder().fit_transform(fractions).mean(axis=0) >= 0.25).all()


def test_levels_of_bits():
    X = pd.DataFrame({"g": [0, 1, 2, None] * 3, "n": range(12), "t": list("abc") * 4})
    encoder = BitEncoder().fit(X)
    assert encoder.bit_levels_.tolist() == [1, 2, 0, -1, 2, 1, 3, 1, 2, 3]
    assert encoder.missing_bits_.tolist() == [3, -1, -1]


@dataclass
class Genotypes:
    cells: np.ndarray
    feature_names: list

    @property
    def shape(self):
        return self.cells.shape

    def value_planes(self, columns):
        codes = np.nan_to_num(self.cells[:, columns], nan=3)
        return np.array([0, 1, 2, np.nan]), np.array([pack_columns(codes == k) for k in range(4)])


def test_a_packed_table_gives_the_bits_of_its_cells():
    cells = np.random.default_rng(0).choice([0, 1, 2, np.nan], (70, 3))
    packed, frame = Genotypes(cells, list("abc")), pd.DataFrame(cells, columns=list("abc"))
    for parameters in {}, {"categorical": ["b"]}:
        encoder = BitEncoder(**parameters).fit(packed)
        assert encoder.get_feature_names_out().tolist() == names(frame, **parameters)
        assert_array_equal(encoder.transform(packed), encoder.transform(frame))
    with pytest.raises(ValueError, match="same order"):
        encoder.transform(Genotypes(cells, list("bac")))


SIZES = ["tiny", "small", "medium", "large", "huge"]


def ordered(frame, cells, order):
    if frame is pd.DataFrame:
        return frame({"size": pd.Categorical(cells, order, ordered=True)})
    return frame({"size": pl.Series(cells, dtype=pl.Enum(order))})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_ordered_categories_keep_their_order(frame):
    X = ordered(frame, [*SIZES[::-1], None], SIZES)
    encoder = BitEncoder().fit(X)
    assert names(X) == [*(f"size={size}" for size in SIZES), "size is missing"]
    assert encoder.categories_ == {0: [None, *SIZES]}
    assert encoder.ordered_columns_.tolist() == [0]
    assert encoder.describe(0, [0, -1, -1, 0, 0, 0]) == "small<=size<=medium"
    assert names(ordered(frame, ["low", "high"], ["low", "high"])) == ["size=high"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_many_ordered_categories_are_cut_like_numbers(frame):
    encoder = BitEncoder(max_bits=2).fit(ordered(frame, SIZES, SIZES))
    assert encoder.get_feature_names_out().tolist() == ["size>=large", "size>=small"]
    assert encoder.describe(0, [0, -1]) == "size<=medium"
    assert encoder.categories_ == {0: ["tiny", None, None]}
    assert encoder.transform(frame({"size": ["Huge", "small"]})).tolist() == [[1, 1], [0, 1]]


def test_the_category_of_each_level():
    X = [["n", 1, "b"], ["y", 2, "a"], [None, 3, "c"]]
    assert BitEncoder().fit(X).categories_ == {0: ["n", "y"], 2: [None, "a", "b", "c"]}
