"""The skin's smooth motion: jaw, cheeks, brows and the line of the mouth, without the parting of lips or lids."""

import numpy as np

from talking.face import landmarks
from talking.face.curves import smoothstep
from talking.face.expressions import spread_moves
from talking.portrait.instant.photo import Photo, indices, sample

_NOSE = [168, 6, 195, 4, 2, 129, 358, 198, 420]
_CHEEKS = [205, 425, 50, 280, 212, 432, 187, 411, 214, 434, 117, 346, 230, 450]
_BROWS = [70, 105, 107, 55, 300, 334, 336, 285]
_EYE_CORNERS = [33, 133, 263, 362]
_SKIN_POINTS = [*landmarks.OVAL, *_BROWS, *_NOSE, *_CHEEKS, *_EYE_CORNERS, 199, 170, 395]
# Each control point is halfway between two landmarks.
_CONTROL_POINTS = np.array(
    [(point, point) for point in _SKIN_POINTS + landmarks.MOUTH_CORNERS]
    + list(zip(landmarks.UPPER_LIP_INNER, landmarks.LOWER_LIP_INNER, strict=True))[1:-1:2]
)
# Whole eyes go with their corners, since the lids are moved apart from this.
_EYES = np.array([[33, 133], [263, 362]])
_LIDS = np.array([[160, 158, 145], [387, 385, 374]])
_AXIS_GAINS = np.array([1, 1, 0.4], np.float32)  # the tracker overstates how far the jaw draws back
_FALLOFF, _ITERATIONS, _DAMPING = 0.16, 6, 0.75  # a control point's reach; the fixed point that inverts the warp


class SkinWarp:
    def __init__(self, photo: Photo, nodes: np.ndarray, glasses: bool) -> None:
        """`nodes` [h, w, 2] are an even grid over the picture, as places on the plane."""
        self._face, self._facing = photo.face, photo.facing[:2]
        outline = photo.points[landmarks.OVAL, :2]
        centre, radii = (outline.max(0) + outline.min(0)) / 2 + [0, 0.2], np.ptp(outline, axis=0) / 2 + [0.45, 0.6]
        fade = smoothstep(np.linalg.norm((nodes - centre) / radii, axis=-1), 1, 0.72)
        rows, columns = (np.flatnonzero(fade.any(axis)) for axis in (1, 0))
        self.box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        nodes, fade = nodes[self.box], fade[self.box]
        if glasses:
            middle = photo.points[_EYE_CORNERS, :2].mean(0)
            u, v = np.moveaxis(nodes - middle, -1, 0)
            fade *= 1 - smoothstep(v, -0.36, -0.15) * smoothstep(v, 0.6, 0.33) * smoothstep(abs(u), 1.1, 0.85)
        controls = np.r_[photo.points[_CONTROL_POINTS].mean(1), photo.points[_LIDS.ravel()]][:, :2].astype(float)
        weights = spread_moves(controls, np.eye(len(controls)), nodes.reshape(-1, 2), _FALLOFF)
        self._weights = np.ascontiguousarray(weights.T.reshape(-1, *fade.shape) * fade, np.float32)  # [controls, h, w]
        self._to_cells = np.linalg.inv(np.c_[nodes[0, 1] - nodes[0, 0], nodes[1, 0] - nodes[0, 0]]).astype(np.float32)
        self._cells = indices(*fade.shape[::-1])

    def origins(self, face: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Where in the photo the skin at `places` [h, w, 2] of `face` [478, 3] was. Both count cells from each node."""
        moves = (face - self._face)[np.r_[_CONTROL_POINTS, _EYES.repeat(_LIDS.shape[1], 0)]].mean(1)
        moves = (moves * _AXIS_GAINS) @ self._facing.T @ self._to_cells.T
        # Not a matrix product, whose own threads would fight those that draw the frames.
        field = np.dstack([np.einsum("k,khw->hw", along, self._weights) for along in moves.T])
        origins = places
        for _ in range(_ITERATIONS):  # damped, because the corners of a smile stretch the skin a long way
            at = self._cells + origins
            origins = origins + _DAMPING * (places - sample(field, at[..., 0], at[..., 1]) - origins)
        return origins
