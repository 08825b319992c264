"""The values that speech sets: four lengths in face space, two consonants, and the template's lip shapes.

Opening is the gap between the lips, 0 when they meet. The other lengths count from where the mouth rests: jaw is the
chin's drop, rounding the lips' gain in height (negative when pressed together), and spread the mouth's gain in width.
Sealed, for p, b and m, and tucked, for f and v, go from 0 to 1. The lip shapes are learned, and change no length.
All but the lengths may be left off.
"""

import numpy as np

from talking.face import landmarks

JAW, OPENING, ROUNDING, SPREAD, SEALED, TUCKED, FIRST_LIP_SHAPE = range(7)
LENGTHS, CONSONANTS = SEALED, slice(SEALED, FIRST_LIP_SHAPE)
_MIDDLE = slice(4, 7)
_PURSING = (0.015, 0.055)
_WIDE_OPEN, _PURSED_WHEN_WIDE = (0.05, 0.12), 0.4  # a tall, round hole looks like surprise, not like speech


def measure(faces: np.ndarray) -> np.ndarray:
    """The four lengths [..., 4] of faces in face space [..., 478, 3]. Linear, so it measures displacements too."""

    def level(line: list[int]) -> np.ndarray:
        return faces[..., line[_MIDDLE], 1].mean(-1)

    opening = level(landmarks.LOWER_LIP_INNER) - level(landmarks.UPPER_LIP_INNER)
    height = level(landmarks.LOWER_LIP_OUTER) - level(landmarks.UPPER_LIP_OUTER)
    jaw = faces[..., landmarks.CHIN_PAD, 1].mean(-1) - faces[..., landmarks.NOSE_BASE, 1]
    width = faces[..., landmarks.MOUTH_CORNERS[1], 0] - faces[..., landmarks.MOUTH_CORNERS[0], 0]
    return np.stack([jaw, opening, height - opening, width], -1)


def pursing(articulation: np.ndarray) -> np.ndarray:
    """How far the lips push forward, as for "oo" and "w": [...] from 0 to 1. They grow tall and narrow."""
    pursed = np.interp(articulation[..., ROUNDING] - articulation[..., SPREAD], _PURSING, [0, 1])
    return pursed * np.interp(articulation[..., OPENING], _WIDE_OPEN, [1, _PURSED_WHEN_WIDE])


def articulation_of(faces: np.ndarray, with_opening: np.ndarray) -> np.ndarray:
    """A clip's articulation [frames, 4] from its faces [frames, 478, 3], without the person's shape or expression."""
    lengths = measure(faces)
    return lengths - (lengths.mean(0) - with_opening * lengths[:, OPENING].mean())


def eye_opening(faces: np.ndarray) -> np.ndarray:
    """The gap between the lids, as the mean of both eyes: [...]."""
    upper, lower = np.array(landmarks.UPPER_LIDS)[:, 3:6], np.array(landmarks.LOWER_LIDS)[:, 3:6]
    return (faces[..., lower, 1] - faces[..., upper, 1]).mean((-2, -1))
