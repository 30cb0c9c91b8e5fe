"""Both jobs of the library, in a few lines each."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_noisy import RedundancyAllocator, SparseParityClassifier
from sklearn_noisy.datasets import make_sparse_parity

print("The first run compiles the kernels, which takes about ten seconds.\n", flush=True)

# Noisy labels: four of 1000 bits give the label, and a tenth of the labels are wrong.
X, y, truth = make_sparse_parity(1000, 1000, r=4, eta=0.1, return_truth=True, random_state=0)
parity = SparseParityClassifier(r=4, random_state=0).fit(X, y)
print("Planted columns:", truth.support.tolist())
print(f"Found: {parity.formula_}, wrong on {parity.eta_:.1%} of rows, p = {parity.p_value_:.0e}")
print(parity.search_, flush=True)

# Noisy storage: each stored bit flips with probability 0.1. Where should spare copies go?
X, y = load_breast_cancer(return_X_y=True)
model = make_pipeline(StandardScaler(), LogisticRegression())
allocator = RedundancyAllocator(model, eps=0.1).fit(X, y)
print("\nThe fraction of new predictions that bit flips change")
print(f"  with no protection:          {allocator.unprotected_loss_:.2%}")
print(f"  with 3 copies of every bit:  {allocator.uniform_loss_:.2%}")
print(f"  with the same space planned: {allocator.loss_:.2%}")
