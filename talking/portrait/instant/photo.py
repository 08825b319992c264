"""A photo and its face, measured on the face's plane.

The plane is the picture, turned so that the eyes are level and scaled as face space is: u runs right and v down from
between the eyes. Unlike face space it keeps the head's turn and nod, so it maps to pixels by a similarity.
"""

import cv2
import numpy as np

from talking.face.pose import to_face_space
from talking.media.images import warp

Box = tuple[slice, slice]  # rows, columns
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def indices(width: int, height: int) -> np.ndarray:
    """Each cell's own column and row: float32 [height, width, 2]."""
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


def sample(image: np.ndarray, x: np.ndarray, y: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    """`image` [h, w, ...] at the array indices `x` and `y` [m, n], which may be fractional or outside it."""
    return cv2.remap(image, np.asarray(x, "f4"), np.asarray(y, "f4"), how, borderMode=cv2.BORDER_REPLICATE)


class Grid:
    """A rectangle of the plane, as an array with `density` cells to the unit."""

    def __init__(self, low: np.ndarray, high: np.ndarray, density: float) -> None:
        self.low, self.density = np.asarray(low, np.float32), float(density)
        self.size = tuple(int(cells) for cells in np.ceil((high - low) * density))  # width, height
        across, down = ((np.arange(n, dtype="f4") + 0.5) / self.density + self.low[i] for i, n in enumerate(self.size))
        self.u, self.v = np.meshgrid(across, down)

    def read(self, image: np.ndarray, u: np.ndarray, v: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
        return sample(image, (u - self.low[0]) * self.density - 0.5, (v - self.low[1]) * self.density - 0.5, how)

    def blur(self, image: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), sigma * self.density, borderType=cv2.BORDER_REPLICATE)


class Photo:
    def __init__(self, pixels: np.ndarray, points: np.ndarray) -> None:
        """`pixels` is uint8 [h, w, 3], and `points` [478, 3] are its tracked face."""
        self.pixels = pixels
        self.face, pose = to_face_space(points)
        self.unit = float(pose.scale)  # pixels
        c, s = pose.rotation[:2, 0] / np.linalg.norm(pose.rotation[:2, 0])
        roll = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])
        self.facing = (roll.T @ pose.rotation).astype(np.float32)  # [3, 3] from face space to the plane and its depth
        self.points = self.face @ self.facing.T  # [478, 3]
        self.to_pixels = np.c_[self.unit * roll[:2, :2], pose.shift[:2]]  # [2, 3]
        self.to_plane = cv2.invertAffineTransform(self.to_pixels)

    def view(self, grid: Grid) -> np.ndarray:
        """The photo on a grid: float32 [h, w, 3] from 0 to 255."""
        to_image = np.c_[self.to_pixels[:, :2] / grid.density, self.to_pixels @ [*grid.low, 1]]
        return warp(self.pixels, to_image, (grid.size[0], grid.size[1])).astype(np.float32)

    def box(self, low: np.ndarray, high: np.ndarray) -> Box:
        """The pixels that hold a rectangle of the plane, as far as the picture goes."""
        corners = np.array([[u, v, 1] for u in (low[0], high[0]) for v in (low[1], high[1])]) @ self.to_pixels.T
        size = np.array(self.pixels.shape[1::-1])
        (left, top), (right, bottom) = corners.min(0).clip(0, size - 1), np.ceil(corners.max(0)).clip(1, size)
        return slice(int(top), int(bottom)), slice(int(left), int(right))
