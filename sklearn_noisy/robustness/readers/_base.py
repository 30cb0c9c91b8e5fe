"""What every reader is given, and what it returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_noisy._structure import ColumnFunction
from sklearn_noisy.encoding.formats import FLOAT_KINDS
from sklearn_noisy.loss import BitRows, Effort, Loss, Progress, no_progress
from sklearn_noisy.robustness.readers._kinds import only_scales
from sklearn_noisy.robustness.readers._stored_model import StoredModel
from sklearn_noisy.robustness.readers._wrappers import declared_structure, is_unmodified

# The widest column of which a linear model is asked about every level.
MAX_PROBED_WIDTH = 12
# A reading may always take this many predictions, even if sampling would need fewer.
_FEW_PREDICTIONS = 2**13
# The random rows on which a reading is checked hold this many bits, but number between these.
_PROBE_BITS, _MIN_PROBES, _MAX_PROBES = 2**19, 8, 128


@dataclass
class Request:
    """A model, its stored rows, and how their loss is to be found."""

    model: StoredModel
    bits: Any
    """The rows, as an array or a sparse matrix."""
    loss: str
    method: str
    n_draws: int
    seed: int
    n_queries: int
    """About how often the loss will be evaluated."""
    progress: Progress = no_progress
    """For a reading that takes long to make."""

    @cached_property
    def rows(self) -> BitRows:
        return BitRows.from_matrix(self.bits)

    @cached_property
    def n_predictions(self) -> int:
        """The predictions that sampling would take."""
        return self.rows.n_rows * self.n_draws * self.n_queries

    def can_afford(self, n_predictions: int) -> bool:
        """Whether a reading that takes this many predictions is little slower than sampling."""
        return n_predictions <= max(2 * self.n_predictions, _FEW_PREDICTIONS)

    def effort(self, rows: BitRows) -> Effort:
        """The work that the loss of these rows is worth."""
        return Effort.like_sampling(rows, len(self.model.levels.widths), self.n_draws, self.seed)

    @cached_property
    def probes(self) -> np.ndarray:
        """Rows of the data, and random rows of several densities."""
        random = _random_rows(self.rows.n_bits)
        return np.concatenate([self.rows.take(slice(len(random))).dense(), random])

    @cached_property
    def declared(self) -> ColumnFunction | None:
        """What one of this library's learners, at most behind scalers, says of itself."""
        transformers, final = self.model.chain
        structure = declared_structure(final) if only_scales(transformers) else None
        if not isinstance(structure, ColumnFunction):
            return None
        # Infinity is refused, by a scaler even in a column that the learner does not read.
        return None if np.isin(self.model.levels.kinds, FLOAT_KINDS).any() else structure

    @cached_property
    def quick_model(self) -> StoredModel:
        """The model to ask about many rows. A wide learner of this library gets sparse ones."""
        if self.declared is None or self.method == "sampled" or self.model.may_refuse:
            return self.model
        probing = self.model.for_probing()
        return probing if sparse.issparse(probing.X) else self.model

    @cached_property
    def used_bits(self) -> np.ndarray:
        """The stored bits on which the prediction can depend."""
        model, bits = self.model, np.arange(self.rows.n_bits)
        if self.method == "sampled":
            return bits
        if self.declared is not None:
            used = bits[np.isin(model.levels.bit_columns, self.declared.columns)]
        elif is_unmodified(model.chain.final) and model.n_classes == 1 and not model.may_refuse:
            used = bits[:0]
        else:
            return bits
        outputs = self.predict_patterns(used, self.probes[:, used])
        is_confirmed = np.array_equal(outputs, model.predict(self.probes), equal_nan=True)
        return used if is_confirmed else bits

    def predict_patterns(self, bits: np.ndarray, patterns: Any) -> np.ndarray:
        """Predict the rows that :meth:`widen` makes."""
        return self.quick_model.predict(self.widen(bits, patterns))

    def widen(self, bits: np.ndarray, patterns: Any) -> Any:
        """Rows that hold ``patterns`` in ``bits`` and 0 in all other bits."""
        if len(bits) == self.rows.n_bits:
            return patterns
        narrow = sparse.csr_array(patterns)
        layout = narrow.data, bits[narrow.indices], narrow.indptr
        return sparse.csr_array(layout, shape=(narrow.shape[0], self.rows.n_bits))


@lru_cache(2)
def _random_rows(n_bits: int) -> np.ndarray:
    count = min(max(_PROBE_BITS // n_bits, _MIN_PROBES), _MAX_PROBES)
    densities = np.resize([0.5, 0.1, 0.5, 0.9], (count, 1))
    return (np.random.default_rng(0).random((count, n_bits), np.float32) < densities).view(np.uint8)


class Cases(NamedTuple):
    """The distinct rows for one output of the model, cut down to the bits that matter to it."""

    output: int
    rows: BitRows
    places: np.ndarray
    """Their numbers in X."""
    clean: np.ndarray
    references: np.ndarray
    """What the loss is measured from: the clean outputs, or targets."""


@dataclass
class Reading(ABC):
    """A model in a form whose loss can be computed."""

    request: Request

    is_sampled: ClassVar[bool] = False
    """Whether its losses always come from random draws."""

    @abstractmethod
    def bits(self, output: int) -> np.ndarray:
        """The stored bits that matter to one output."""

    @abstractmethod
    def loss(self, cases: Cases) -> Loss:
        """The loss of those rows, as a function of the flip rates of those bits."""

    @abstractmethod
    def agrees_with_predict(self) -> bool:
        """Whether this form gives the model's own predictions on probes."""

    def clean_outputs(self) -> np.ndarray:
        """The outputs on the rows as stored."""
        return self.request.model.predict(self.request.bits)
