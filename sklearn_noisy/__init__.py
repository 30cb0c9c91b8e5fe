"""scikit-learn estimators for noise in bits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sklearn_noisy.encoding import BitEncoder, FixedPointEncoder, NativeEncoder
from sklearn_noisy.learners import NothingFoundWarning, TruthTableWarning
from sklearn_noisy.learners.boosting import BoostedParityClassifier, BoostedParityRegressor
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
    from sklearn_noisy.checksums import find_checksum, find_parity_checks, read_frames
    from sklearn_noisy.interactions import find_interactions, read_plink
    from sklearn_noisy.learners.features import ParityFeatures
    from sklearn_noisy.robustness import (
        FlipRates,
        NoiseAwareLinearModel,
        RedundancyAllocator,
        RepetitionPlan,
        noisy_channel,
        residual_rate,
    )

__version__ = "0.2.0"

__all__ = [
    "BitEncoder",
    "BoostedParityClassifier",
    "BoostedParityRegressor",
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
    "find_checksum",
    "find_interactions",
    "find_parities",
    "find_parity_checks",
    "noisy_channel",
    "read_frames",
    "read_plink",
    "residual_rate",
    "rows_needed",
]

# These need much of scikit-learn or scipy, so importing them at once would slow every start.
_LAZY_MODULES = "checksums", "datasets", "interactions", "metrics", "plotting"
_LAZY_NAMES = {
    "checksums": ("find_checksum", "find_parity_checks", "read_frames"),
    "interactions": ("find_interactions", "read_plink"),
    "learners.features": ("ParityFeatures",),
    "robustness": (
        "FlipRates",
        "NoiseAwareLinearModel",
        "RedundancyAllocator",
        "RepetitionPlan",
        "noisy_channel",
        "residual_rate",
    ),
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"{__name__}.{name}")
    for module, names in _LAZY_NAMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
