"""Finding faces, and following one through a video.

A face is float32 [478, 3]: x and y in pixels, with (0.5, 0.5) the centre of the first, and z in pixels away from the
camera.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from talking.errors import TalkingError
from talking.face import landmarks, networks
from talking.media.images import warp

_ANCHORS = np.array(
    [(x + 0.5, y + 0.5) for grid, count in ((16, 2), (8, 6)) for y, x, _ in np.ndindex(grid, grid, count)]
) * np.repeat([[8], [16]], [512, 384], axis=0)
_CELLS = np.stack(np.meshgrid(range(16), range(16)), -1) + 0.5
_PROFILE_DEGREES = 48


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


SMALLEST_FACE = 40  # pixels high, in a portrait or in footage for Hallo2 and its enhancer


def face_size(points: np.ndarray) -> float:
    return float(np.ptp(points[:, :2], axis=0).max())


def _around(points: np.ndarray) -> Region:
    x, y = (points[:, :2].min(0) + points[:, :2].max(0)) / 2
    across = points[landmarks.EYE_CORNERS[1]] - points[landmarks.EYE_CORNERS[0]]
    return Region(x, y, 1.5 * face_size(points), np.arctan2(across[1], across[0]))


def _detect(image: np.ndarray, window: Region) -> Iterator[tuple[float, Region]]:
    to_image = window.to_image(128)
    boxes, logits = networks.run("detector", warp(image, to_image, (128, 128), cv2.BORDER_CONSTANT) / 127.5 - 1)
    for index in np.flatnonzero(logits[:, 0] > -0.5):
        box = boxes[index].reshape(8, 2)
        centre, _, left_eye, right_eye = ((box + _ANCHORS[index]) @ to_image[:, :2].T + to_image[:, 2])[:4]
        across = right_eye - left_eye
        yield logits[index, 0], Region(*centre, box[1].max() * to_image[0, 0] * 1.5, np.arctan2(across[1], across[0]))  # type: ignore[call-arg]


def _mesh(image: np.ndarray, region: Region) -> np.ndarray | None:
    to_image = region.to_image(192)
    points, presence, features, coarse = networks.run("trunk", warp(image, to_image, (192, 192)) / np.float32(255))
    if presence.item() < 0:
        return None
    points, irises = points.reshape(-1, 3), []
    for name, part in networks.refinements().items():
        subset = part["subset_idxs"]
        axis = coarse[part["right_rotation_idx"]] - coarse[part["left_rotation_idx"]]
        angle = np.arctan2(axis[1], axis[0]) - part.get("target_rotation_radians", 0)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        level = coarse[subset, :2] @ turn
        scale = turn * (np.ptp(level, axis=0) * 1.5 / 16)
        shift = turn @ (level.min(0) + level.max(0)) / 2 - scale @ [8, 8]
        outline, *iris = networks.run(name, _bilinear(features, _CELLS @ scale.T + shift - 0.5))
        points[subset[: len(outline)], :2] = outline @ scale.T + 4 * shift
        irises += [np.c_[ring @ scale.T + 4 * shift, np.full(5, points[subset[:16], 2].mean())] for ring in iris]
    points = np.concatenate([points, *irises])
    return np.c_[points[:, :2] @ to_image[:, :2].T + to_image[:, 2], points[:, 2] * region.side / 192].astype("f4")


def _bilinear(features: np.ndarray, at: np.ndarray) -> np.ndarray:
    """`features` [48, 48, c] at `at` [16, 16, 2]. OpenCV's remap rounds positions, which makes the lips jitter."""
    cell = np.clip(at.astype(int), 0, 46)
    (x, y), (u, v) = np.moveaxis(cell, -1, 0), np.moveaxis((at - cell).astype("f4"), -1, 0)[..., None]
    top = features[y, x] * (1 - u) + features[y, x + 1] * u
    bottom = features[y + 1, x] * (1 - u) + features[y + 1, x + 1] * u
    return (top * (1 - v) + bottom * v) * ((at >= 0) & (at <= 47)).all(-1, keepdims=True)


def find_faces(image: np.ndarray, levels: int = 3) -> list[np.ndarray]:
    """Every face in `image` [h, w, 3], the largest first. Each further level finds faces of half the size."""
    height, width = image.shape[:2]
    candidates: list[tuple[float, Region]] = []
    for level in range(levels):
        side = max(height, width) / 2**level
        shrink = min(1, 128 / side)
        small = cv2.resize(
            image, (max(1, round(width * shrink)), max(1, round(height * shrink))), None, 0, 0, cv2.INTER_AREA
        )
        for x in _window_centres(width, side):
            for y in _window_centres(height, side):
                for score, found in _detect(small, Region(x * shrink, y * shrink, side * shrink)):
                    candidates.append((score, Region(*np.divide(found[:3], shrink), found.angle)))  # type: ignore[call-arg]
    faces: list[np.ndarray] = []
    taken: list[Region] = []
    for _, region in sorted(candidates, key=lambda candidate: -candidate[0]):
        if any(np.hypot(region.x - other.x, region.y - other.y) < other.side / 3 for other in taken):
            continue
        rough = _mesh(image, region)
        points = None if rough is None else _mesh(image, _around(rough))
        if points is not None and _confirmed(image, _around(points)):
            faces.append(points)
            taken.append(_around(points))
    faces.sort(key=face_size, reverse=True)
    return [face for face in faces if face_size(face) > face_size(faces[0]) / 4]


def _confirmed(image: np.ndarray, region: Region) -> bool:
    """The mesh sees faces in buttons and folds; the detector, given a level and centred view, does not."""
    return any(score > 0.6 for score, _ in _detect(image, region._replace(side=1.5 * region.side)))


def _window_centres(length: int, side: float) -> np.ndarray:
    if length <= side:
        return np.array([length / 2])
    return np.linspace(side / 2, length - side / 2, int(np.ceil((length - side) / (0.6 * side))) + 1)


def in_profile(points: np.ndarray) -> bool:
    across = points[landmarks.EARS[1]] - points[landmarks.EARS[0]]
    return bool(np.degrees(np.arctan2(abs(across[2]), np.hypot(across[0], across[1]))) > _PROFILE_DEGREES)


def main_face(image: np.ndarray, name: str, face: int | None = None) -> tuple[np.ndarray, list[str]]:
    """The largest face in the picture called `name`, or number `face` from the left, and a note on the choice."""
    faces = find_faces(image)
    if not faces:
        raise TalkingError(f"{name}: no face was found. It must be seen from the front, not in profile.")
    from_left = sorted(range(len(faces)), key=lambda index: faces[index][:, 0].mean())
    has = f"{name} has {len(faces)} face{'s' * (len(faces) > 1)}"
    if face is not None and not 1 <= face <= len(faces):
        raise TalkingError(f"{has}, so there is no face {face}. They count from 1, from the left.")
    points = faces[0 if face is None else from_left[face - 1]]
    if in_profile(points):
        raise TalkingError(f"{name}: the face is in profile. It must be seen from the front, with both eyes.")
    largest = f"the largest was used, number {from_left.index(0) + 1} from the left"
    return points, [f"{has}; {f'number {face} from the left was used' if face else largest}."] * (len(faces) > 1)


class FaceTracker:
    """Follows the largest face from frame to frame, and looks again when it is lost."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._misses = 0
        self.most_faces = 0

    def __call__(self, image: np.ndarray) -> np.ndarray | None:
        if self._last is not None:
            self._last = _mesh(image, _around(self._last))
        if self._last is None:
            # A search for small faces costs as much as 20 tracked frames.
            faces = find_faces(image, levels=3 if self._misses % 10 == 0 else 1)
            self._last, self._misses = (faces[0], 0) if faces else (None, self._misses + 1)
            self.most_faces = max(self.most_faces, len(faces))
        return self._last

    def track(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        """[frames, 478, 3], NaN where there is no face or it is in profile."""
        missing = np.full((landmarks.COUNT, 3), np.nan, np.float32)
        found = [missing if points is None or in_profile(points) else points for points in map(self, frames)]
        return np.array(found, np.float32).reshape(-1, landmarks.COUNT, 3)
