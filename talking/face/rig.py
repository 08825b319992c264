"""Moves one person's 478 points by speech, expression, blinks and gaze. Both engines are driven by it."""

from dataclasses import dataclass, field

import numpy as np

from talking.face import landmarks
from talking.face.articulation import CONSONANTS, FIRST_LIP_SHAPE, LENGTHS, OPENING, measure, pursing
from talking.face.pose import template

_UPPER, _LOWER, _IRISES = np.ravel(landmarks.UPPER_LIDS), np.ravel(landmarks.LOWER_LIDS), np.ravel(landmarks.IRISES)
# Each lip's lines of points, from its inner edge to its outer.
_UPPER_LIP = np.array(
    [
        landmarks.UPPER_LIP_INNER,
        [62, 183, 42, 41, 38, 12, 268, 271, 272, 407, 292],
        [76, 184, 74, 73, 72, 11, 302, 303, 304, 408, 306],
        landmarks.UPPER_LIP_OUTER,
    ]
)
_LOWER_LIP = np.array(
    [
        landmarks.LOWER_LIP_INNER,
        [62, 96, 89, 179, 86, 15, 316, 403, 319, 325, 292],
        [76, 77, 90, 180, 85, 16, 315, 404, 320, 307, 306],
        landmarks.LOWER_LIP_OUTER,
    ]
)
_FOLLOWS_EDGE = np.array([1, 0.75, 0.5, 0.25])[:, None]
_NEARLY_SHUT = 0.015
# The tracker takes the hole in pursed lips, and the teeth on a tucked one, for more lip. So the rig puts them back.
_HOLE, _HOLE_HEIGHT = (
    np.array([0, 0, 0, 0.45, 0.9, 1.05, 0.9, 0.45, 0, 0, 0]),
    0.05,
)  # its outline from corner to corner
_SIDES_SHARE = (0.08, 0.52)  # the gap near the corners over that in the middle, in a hole and in a slit
_ARCH, _TEETH_BARED = np.array([0, 0.3, 0.65, 0.9, 1, 1, 1, 0.9, 0.65, 0.3, 0]), 0.042


@dataclass
class Rig:
    neutral: np.ndarray  # [478, 3] in face space, with the mouth shut and the eyes open
    speech: np.ndarray = field(default_factory=lambda: template().speech)  # [4, 478, 3]

    def __call__(
        self, articulation: np.ndarray, expression: np.ndarray, blink: np.ndarray, gaze: np.ndarray
    ) -> np.ndarray:
        """Faces [n, 478, 3].

        `articulation` is [n, 4 or more]; `expression` [n, 478, 3] or [478, 3]; `blink` [n] from open, 0, to shut, 1;
        and `gaze` [n, 2] the irises' shift. Only articulation parts the lips, so they meet under any expression.
        """
        faces = self.shut(self.neutral + expression) + np.tensordot(articulation[:, :LENGTHS], self.speech, 1)
        shapes = articulation[:, FIRST_LIP_SHAPE:]
        faces += np.tensordot(shapes, template().lip_shapes[: shapes.shape[1]], 1)
        _shape_gap(faces, articulation)
        closing = blink[:, None, None] * (faces[:, _LOWER] - faces[:, _UPPER])
        faces[:, _UPPER] += 0.9 * closing
        faces[:, _LOWER] -= 0.15 * closing
        faces[:, _IRISES, :2] += gaze[:, None]
        return faces.astype(np.float32)

    def shut(self, faces: np.ndarray) -> np.ndarray:
        """`faces` [..., 478, 3] with the mouth shut, in the way that speech shuts it."""
        opening = np.tensordot(template().with_opening, self.speech, 1)
        return faces - measure(faces)[..., OPENING, None, None] * opening


def roundness(face: np.ndarray) -> float:
    """How far the gap between the lips of a `face` [478, 3] is a round hole, 1, and not a slit, 0."""
    gap = (face[_LOWER_LIP[0], 1] - face[_UPPER_LIP[0], 1]).clip(0) + 0.002
    return float(np.interp(gap[[2, -3]].mean() / gap[5], _SIDES_SHARE, [1, 0]))


def _shape_gap(faces: np.ndarray, articulation: np.ndarray) -> None:
    """What no linear basis does, in place: lips that seal without slivers or overlaps, a round hole, bared teeth."""
    opening, pursed = articulation[:, OPENING, None], pursing(articulation)[:, None]
    ajar = np.clip(opening / _NEARLY_SHUT, 0, 1)
    sealed, tucked = (
        articulation[:, CONSONANTS].T[..., None] if articulation.shape[1] > LENGTHS else (1 - ajar, 0 * ajar)
    )
    gap = faces[:, _LOWER_LIP[0], 1] - faces[:, _UPPER_LIP[0], 1]
    hole = _HOLE * np.hypot(opening, _HOLE_HEIGHT * (1 - sealed))
    wanted = gap.clip(0) * ajar * (1 - pursed) + hole * pursed
    bared = _ARCH * (_TEETH_BARED - opening).clip(0) * tucked
    half = _FOLLOWS_EDGE * (wanted - gap)[:, None] / 2
    faces[:, _UPPER_LIP, 1] -= half + _FOLLOWS_EDGE * bared[:, None]
    faces[:, _LOWER_LIP, 1] += half
