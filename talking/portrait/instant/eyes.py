"""Blinks and gaze: the lids are warped over an eyeball that is shifted whole."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from talking.face import landmarks
from talking.face.curves import smoothstep
from talking.face.lids import lid_colour
from talking.portrait.instant.appearance import Appearance
from talking.portrait.instant.opening import COLUMNS, LOWER, UPPER, Gap, Opening, edges
from talking.portrait.instant.photo import Grid, Photo

_LASH_HEIGHT, _PAST_CORNERS, _HEADROOM, _LID_OPACITY = 0.018, 0.07, 0.13, 0.85
_SKIN, _SKIN_BEHIND_GLASSES = (0.085, 0.12), (0.045, 0.07)  # how far it moves with the lids, above and below
_MOST_RISE = 0.013  # a lid that rose further would pull the iris out of round


class Eye(Opening):
    def __init__(self, photo: Photo, appearance: Appearance, side: int, glasses: bool) -> None:
        self._lids, self._iris = [landmarks.UPPER_LIDS[side], landmarks.LOWER_LIDS[side]], landmarks.IRISES[side][0]
        self._face, self._facing = photo.face, photo.facing[:2]
        corners = np.sort(photo.points[self._lids[0], 0])[[0, -1]]
        columns = np.linspace(corners[0] - _PAST_CORNERS, corners[1] + _PAST_CORNERS, COLUMNS, dtype=np.float32)
        self._across = (columns - corners.mean()) / (np.ptp(corners) / 2)
        upper, lower = gaussian_filter1d(edges(photo.points[self._lids], columns), 3)
        margin = smoothstep(abs(self._across), 1.25, 0.8)  # no white of the eye may stay on a lid
        upper, lower = np.minimum(upper, lower) - 0.002 * margin, lower + 0.007 * margin
        above, below = _SKIN_BEHIND_GLASSES if glasses else _SKIN
        knots = np.stack([upper - above, upper - _LASH_HEIGHT, upper, lower, lower + _LASH_HEIGHT, lower + below], 1)
        super().__init__(photo, columns, knots, appearance.softness, _HEADROOM)
        self._grid = Grid(np.array([columns[0], knots.min()]), np.array([columns[-1], knots.max()]), 2 * photo.unit)
        self._eyeball, self._appearance = photo.view(self._grid), appearance
        self._line = np.minimum(lower - upper, 0.004 + 1.5 * appearance.softness)  # all that is left of a shut eye

        def band(edge: np.ndarray, offsets: np.ndarray) -> np.ndarray:
            rows = edge + offsets[:, None]
            return appearance.grid.read(appearance.picture, np.broadcast_to(columns, rows.shape), rows)

        self._lid = gaussian_filter1d(lid_colour(band, upper, lower), 11, axis=0).astype(np.float32)  # [COLUMNS, 3]
        darkest = np.median(band(upper, np.linspace(-0.015, 0.01, 6)).min(0)[abs(self._across) < 0.8], 0)
        self._lashes = 0.55 * darkest + 0.45 * appearance.black

    def knots_for(self, face: np.ndarray) -> np.ndarray:
        """The knots [COLUMNS, 6] for `face` [478, 3]."""
        before, after = (points[self._lids, 1][:, 3:6].mean(1) for points in (self._face, face))
        carried = (face - self._face)[self._lids[0], 1][[0, -1]].mean()
        height = self.knots[:, LOWER] - self.knots[:, UPPER]
        upper, lower = (height * share for share in ((after - before - carried) / max(before[1] - before[0], 0.02)))
        upper = np.maximum(upper, -_MOST_RISE * height / height.max())
        upper = np.minimum(upper, height + lower - self._line)
        rims = [gaussian_filter1d(move, 3) for move in (upper, lower)]
        return self.knots + np.stack([0 * upper, rims[0], upper, lower, rims[1], 0 * upper], 1)

    def paint(self, gap: Gap, face: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The alpha [h, w] and colours [h, w, 3] of the lid as far as it has come down, and then of the eyeball."""
        gaze = self._facing @ (face - self._face)[self._iris]
        free = self.at(gap.u, smoothstep(abs(self._across), 1.05, 0.55))
        u = gap.u - gaze[0] * free
        upper, lower = self.at(u, self.knots[:, UPPER]), self.at(u, self.knots[:, LOWER])
        fallen = gap.upper - self.at(gap.u, self.knots[:, UPPER])
        if fallen.max() > 0.02:
            alpha = _LID_OPACITY * smoothstep(fallen, 0.02, 0.06) * smoothstep(gap.v - upper, -0.035, 0.01)
            alpha *= smoothstep(gap.upper - gap.v, 0.002, 0.026)
            light = (0.86 + 0.16 * smoothstep(gap.v - upper, -0.02, 0.04)) * self._appearance.grain_at(gap.u, gap.v)
            yield alpha, np.dstack([self.at(gap.u, channel) * light for channel in self._lid.T])
        # A lid that rises has nothing under it to show, so the top of the eye stretches to follow it.
        raised = (-fallen).clip(0) * smoothstep(gap.v - gap.upper, 0.05, 0)
        v = (gap.v + raised - gaze[1] * free).clip(upper - 0.005, lower + 0.005)
        ball = self._grid.read(self._eyeball, u, v, cv2.INTER_CUBIC)
        shadow = smoothstep(fallen, 0, 0.035) * np.exp(-np.square((gap.v - gap.upper).clip(0) / 0.022))
        yield gap.alpha, ball + shadow[..., None] * (self._lashes - ball)
