"""A closed surface from one picture: its outline is inflated, and the tracked face is pressed into the front.

Footage hardly turns, so this is all that an avatar knows about its sides.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from scipy.ndimage import map_coordinates
from scipy.sparse.linalg import spsolve

BALL, CYLINDER = 4, 2  # the roundness that inflates a disc to a ball, and a strip to a cylinder


class Patch(NamedTuple):
    """Points on a surface, in a picture's pixels."""

    points: np.ndarray  # [n, 3]
    normals: np.ndarray  # [n, 3]
    spacing: np.ndarray  # [n]

    def pick(self, keep: np.ndarray) -> "Patch":
        return Patch(*(part[keep] for part in self))


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`image` [h, w] or [h, w, c] at `points` [n, 2 or more]."""
    if image.ndim == 3:
        return np.stack([sample(channel, points) for channel in np.moveaxis(image, 2, 0)], -1)
    return map_coordinates(image.astype(np.float32, copy=False), points[:, 1::-1].T - 0.5, order=1, mode="nearest")


def inflate(mask: np.ndarray, roundness: float, known: np.ndarray | None = None, step: int = 3) -> np.ndarray:
    """The square of a height [h, w] that is 0 on the outline of `mask` and equals `known` where that is not NaN.

    Its Laplacian is -`roundness`.
    """
    coarse = (mask.shape[1] // step, mask.shape[0] // step)
    inside = cv2.resize(mask.astype(np.float32), coarse, interpolation=cv2.INTER_AREA).ravel() > 0.5
    given = np.full(inside.shape, np.nan) if known is None else cv2.resize(np.square(known), coarse).ravel()
    values, free = np.where(inside, np.nan_to_num(given), 0), inside & np.isnan(given)

    def second_difference(count: int) -> sparse.sparray:
        first = sparse.eye_array(count - 1, count, k=1) - sparse.eye_array(count - 1, count)
        return first.T @ first

    laplacian = sparse.kronsum(*map(second_difference, coarse), format="csr")[free]
    steady = laplacian[:, free] + 1e-6 * sparse.eye_array(int(free.sum()))
    values[free] = spsolve(steady.tocsc(), roundness * step**2 - laplacian @ values)
    squared = cv2.resize(
        values.reshape(coarse[::-1]).astype(np.float32), mask.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    # The coarse grid's outline is rough, so the last few pixels come down along the true one.
    depth_in = cv2.GaussianBlur(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5), (0, 0), 1.5)
    return cv2.GaussianBlur(squared, (0, 0), step / 2).clip(0) * np.clip((depth_in - 0.7) / (2 * step), 0, 1)


def cover(depth: np.ndarray, mask: np.ndarray, spacing: np.ndarray | float) -> Patch:
    """Points on `depth` [h, w] inside `mask`, about `spacing` pixels apart along the surface however steep it is."""
    spacing = np.broadcast_to(spacing, mask.shape)
    down, across = np.gradient(depth)
    stretch = np.sqrt(1 + down**2 + across**2)
    random, patches = np.random.default_rng(0), []
    for gap in np.unique(spacing[mask]):
        rows, columns = np.nonzero(mask & (spacing == gap))
        counts = random.poisson(stretch[rows, columns] * 24 / gap**2)
        flat = np.repeat(np.c_[columns, rows], counts, 0) + random.random((counts.sum(), 2))
        points = np.c_[flat, sample(depth, flat)]
        normals = np.c_[sample(across, flat), sample(down, flat), -np.ones(len(flat))]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        # One point for each cell of a grid on the plane that the surface there faces most.
        cells, facing = np.floor(points / gap).astype(np.int64), np.abs(normals * [1, 1, 1.3]).argmax(1)
        cells[np.arange(len(cells)), facing] = np.where(facing == 2, 0, cells[np.arange(len(cells)), facing] // 4)
        _, cell, members = np.unique(
            (cells + 4096) @ [1 << 42, 1 << 22, 4] + facing, return_inverse=True, return_counts=True
        )
        points, normals = (
            np.stack([np.bincount(cell, axis) / members for axis in part.T], 1) for part in (points, normals)
        )
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        patches.append(Patch(points, normals, np.full(len(points), gap)).pick(members >= 5))
    empty = Patch(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))
    return Patch(*(np.concatenate(parts) for parts in zip(empty, *patches, strict=True)))
