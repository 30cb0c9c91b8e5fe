"""How should a diagnostic model's measurements be stored on a medium that flips 10% of its bits?

Plans the copies, checks the plan on held-out rows, and runs it end to end from its saved form.
"""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_noisy.robustness import RedundancyAllocator, RepetitionPlan, noisy_channel

EPS = 0.1

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, _ = train_test_split(X, y, random_state=0)
model = make_pipeline(StandardScaler(), LogisticRegression())
allocator = RedundancyAllocator(model, eps=EPS).fit(X_train, y_train)
print(allocator.plan_)

# A few new measurements lie outside the range seen so far. They are stored as its nearest end.
storage = allocator.storage_
X_test = X_test.clip(storage.low_, storage.high_, axis=1)
print("\nChance that a diagnosis changes   unprotected   three copies   planned")
for name, rows in ("training rows", X_train), ("held-out rows", X_test):
    print(f"{name:31}" + "{:14.4f}{:15.4f}{:10.4f}".format(*allocator.compare(rows)))

thrifty = RedundancyAllocator(model, eps=EPS, target_loss=allocator.uniform_loss_)
print(
    f"\nThree copies of everything take {allocator.budget_} extra bits a row. "
    f"A plan does as well with {thrifty.fit(X_train, y_train).budget_}."
)

plan = RepetitionPlan.from_json(allocator.plan_.to_json())
data = plan.encode(np.tile(X_test, (200, 1)))
clean, noisy = (
    allocator.estimator_.predict(pd.DataFrame(plan.decode(each), columns=X.columns))
    for each in (data, noisy_channel(data, EPS, random_state=0))
)
print(f"Written, flipped and read back, {np.mean(clean != noisy):.4f} of held-out rows changed.")
