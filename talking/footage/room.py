"""The room behind a person, put together from what each frame shows of it."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from talking.face import landmarks
from talking.face.matte import cut_out, extend, grow
from talking.face.tracker import Region
from talking.footage.clips import Clip
from talking.footage.crops import head_regions, points_in
from talking.media.images import warp

SPAN = 2  # the room's side, in sides of the crop around the head
_FRAMES = 16  # that are looked at
_MATTE, _FAINT = 384, 20  # the side at which the person is cut out, and the least opacity that is theirs
_MARGIN = 0.008  # of the room's side: how far from the person's outline it is trusted
_LEAST_VIEWS = 2  # a place that one frame alone shows may be a slip of the matte
_LEAST_CORNERS = 12  # with fewer, the wall is too plain for the camera's motion to show
_FLOW_WINDOW = 21


class Room(NamedTuple):
    pixels: np.ndarray  # uint8 [side, side, 3]
    seen: np.ndarray  # bool [side, side]; the rest is filled in
    region: Region  # where it lies in a frame of its clip, if the camera has not moved

    def behind(self, frame: np.ndarray, region: Region, size: int) -> np.ndarray:
        """The room as it lies behind the crop `region` of `frame`: uint8 [size, size, 3]."""
        view = warp(frame, self.region.to_image(len(self.pixels)), self.seen.shape)
        to_view = cv2.invertAffineTransform(self.region.to_image(len(self.pixels))) @ _square(region.to_image(size))
        to_room = cv2.invertAffineTransform(_camera_motion(self.pixels, self.seen, view)) @ _square(to_view)
        return warp(self.pixels, to_room, (size, size))


def _square(transform: np.ndarray) -> np.ndarray:
    return np.r_[transform, [[0, 0, 1]]]


def _camera_motion(first: np.ndarray, clear: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The similarity [2, 3] from `first` to `second`, judged where `first` is `clear` (bool [h, w]) of the person."""
    a, b = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (first, second))
    corners = cv2.goodFeaturesToTrack(a, 300, 0.02, 12, mask=grow(clear, -_FLOW_WINDOW / 2).view(np.uint8))
    if corners is None or len(corners) < _LEAST_CORNERS:
        return np.eye(2, 3)
    moved = cv2.calcOpticalFlowPyrLK(a, b, corners, corners.copy(), winSize=(_FLOW_WINDOW,) * 2, maxLevel=4)[0]
    motion, agree = cv2.estimateAffinePartial2D(corners + 0.5, moved + 0.5, ransacReprojThreshold=1)
    return motion if agree is not None and agree.sum() >= _LEAST_CORNERS else np.eye(2, 3)


def _views(clip: Clip, region: Region, side: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some frames' pictures of `region` [side, side, 3], and where each shows the room: bool [side, side]."""
    found = np.flatnonzero(clip.found)
    wanted = np.isin(np.arange(len(clip.found)), found[np.linspace(0, len(found) - 1, _FRAMES).astype(int)])
    to_frame = region.to_image(side)
    for frame, crop, points in compress(zip(clip.frames(), head_regions(clip), clip.points, strict=True), wanted):
        picture = warp(frame, to_frame, (side, side))
        filmed = warp(np.ones(frame.shape[:2], np.uint8), to_frame, (side, side), cv2.BORDER_CONSTANT) > 0
        # The matte is surer of the head from close by, and only from afar does it see the arms.
        near = cut_out(warp(frame, crop.to_image(_MATTE), (_MATTE, _MATTE)), points_in(crop, points, _MATTE))
        far = cut_out(warp(frame, region.to_image(_MATTE), (_MATTE, _MATTE)), points_in(region, points, _MATTE))
        to_crop = cv2.invertAffineTransform(crop.to_image(_MATTE)) @ _square(to_frame)
        head = warp(near[..., 3].copy(), to_crop, (side, side), cv2.BORDER_CONSTANT) > _FAINT
        body = cv2.resize(far[..., 3], (side, side)) > _FAINT
        body[: max(0, round(points_in(region, points, side)[landmarks.CHIN, 1]))] = False
        yield picture, filmed & ~grow(head, _MARGIN * side) & ~grow(body, 2 * _MARGIN * side)


def _filled(pixels: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Near what was seen, its mirror image, since a moving head uncovers a little; further off, only its colours."""
    distance, nearest = distance_transform_edt(~seen, return_indices=True)
    here = np.indices(seen.shape)
    outwards = cv2.GaussianBlur(np.dstack(nearest - here).astype(np.float32), (0, 0), len(seen) / 300)
    rows, columns = np.rint(here + 2 * np.moveaxis(outwards, 2, 0)).astype(int).clip(0, len(seen) - 1)
    smooth = extend(pixels.astype(np.float32), seen)
    share = cv2.GaussianBlur(seen[rows, columns] * np.exp(-np.square(distance / (0.06 * len(seen)))), (0, 0), 1.5)
    guess = smooth + share[..., None] * (smooth[rows, columns] - smooth)
    return np.where(seen[..., None], pixels, guess.clip(0, 255)).astype(np.uint8)


def find_room(clip: Clip, size: int) -> Room:
    """Around the usual crop of `size` pixels, at the same scale."""
    usual = Region(*np.median(head_regions(clip), 0))
    region, side = usual._replace(side=SPAN * usual.side), SPAN * size
    views = list(_views(clip, region, side))
    layers, counts = np.empty((len(views), side, side, 3), np.uint8), np.zeros((side, side), int)
    for layer, (picture, clear) in zip(layers, views, strict=True):
        motion = _camera_motion(*views[len(views) // 2], picture)
        clear = warp(clear.view(np.uint8), motion, (side, side), cv2.BORDER_CONSTANT) > 0
        layer[:], counts = np.where(clear[..., None], warp(picture, motion, (side, side)), 255), counts + clear
    # What is hidden sorts last, so this is the median of the rest.
    median = np.take_along_axis(np.sort(layers, 0), ((counts - 1).clip(0) // 2)[None, ..., None], 0)[0]
    seen = counts >= min(_LEAST_VIEWS, len(views))
    return Room(_filled(median, seen) if seen.any() else views[0][0], seen, region)
