"""Each round of the additive booster finds a parity in the residuals, and refits all terms."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

NAMES, N_ROWS = "abcdefgh", 1500
rng = np.random.default_rng(0)
signs = rng.choice([-1, 1], size=(N_ROWS, len(NAMES)))
subsets = [subset for size in (1, 2, 3) for subset in combinations(range(len(NAMES)), size)]
parities = np.stack([-(-signs[:, subset]).prod(axis=1) for subset in subsets], axis=1)
truth = [subsets.index(subset) for subset in [(1, 4), (2, 5, 7), (3,)]]
y = rng.random(N_ROWS) < expit(parities[:, truth] @ [2.0, 1.1, 0.6])
names = ["⊕".join(NAMES[column] for column in subset) for subset in subsets]
THRESHOLD = 3.5  # Chance takes one of this many parities above it in about 5% of tables.

figure, axes = plt.subplots(4, 1, figsize=(8.4, 5), sharex=True, sharey=True)
terms, chances, model = [], np.full(N_ROWS, y.mean()), "a constant"
for number, ax in enumerate(axes, start=1):
    scores = np.abs((y - chances) @ parities) / np.sqrt(np.sum(chances * (1 - chances)))
    best = scores.argmax()
    ax.bar(range(len(scores)), scores, color="0.6")
    ax.axhline(THRESHOLD, color="C3", linestyle="--", linewidth=1)
    ax.set_title(f"Round {number}. The score so far is {model}", loc="left")
    if scores[best] < THRESHOLD:
        ax.text(
            len(scores) / 2, THRESHOLD + 2, "Nothing is significant: stop", ha="center", color="C3"
        )
        break
    ax.bar(best, scores[best], color="C2")
    ax.text(best + 1, scores[best], f"add {names[best]}", va="center", color="C2", weight="bold")
    terms.append(best)
    fit = LogisticRegression().fit(parities[:, terms], y)
    chances = fit.predict_proba(parities[:, terms])[:, 1]
    model = " + ".join(f"{w:.2f} [{names[t]}]" for w, t in zip(fit.coef_[0], terms, strict=True))
axes[-1].set(
    xticks=[], xlabel="All parities of up to three bits", xlim=(-1, len(names)), ylim=(0, 29)
)
figure.supylabel("Correlation with the residuals, in standard errors", size="medium")
