"""A simulated noisy store."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from sklearn_noisy._chunks import chunks
from sklearn_noisy._tables import as_frame_like, column_names, is_frame, sparse_like
from sklearn_noisy.encoding.formats import check_bits
from sklearn_noisy.loss import BitRows, FlipSource, check_noisy_size, draw_masks
from sklearn_noisy.robustness._arguments import draw_seed
from sklearn_noisy.robustness._rates import expand_rates, stored_bit_rates
from sklearn_noisy.robustness.protection._plan import RepetitionPlan

# Bytes that come without a plan are cut into rows of this length, as long rows are quicker.
_ROW_BYTES = 256
# Bits that are flipped at once, so that the masks stay small.
_CHUNK_BITS = 2**19


def noisy_channel(
    data: Any,
    eps: Any,
    *,
    plan: RepetitionPlan | None = None,
    burst_length: int = 1,
    random_state: Any = None,
) -> Any:
    """Flip bits at random, each on its own or in bursts.

    Parameters
    ----------
    data : bytes or {array-like, sparse matrix, data frame} of shape (n_samples, n_bits)
        Packed bytes, as from :meth:`RepetitionPlan.encode`, or a table of zeros and ones, as from
        :meth:`RedundancyAllocator.transform`.
    eps : float, array-like or FlipRates
        The chance of a flip, in [0, 0.5]. Give one rate, one for each column of the table, or a
        :class:`FlipRates`.
    plan : RepetitionPlan, default=None
        The plan that wrote the data. Rates are then given by feature or by stored bit, as to
        :class:`RedundancyAllocator`, and hold for all of that bit's copies.
    burst_length : int, default=1
        The number of neighbouring bits that flip together. A burst can start at any bit, and each
        bit still flips at the rate `eps` overall. If the rates differ, a burst spares some of the
        bits that have the lower ones.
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
    check_scalar(burst_length, "burst_length", Integral, min_val=1)
    rng = np.random.default_rng(draw_seed(random_state))
    if isinstance(data, bytes | bytearray | memoryview):
        return _flip_bytes(data, eps, plan, burst_length, rng)

    bits = check_bits(data, None if plan is None else plan.row_bits)
    if plan is None:
        rates = expand_rates(eps, np.arange(bits.shape[1]), column_names(data))
    else:
        rates = _coded_rates(eps, plan, packed=False)
    parts = (
        _flip(bits[part], rates, burst_length, rng)
        for part in chunks(bits.shape[0], _CHUNK_BITS // bits.shape[1])
    )
    if sparse.issparse(bits):
        check_noisy_size(BitRows.from_matrix(bits), rates, 1, "Pass fewer rows, or packed bytes.")
        return sparse_like(data, sparse.vstack(list(parts), format="csr"))
    noisy = np.concatenate(list(parts))
    return as_frame_like(data, noisy) if is_frame(data) else noisy


def _flip_bytes(
    data: Any, eps: Any, plan: RepetitionPlan | None, burst_length: int, rng: np.random.Generator
) -> bytes:
    stream = np.frombuffer(data, np.uint8)
    if plan is None:
        octets = np.pad(stream, (0, -len(stream) % _ROW_BYTES)).reshape(-1, _ROW_BYTES)
        rates = expand_rates(eps, np.zeros(1, int)).repeat(8 * _ROW_BYTES, axis=1)
    else:
        octets, rates = plan.split_rows(stream), _coded_rates(eps, plan, packed=True)
    pieces = []
    for part in chunks(len(octets), _CHUNK_BITS // 8 // octets.shape[1]):
        bits = np.unpackbits(octets[part], axis=1, count=rates.shape[1])
        pieces.append(np.packbits(_flip(bits, rates, burst_length, rng), axis=1).tobytes())
    return b"".join(pieces)[: len(stream)]


def _coded_rates(eps: Any, plan: RepetitionPlan, packed: bool) -> np.ndarray:
    return plan.coded_rates(stored_bit_rates(eps, plan.levels, plan.feature_names), packed)


def _flip(bits: Any, rates: np.ndarray, burst_length: int, rng: np.random.Generator) -> Any:
    if burst_length == 1:
        masks = draw_masks(FlipSource.from_rates(rates), BitRows.from_matrix(bits), 1, False, rng)
    else:
        masks = _draw_bursts(bits, rates, burst_length, rng)
    if sparse.issparse(bits):
        return (sparse.csr_array(bits) != masks).astype(np.uint8)
    return bits ^ masks.toarray()


def _draw_bursts(
    bits: Any, rates: np.ndarray, length: int, rng: np.random.Generator
) -> sparse.csr_array:
    """Masks of the bits that lie in a burst. A burst runs on from one row into the next."""
    size, highest = bits.shape[0] * bits.shape[1], rates.max()
    # A bit is spared only if no burst starts at it or at one of the length - 1 places before it.
    n_places, start_rate = size + length - 1, -np.expm1(np.log1p(-highest) / length)
    starts = np.sort(rng.choice(n_places, rng.binomial(n_places, start_rate), replace=False))
    stops = np.minimum(starts + 1, size)
    starts = np.maximum(starts + 1 - length, np.append(0, stops)[:-1])  # Overlaps flip once.
    lengths = stops - starts
    places = np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())
    rows, columns = np.divmod(places, bits.shape[1])
    if len(places) and rates.min() < highest:
        states = np.asarray(bits[rows, columns]).ravel()
        is_kept = rng.random(len(places)) * highest < rates[states, columns]
        rows, columns = rows[is_kept], columns[is_kept]
    return sparse.csr_array((np.ones(len(rows), np.uint8), (rows, columns)), shape=bits.shape)
