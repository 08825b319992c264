"""A basis for the motion of lips and jaw that the four lengths leave out."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.distance import cdist

from talking.face import landmarks
from talking.face.articulation import measure
from talking.face.pose import template

_MIRROR = np.array([-1, 1, 1])
_MOUTH_AND_CHIN = landmarks.LIPS + landmarks.MOUTH + landmarks.CHIN_PAD
_LOWER_FACE = (0.1, 0.4)  # heights between which speech begins to move the face; above, motion is the speaker's habit


def _left_over(faces: np.ndarray) -> np.ndarray:
    """The symmetric motion in one clip's faces [frames, 478, 3] beyond the lengths'. Depth is the tracker's guess."""
    shape, moves = template().shape, faces - faces.mean(0)
    moves -= np.tensordot(measure(moves), template().speech, 1)
    partner = cdist(shape, shape * _MIRROR).argmin(1)
    return (moves + moves[:, partner] * _MIRROR) / 2 * np.interp(shape[:, 1], _LOWER_FACE, [0, 1])[:, None] * [1, 1, 0]


def _at_mouth(moves: np.ndarray) -> np.ndarray:
    """[n, 478, 3] to [n, coordinates]"""
    return moves[:, _MOUTH_AND_CHIN].reshape(len(moves), 3 * len(_MOUTH_AND_CHIN))


def fit_lip_shapes(clips: Iterable[tuple[np.ndarray, float]], count: int) -> np.ndarray:
    """Principal components [count, 478, 3], one deviation large, of clips' faces with weights that sum to 1."""
    covariance = np.zeros((3 * len(_MOUTH_AND_CHIN), landmarks.COUNT, 3))
    for faces, weight in clips:
        moves = _left_over(faces)
        covariance += np.tensordot(_at_mouth(moves).T, moves, 1) * weight / len(moves)
    directions, variances, _ = np.linalg.svd(_at_mouth(covariance), hermitian=True)
    return np.tensordot((directions[:, :count] / np.sqrt(variances[:count])).T, covariance, 1).astype(np.float32)


def lip_shape_strengths(faces: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """[frames, shapes] in one clip's faces [frames, 478, 3]."""
    basis = _at_mouth(shapes)
    return _at_mouth(_left_over(faces)) @ basis.T / np.square(basis).sum(1)
