"""How storage plans do on held-out rows, beside the baselines and beside their own `loss_`.

python examples/benchmarks/plan_quality.py [copies] [patterns] [targets] [blocks] [cancer]
"""

import sys
import warnings
from itertools import product

import numpy as np
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_noisy import FixedPointEncoder, RedundancyAllocator, noisy_channel

N_HELD_OUT = 8000


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


def embeddings(n_rows):
    """256 noisy mixtures of 32 factors, eight of which give the label."""
    rng = np.random.default_rng(0)
    mixing, factors = rng.normal(size=(32, 256)) / 6, rng.normal(size=(n_rows, 32))
    X = factors @ mixing + rng.normal(scale=0.5, size=(n_rows, 256))
    return X, factors[:, :8].sum(axis=1) + rng.normal(size=n_rows) > 0


def cancer_split(seed):
    X, y = load_breast_cancer(return_X_y=True)
    train, test, labels, _ = train_test_split(X, y, random_state=seed)
    return FrozenEstimator(logistic().fit(train, labels)), train, test


def split(model, X, y):
    train, labels = X[:-N_HELD_OUT], y[:-N_HELD_OUT]
    return FrozenEstimator(model.fit(train, labels)), train, X[-N_HELD_OUT:]


def plan(model, train, **options):
    return RedundancyAllocator(model, storage=FixedPointEncoder(8), **options).fit(train)


def real_loss(found, X, repeats, unrounded=False, **channel):
    """The fraction of the predictions that change between writing and reading real bytes."""
    data, predict = found.plan_.encode(X, clip=True), found.estimator_.predict
    clean = predict(X if unrounded else found.plan_.decode(data))
    noisy = noisy_channel(data * repeats, found.eps, random_state=0, **channel)
    return np.mean(predict(found.plan_.decode(noisy)) != np.tile(clean, repeats))


def span(values):
    return f"{min(values):.2g} to {max(values):.2g}"


def fitted_models(seed):
    """Yield each model's name, the model, its 500 training rows and held-out ones."""
    for name, model, n_classes in [
        ("logistic", logistic(), 2),
        ("naive Bayes", GaussianNB(), 2),
        ("tree", DecisionTreeClassifier(random_state=0), 2),
        ("forest", RandomForestClassifier(30, random_state=0), 2),
        ("boosting", GradientBoostingClassifier(n_estimators=50, random_state=0), 2),
        ("ten classes", logistic(), 10),
    ]:
        options = {"n_informative": 10, "n_redundant": 10, "n_classes": n_classes}
        table = make_classification(500 + N_HELD_OUT, 30, **options, random_state=seed)
        yield name, *split(model, *table)


def copies():
    print(f"Copies, eps 0.1 to 1e-6, budgets 12.5% to 200%, {N_HELD_OUT} held-out rows")
    for name, model, train, test in fitted_models(1):
        gains, errors = [], []
        for eps, budget in product([0.1, 1e-3, 1e-6], [0.125, 2.0]):
            found = plan(model, train, eps=eps, budget=budget)
            losses = found.compare(test)
            gains.append(losses.optimised / losses.uniform)
            errors.append(found.loss_ / losses.optimised)
        print(f"  {name}: planned / even {span(gains)}; loss_ / held-out {span(errors)}")


def patterns(n_tables=6):
    print(f"{n_tables} tables of 60 bits, each row one of 2 to 12 patterns with 15% of bits wrong")
    forest = RandomForestClassifier(30, random_state=0)
    for name, template in ("logistic", LogisticRegression()), ("forest", forest):
        errors, n_inside = [], 0
        for seed in range(n_tables):
            rng, n_patterns = np.random.default_rng(seed), 2 + 2 * seed
            which = rng.integers(n_patterns, size=500 + N_HELD_OUT)
            X = (rng.random((n_patterns, 60)) < 0.5)[which] ^ (rng.random((len(which), 60)) < 0.15)
            model, train, test = split(template, X, which % 2)
            found = plan(model, train, eps=0.01, budget=0.25)
            loss, (low, high) = found.compare(test).optimised, found.loss_interval_
            errors.append(found.loss_ / loss)
            n_inside += low <= loss <= high
        print(f"  {name}: loss_ / held-out {span(errors)}; {n_inside} inside loss_interval_")


def targets():
    print("Held-out loss / target_loss, for targets from 0.02 to 1e-7 and both codes")
    settings = (0.1, 0.02, "repetition"), (1e-3, 1e-5, "repetition"), (1e-3, 1e-7, "auto")
    for name, model, train, test in fitted_models(2):
        ratios = [
            plan(model, train, eps=eps, target_loss=target, code=code).compare(test).optimised
            / target
            for eps, target, code in settings
        ]
        print(f"  {name}: {span(ratios)}")


def blocks():
    print('code="auto": its held-out loss, loss_ over that, and how far it is below the baselines')
    tables = {"cancer": cancer_split(0), "embeddings": split(logistic(), *embeddings(8500))}
    for name, (model, train, test) in tables.items():
        for eps, budget in (0.1, 2.0), (0.01, 0.25), (1e-3, 0.125), (1e-6, 0.125):
            found = plan(model, train, eps=eps, budget=budget, code="auto")
            losses = found.compare(test[:1000])
            repeated = plan(model, train, eps=eps, budget=budget).compare(test[:1000]).optimised
            loss = losses.optimised
            print(
                f"  {name}, eps={eps}, {budget:.1%}: {loss:.1e}, {found.loss_ / loss:.2f}; "
                f"copies {repeated / loss:.3g}x, one block {losses.bch / loss:.3g}x"
            )


def cancer(n_splits=5):
    print(f"Breast cancer, real bytes, held-out rows, means of {n_splits} splits")
    figures = []
    for model, train, test in map(cancer_split, range(n_splits)):
        found, rare = plan(model, train, eps=0.1), plan(model, train, eps=0.01)
        narrow = RedundancyAllocator(model, eps=0.1, total_bits=270).fit(train)
        figures.append(
            {
                "eps=0.1, three copies": found.compare(test).uniform,
                "eps=0.1, planned": real_loss(found, test, 300),
                "eps=0.1, its loss_": found.loss_,
                "eps=0.1, total_bits=270": real_loss(narrow, test, 300, unrounded=True),
                "eps=0.01, planned": real_loss(rare, test, 2000),
                "eps=0.01, in bursts of 4": real_loss(rare, test, 2000, burst_length=4),
            }
        )
    for name in figures[0]:
        values = [each[name] for each in figures]
        print(f"  {name}: {np.mean(values):.2g} ({span(values)})")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* outside the stored range")
    parts = {part.__name__: part for part in (copies, patterns, targets, blocks, cancer)}
    for part in sys.argv[1:] or parts:
        parts[part]()
