"""A fitted model, seen as a function of the stored bits."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from sklearn_noisy._tables import as_frame_like, is_frame
from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import chunks

# From this many columns on, a model that can is given sparse rows even if the user's were dense.
_WIDE = 2048


class Chain(NamedTuple):
    """A model without its wrappers: what transforms the input, and what then predicts."""

    transformers: tuple[Any, ...]
    final: Any

    def transform(self, X: Any) -> Any:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X


def unwrap(model: Any) -> Chain:
    """Look through pipelines, searches, FrozenEstimator and NoiseAwareLinearModel."""
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator)
    if isinstance(model, Pipeline):
        chains = [unwrap(step) for _, step in model.steps if step not in (None, "passthrough")]
        *transformers, final = (part for chain in chains for part in (*chain[0], chain.final))
        return Chain(tuple(transformers), final)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if hasattr(model, "enl_"):
        return unwrap(model.estimator_)
    return Chain((), model)


def has_frozen_final(model: Any) -> bool:
    """Whether fitting a clone of this model leaves its final estimator as it is."""
    if isinstance(model, Pipeline):
        return has_frozen_final(model.steps[-1][1])
    inner = getattr(model, "estimator", None)
    return isinstance(model, FrozenEstimator) or (inner is not None and has_frozen_final(inner))


@dataclass
class StoredModel:
    """Decodes rows of bits, and hands them to the model in the kind of container that ``X`` is."""

    model: Any
    levels: Levels
    X: Any

    @cached_property
    def chain(self) -> Chain:
        return unwrap(self.model)

    @cached_property
    def is_classifier(self) -> bool:
        return is_classifier(self.model)

    @cached_property
    def is_constant(self) -> bool:
        """Whether it is a classifier that knows only one class."""
        return self.is_classifier and len(self.model.classes_) == 1

    def predict(self, bits: Any) -> np.ndarray:
        """Outputs of shape (n_rows, n_outputs); for a classifier, the class's index."""
        return self.encode_outputs(self.call(self.model.predict, bits))

    def encode_outputs(self, outputs: Any) -> np.ndarray:
        """Turn labels into indices into ``classes_`` (-1 if unknown), and all into columns."""
        outputs = np.asarray(outputs).reshape(len(outputs), -1)
        if not self.is_classifier:
            if not np.isfinite(outputs := outputs.astype(float)).all():
                raise ValueError("The model predicts non-finite values. Are its weights finite?")
            return outputs
        if outputs.shape[1] > 1:
            raise ValueError("Classifiers with several outputs are not supported.")
        indices = np.full(outputs.shape, -1.0)
        for index, label in enumerate(self.model.classes_):
            indices[outputs == label] = index
        return indices

    def scaled_range(self) -> np.ndarray:
        """Each column's lowest and highest level, after transformers that only scale it."""
        extremes = np.arange(2, dtype=np.uint8).repeat(self.levels.n_bits).reshape(2, -1)
        seen = self.chain.transform(self.decode(extremes))
        return seen.toarray() if sparse.issparse(seen) else np.asarray(seen)

    def call(self, method: Callable[[Any], Any], bits: Any) -> np.ndarray:
        """Apply a method of the model to the decoded rows, a bounded number at a time."""
        n_rows, n_bits = bits.shape
        size = n_rows if self._takes_sparse and sparse.issparse(bits) else 2**21 // n_bits
        with warnings.catch_warnings():
            if not is_frame(self.X):  # The user has had this warning for X itself.
                warnings.filterwarnings("ignore", "X does not have valid feature names")
            try:
                results = [method(self.decode(bits[part])) for part in chunks(n_rows, size)]
            except (ValueError, IndexError) as error:
                error.add_note(
                    "The model was given rows that flips of the stored bits can produce. It must "
                    "accept every level of every column, also those that the data do not hold: "
                    "see min_categories of CategoricalNB, or handle_unknown of OneHotEncoder."
                )
                raise
        return np.concatenate(results)

    @cached_property
    def _takes_sparse(self) -> bool:
        if sparse.issparse(self.X):
            return True
        # A support vector machine that was fitted on dense rows refuses sparse ones.
        is_able = get_tags(self.model).input_tags.sparse and not hasattr(
            self.chain.final, "dual_coef_"
        )
        return is_able and self.levels.n_bits >= _WIDE and not is_frame(self.X)

    def decode(self, bits: Any) -> Any:
        """The rows that the model is given for these bits."""
        if self._takes_sparse:
            values = sparse.csr_array(self.levels.from_bits(sparse.csr_array(bits, dtype=np.uint8)))
            # Rebuilding narrows the indices to the 32 bits that many estimators need.
            layout = values.data.astype(float), values.indices, values.indptr
            return sparse.csr_matrix(layout, shape=values.shape)
        dense = bits.toarray() if sparse.issparse(bits) else bits
        values = self.levels.from_bits(dense.astype(np.uint8, copy=False)).astype(float, copy=False)
        return as_frame_like(self.X, values) if is_frame(self.X) else values
