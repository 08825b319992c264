"""Head pose, and face space.

Face space is the template's: upright and facing the camera, with the outer eye corners one unit apart.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from talking.errors import TalkingError
from talking.face import landmarks
from talking.files import speech_folder

TEMPLATE_FILE = "template.safetensors"


class Pose(NamedTuple):
    """A similarity transform, or one for each leading index."""

    rotation: np.ndarray  # [..., 3, 3]
    scale: np.ndarray  # [...]
    shift: np.ndarray  # [..., 3]

    def pick(self, index: int | np.ndarray) -> "Pose":
        return Pose(*(part[index] for part in self))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """[..., n, 3]"""
        return np.asarray(self.scale)[..., None, None] * points @ self.rotation.mT + self.shift[..., None, :]

    def undo(self, points: np.ndarray) -> np.ndarray:
        return (points - self.shift[..., None, :]) @ self.rotation / np.asarray(self.scale)[..., None, None]


def fit_pose(source: np.ndarray, target: np.ndarray, subset: list[int] = landmarks.RIGID) -> Pose:
    """The pose that best lays one face [..., 478, 3] on another, judged on `subset`."""
    a, b = source[..., subset, :].astype(float), target[..., subset, :].astype(float)
    a_centre, b_centre = a.mean(-2, keepdims=True), b.mean(-2, keepdims=True)
    u, spread, vt = np.linalg.svd((b - b_centre).mT @ (a - a_centre))
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]  # never a mirror image
    rotation, scale = u @ vt, spread.sum(-1) / np.square(a - a_centre).sum((-2, -1))
    return Pose(rotation, scale, (b_centre - scale[..., None, None] * a_centre @ rotation.mT)[..., 0, :])


class Template(NamedTuple):
    shape: np.ndarray  # [478, 3] a neutral face with its mouth shut, in face space
    speech: np.ndarray  # [4, 478, 3] how the points move for one unit of each length of articulation
    with_opening: np.ndarray  # [4] how much each length usually changes along with the lips' opening
    lip_shapes: np.ndarray = np.zeros((0, landmarks.COUNT, 3), np.float32)  # [shapes, 478, 3]; version 1 has none


@cache
def template() -> Template:
    path = speech_folder() / TEMPLATE_FILE
    try:
        return Template(**load_file(path))
    except (OSError, SafetensorError, TypeError) as error:
        raise TalkingError(f"{path}: the face template is damaged ({error}).") from error


def to_face_space(points: np.ndarray, shape: np.ndarray | None = None) -> tuple[np.ndarray, Pose]:
    """Tracked points [..., 478, 3] with the head's pose taken out, and the pose that puts it back."""
    pose = fit_pose(template().shape if shape is None else shape, points)
    return pose.undo(points).astype(np.float32), pose
