"""Gaussian elimination on a few trusted rows leaves a smaller instance of the same problem."""

import matplotlib.pyplot as plt
import numpy as np

NAMES, SUPPORT, N_PIVOTS, N_ROWS, WRONG_ROW = "abcdefghy", [0, 2, 5, 7], 4, 11, 8

before = np.random.default_rng(2).integers(2, size=(N_ROWS, len(NAMES)))
before[:, -1] = np.bitwise_xor.reduce(before[:, SUPPORT], axis=1)
before[WRONG_ROW, -1] ^= 1

after = before.copy()
for column in range(N_PIVOTS):
    pivot = column + np.flatnonzero(after[column:N_PIVOTS, column])[0]
    after[[column, pivot]] = after[[pivot, column]]
    others = (after[:, column] == 1) & (np.arange(N_ROWS) != column)
    after[others] ^= after[column]


def parity(columns):
    return " ⊕ ".join(NAMES[column] for column in columns)


def draw(ax, matrix, title):
    for (row, column), value in np.ndenumerate(matrix):
        is_label = column == len(NAMES) - 1
        fill = "#9ecae1" if row < N_PIVOTS else "#eeeeee"
        fill = "#fc9272" if is_label and row == WRONG_ROW else fill
        is_gone = matrix is after and row >= N_PIVOTS and column < N_PIVOTS
        x = column + 0.3 * is_label
        ax.add_patch(plt.Rectangle((x - 0.5, row - 0.5), 1, 1, fc=fill, ec="white"))
        ax.text(x, row, value, ha="center", va="center", color="0.7" if is_gone else "black")
    for column, name in enumerate(NAMES):
        style = {"weight": "bold", "color": "C2"} if column in SUPPORT else {}
        ax.text(column + 0.3 * (name == "y"), -0.8, name, ha="center", **style)
    ax.set(xlim=(-2.6, len(NAMES) + 2.2), ylim=(N_ROWS, -1.6))
    ax.set_title(title)
    ax.set_axis_off()


figure, (left, right) = plt.subplots(1, 2, figsize=(8.4, 3.6))
draw(left, before, f"1. y = {parity(SUPPORT)}, with some labels wrong")
left.text(-0.8, 1.5, "bet that\nthese are\nright", ha="right", va="center", color="C0")
left.text(len(NAMES), WRONG_ROW, "wrong", va="center", color="C3")

remaining = [column for column in SUPPORT if column >= N_PIVOTS]
draw(right, after, f"2. XOR those rows into the others to clear a to {NAMES[N_PIVOTS - 1]}")
size = len(NAMES) - N_PIVOTS + 0.3, N_ROWS - N_PIVOTS
right.add_patch(plt.Rectangle((N_PIVOTS - 0.5,) * 2, *size, fill=False, ec="C2", lw=2))
right.text(
    len(NAMES), 6, f"3. Search\nwhat is left:\ny = {parity(remaining)}", va="center", color="C2"
)
right.text(len(NAMES), WRONG_ROW, "still wrong", va="center", color="C3")
right.text(
    len(NAMES),
    1.5,
    "4. Read off\nthe rest:\n" + parity(SUPPORT[: -len(remaining)]),
    va="center",
    color="C0",
)
right.set_xlim(-1, len(NAMES) + 3.8)
