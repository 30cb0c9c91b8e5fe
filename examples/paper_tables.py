"""Tables 1 and 2 of the noise-loss paper, computed without its 50-bucket approximation.

    python examples/paper_tables.py [--votes CSV] [--movies CSV] [--bikes CSV]

Table 1 needs no data. Table 2 gets a part for each file, whose last column is the target:

    --votes   the 1984 congressional voting records: 16 columns of y, n or nothing
    --movies  movie reviews as word bits: the first 80% of the rows train, the last 250 test
    --bikes   daily bike rentals; columns that are not numbers, such as the date, are dropped

The paper gives neither its splits nor its feature sets, so Table 2 agrees with it in trend only.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.feature_selection import chi2
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import BernoulliNB

from sklearn_noisy.metrics import expected_noise_loss
from sklearn_noisy.robustness import RedundancyAllocator, residual_rate


def table_1():
    print("Table 1: chance that the class changes, eps=0.1, four extra bits")
    print("p0(x1) p0(x2) p1(x1) p1(x2)   uniform      none    all x1    all x2")
    inputs = [[0, 0], [0, 1], [1, 0], [1, 1]]
    for zeros in np.array([[[0.1, 0.11], [0.9, 0.89]], [[0.2, 0.19], [0.7, 0.7]]]):
        model = BernoulliNB().fit(inputs, [0, 0, 1, 1])
        model.feature_log_prob_ = np.log1p(-zeros)
        losses = [
            expected_noise_loss(model, inputs, residual_rate(0.1, copies))
            for copies in ([3, 3], [1, 1], [5, 1], [1, 5])
        ]
        print(*(f"{p:6.2f}" for p in zeros.ravel()), *(f"{loss:9.6f}" for loss in losses))


def table_2(title, model, X, eps):
    def allocate(budget):
        # The paper plans for the very rows on which it measures.
        options = {"eps": eps, "budget": budget, "smoothing": 0}
        return RedundancyAllocator(FrozenEstimator(model), **options).fit(X)

    n_bits = len(allocate(0).copies_)
    print(f"\nTable 2, {title}: eps={eps}, {n_bits} stored bits, budget {2 * n_bits} R")
    print(" R     uniform   optimised   ratio")
    for R in range(1, 11):
        found = allocate(2 * n_bits * R)
        uniform, loss = found.uniform_loss_, found.loss_
        print(f"{R:2} {uniform:11.4g} {loss:11.4g} {uniform / loss:7.3f}")


def read(path):
    table = pd.read_csv(path)
    return table.iloc[:, :-1], table.iloc[:, -1]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("--votes", "--movies", "--bikes"):
        parser.add_argument(name, metavar="CSV")
    parser.add_argument("--eps", type=float, default=0.2, help="the flip rate of Table 2")
    options = parser.parse_args()

    table_1()
    if options.votes:
        X, y = read(options.votes)
        X = X.isin(["y", 1])
        table_2("voting", BernoulliNB().fit(X, y), X, options.eps)
    if options.movies:
        X, y = read(options.movies)
        train = slice(len(X) * 4 // 5)
        ranking = X.columns[np.argsort(-chi2(X[train], y[train])[0])]
        for title, words in ("best 20 words", ranking[:20]), ("next 20 words", ranking[20:40]):
            model = BernoulliNB().fit(X[words][train], y[train])
            table_2(f"movie reviews, {title}", model, X[words][-250:], options.eps)
    if options.bikes:
        X, y = read(options.bikes)
        X = X.select_dtypes("number")
        table_2("bike rentals", LinearRegression().fit(X, y), X, options.eps)


if __name__ == "__main__":
    main()
