"""Lids that close over an eyeball which keeps its shape, and turns."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from talking.face import landmarks
from talking.portrait.instant.look import Look
from talking.portrait.instant.opening import COLUMNS, LOWER, UPPER, Gap, Opening, curve
from talking.portrait.instant.photo import Photo, Sheet, ramp


class Eye(Opening):
    def __init__(self, photo: Photo, look: Look, side: int, glasses: bool) -> None:
        self._lids, self._iris = [landmarks.UPPER_LIDS[side], landmarks.LOWER_LIDS[side]], landmarks.IRISES[side][0]
        self._face, self._facing = photo.face, photo.facing[:2]
        corners = np.sort(photo.points[self._lids[0], 0])[[0, -1]]
        columns = np.linspace(corners[0] - 0.07, corners[1] + 0.07, COLUMNS, dtype=np.float32)
        self._across = (columns - corners.mean()) / (np.ptp(corners) / 2)
        upper, lower = (gaussian_filter1d(curve(photo.points[lid], columns), 3) for lid in self._lids)
        margin = ramp(abs(self._across), 1.25, 0.8)  # no white of the eye may stay on a lid
        upper, lower = np.minimum(upper, lower) - 0.002 * margin, lower + 0.007 * margin
        above, below = (0.06, 0.07) if glasses else (0.095, 0.12)
        knots = np.stack([upper - above, upper - 0.02, upper, lower, lower + 0.02, lower + below], 1)
        super().__init__(photo, columns, knots, look.softness)
        self._sheet = Sheet(np.array([columns[0], knots.min()]), np.array([columns[-1], knots.max()]), 2 * photo.unit)
        self._ball = photo.view(self._sheet)

    def shaped(self, face: np.ndarray) -> np.ndarray:
        """The knots [COLUMNS, 6] for `face` [478, 3]."""
        before, after = (points[self._lids, 1][:, 3:6].mean(1) for points in (self._face, face))
        carried = (face - self._face)[self._lids[0], 1][[0, -1]].mean()
        height = self.knots[:, LOWER] - self.knots[:, UPPER]
        upper, lower = (height * share for share in ((after - before - carried) / max(before[1] - before[0], 0.02)))
        upper = np.maximum(upper, -0.022 * height / height.max())
        upper = np.minimum(upper, height + lower)
        rims = [gaussian_filter1d(move, 4) for move in (upper, lower)]
        return self.knots + np.stack([0 * upper, rims[0], upper, lower, rims[1], 0 * upper], 1)

    def paint(self, gap: Gap, face: np.ndarray) -> np.ndarray:
        """The colours [h, w, 3] between the lids."""
        gaze = self._facing @ (face - self._face)[self._iris]
        free = np.interp(gap.u, self.columns, ramp(abs(self._across), 1.05, 0.55))
        u = gap.u - gaze[0] * free
        upper, lower = (np.interp(u, self.columns, self.knots[:, edge]) for edge in (UPPER, LOWER))
        # A lid that rises has nothing under it to show, so the top of the eye stretches to follow it.
        raised = (upper - gap.upper).clip(0) * ((lower - gap.v) / (lower - gap.upper + 1e-4)).clip(0, 1)
        v = (gap.v + raised - gaze[1] * free).clip(upper - 0.005, lower + 0.005)
        shadow = 0.55 * ramp(gap.upper - upper, 0, 0.03) * np.exp(-(gap.v - gap.upper).clip(0) / 0.018)
        return self._sheet.read(self._ball, u, v, cv2.INTER_CUBIC) * (1 - shadow)[..., None]
