"""A fitted model, seen as a function of the stored bits."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR, NuSVC, NuSVR
from sklearn.utils import get_tags

from sklearn_noisy._chunks import chunks
from sklearn_noisy._tables import as_frame_like, is_frame, rows_like, to_dense
from sklearn_noisy.encoding.formats import Levels, read_cells
from sklearn_noisy.robustness.readers._refusals import REFUSALS, Refusals, holds_integers
from sklearn_noisy.robustness.readers._wrappers import Chain, unwrap

# The most cells, and the most bits, that are decoded for one call of the model.
_BATCH_CELLS, _BATCH_BITS = 2**21, 2**25
# From this many bits on, sparse probes save time.
_WIDE = 2048
# From rows, as the model takes them, to an array with one line for each.
Method = Callable[[Any], np.ndarray]


@dataclass
class StoredModel:
    """Decodes rows of bits, and hands them to a classifier or regressor as the user holds ``X``."""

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
    def n_classes(self) -> int:
        """The number of classes that a classifier with one output lists, or else 0."""
        return len(self._classes)

    @cached_property
    def may_refuse(self) -> bool:
        """Whether flips can make missing or infinite cells, or integers that the model refuses."""
        if self.levels.is_plain:
            return False
        if self.levels.can_be_nonfinite.any():
            return True
        with quietly():
            return bool(holds_integers(self.levels).any() and self.refusals.restricted_integers)

    @cached_property
    def refusals(self) -> Refusals:
        return Refusals(self.model, self.levels, self._template, read_cells(self.X))

    def predict(self, bits: Any) -> np.ndarray:
        """Outputs of shape (n_rows, n_outputs); for a classifier, the class's index.

        Where the model refuses a row, the class is -1. A regressor's output is then NaN, and also
        where it is infinite.
        """
        outputs = self.call_where_taken(lambda X: self.encode_outputs(self.model.predict(X)), bits)
        if self.is_classifier:
            return np.nan_to_num(outputs, nan=-1) if self.may_refuse else outputs
        return np.where(np.isinf(outputs), np.nan, outputs)

    def is_refused(self, outputs: np.ndarray) -> np.ndarray:
        """Which results of :meth:`predict` stand for no output."""
        return outputs == -1 if self.is_classifier else np.isnan(outputs)

    def scores(self, bits: Any) -> np.ndarray | None:
        """A classifier's score of each class, or one for two classes. NaN in refused rows."""
        names = "decision_function", "predict_proba"
        method = next(filter(None, (getattr(self.model, name, None) for name in names)), None)
        if method is None:
            return None
        return self.contrast(self.call_where_taken(lambda X: _as_columns(method(X), float), bits))

    def contrast(self, scores: np.ndarray) -> np.ndarray:
        """Reduce the scores of two classes to their difference, and leave any others."""
        return np.diff(scores) if self.is_classifier and scores.shape[1] == 2 else scores

    def encode_outputs(self, outputs: Any) -> np.ndarray:
        """Make columns of numbers. A label becomes its index in ``classes_``, or a later one."""
        if not self.is_classifier:
            return _as_columns(outputs, float)
        labels, numbers = _as_columns(outputs, None), self._label_numbers
        if labels.dtype == object:  # Sorting objects is slow, and fails for mixed types.
            distinct, places = labels.ravel(), np.arange(labels.size)
        else:
            distinct, places = np.unique(labels, return_inverse=True)
        keys = (label if label == label else None for label in distinct.tolist())
        indices = np.array([numbers.setdefault(key, len(numbers)) for key in keys], float)
        return indices[places].reshape(labels.shape)

    def call(self, method: Method, bits: Any) -> np.ndarray:
        """Apply a method of the model to the decoded rows. A refusal is an error."""
        return self._in_batches(lambda some: method(self.decode(some)), bits)

    def call_where_taken(self, method: Method, bits: Any) -> np.ndarray:
        """Like :meth:`call`, but a row that the model refuses gives NaN."""
        if not self.may_refuse:
            return self.call(method, bits)
        return self._in_batches(lambda some: self.refusals.apply(method, self.values(some)), bits)

    def decode(self, bits: Any) -> Any:
        """The rows that the model is given for these bits."""
        return rows_like(self._template, self.values(bits))

    def values(self, bits: Any) -> Any:
        """The cells that the bits stand for, in a new array, or CSR matrix if ``X`` is sparse."""
        if sparse.issparse(self.X):
            return self.levels.from_bits(sparse.csr_array(bits, dtype=np.uint8, copy=True))
        values = self.levels.from_bits(to_dense(bits))
        return values.copy() if values is bits else values

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Put rows of numbers through transformers that treat each column on its own."""
        if not self.chain.transformers:
            return values
        with quietly():
            scaled = self.chain.transform(rows_like(self._in_doubles(), values))
        return np.asarray(to_dense(scaled))

    def for_probing(self) -> Self:
        """The same model, given doubles, and sparse ones if it is wide and takes them.

        That is precise and quick, but only right for a model that is known to see values alone.
        """
        if self.levels.dtype is np.object_:
            return self
        if self.levels.n_bits >= _WIDE and self._takes_sparse_rows():
            return replace(self, X=sparse.csr_matrix((1, len(self.levels.widths))))
        return replace(self, X=self._in_doubles())

    def _takes_sparse_rows(self) -> bool:
        # A support vector machine that was fitted on dense rows refuses them, despite its tag.
        if is_frame(self.X) or isinstance(self.chain.final, SVC | NuSVC | SVR | NuSVR):
            return False
        return all(get_tags(step).input_tags.sparse for step in self.chain.steps)

    def _in_doubles(self) -> Any:
        """A table like ``X`` whose columns are all doubles."""
        zeros = np.zeros((1, len(self.levels.widths)))
        if sparse.issparse(self.X):
            return sparse.csr_matrix(zeros)
        return as_frame_like(self.X, zeros) if is_frame(self.X) else zeros

    def _in_batches(self, function: Callable[[Any], np.ndarray], bits: Any) -> np.ndarray:
        """Apply a function that calls the model to a bounded number of rows at a time."""
        size = n_rows = bits.shape[0]
        if not (sparse.issparse(bits) and sparse.issparse(self.X)):
            size = min(_BATCH_CELLS // len(self.levels.widths), _BATCH_BITS // self.levels.n_bits)
        with quietly():
            try:
                results = np.concatenate([function(bits[part]) for part in chunks(n_rows, size)])
            except REFUSALS as error:
                error.add_note(
                    "The model was given rows that flips of the stored bits can produce. It must "
                    "accept every level of every column, also those that the data do not hold: "
                    "see min_categories of CategoricalNB, or handle_unknown of OneHotEncoder."
                )
                raise
        if len(results) != n_rows:
            raise ValueError(f"The model returned {len(results)} outputs for {n_rows} rows.")
        return results

    @cached_property
    def _classes(self) -> list[Any]:
        classes = getattr(self.model, "classes_", ()) if self.is_classifier else ()
        return [label for label in classes if np.ndim(label) == 0]

    @cached_property
    def _label_numbers(self) -> dict[Any, int]:
        return {label: index for index, label in enumerate(self._classes)}

    @cached_property
    def _template(self) -> Any:
        """``X``, or for a list an array of its type, which takes a pass over all cells to find."""
        if not isinstance(self.X, list | tuple):
            return self.X
        cells = np.asarray(self.X)
        return np.empty((0, 0), object if cells.dtype.kind in "SU" else cells.dtype)


def _as_columns(outputs: Any, dtype: type | None) -> np.ndarray:
    array = np.asarray(to_dense(outputs), dtype)
    if not array.ndim:
        raise ValueError(f"The model must return one output for each row; got {outputs!r}.")
    return array.reshape(len(array), -1)


@contextmanager
def quietly() -> Iterator[None]:
    """The user has had the warnings about X itself, and flips are meant to make wild values."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "X does not have valid feature names|X has feature names")
        yield
