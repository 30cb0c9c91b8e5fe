"""Time `find_interactions` from a PLINK file set, beside PLINK 1.9's BOOST if that is installed.

    python examples/benchmarks/interactions.py FOLDER [--people 5000] [--snps 100000] [--measured]

The file set is simulated into FOLDER once, with an XOR of odds ratio 1.75 between two SNPs, and 1%
of calls missing. Set OMP_NUM_THREADS=1 to time one thread. BOOST is timed on a slice, and scaled.
"""

import argparse
import math
import resource
import shutil
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np
from bed_reader import create_bed
from scipy.special import expit

from sklearn_noisy import find_interactions, read_plink

BOOST_WORK = 4e10  # pairs times people: a few seconds


def simulate(stem, n_people, n_snps):
    rng = np.random.default_rng(0)
    causes = {j: rng.binomial(2, 1 - 0.5**0.5, n_people) for j in (n_snps // 7, n_snps // 2)}
    first, second = causes.values()
    sick = rng.random(n_people) < expit(math.log(1.75) * (((first > 0) ^ (second > 0)) - 0.5))
    properties = {"pheno": (1 + sick).astype(str), "chromosome": ["1"] * n_snps}
    with create_bed(f"{stem}.bed", n_people, n_snps, properties) as bed:
        for j, frequency in enumerate(rng.uniform(0.05, 0.5, n_snps)):
            draws = np.frombuffer(rng.bytes(3 * n_people), np.uint8).reshape(3, -1)
            calls = (draws[:2] < int(256 * frequency)).sum(axis=0, dtype=np.int8)
            calls = causes[j].astype(np.int8) if j in causes else calls
            calls[draws[2] < 3] = -127
            bed.write(calls)


def boost_seconds(plink, stem, n_people, n_snps):
    width = min(n_snps, math.isqrt(int(2 * BOOST_WORK / n_people)))
    common = ["--allow-no-sex", "--threads", "1", "--silent", "--out", f"{stem}_slice"]
    cut = ["--thin-count", str(width), "--make-bed"]
    subprocess.run([plink, "--bfile", stem, *cut, *common], check=True)
    start = time.perf_counter()
    scan = ["--fast-epistasis", "boost"]
    subprocess.run([plink, "--bfile", f"{stem}_slice", *scan, *common], check=True)
    return (time.perf_counter() - start) * math.comb(n_snps, 2) / math.comb(width, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=5000)
    parser.add_argument("--snps", type=int, default=100_000)
    parser.add_argument("--measured", action="store_true", help="with ten covariates")
    parser.add_argument("--max-time", type=float, help="stop the scan early")
    parser.add_argument("--no-boost", action="store_true")
    options = parser.parse_args()
    stem = options.folder / f"study_{options.people}x{options.snps}"
    if not stem.with_suffix(".bed").exists():
        simulate(stem, options.people, options.snps)
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(1)
    find_interactions(read_plink(stem)[:100, :100], rng.normal(size=100))  # Compile the kernels.

    start, start_cpu = time.perf_counter(), time.process_time()
    X = read_plink(stem)
    y, covariates = X.trait, None
    if options.measured:
        covariates = rng.normal(size=(len(y), 10))
        y = y + 0.1 * covariates.sum(axis=1) + 0.2 * rng.normal(size=len(y))
    found = find_interactions(X, y, covariates=covariates, max_time=options.max_time)
    seconds, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{found.search}\n{seconds:.1f} s ({cpu:.1f} s of CPU), {gigabytes:.2f} GB at the peak")
    print(f"Planted: {(options.snps // 7, options.snps // 2)}. Found:")
    for pair in found:
        print(f"  {pair.support}, p = {pair.p_value:.1g}")
    plink = shutil.which("plink1.9")
    if plink and found.search.complete and not options.no_boost:
        boost = boost_seconds(plink, stem, options.people, options.snps)
        print(f"BOOST: {boost:.0f} s, which is {boost / seconds:.1f} times as long")


if __name__ == "__main__":
    main()
