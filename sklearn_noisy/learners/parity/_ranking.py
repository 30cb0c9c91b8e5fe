"""The ranking of parities for a binary label, which the classifier and `find_parities` share."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from sklearn_noisy._sklearn_private import Interval, StrOptions
from sklearn_noisy.learners._core import CONSTRAINTS, TrainingSet, join_conditions
from sklearn_noisy.learners.parity._cuts import CutSearch, ranked
from sklearn_noisy.learners.parity._missing import N_RUNNERS_UP, retest_where_defined
from sklearn_noisy.search import (
    ALGORITHMS,
    Clock,
    Parity,
    Sample,
    SearchReport,
    Settings,
    effort_budget,
    search_parities,
)

PARITY_CONSTRAINTS: dict[str, list[Any]] = {
    **CONSTRAINTS,
    "r": [Interval(Integral, 1, None, closed="left"), None],
    "algorithm": [StrOptions(set(ALGORITHMS))],
}


def binary_sample(training: TrainingSet) -> Sample:
    """Prepare a two-class training set for the search."""
    if len(training.classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(training.classes)} classes; "
            "NoisyJuntaClassifier and BoostedParityClassifier take more."
        )
    return Sample(training.X.bit_matrix, training.labels == 1, training.X.counts)


def rank_parities(
    training: TrainingSet, settings: Settings, clock: Clock, rng: np.random.Generator
) -> tuple[list[Parity], SearchReport]:
    """Search the first bits, move the cuts of the finds, and retest them without missing cells."""
    sample, log_alpha = binary_sample(training), math.log(settings.alpha)
    found, report = _search(training, sample, settings, clock, rng)
    retested = retest_where_defined(training.X, training.contrasts(), found, settings.r)
    pairs = zip(found, retested, strict=True)
    if any(old.log_p_value <= min(log_alpha, 0) < new.log_p_value for old, new in pairs):
        # Missing cells explain a find away, and it may have displaced a true one.
        wider = settings._replace(top=settings.top + N_RUNNERS_UP, stop="best")
        found, report = _search(training, sample, wider, clock, rng)
        retested += retest_where_defined(training.X, training.contrasts(), found, settings.r)
    ranking = [p for p in ranked(retested) if p.log_p_value <= log_alpha][: settings.top]

    if len(found) == settings.top + N_RUNNERS_UP and (
        len(ranking) < settings.top or ranking[-1].log_p_value > found[-1].log_p_value
    ):  # Even the wider search ended among the parities that were explained away.
        report = replace(report, complete=False, ruled_out={})
    if [parity.bits for parity in ranking[:1]] != [parity.bits for parity in found[:1]]:
        report = replace(report, found=bool(ranking), unique=None)
    return ranking, report


def _search(
    training: TrainingSet,
    sample: Sample,
    settings: Settings,
    clock: Clock,
    rng: np.random.Generator,
) -> tuple[list[Parity], SearchReport]:
    found, report = search_parities(sample, settings, effort_budget(clock.max_time), clock, rng)
    if not len(training.X.coarse_columns):
        return found, report
    cuts = CutSearch(training.X, next(training.contrasts()), settings.r, clock)
    better = cuts.improve(found, settings.alpha)[: settings.top]
    if better[:1] != found[:1]:
        report = replace(report, found=True, unique=None)
    return better, replace(report, timed_out=report.timed_out or clock.expired)


def signed_formula(bit_names: list[str], negated: bool) -> str:
    """Write a parity, or its negation. The empty parity is a constant."""
    if not bit_names:
        return str(negated).upper()
    formula = join_conditions("XOR", bit_names)
    if not negated:
        return formula
    return f"NOT {formula}" if formula.isidentifier() else f"NOT ({formula})"
