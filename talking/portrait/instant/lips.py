"""Where the photo's lips part, and their shape for each sound."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from talking.face import landmarks
from talking.face.articulation import OPENING, ROUNDING, measure
from talking.face.curves import smoothstep
from talking.portrait.instant.appearance import Appearance
from talking.portrait.instant.opening import COLUMNS, LOWER, UPPER, Opening, curve, edges
from talking.portrait.instant.photo import LUMA, Photo

_SHUT = 0.025  # a narrower gap than this is the line between the lips
_PAST_CORNERS, _ABOVE, _BELOW = 0.2, 0.17, 0.33  # how far from the lips the skin moves with them
_PURSED_NARROWING, _LENS_POWER = 0.46, 0.62  # the gap's outline: a power of 0.5 is an ellipse, and 1 a parabola
_OWN_GAP_PURSED = 0.75  # how far the photo's own gap gives way to a round one


class Lips(Opening):
    def __init__(self, photo: Photo, appearance: Appearance) -> None:
        points, self._lengths = photo.points, measure(photo.face)
        left, right = np.sort(0.5 * (points[landmarks.MOUTH_CORNERS, 0] + points[landmarks.INNER_MOUTH_CORNERS, 0]))
        columns = np.linspace(left - _PAST_CORNERS, right + _PAST_CORNERS, COLUMNS, dtype=np.float32)
        top, bottom = (curve(points[line], columns) for line in (landmarks.UPPER_LIP_OUTER, landmarks.LOWER_LIP_OUTER))
        upper, lower = edges(points[[landmarks.UPPER_LIP_INNER, landmarks.LOWER_LIP_INNER]], columns)
        self.centre = float(np.clip(points[landmarks.INNER_LIP_MIDDLES, 0].mean(), left + 0.05, right - 0.05))
        self.across = np.where(columns < self.centre, self.centre - left, right - self.centre)
        self.across = (columns - self.centre) / self.across  # [COLUMNS] -1 and 1 at the corners
        self.parted = bool(self._lengths[OPENING] > _SHUT)
        if self.parted:  # teeth glow a little past the tracked line, and none of them may stay on the lips
            margin = 0.9 * appearance.softness * smoothstep(abs(self.across), 1.1, 0.9)
            upper, lower = np.minimum(upper, lower) - margin, lower + margin
        else:
            upper = lower = _seam(appearance, columns, (upper + lower) / 2, self.across)
        self._smoothing = 0.045 / (columns[1] - columns[0])
        top = gaussian_filter1d(np.minimum(top - 0.015, upper - 0.06), self._smoothing)
        bottom = gaussian_filter1d(np.maximum(bottom + 0.02, lower + 0.08), self._smoothing)
        nose, chin = top.min() - _ABOVE, bottom.max() + _BELOW
        knots = np.stack(np.broadcast_arrays(nose, top, upper, lower, bottom, chin), 1)
        super().__init__(photo, columns, knots, appearance.softness)

    def knots_for(self, lengths: np.ndarray, pursed: float) -> np.ndarray:
        """The knots [COLUMNS, 6] for a face whose `measure` is `lengths` [4], and whose `roundness` is `pursed`."""
        change, own = lengths - self._lengths, self.knots[:, LOWER] - self.knots[:, UPPER]
        # Lips that push forward seal at the corners, and leave a rounder hole.
        width = (0.94 - _PURSED_NARROWING * pursed) * (0.8 + 0.2 * smoothstep(lengths[OPENING], 0, 0.08))
        inside = (1 - np.square(self.across / width)).clip(0)
        lens = gaussian_filter1d(inside**_LENS_POWER, 0.25 * self._smoothing)
        if self.parted:
            share = max(lengths[OPENING], 0) / self._lengths[OPENING]
            gap = own * min(share, 1) + lens * max(change[OPENING], 0)
            gap += _OWN_GAP_PURSED * pursed * (lens * max(lengths[OPENING], 0) - gap)
            # The shadow where they meet, which this photo lacks.
            gap = np.maximum(gap, np.minimum(own, 0.006 + self._softness))
        else:
            gap = lens * max(lengths[OPENING] - max(self._lengths[OPENING], 0), 0)
        half = (gap - own) / 2
        rim = gaussian_filter1d(half, self._smoothing) + 0.3 * change[ROUNDING] * gaussian_filter1d(lens, 8)
        return self.knots + np.stack([0 * half, -rim, -half, half, rim, 0 * half], 1)


def _seam(appearance: Appearance, columns: np.ndarray, tracked: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The dark line between shut lips [columns]. The tracker's is a pixel or two off, which would split a lip."""
    offsets = np.linspace(-0.03, 0.03, 31, dtype=np.float32)[:, None]
    light = appearance.grid.blur(appearance.picture @ LUMA, 0.004)
    u = np.broadcast_to(columns, (len(offsets), len(columns)))
    above, on, below = (appearance.grid.read(light, u, tracked + offsets + step) for step in (-0.02, 0, 0.02))
    # The upper lip is often as dark as the line, so the light on the lower one counts for more.
    depth = gaussian_filter1d(0.3 * above + 0.7 * below - on, 2.5, axis=1) * np.exp(-np.square(offsets / 0.03))
    weights = depth.clip(0) ** 4 + 1e-6
    found = (weights * offsets).sum(0) / weights.sum(0)
    return gaussian_filter1d(tracked + found * smoothstep(abs(across), 1.3, 1), 1.5)
