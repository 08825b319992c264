"""How much a tracked face moves."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from talking.face import landmarks
from talking.face.articulation import SPREAD, measure
from talking.face.pose import to_face_space
from talking.media.audio import FPS

_TRACKER_NOISE = 1.0  # frames; unsmoothed, a third of a real head's pace is the tracker's jitter


class MotionScores(NamedTuple):
    pace: float  # of the head, in degrees a second
    pitch: float  # deviations, in degrees
    yaw: float
    roll: float
    mouth_width: float  # deviations, in % of the span of the outer eye corners
    brows: float


def motion_scores(points: np.ndarray) -> MotionScores:
    """Of `points` [frames, 478, 3], without the frames that have no face."""
    faces, pose = to_face_space(points[np.isfinite(points[:, 0, 0])])
    turns = Rotation.from_matrix(pose.rotation)
    brows = faces[:, np.ravel(landmarks.BROWS), 1].mean(1)
    values = np.c_[np.degrees((turns.mean().inv() * turns).as_rotvec()), 100 * measure(faces)[:, SPREAD], 100 * brows]
    values = gaussian_filter1d(values, _TRACKER_NOISE, axis=0, mode="nearest")
    return MotionScores(FPS * np.linalg.norm(np.diff(values[:, :3], axis=0), axis=1).mean(), *values.std(0))
