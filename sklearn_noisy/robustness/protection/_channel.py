"""A simulated noisy store."""

from typing import Any

import numpy as np
from scipy import sparse

from sklearn_noisy._tables import as_frame_like, is_frame
from sklearn_noisy.encoding.formats import check_bits, like
from sklearn_noisy.loss import FlipSource, Rows, check_noisy_size, chunks, draw_masks, noisy_copies
from sklearn_noisy.robustness._problem import draw_seed
from sklearn_noisy.robustness._rates import check_rates
from sklearn_noisy.robustness.protection._plan import RepetitionPlan

_ROW_BYTES = 256


def noisy_channel(
    data: Any, eps: Any, *, plan: RepetitionPlan | None = None, random_state: Any = None
) -> Any:
    """Flip bits at random, each on its own.

    Parameters
    ----------
    data : bytes or {array-like, sparse matrix, data frame} of shape (n_samples, n_bits)
        Packed bytes, as from :meth:`RepetitionPlan.encode`, or a table of zeros and ones, as from
        :meth:`RedundancyAllocator.transform`.
    eps : float, array-like or FlipRates
        The chance of a flip, in [0, 0.5]: one rate, one for each column of the table, or one of
        those for each direction.
    plan : RepetitionPlan, default=None
        The plan that wrote the data. Rates are then given by feature or by stored bit, as to
        :class:`RedundancyAllocator`, and hold for all of that bit's copies.
    random_state : int, RandomState instance or None, default=None
        The seed. It gives the same flips for every kind of table.

    Returns
    -------
    noisy : bytes, ndarray, CSR matrix or data frame
        A new object of the kind that `data` is.

    Examples
    --------
    >>> from sklearn_noisy import FlipRates, noisy_channel
    >>> noisy_channel([[0, 0, 0, 0, 1, 1, 1, 1]], FlipRates(0, 0.5), random_state=0)
    array([[0, 0, 0, 0, ...]], dtype=uint8)
    """
    rng = np.random.default_rng(draw_seed(random_state))
    if isinstance(data, bytes | bytearray | memoryview):
        stream = np.frombuffer(data, np.uint8)
        if plan is None:  # Any rows will do, and long ones are quicker.
            octets = np.pad(stream, (0, -len(stream) % _ROW_BYTES)).reshape(-1, _ROW_BYTES)
            rates = check_rates(eps, np.zeros(1, int)).repeat(8 * _ROW_BYTES, axis=1)
        else:
            octets, rates = plan.split_rows(stream), _coded_rates(eps, plan)
        pieces = []
        for part in chunks(len(octets), 2**16 // octets.shape[1]):
            bits = np.unpackbits(octets[part], axis=1, count=rates.shape[1])
            pieces.append(np.packbits(_flip(bits, rates, rng), axis=1).tobytes())
        return b"".join(pieces)[: len(stream)]

    bits = check_bits(data, None if plan is None else plan.row_bits)
    if plan is None:
        rates = check_rates(eps, np.arange(bits.shape[1]), getattr(data, "columns", None))
    else:
        rates = _coded_rates(eps, plan)
    parts = (
        _flip(bits[part], rates, rng) for part in chunks(bits.shape[0], 2**19 // bits.shape[1])
    )
    if sparse.issparse(bits):
        check_noisy_size(Rows.from_matrix(bits), rates, 1, "Pass fewer rows, or packed bytes.")
        return like(data, sparse.vstack(list(parts), format="csr"))
    noisy = np.concatenate(list(parts))
    return as_frame_like(data, noisy) if is_frame(data) else noisy


def _coded_rates(eps: Any, plan: RepetitionPlan) -> np.ndarray:
    return check_rates(eps, plan.levels.bit_columns, plan.feature_names).repeat(plan.copies, axis=1)


def _flip(bits: Any, rates: np.ndarray, rng: np.random.Generator) -> Any:
    rows = Rows.from_matrix(bits)
    if sparse.issparse(bits):
        return noisy_copies(rows, rates, 1, rng)
    return bits ^ draw_masks(FlipSource.from_rates(rates), rows, 1, False, rng).toarray()
