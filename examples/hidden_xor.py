"""Is there a pattern that gradient boosting misses? Here three of 300 columns hide one."""

import time

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from sklearn_noisy import SparseParityClassifier, find_parities
from sklearn_noisy.datasets import make_sparse_parity

X, y = make_sparse_parity(6000, 300, r=3, eta=0.1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

print("The best parities:")
for parity in find_parities(X_train, y_train, r=3, top=3, random_state=0):
    print(f"  {parity.formula:32} error {parity.error:.3f}  p = {parity.p_value:.2g}")

print("A tenth of the labels are wrong, so the best possible accuracy is about 0.9.")
for model in LogisticRegression(), HistGradientBoostingClassifier(), SparseParityClassifier(r=3):
    start = time.perf_counter()
    accuracy = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"  {type(model).__name__:32} {accuracy:.3f} in {time.perf_counter() - start:.2f} s")
