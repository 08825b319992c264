"""One look by the face detector, and one by the face mesh.

A face is float32 [478, 3]: x and y in pixels, with (0.5, 0.5) the centre of the first, and z in pixels away from the
camera.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from talking.face import landmarks, networks
from talking.media.images import warp

_ANCHORS = np.array(
    [(x + 0.5, y + 0.5) for grid, count in ((16, 2), (8, 6)) for y, x, _ in np.ndindex(grid, grid, count)]
) * np.repeat([[8], [16]], [512, 384], axis=0)
_MARGIN = 1.5  # the mesh's square against the face
_CELLS = np.stack(np.meshgrid(range(16), range(16)), -1) + 0.5


class Region(NamedTuple):
    """A turned square of a picture."""

    x: float
    y: float
    side: float
    angle: float = 0.0

    def to_image(self, pixels: int) -> np.ndarray:
        """From positions in a crop of this many pixels to the picture's: [2, 3]."""
        c, s = np.array([np.cos(self.angle), np.sin(self.angle)]) * self.side / pixels
        return np.array([[c, -s, self.x - (c - s) * pixels / 2], [s, c, self.y - (s + c) * pixels / 2]])

    def crop(self, image: np.ndarray, pixels: int, margin: float = 1) -> np.ndarray:
        """This square of `image`, `margin` times as wide: [pixels, pixels, 3]."""
        return warp(image, self._replace(side=margin * self.side).to_image(pixels), (pixels, pixels))


class Mesh(NamedTuple):
    points: np.ndarray  # [478, 3]
    presence: float  # the network's logit that this is a face
    codes: list[np.ndarray]  # hidden activations [2048] of the networks for the lips and each eye


def face_size(points: np.ndarray) -> float:
    return float(np.ptp(points[:, :2], axis=0).max())


def around(points: np.ndarray) -> Region:
    """The square in which the mesh expects a face, with the eyes level."""
    x, y = (points[:, :2].min(0) + points[:, :2].max(0)) / 2
    across = points[landmarks.EYE_CORNERS[1]] - points[landmarks.EYE_CORNERS[0]]
    return Region(x, y, _MARGIN * face_size(points), np.arctan2(across[1], across[0]))


def detect(image: np.ndarray, window: Region) -> Iterator[tuple[float, Region]]:
    """The logit and place of each likely face in `window`. It must be over an eighth as wide, and roughly upright."""
    to_image = window.to_image(128)
    boxes, logits = networks.run("detector", warp(image, to_image, (128, 128), cv2.BORDER_CONSTANT) / 127.5 - 1)
    for index in np.flatnonzero(logits[:, 0] > -0.5):
        box = boxes[index].reshape(8, 2)
        centre, _, left_eye, right_eye = ((box + _ANCHORS[index]) @ to_image[:, :2].T + to_image[:, 2])[:4]
        across = right_eye - left_eye
        side = float(box[1].max()) * (window.side / 128) * _MARGIN
        yield logits[index, 0], Region(centre[0], centre[1], side, np.arctan2(across[1], across[0]))


def fit_mesh(image: np.ndarray, region: Region) -> Mesh | None:
    to_image = region.to_image(192)
    points, presence, features, coarse = networks.run("trunk", region.crop(image, 192) / np.float32(255))
    if presence.item() < 0:
        return None
    points, irises, codes = points.reshape(-1, 3), [], []
    for name, part in networks.refinements().items():
        subset = part["subset_idxs"]
        axis = coarse[part["right_rotation_idx"]] - coarse[part["left_rotation_idx"]]
        angle = np.arctan2(axis[1], axis[0]) - part.get("target_rotation_radians", 0)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        level = coarse[subset, :2] @ turn
        scale = turn * (np.ptp(level, axis=0) * 1.5 / 16)
        shift = turn @ (level.min(0) + level.max(0)) / 2 - scale @ [8, 8]
        code, outline, *iris = networks.run(name, _bilinear(features, _CELLS @ scale.T + shift - 0.5))
        codes.append(code.ravel())
        points[subset[: len(outline)], :2] = outline @ scale.T + 4 * shift
        irises += [np.c_[ring @ scale.T + 4 * shift, np.full(5, points[subset[:16], 2].mean())] for ring in iris]
    points = np.concatenate([points, *irises])
    points = np.c_[points[:, :2] @ to_image[:, :2].T + to_image[:, 2], points[:, 2] * region.side / 192]
    return Mesh(points.astype(np.float32), presence.item(), codes)


def _bilinear(features: np.ndarray, at: np.ndarray) -> np.ndarray:
    """`features` [48, 48, c] at `at` [16, 16, 2]. OpenCV's remap rounds positions, which makes the lips jitter."""
    cell = np.clip(at.astype(int), 0, 46)
    (x, y), (u, v) = np.moveaxis(cell, -1, 0), np.moveaxis((at - cell).astype("f4"), -1, 0)[..., None]
    top = features[y, x] * (1 - u) + features[y, x + 1] * u
    bottom = features[y + 1, x] * (1 - u) + features[y + 1, x + 1] * u
    return (top * (1 - v) + bottom * v) * ((at >= 0) & (at <= 47)).all(-1, keepdims=True)
