"""Head rotation and body sway as displacement fields, from a smooth dome of depth that includes the hair."""

import numpy as np

from talking.face import landmarks
from talking.face.curves import smoothstep
from talking.portrait.instant.photo import Photo

# All that can move, on the plane about the middle of the head.
REACH = np.array([[-2.5, -3.0], [2.5, 2.9]])
# For pitch, yaw, roll and sway in x and y. Roll and sway slide the outline over the background.
_GAINS = np.array([1, 1, 0.65, 0.7, 1])
_DOME_RADII, _NOSE_RADII, _NOSE_DEPTH, _PIVOT_DROP = (0.92, 1.55), (0.24, 0.27), 0.17, 0.55


def head_centre(photo: Photo) -> np.ndarray:
    return photo.points[landmarks.EARS].mean(0)


class Head:
    def __init__(self, photo: Photo, nodes: np.ndarray) -> None:
        """`nodes` [h, w, 2] are places on the plane."""
        centre, chin = head_centre(photo), photo.points[landmarks.CHIN]
        u, v = np.moveaxis(nodes - centre[:2], -1, 0)
        # A dome, not the tracked relief: glasses and a beard stand off the skin, and would bend with it.
        front = photo.points[[168, 2, 199]].mean(0) - centre
        x, y = (u - 0.6 * front[0]) / _DOME_RADII[0], (v - 0.2) / _DOME_RADII[1]
        depth = 1.05 * front[2] * np.exp(-(x**2) - y**4)
        depth -= _NOSE_DEPTH * np.exp(-np.square((nodes - photo.points[4, :2]) / _NOSE_RADII).sum(-1))
        jaw_line = chin[1] - centre[1] - 0.55 * smoothstep(abs(nodes[..., 0] - chin[0]), 0.1, 1.2)
        body = smoothstep(abs(u), REACH[1, 0], 1.7) * smoothstep(v, REACH[0, 1], -2.5) * smoothstep(v, REACH[1, 1], 1.5)
        head = body * smoothstep(v - jaw_line, 0.85, 0.05)
        lever = np.stack([u, v - _PIVOT_DROP, depth - 0.05], -1)  # from the top of the spine
        turns = [head[..., None] * np.cross(axis, lever)[..., :2] for axis in np.eye(3)]
        shifts = [body[..., None] * axis for axis in np.eye(2)]
        self._fields = np.array(turns + shifts, np.float32)  # [5, h, w, 2]
        self._facing = photo.facing

    def moves(self, turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """How far each node moves on the plane [h, w, 2], for a small rotation vector [3] and a shift [2]."""
        amounts = np.r_[self._facing @ turn, shift] * _GAINS
        return np.einsum("a,ahwc->hwc", amounts.astype(np.float32), self._fields)
