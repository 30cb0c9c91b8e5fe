"""How should a diagnostic model's measurements be stored on a medium that flips bits?

Makes plans for a very noisy and for a better medium, checks them on held-out rows, and runs one
end to end from its saved form.
"""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_noisy import RedundancyAllocator, RepetitionPlan, noisy_channel

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, _ = train_test_split(X, y, random_state=0)
# A few new measurements lie outside the range seen so far. They are stored as its nearest end.
X_test = X_test.clip(X_train.min(), X_train.max(), axis=1)
model = make_pipeline(StandardScaler(), LogisticRegression())

print("Chance that a held-out diagnosis changes")
print(" eps  extra bits  code        unprotected  even copies    one block      planned")
for eps, budget, code in (0.1, 2.0, "repetition"), (0.1, 2.0, "auto"), (0.01, 0.25, "auto"):
    allocator = RedundancyAllocator(model, eps=eps, budget=budget, code=code).fit(X_train, y_train)
    losses = allocator.compare(X_test)
    figures = losses.unprotected, losses.uniform, losses.bch, losses.optimised
    print(f"{eps:4} {allocator.budget_:11}  {code:10}", *(f"{loss:12.4f}" for loss in figures))

plan = RepetitionPlan.from_json(allocator.plan_.to_json())
print(f"\nThe last plan:\n{plan}")
data = plan.encode(np.tile(X_test, (1000, 1)))
clean, noisy = (
    allocator.estimator_.predict(pd.DataFrame(plan.decode(each), columns=X.columns))
    for each in (data, noisy_channel(data, allocator.eps, random_state=0))
)
print(f"\nWritten, flipped and read back, {np.mean(clean != noisy):.4f} of held-out rows changed.")
