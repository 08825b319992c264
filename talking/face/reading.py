"""The expression on a stranger's face.

One picture cannot tell a face's shape from its expression, so each cue counts only beyond the range that neutral faces
span. A video also shows the person's own changes, and those count in full.
"""

import numpy as np

from talking.face import landmarks
from talking.face.articulation import SPREAD, eye_opening, measure
from talking.face.expressions import ACTIONS
from talking.face.pose import template
from talking.face.rig import Rig

_STRONGEST = 1.3


def _cues(faces: np.ndarray) -> dict[str, tuple[np.ndarray, float, float]]:
    """For each readable action: a length in face space, where neutral faces end, and its value at strength 1."""
    faces = Rig(template().shape).shut(faces)

    def height(points: list[int]) -> np.ndarray:
        return -faces[..., points, 1].mean(-1)

    inner, outer = ([brow[place] for brow in landmarks.BROWS] for place in (9, 5))
    curve, width = height(landmarks.MOUTH_CORNERS) - height([13, 14]), measure(faces)[..., SPREAD]
    brows, between = height(inner) - height([133, 362]), faces[..., inner[1], 0] - faces[..., inner[0], 0]
    return {
        "smile": (width + 1.5 * curve, 0.655, 0.84),
        "frown": (curve, -0.015, -0.045),
        "worry": (height(inner) - height(outer), 0.026, 0.045),
        "lift": (brows, 0.184, 0.22),
        "knit": (brows + between, 0.411, 0.38),
        "stare": (eye_opening(faces), 0.113, 0.135),
    }


def read_strengths(faces: np.ndarray) -> np.ndarray:
    """Action strengths [n, actions] in the faces [n, 478, 3] of one person, in face space."""
    strengths = np.zeros((len(faces), len(ACTIONS)), np.float32)
    for action, (lengths, neutral, full) in _cues(faces).items():
        beyond = (lengths - neutral) / (full - neutral)
        mildest = np.quantile(beyond, 0.2)
        strengths[:, ACTIONS.index(action)] = (beyond - max(min(mildest, 0), -0.25) * (len(faces) > 1)).clip(
            0, _STRONGEST
        )
    return strengths
