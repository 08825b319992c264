"""A piecewise linear warp that opens and shuts a slit: the lips, or a pair of lids.

Each column of the plane has six knots, from the top: still skin, the rim's outside, the upper edge, the lower edge, the
rim's outside, still skin. Moving the knots moves the skin between them, and what shows between the edges is painted.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy.interpolate import PchipInterpolator

from talking.face.curves import smoothstep
from talking.portrait.instant.photo import Box, Photo, sample

COLUMNS = 128
UPPER, LOWER = 2, 3  # the knots on the edges


class Gap(NamedTuple):
    """For each pixel of a box [h, w]: how much of it lies between the edges, and where it and they are."""

    alpha: np.ndarray
    u: np.ndarray
    v: np.ndarray
    upper: np.ndarray
    lower: np.ndarray


def curve(line: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The height [columns] of a line of points [n, 2 or more], held level past its ends."""
    line = line[np.argsort(line[:, 0])]
    across = line[:, 0] + 1e-5 * np.arange(len(line))  # a turned face's points can share a column
    return PchipInterpolator(across, line[:, 1])(columns.clip(across[0], across[-1])).astype(np.float32)


def edges(lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The heights [2, columns] of a slit's upper and lower `lines` [2, n, 2 or more], which meet past its ends.

    On a turned face the outermost points need not be the corners, and a gap held level from them tears the cheek.
    """
    heights = np.array([curve(line, columns) for line in lines])
    past = np.maximum(lines[..., 0].min() - columns, columns - lines[..., 0].max())
    return heights + smoothstep(past, 0, 0.01).astype(np.float32) * (heights.mean(0) - heights)


class Opening:
    def __init__(
        self, photo: Photo, columns: np.ndarray, knots: np.ndarray, softness: float, headroom: float = 0
    ) -> None:
        """`knots` [COLUMNS, 6] are heights in the photo at the evenly spaced `columns`.

        `headroom` is how much more than the gap, above it, is to be painted.
        """
        self._headroom = round(headroom * photo.unit)
        self.columns, self.knots, self._softness = columns, knots.astype(np.float32), softness
        self._to_plane, self._down = photo.to_plane, photo.to_pixels[:, 1].copy()
        slack = 0.16  # the furthest that an expression carries the slit
        low, high = np.array([columns[0], knots.min()]), np.array([columns[-1], knots.max()])
        self.box = photo.box(low - slack, high + slack)

    def at(self, u: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values` [COLUMNS] at the places `u` [h, w]."""
        cells = (u - self.columns[0]) / (self.columns[1] - self.columns[0])
        return sample(values[None].astype(np.float32), cells, np.zeros_like(cells))

    def warp(self, sources: np.ndarray, knots: np.ndarray) -> tuple[Box, Gap] | None:
        """Change `sources` [h, w, 2], the pixel of the photo that each one shows, so as to move the knots.

        Returns the gap and its box, if any of it shows.
        """
        sources = sources[self.box]
        gap = np.empty((5, *sources.shape[:2]), np.float32)
        first, step = float(self.columns[0]), float(self.columns[1] - self.columns[0])
        moved = np.maximum.accumulate(knots, 1).astype(np.float32)
        _warp(sources, self._to_plane, self._down, first, step, self.knots, moved, 3.2 * self._softness, gap)
        rows, columns = (np.flatnonzero(gap[0].any(axis)) for axis in (1, 0))
        if not len(rows):
            return None
        rows[0] = max(rows[0] - self._headroom, 0)
        (top, bottom), (left, right) = rows[[0, -1]] + self.box[0].start, columns[[0, -1]] + self.box[1].start
        box = slice(top, bottom + 1), slice(left, right + 1)
        return box, Gap(*gap[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])


@numba.njit(inline="always")
def _step(x: float) -> float:
    t = min(max(x + 0.5, 0.0), 1.0)
    return t * t * (3 - 2 * t)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _warp(
    sources: np.ndarray,
    to_plane: np.ndarray,
    down: np.ndarray,
    first: float,
    step: float,
    rest: np.ndarray,
    moved: np.ndarray,
    edge_width: float,
    gap: np.ndarray,
) -> None:
    for row in range(sources.shape[0]):
        for column in range(sources.shape[1]):
            x, y = sources[row, column, 0] + 0.5, sources[row, column, 1] + 0.5
            u = to_plane[0, 0] * x + to_plane[0, 1] * y + to_plane[0, 2]
            v = to_plane[1, 0] * x + to_plane[1, 1] * y + to_plane[1, 2]
            at = min(max((u - first) / step, 0.0), len(rest) - 1.001)
            i, t = int(at), at - int(at)
            upper = moved[i, UPPER] + t * (moved[i + 1, UPPER] - moved[i, UPPER])
            lower = moved[i, LOWER] + t * (moved[i + 1, LOWER] - moved[i, LOWER])
            gap[0, row, column] = _step((v - upper) / edge_width) - _step((v - lower) / edge_width)
            gap[1, row, column], gap[2, row, column], gap[3, row, column], gap[4, row, column] = u, v, upper, lower
            above, shift_above = moved[i, 0] + t * (moved[i + 1, 0] - moved[i, 0]), 0.0
            if v <= above:
                continue
            for k in range(1, 6):
                below = moved[i, k] + t * (moved[i + 1, k] - moved[i, k])
                shift_below = rest[i, k] + t * (rest[i + 1, k] - rest[i, k]) - below
                if v <= below:
                    shift = shift_above + (shift_below - shift_above) * (v - above) / (below - above)
                    sources[row, column, 0] += shift * down[0]
                    sources[row, column, 1] += shift * down[1]
                    break
                above, shift_above = below, shift_below
