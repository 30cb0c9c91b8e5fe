"""The greedy rule: each pair of copies goes to the bit on which it lowers the loss most."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np

from sklearn_noisy import residual_rate

WEIGHTS, EPS, N_PAIRS = np.array([9, 6, 4, 2, 1, 0.5]), 0.1, 6
rows = np.array(list(product([0, 1], repeat=len(WEIGHTS))))
classes = rows @ WEIGHTS > WEIGHTS.sum() / 2
changes = [np.mean(classes != classes[np.arange(len(rows)) ^ flips]) for flips in range(len(rows))]


def loss(copies):
    rates = residual_rate(EPS, copies)
    return np.where(rows, rates, 1 - rates).prod(axis=1) @ changes


copies = np.ones(len(WEIGHTS), int)
gains, losses = [], [loss(copies)]
for _ in range(N_PAIRS):
    gains.append([losses[-1] - loss(copies + pair) for pair in 2 * np.eye(len(WEIGHTS), dtype=int)])
    copies[np.argmax(gains[-1])] += 2
    losses.append(loss(copies))
gains = np.array(gains)

figure, (left, right) = plt.subplots(1, 2, figsize=(8.4, 3.5), width_ratios=[3, 2])
left.imshow(gains / gains.max(axis=1, keepdims=True), cmap="Blues", vmin=0, vmax=2, aspect="auto")
for (step, bit), gain in np.ndenumerate(gains):
    left.text(bit, step, f"{gain:.4f}", ha="center", va="center")
for step, bit in enumerate(gains.argmax(axis=1)):
    left.add_patch(plt.Rectangle((bit - 0.46, step - 0.44), 0.92, 0.88, fill=False, ec="C3", lw=2))
left.set_xticks(range(len(WEIGHTS)), [f"{w:g}\n{n}" for w, n in zip(WEIGHTS, copies, strict=True)])
left.set_yticks(range(N_PAIRS), [f"Pair {step + 1}" for step in range(N_PAIRS)])
left.set_xlabel("Each bit's weight and, below it, its copies in the end")
left.set_title("What two more copies would gain on each bit", loc="left")

right.plot(2 * np.arange(N_PAIRS + 1), losses, "o-", label="Greedy")
right.plot(
    2 * N_PAIRS, loss(np.full(len(WEIGHTS), 3)), "s", color="gray", label="Three copies of each"
)
right.set(xlabel="Extra bits a row", ylabel="Expected noise loss", ylim=(0, None))
right.set_title("The loss after each pair", loc="left")
right.legend()
