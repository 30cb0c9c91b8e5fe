"""Find planted gene interactions with NoisyJuntaClassifier, PLINK and BitEpi, on one thread each.

    python examples/benchmarks/genotypes.py [pairs] [triples] [--effects strong weak] [--seed 0]

PLINK 1.9 (``--fast-epistasis``) scans the pairs of 10000 columns, and BitEpi (the ``bitepi``
package) the triples of 500. Either is skipped if it is not installed. They start from their own
file formats, written beforehand; the classifier starts from an array, and its whole fit is timed.
"""

import argparse
import importlib.util
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from sklearn_noisy import NoisyJuntaClassifier

N_PEOPLE = 2000
RISKS = {"strong": 0.8, "weak": 0.61}  # where an odd number of the planted variants is carried
PLINK = shutil.which("plink1.9") or shutil.which("plink")


def simulate(n_columns, order, risk, seed):
    """Return genotypes, cases and the planted columns, of which no subset tells anything."""
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.05, 0.5, n_columns)
    planted = np.sort(rng.choice(n_columns, order, replace=False))
    frequencies[planted] = 1 - 0.5**0.5  # Half of all people are carriers.
    X = sum((rng.random((N_PEOPLE, n_columns)) < frequencies).astype(np.uint8) for _ in range(2))
    odd = (X[:, planted] > 0).sum(axis=1) % 2
    y = (rng.random(N_PEOPLE) < np.where(odd, risk, 1 - risk)).astype(int)
    return X, y, planted.tolist()


def run_junta(X, y, r):
    start = time.perf_counter()
    model = NoisyJuntaClassifier(r, random_state=0).fit(X, y)
    return time.perf_counter() - start, model.support_.tolist()


def run_plink(X, y, folder):
    stem = folder / "study"
    codes = np.array([0b11, 0b10, 0b00], np.uint8)[X.T].reshape(X.shape[1], -1, 4)
    octets = (codes << np.arange(0, 8, 2, dtype=np.uint8)).sum(axis=2, dtype=np.uint8)
    stem.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + octets.tobytes())
    stem.with_suffix(".bim").write_text(
        "".join(f"1 {column} 0 {column + 1} A C\n" for column in range(X.shape[1]))
    )
    stem.with_suffix(".fam").write_text(
        "".join(f"{person + 1} 1 0 0 1 {case + 1}\n" for person, case in enumerate(y))
    )
    options = ["--fast-epistasis", "--epi1", "1e-7", "--threads", "1", "--memory", "1024"]
    start = time.perf_counter()
    subprocess.run(
        [PLINK, "--bfile", stem, "--out", stem, *options], check=True, capture_output=True
    )
    seconds = time.perf_counter() - start
    pairs = np.genfromtxt(stem.with_suffix(".epi.cc"), names=True, ndmin=1)
    best = pairs[pairs["STAT"].argmax()]
    return seconds, sorted([int(best["SNP1"]), int(best["SNP2"])])


def run_bitepi(X, y, folder):
    import bitepi

    people = [f"p{person}" for person in range(len(y))]
    genotypes = [["snp", *people], *([f"s{j}", *column] for j, column in enumerate(X.T.tolist()))]
    cases = [list(pair) for pair in zip(people, y.tolist(), strict=True)]
    study = bitepi.Epistasis(genotypes, cases, working_directory=str(folder))
    # Only triples with a chi-square statistic above about 70 are written out.
    case_rate = y.mean()
    purity = 1 - 2 * case_rate * (1 - case_rate) * (1 - 70 / len(y))
    start = time.perf_counter()
    triples = study.compute_epistasis(p3=purity, threads=1, sort=True)["p3"]
    seconds = time.perf_counter() - start
    return seconds, sorted(int(name[1:]) for name in triples.iloc[0][["SNP_A", "SNP_B", "SNP_C"]])


JOBS = {
    "pairs": (10000, 2, "PLINK", run_plink, PLINK),
    "triples": (500, 3, "BitEpi", run_bitepi, importlib.util.find_spec("bitepi")),
}


def verdict(name, seconds, found, planted):
    return f"{name} {seconds:.2f} s, {'found' if found == planted else 'MISSED'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help="pairs, triples or both")
    parser.add_argument("--effects", nargs="+", choices=RISKS, default=list(RISKS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--r", type=int, help="the classifier's r; by default the rival's order")
    arguments = parser.parse_args()
    run_junta(*simulate(600, 3, 0.8, 0)[:2], 3)  # Loads or compiles the kernels.
    lines = []
    for job in arguments.jobs:
        n_columns, order, rival, run_rival, installed = JOBS[job]
        for effect in arguments.effects:
            X, y, planted = simulate(n_columns, order, RISKS[effect], arguments.seed)
            ours = run_junta(X, y, arguments.r or order)
            line = f"{job}, {effect}: {verdict('junta', *ours, planted)}"
            if installed:
                with tempfile.TemporaryDirectory() as folder:
                    theirs = run_rival(X, y, Path(folder))
                line += f"; {verdict(rival, *theirs, planted)}; ratio {theirs[0] / ours[0]:.1f}"
            else:
                line += f"; {rival} is not installed"
            lines.append(line)
    print(*lines, sep="\n")  # after BitEpi's own output


if __name__ == "__main__":
    main()
