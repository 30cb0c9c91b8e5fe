"""Which pairs of 2000 SNPs interact, in a study that is full of things that only look like it?

The study is simulated and written as a PLINK file set. Its 4000 people come from two populations
with different risks. Risk rises with age and with one SNP on its own, and calls fail more often in
cases. The one interaction is that carriers of exactly one of two SNPs have a higher risk.

This needs the plink and frames extras.
"""

import tempfile
from pathlib import Path

import bed_reader
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import train_test_split

from sklearn_noisy import NoisyJuntaClassifier, find_interactions, read_plink

N_PEOPLE, N_SNPS = 4000, 2000
PAIR, ON_ITS_OWN = [137, 642], 1500


def write_study(folder):
    rng = np.random.default_rng(0)
    population, age = rng.integers(2, size=N_PEOPLE), rng.normal(55, 10, N_PEOPLE)
    frequencies = rng.uniform(0.1, 0.45, N_SNPS) + rng.uniform(-0.05, 0.05, (2, N_SNPS))
    frequencies[:, PAIR] = 1 - 0.5**0.5  # Half of all people are carriers.
    calls = rng.binomial(2, frequencies[population]).astype(float)
    for snp in PAIR:  # The next SNP is linked to each.
        calls[:, snp + 1] = np.where(rng.random(N_PEOPLE) < 0.8, calls[:, snp], calls[:, snp + 1])
    exactly_one = (calls[:, PAIR] > 0).sum(axis=1) == 1
    log_odds = 1.5 * exactly_one + 0.4 * calls[:, ON_ITS_OWN] + 0.5 * population + 0.03 * age - 2.9
    sick = rng.random(N_PEOPLE) < expit(log_odds)
    calls[rng.random(calls.shape) < 0.005 + 0.01 * sick[:, None]] = np.nan

    people = [f"person{i}" for i in range(N_PEOPLE)]
    properties = {
        "iid": people,
        "pheno": np.where(sick, "2", "1"),
        "allele_1": ["G"] * N_SNPS,
        "allele_2": ["A"] * N_SNPS,
        "sid": [f"snp{j}" for j in range(N_SNPS)],
        "chromosome": (1 + np.arange(N_SNPS) // 500).astype(str),
        "bp_position": 1 + np.arange(N_SNPS) % 500 * 10_000,
    }
    bed_reader.to_bed(folder / "study.bed", calls, properties)
    pd.DataFrame({"IID": people, "age": age}).sample(frac=1).to_csv(folder / "age.csv", index=False)


with tempfile.TemporaryDirectory() as name:
    write_study(Path(name))
    X = read_plink(Path(name) / "study")
    covariates = pd.read_csv(Path(name) / "age.csv")  # Its rows will be matched by their IID.

pairs = find_interactions(X, X.trait, covariates=covariates)
print(pairs.search)
print("Lead SNPs:", *X.feature_names[list(pairs.search.leads)])
print(pairs.to_frame().drop(columns=["raw_p_value", "log10_p_value"]).to_string(), "\n")
levels, _, risks = pairs.tables[0]
print(pd.DataFrame(risks, *levels).round(2))

# The packed genotypes are also an X for the learners, which predict rather than test.
train, test = train_test_split(X, random_state=0)
junta = NoisyJuntaClassifier(r=2, random_state=0).fit(train, train.trait)
print(f"\nSick if {junta.formula_}")
print(f"Accuracy on new people: {junta.score(test, test.trait):.2f}")
