"""Moves one person's 478 points by speech, expression, blinks and gaze. Both engines are driven by it."""

from dataclasses import dataclass, field

import numpy as np

from talking.face import landmarks
from talking.face.articulation import OPENING, measure
from talking.face.pose import template

_UPPER, _LOWER, _IRISES = np.ravel(landmarks.UPPER_LIDS), np.ravel(landmarks.LOWER_LIDS), np.ravel(landmarks.IRISES)
_LIP_PAIRS = landmarks.UPPER_LIP_INNER, landmarks.LOWER_LIP_INNER


@dataclass
class Rig:
    neutral: np.ndarray  # [478, 3] in face space, with the mouth shut and the eyes open
    speech: np.ndarray = field(default_factory=lambda: template().speech)  # [4, 478, 3]

    def __call__(
        self, articulation: np.ndarray, expression: np.ndarray, blink: np.ndarray, gaze: np.ndarray
    ) -> np.ndarray:
        """Faces [n, 478, 3].

        `articulation` is [n, 4]; `expression` [n, 478, 3] or [478, 3]; `blink` [n] from open, 0, to shut, 1; and `gaze`
        [n, 2] the irises' shift. Only articulation parts the lips, so they meet under any expression.
        """
        resting = self.shut(self.neutral + expression)
        faces = resting + np.tensordot(articulation, self.speech, 1)
        upper, lower = _LIP_PAIRS
        # A linear model leaves slivers or overlaps where the lips nearly meet.
        gap = faces[:, lower, 1] - faces[:, upper, 1]
        excess = gap - gap.clip(0) * np.clip(articulation[:, OPENING, None] / 0.015, 0, 1)
        faces[:, upper, 1] += excess / 2
        faces[:, lower, 1] -= excess / 2
        closing = blink[:, None, None] * (faces[:, _LOWER] - faces[:, _UPPER])
        faces[:, _UPPER] += 0.9 * closing
        faces[:, _LOWER] -= 0.15 * closing
        faces[:, _IRISES, :2] += gaze[:, None]
        return faces.astype(np.float32)

    def shut(self, faces: np.ndarray) -> np.ndarray:
        """`faces` [..., 478, 3] with the mouth shut, in the way that speech shuts it."""
        opening = np.tensordot(template().with_opening, self.speech, 1)
        return faces - measure(faces)[..., OPENING, None, None] * opening
