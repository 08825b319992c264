"""A steady square around the head and shoulders in each frame."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from talking.face import landmarks
from talking.face.pose import fit_pose, template
from talking.face.tracker import Region
from talking.footage.clips import Clip
from talking.media.audio import FPS

_SIDE, _BELOW_EYES = 3.6, 1.9  # in face space


def bridged(values: np.ndarray, found: np.ndarray) -> np.ndarray:
    """`values` [frames, ...] with each frame that was not `found` taken from the nearest that was."""
    known = np.flatnonzero(found)
    return values[known[np.rint(np.interp(np.arange(len(found)), known, np.arange(len(known)))).astype(int)]]


def head_regions(clip: Clip) -> list[Region]:
    """One for each frame. It follows slow moves of the person or the camera, and ends where the picture does."""
    pose = fit_pose(template().shape, bridged(clip.points, clip.found))
    centre = pose.apply(template().shape[landmarks.EARS]).mean(1)  # the ears hardly move as the head turns
    eyes = pose.shift
    x, y, unit = gaussian_filter1d(np.c_[centre[:, 0], eyes[:, 1], pose.scale], 2 * FPS, axis=0, mode="reflect").T
    height = next(clip.frames()).shape[0]
    bottom = np.maximum(np.minimum(y + _BELOW_EYES * unit, height), y + 1.5 * unit)
    return [Region(*place) for place in zip(x, bottom - _SIDE * unit / 2, _SIDE * unit, strict=True)]


def points_in(region: Region, points: np.ndarray, size: int) -> np.ndarray:
    """`points` [478, 3] in the pixels of an upright crop."""
    return ((points - [region.x - region.side / 2, region.y - region.side / 2, 0]) * size / region.side).astype("f4")
