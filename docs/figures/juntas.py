"""A junta is found through one parity, and completed by searching inside that parity's cells."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

NAMES = "abcdef"
rng = np.random.default_rng(0)
X = rng.integers(2, size=(4000, len(NAMES)))
a, b, c, d = X[:, :4].T
y = np.where(a ^ b, 1, c ^ d ^ a) ^ (rng.random(len(X)) < 0.1)
SUBSETS = [subset for size in (1, 2) for subset in combinations(range(len(NAMES)), size)]


def draw_correlations(ax, rows, subsets, title):
    values = [np.bitwise_xor.reduce(X[rows][:, subset], axis=1) for subset in subsets]
    sizes = np.abs([np.corrcoef(value, y[rows])[0, 1] for value in values])
    names = ["⊕".join(NAMES[column] for column in subset) for subset in subsets]
    ax.bar(names, sizes, color=np.where(sizes > 0.1, "C2", "0.6"))
    ax.tick_params(axis="x", rotation=90, labelsize=8)
    ax.set(ylim=(0, 0.9), ylabel="Correlation with the label")
    ax.set_title(title, loc="left")


def draw_table(ax, n_columns, title):
    cells = X[:, :n_columns] @ (1 << np.arange(n_columns)[::-1])
    table = (np.bincount(cells, y) / np.bincount(cells)).reshape(4, -1).T
    ax.imshow(table, cmap="RdBu_r", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(table):
        color = "white" if abs(share - 0.5) > 0.3 else "black"
        ax.text(column, row, f"{share:.2f}", ha="center", va="center", color=color)
    ax.set_xticks(range(4), [f"a={i}\nb={j}" for i, j in np.ndindex(2, 2)])
    ax.set_yticks(
        *((range(4), [f"c={i}, d={j}" for i, j in np.ndindex(2, 2)]) if n_columns > 2 else ([],))
    )
    ax.set_title(title, loc="left")


figure, axes = plt.subplots(2, 2, figsize=(8.4, 5), width_ratios=[3, 2])
draw_correlations(
    axes[0, 0], slice(None), SUBSETS, "1. No column tells anything alone; a parity does"
)
draw_table(axes[0, 1], 2, "2. Tabulate P(y = 1) on a and b")
others = [subset for subset in SUBSETS if min(subset) >= 2]
draw_correlations(
    axes[1, 0], (a == 0) & (b == 0), others, "3. Search again inside a cell: a=0, b=0"
)
draw_table(axes[1, 1], 4, "4. Add c, d. Nothing is left to find")
