"""How large is the parity, and how much noise must the search allow for? Ask a grid search.

`eta` bounds effort: too low a value misses the parity, and a needlessly high one costs time only
when there is nothing to find.
"""

import warnings

from sklearn.model_selection import GridSearchCV

from sklearn_noisy import NothingFoundWarning, SparseParityClassifier
from sklearn_noisy.datasets import make_sparse_parity

X, y = make_sparse_parity(1500, 400, r=4, eta=0.2, random_state=0)
grid = {"r": [2, 3, 4, 5], "eta": [0.01, 0.2]}
with warnings.catch_warnings(action="ignore", category=NothingFoundWarning):
    search = GridSearchCV(SparseParityClassifier(random_state=0), grid, cv=3).fit(X, y)

results = search.cv_results_
print("  r   eta  accuracy  seconds")
for parameters, accuracy, seconds in zip(
    results["params"], results["mean_test_score"], results["mean_fit_time"], strict=True
):
    print(f"{parameters['r']:3} {parameters['eta']:5} {accuracy:9.3f} {seconds:8.3f}")
print("Best:", search.best_params_, "gives", search.best_estimator_.formula_)
