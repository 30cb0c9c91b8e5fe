"""One round of the collision search, on a table small enough to follow."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

NAMES, LEFT, RIGHT = "abcdefgh", (1, 2), (5, 7)
N_SLICE, N_KEY, N_ROWS = 2, 4, 12
PARTS = [
    ("slice", slice(0, N_SLICE), "#9ecae1"),
    ("bucket", slice(N_SLICE, N_KEY), "#deebf7"),
    ("signature", slice(N_KEY, N_ROWS), "#eeeeee"),
]

X = np.random.default_rng(3).integers(2, size=(N_ROWS, len(NAMES)))
y = np.bitwise_xor.reduce(X[:, LEFT + RIGHT], axis=1)
WRONG_ROW = 8
y[WRONG_ROW] ^= 1

pairs = list(combinations(range(len(NAMES)), 2))
rights = {pair: X[:, pair[0]] ^ X[:, pair[1]] for pair in pairs}
lefts = {pair: word ^ y for pair, word in rights.items()}


def name(pair):
    return "⊕".join(NAMES[column] for column in pair)


def draw_word(ax, row, label, word, marked=(), bold=False):
    ax.text(-0.8, row, label, ha="right", va="center", weight="bold" if bold else None)
    for _, part, color in PARTS:
        for place in range(N_ROWS)[part]:
            fill = "#fc9272" if place in marked else color
            ax.add_patch(plt.Rectangle((place - 0.5, row - 0.45), 1, 0.9, fc=fill, ec="white"))
            ax.text(place, row, word[place], ha="center", va="center")


figure, axes = plt.subplot_mosaic("AB;CC", figsize=(8.4, 6), height_ratios=[2.6, 1])
figure.suptitle(f"The label is y = {name(LEFT + RIGHT)}. One round of the search for it:")
for ax in axes.values():
    ax.set_axis_off()

ax = axes["A"]
ax.set_title("1. Draw rows: each column becomes a word", loc="left")
for column, label in enumerate(NAMES):
    draw_word(ax, column, label, X[:, column], bold=column in LEFT + RIGHT)
draw_word(ax, len(NAMES) + 0.3, "y", y, [WRONG_ROW], bold=True)
for label, part, _ in PARTS:
    ax.text((part.start + part.stop - 1) / 2, -0.7, label, ha="center", size=8)
ax.text(1.5, 9.1, "key rows: bet that\nno label is wrong", ha="center", va="top", size=8)
ax.text(WRONG_ROW, 9.1, "a wrong label", ha="center", va="top", size=8, color="C3")
ax.set(xlim=(-1.5, N_ROWS), ylim=(10.5, -1.5))

ax = axes["B"]
top = rights[RIGHT][:N_SLICE]
ax.set_title(f"2. Write out one slice, {top[0]}{top[1]}: halves meet by bucket", loc="left")
for row, bucket in enumerate(np.ndindex(2, 2)):
    key = np.array([*top, *bucket])
    box = {"fc": "#deebf7", "ec": "none", "pad": 4}
    ax.text(0, row, "".join(map(str, key)), ha="center", va="center", bbox=box)
    ax.axhline(row + 0.5, color="0.85", lw=0.8)
    for side, words, true_half in (-1, lefts, LEFT), (1, rights, RIGHT):
        here = [pair for pair in pairs if np.array_equal(words[pair][:N_KEY], key)]
        for place, pair in enumerate(here):
            style = {"weight": "bold", "color": "C2"} if pair == true_half else {}
            height = row + (place - (len(here) - 1) / 2) * 0.22
            label = name(pair) + "⊕y" * (side < 0)
            ax.text(side, height, label, ha="center", va="center", **style)
for place, label in enumerate(["left half ⊕ label", "key", "right half"]):
    ax.text(place - 1, -0.65, label, ha="center", size=8)
ax.set(xlim=(-1.7, 1.7), ylim=(3.7, -0.95))

ax = axes["C"]
ax.set_title("3. Compare signatures: true halves differ only where labels are wrong", loc="left")
word = lefts[LEFT]
rivals = [p for p in pairs if p != RIGHT and np.array_equal(rights[p][:N_KEY], word[:N_KEY])]
draw_word(ax, 0, name(LEFT) + "⊕y", word, bold=True)
for row, pair in enumerate([RIGHT, *rivals[:2]], start=1):
    differences = np.flatnonzero(rights[pair] != word)
    draw_word(ax, row, name(pair), rights[pair], differences, bold=pair == RIGHT)
    verdict = f"test {name(LEFT + pair)} on all rows" if len(differences) <= 1 else "rejected"
    color = "C2" if len(differences) <= 1 else "0.4"
    ax.text(N_ROWS, row, f"distance {len(differences)}: {verdict}", va="center", color=color)
ax.set(xlim=(-2.5, 2 * N_ROWS - 1), ylim=(3.6, -0.6))
