"""What planning knows about the training table."""

from typing import NamedTuple

from sklearn_noisy.search.kernels import Margins, Reals


class TableSummary(NamedTuple):
    """The shape and the weights of the training table."""

    n_columns: int
    n_rows: int
    n_words: int  # of a packed column
    margins: Margins
    max_weights: tuple[int, int]  # of one row, in each class
    counted_fraction: float = 1.0  # of the columns: a scan derives the counts of the others


def mean_of_draws(by_class: Reals, positive_rate: float) -> Reals:
    """Average a rate that is given by class, over rows of which `positive_rate` are of class 1."""
    return (1 - positive_rate) * by_class[0] + positive_rate * by_class[1]
