"""The face template, from tracked footage."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from talking.face import landmarks
from talking.face.articulation import OPENING, measure
from talking.face.pose import Template, fit_pose, to_face_space

_MIRROR = np.array([-1, 1, 1])


def build_template(tracks: list[np.ndarray]) -> Template:
    """From each clip's points [frames, 478, 3] in pixels."""
    left, right = landmarks.EYE_CORNERS
    shape = np.mean(
        [(p - p.mean(1, keepdims=True)).mean(0) / np.linalg.norm(p[0, right] - p[0, left]) for p in tracks], 0
    )
    shape = np.mean([to_face_space(points, shape)[0].mean(0) for points in tracks], 0)

    # Halfway to its mirror image the face is upright, and the mean of the two is symmetric.
    across = (shape[right] - shape[left]) / np.linalg.norm(shape[right] - shape[left])
    forward = np.cross(across, [0, 1, 0]) / np.linalg.norm(np.cross(across, [0, 1, 0]))
    shape = (shape - shape[[left, right]].mean(0)) @ np.array([across, np.cross(forward, across), forward]).T
    for _ in range(3):
        partner = linear_sum_assignment(cdist(shape, shape * _MIRROR, "sqeuclidean"))[1]
        symmetric = (shape + shape[partner] * _MIRROR) / 2
        shape = fit_pose(shape, symmetric).apply(shape)
    shape = symmetric / (symmetric[right, 0] - symmetric[left, 0])

    faces = [to_face_space(points, shape)[0] for points in tracks]
    moves = np.concatenate([clip - clip.mean(0) for clip in faces])
    values = measure(moves)
    speech = np.linalg.lstsq(values, moves.reshape(len(moves), -1))[0].reshape(4, -1, 3)
    speech = (speech + speech[:, partner] * _MIRROR) / 2
    speech *= np.interp(shape[:, 1], [0.1, 0.4], [0, 1])[:, None]  # what moves higher up is the speaker's habit
    speech = np.tensordot(np.linalg.inv(measure(speech)), speech, 1)
    with_opening = values.T @ values[:, OPENING] / np.square(values[:, OPENING]).sum()
    shut = shape - np.tensordot(with_opening * measure(shape)[OPENING], speech, 1)
    return Template(*(np.ascontiguousarray(part, np.float32) for part in (shut, speech, with_opening)))
