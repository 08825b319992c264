"""The square that is animated: where it lies in the portrait, and how it goes back in."""

from typing import NamedTuple

import cv2
import numpy as np

from talking.face import landmarks
from talking.face.tracker import face_size

FACE_SHARE = 0.5  # of the square's side; the release asks for a face that fills 50 to 70%
_TIGHTEST_SHARE = 0.9
_FEATHER = 0.08  # of the square's side


class Square(NamedTuple):
    """In pixels of the portrait. It reaches outside only where the face fills the portrait's short side."""

    left: int
    top: int
    side: int


def square_around(points: np.ndarray, width: int, height: int) -> Square:
    face, limits = face_size(points), np.array([width, height])
    side = round(max(min(face / FACE_SHARE, width, height), face / _TIGHTEST_SHARE))
    centre = (points[:, :2].min(0) + points[:, :2].max(0)) / 2 - [0, 0.06 * side]  # keeps the hair out of the fade
    left, top = np.clip(centre - side / 2, np.minimum(limits - side, 0), np.maximum(limits - side, 0))
    return Square(round(left), round(top), side)


def resize(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    method = cv2.INTER_AREA if width < picture.shape[1] else cv2.INTER_LANCZOS4
    return cv2.resize(picture, (width, height), interpolation=method)


def cut(picture: np.ndarray, square: Square, size: int) -> np.ndarray:
    """The square's part of `picture` (h, w, 3) as (size, size, 3)."""
    rows = np.clip(square.top + np.arange(square.side), 0, picture.shape[0] - 1)
    columns = np.clip(square.left + np.arange(square.side), 0, picture.shape[1] - 1)
    return resize(picture[np.ix_(rows, columns)], size, size)


class Backdrop:
    """A still picture that takes animated squares, faded out towards each edge that lies inside it."""

    def __init__(self, picture: np.ndarray, square: Square) -> None:
        self._picture, self.side = picture, square.side
        spans = [self._span(square.top, picture.shape[0]), self._span(square.left, picture.shape[1])]
        self._in_picture, self._in_square, fades = zip(*spans, strict=True)
        self._alpha = np.outer(*fades).astype(np.float32)

    def _span(self, start: int, limit: int) -> tuple[slice, slice, np.ndarray]:
        low, high = max(start, 0), min(start + self.side, limit)
        centres, feather = np.arange(low, high) + 0.5, _FEATHER * self.side
        fade = np.ones(high - low)
        if low > 0:
            fade *= np.minimum((centres - low) / feather, 1)
        if high < limit:
            fade *= np.minimum((high - centres) / feather, 1)
        return slice(low, high), slice(low - start, high - start), fade

    def paste(self, animated: np.ndarray) -> np.ndarray:
        """`animated` (any side, same side, 3) -> a whole frame."""
        frame, fitted = self._picture.copy(), resize(animated, self.side, self.side)
        frame[self._in_picture] = blend(fitted[self._in_square], frame[self._in_picture], self._alpha)
        return frame


def blend(over: np.ndarray, under: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """uint8 (h, w, 3) twice, and float32 (h, w)."""
    return cv2.blendLinear(over, under, alpha, 1 - alpha)


def align(points: np.ndarray, template: np.ndarray) -> np.ndarray:
    """The similarity (2, 3) from an aligned crop to the picture that best puts the face's `points` on `template`.

    The template's five points are the eyes, the nose and the mouth's corners, with whole numbers at pixel centres.
    """
    eyes = [points[eye].mean(0) for eye in landmarks.EYES]
    five = np.array([*eyes, points[landmarks.NOSE_TIP], *points[landmarks.MOUTH_CORNERS]])
    # As complex numbers, a similarity is a straight line.
    turn, shift = np.polyfit(five[:, :2] @ [1, 1j], (template + 0.5) @ [1, 1j], 1)
    return cv2.invertAffineTransform(
        np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    )
