"""Which of 1000 genetic variants cause a disease, if none of them tells anything alone?

The study is simulated: 3000 people, genotypes 0, 1 or 2, and 2% failed readings. The risk is high
for carriers of exactly one of two variants. A test of one variant at a time sees nothing, and
neither does a forest.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from sklearn_noisy import NoisyJuntaClassifier, ParityFeatures

N_PEOPLE, N_VARIANTS = 3000, 1000
CAUSES = [137, 642]

rng = np.random.default_rng(0)
frequencies = rng.uniform(0.05, 0.5, N_VARIANTS)
frequencies[CAUSES] = 1 - 0.5**0.5  # Half of all people are carriers.
genotypes = rng.binomial(2, frequencies, (N_PEOPLE, N_VARIANTS))
risk = np.where((genotypes[:, CAUSES] > 0).sum(axis=1) == 1, 0.75, 0.25)
status = np.where(rng.random(N_PEOPLE) < risk, "sick", "healthy")
readings = pd.DataFrame(genotypes).add_prefix("snp").mask(rng.random(genotypes.shape) < 0.02)
X, X_test, y, y_test = train_test_split(readings, status, random_state=0)

_, p_values = f_classif(X.fillna(0), y)
print("Ranks of the true variants, tested one at a time:", p_values.argsort().argsort()[CAUSES] + 1)
forest = RandomForestClassifier(random_state=0).fit(X, y)
print(f"Accuracy of a forest: {forest.score(X_test, y_test):.2f}")

junta = NoisyJuntaClassifier(r=3, random_state=0).fit(X, y)
print(f"Accuracy of the junta: {junta.score(X_test, y_test):.2f} (the true risks give about 0.75)")
print(f"\nSick if {junta.formula_}; corrected p-value {junta.p_value_:.0e}\n")
table = pd.DataFrame(
    {"people": junta.counts_.sum(axis=-1).ravel(), "risk": junta.table_[..., 1].ravel()},
    index=pd.MultiIndex.from_product(junta.levels_),
)
print(table.round(2))

# The same search can feed any other model.
pipeline = make_pipeline(ParityFeatures(r=2, n_components=3, random_state=0), LogisticRegression())
pipeline.fit(X, y)
print(f"\nAccuracy of logistic regression on parities: {pipeline.score(X_test, y_test):.2f}")
for name, p_value in zip(pipeline[0].get_feature_names_out(), pipeline[0].p_values_, strict=True):
    print(f"  {name}: p = {p_value:.1g}")
