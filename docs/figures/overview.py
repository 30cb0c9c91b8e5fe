"""The README's picture: both jobs on held-out rows. Run it with a path to save it there."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_noisy import FixedPointEncoder, RedundancyAllocator, SparseParityClassifier
from sklearn_noisy.datasets import make_sparse_parity

figure, (labels, storage) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")

widths = [10, 30, 100, 300, 1000]
for name, model, colour in [
    ("SparseParityClassifier", SparseParityClassifier(r=3, random_state=0), "C0"),
    ("Gradient boosting", HistGradientBoostingClassifier(random_state=0), "0.5"),
]:
    tables = (make_sparse_parity(3000, n, r=3, eta=0.1, random_state=0) for n in widths)
    scores = [model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for X, y in tables]
    labels.semilogx(widths, scores, "o-", color=colour, label=name)
labels.set(xlabel="Columns", ylabel="Held-out accuracy", ylim=(0.4, 1))
labels.set_title("The XOR of 3 columns, with 10% wrong labels", fontsize=10)
labels.legend(frameon=False, loc="center right")

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, _ = train_test_split(X, y, random_state=0)
model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X_train, y_train)
planner = RedundancyAllocator(FrozenEstimator(model), eps=0.03, storage=FixedPointEncoder(8).fit(X))
extra_bits = [15, 30, 60, 90, 120]
losses = {"Even copies": [], "One BCH block": [], "Planned copies": [], "Planned blocks": []}
for budget in extra_bits:
    copies, blocks = (
        planner.set_params(budget=budget, code=code).fit(X_train).compare(X_test)
        for code in ("repetition", "auto")
    )
    found = copies.uniform, copies.bch, copies.optimised, blocks.optimised
    for curve, loss in zip(losses.values(), found, strict=True):
        curve.append(loss)
for (name, curve), colour in zip(losses.items(), ["0.5", "0.75", "C9", "C0"], strict=True):
    storage.semilogy(extra_bits, curve, "o-", color=colour, label=name)
storage.set(xlabel="Extra bits for a row of 240", ylabel="Held-out predictions changed")
storage.set_title("Breast cancer data, with 3% of bits flipped", fontsize=10)
storage.legend(frameon=False, loc="lower left")

if __name__ == "__main__" and len(sys.argv) == 2:
    figure.savefig(sys.argv[1], dpi=110)
