"""A classifier's margins, and a smoothed chance that a shift of them changes the class.

A row's *margin* is how far the score of its class is ahead of the next. A small shift changes only
the rare rows whose margin is smaller still, and even thousands of rows may hold none. So margins
are taken to be spread evenly over a narrow *band* around 0, which turns the rare change of a class
into a frequent small loss.
"""

from typing import NamedTuple

import numpy as np

# A band holds at most this many rows, which gives the density of the margins at 0 to 10%.
BAND_ROWS = 100
_FEWEST_BAND_ROWS = 12
# A shift by this fraction of the band takes enough rows across to count them. To smooth it would
# charge for rows that only come near the boundary, and between well-parted classes most do no more.
_LARGE_SHIFT = 1 / 8


class Bands(NamedTuple):
    """The half widths over which margins are spread."""

    even: float
    """The widest band that the margins fill evenly. It is 0 if the classes lie well apart."""
    wide: float
    """The band that holds `BAND_ROWS` rows, however they lie in it."""
    caution: float = 0.01
    """The fraction of each loss that is taken from the wide band. It allows for new rows near the
    boundary even if none was seen there, so that no loss seems to be 0."""

    def smooth(self, before: np.ndarray, after: np.ndarray, is_changed: np.ndarray) -> np.ndarray:
        """Return the chance that each class changes when its margin moves."""

        def crossed(band: float) -> np.ndarray:
            return np.abs(after.clip(-band, band) - before.clip(-band, band)) / (2 * band or 1)

        with np.errstate(invalid="ignore"):  # Both may be infinite.
            is_small = np.abs(after - before) < _LARGE_SHIFT * self.even
        seen = np.where(is_small, crossed(self.even), is_changed)
        unseen = np.where(before <= self.wide, crossed(self.wide), is_changed)
        return (1 - self.caution) * seen + self.caution * unseen


def choose_bands(margins: np.ndarray) -> Bands | None:
    """Return None if the smallest margins are all 0, or infinite."""
    smallest = np.sort(margins)[:BAND_ROWS]
    if not 0 < smallest[-1] < np.inf:
        return None
    # A band is filled evenly enough if its inner half holds over a quarter of its rows.
    count = len(smallest)
    while count >= _FEWEST_BAND_ROWS and smallest[count // 4] >= smallest[count - 1] / 2:
        count //= 2
    return Bands(smallest[count - 1] if count >= _FEWEST_BAND_ROWS else 0.0, smallest[-1])


def top_classes(scores: np.ndarray) -> np.ndarray:
    """Return a column of class numbers, with -1 for a row that the model refuses."""
    classes = scores.argmax(axis=1, keepdims=True) if scores.shape[1] > 1 else scores > 0
    return np.where(np.isnan(scores[:, :1]), -1, classes)


def class_margins(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the lead of these classes, which is negative where another class is ahead."""
    if scores.shape[1] == 1:
        margins = scores[:, 0] * (2 * classes - 1)
    else:
        own, others = (np.arange(len(scores)), classes), scores.copy()
        others[own] = -np.inf
        margins = scores[own] - others.max(axis=1)
    return np.where(np.isnan(margins), -np.inf, margins)
