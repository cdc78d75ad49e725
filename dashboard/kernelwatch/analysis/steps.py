"""Find the steps in series of numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..results.files import Floats


class Piece(NamedTuple):
    """Comparable, finite values in commit order."""

    values: Floats
    threshold: float
    spread: float = 0.0  # The scatter that the runs themselves report, as a fraction; 0 if they do not.


class Step(NamedTuple):
    at: int  # The first point at the new level.
    confirmed: bool


def find_steps(pieces: Sequence[Piece]) -> list[list[Step]]:
    """Return each piece's steps, in order."""
    return [_separations(piece) for piece in pieces]


def _separations(piece: Piece) -> list[Step]:
    values = piece.values
    if len(values) < 2:
        return []
    scaled = np.log(values) if values.min() > 0 else values / (np.abs(values).max() or 1)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(scaled, 2, mode="edge"), 3)
    low, high = windows.min(axis=1), windows.max(axis=1)
    gaps = np.maximum(low[3:] - high[:-3], low[:-3] - high[3:])
    noise = max(piece.spread, float(np.median(np.abs(np.diff(scaled)))) if len(values) > 5 else 0)
    return [
        Step(at + 1, at + 2 < len(values)) for at in np.flatnonzero(gaps > max(piece.threshold, 3 * noise)).tolist()
    ]
