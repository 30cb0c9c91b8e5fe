"""The distribution of one row's shift, its tail past the margin, and the tilt that reaches it."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import optimize

MARGIN, REACH = 55, 400
pushes = np.rint(np.random.default_rng(0).normal(1, 9, size=100)).astype(int)
shifts = np.arange(-REACH, REACH + 1)
is_tail = shifts > MARGIN


def distribution(eps):
    chances = (shifts == 0).astype(float)
    for push in pushes:
        chances = (1 - eps) * chances + eps * np.roll(chances, push)
    return chances


def draw(ax, chances, title):
    ax.fill_between(shifts, chances, step="mid", color="#9ecae1", label="The class stays")
    ax.fill_between(shifts, chances, where=is_tail, step="mid", color="C3", label="It changes")
    ax.axvline(MARGIN + 0.5, color="black", linewidth=1)
    ax.set(xlim=(-90, 130), xlabel="Shift S of the score")
    ax.set_title(title, loc="left")


figure, (left, right) = plt.subplots(1, 2, figsize=(8.4, 3.4))
chances = distribution(0.1)
draw(left, chances, f"eps = 0.1: the loss is the tail, {chances[is_tail].sum():.3f}")
left.text(MARGIN + 4, 0.9 * chances.max(), "margin t")
left.set(ylabel="Probability", ylim=(0, 1.3 * chances.max()))
left.legend(loc="upper left")

chances = distribution(0.001)
draw(right, chances, f"eps = 0.001: the tail is {chances[is_tail].sum():.0e}")
theta = optimize.minimize_scalar(
    lambda theta: np.log(chances @ np.exp(theta * (shifts - MARGIN))), bounds=(0, 1)
).x
tilted = chances * np.exp(theta * shifts)
(line,) = right.step(shifts, tilted / tilted.sum(), where="mid", color="C2", linewidth=1)
right.legend([line], ["Tilted by exp(theta S), it centres on t"], loc="upper right", framealpha=1)
right.set(yscale="log", ylim=(1e-14, 300), yticks=10.0 ** np.arange(-12, 1, 3))
