"""scikit-learn estimators for noise in bits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sklearn_noisy.encoding import BitEncoder, FixedPointEncoder, NativeEncoder
from sklearn_noisy.learners import NothingFoundWarning, TruthTableWarning
from sklearn_noisy.learners.boosting import BoostedParityClassifier
from sklearn_noisy.learners.dnf import DNFClassifier
from sklearn_noisy.learners.junta import NoisyJuntaClassifier
from sklearn_noisy.learners.parity import (
    RankedParity,
    SearchEstimate,
    SparseParityClassifier,
    estimate_search,
    find_parities,
    rows_needed,
)
from sklearn_noisy.search import SearchReport

if TYPE_CHECKING:
    from sklearn_noisy.learners.features import ParityFeatures
    from sklearn_noisy.robustness import (
        FlipRates,
        NoiseAwareLinearModel,
        RedundancyAllocator,
        RepetitionPlan,
        noisy_channel,
        residual_rate,
    )

__version__ = "0.1.0"

__all__ = [
    "BitEncoder",
    "BoostedParityClassifier",
    "DNFClassifier",
    "FixedPointEncoder",
    "FlipRates",
    "NativeEncoder",
    "NoiseAwareLinearModel",
    "NoisyJuntaClassifier",
    "NothingFoundWarning",
    "ParityFeatures",
    "RankedParity",
    "RedundancyAllocator",
    "RepetitionPlan",
    "SearchEstimate",
    "SearchReport",
    "SparseParityClassifier",
    "TruthTableWarning",
    "estimate_search",
    "find_parities",
    "noisy_channel",
    "residual_rate",
    "rows_needed",
]


def __getattr__(name: str) -> Any:
    """Import on first use what needs much of scikit-learn, as that would slow every start."""
    if name in ("datasets", "metrics", "plotting"):
        return import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "learners.features" if name == "ParityFeatures" else "robustness"
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
