"""Warps a photo to any face and any small turn of the head. Frames may be drawn on several threads."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from talking.face.articulation import measure
from talking.face.classifier import wears_sunglasses
from talking.face.rig import roundness
from talking.portrait.instant.appearance import Appearance
from talking.portrait.instant.background import composite, separate
from talking.portrait.instant.drawn_eyes import DrawnEye, drawn_eyes
from talking.portrait.instant.eyes import Eye
from talking.portrait.instant.glasses import wears_glasses
from talking.portrait.instant.head import REACH, Head, head_centre
from talking.portrait.instant.lips import Lips
from talking.portrait.instant.mouth import Mouth
from talking.portrait.instant.photo import Box, Photo, indices, sample
from talking.portrait.instant.skin_warp import SkinWarp

_NODES_PER_UNIT = 26
_NO_MAP = np.empty(0, np.float32)


def _bands(matte: np.ndarray, reach: int) -> Iterator[Box]:
    """Boxes that hold all within `reach` pixels of `matte` [h, w]. Sampling is most of a frame's cost."""
    for top in range(0, len(matte), reach):
        columns = np.flatnonzero(matte[max(top - reach, 0) : top + 2 * reach].any(0))
        if len(columns):
            yield slice(top, top + reach), slice(max(columns[0] - reach, 0), columns[-1] + reach)


class WarpRenderer:
    """Each stage only says where in the photo a pixel comes from, so a frame is sampled once and stays sharp."""

    def __init__(self, pixels: np.ndarray, points: np.ndarray) -> None:
        """`pixels` is uint8 [h, w, 3], and `points` [478, 3] are its tracked face."""
        whole = Photo(pixels, points)
        self._pixels, self._box = pixels, whole.box(*(head_centre(whole)[:2] + REACH))
        self.photo = photo = Photo(pixels[self._box], points - [self._box[1].start, self._box[0].start, 0])
        appearance = Appearance(photo)
        drawn = drawn_eyes(photo, appearance.softness)
        sunglasses = not drawn and wears_sunglasses(pixels, points)
        self.glasses = sunglasses or wears_glasses(photo, appearance)
        self._person, self._background = separate(photo)
        self._bands = list(_bands(self._person[..., 3], round(0.3 * photo.unit)))
        self._size = self._person.shape[1::-1]
        self._indices = indices(*self._size)

        counts = np.ceil(np.array(self._size) * _NODES_PER_UNIT / photo.unit).astype(int)
        self._cell = (self._size / counts).astype(np.float32)  # in pixels
        places = (indices(*counts) + 0.5) * self._cell
        self._nodes = (places @ photo.to_plane[:, :2].T + photo.to_plane[:, 2]).astype(np.float32)
        self._head, self._skin_warp = Head(photo, self._nodes), SkinWarp(photo, self._nodes, self.glasses)
        self._lips = Lips(photo, appearance)
        self._mouth = Mouth(photo, appearance, self._lips)
        self._eyes: Sequence[Eye | DrawnEye] = [] if self.glasses else drawn
        if not self._eyes and not sunglasses:
            self._eyes = [Eye(photo, appearance, side, self.glasses) for side in range(2)]

    def frame(self, face: np.ndarray, turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The photo [h, w, 3] with `face` [478, 3], the head's rotation vector [3] and the body's shift [2]."""
        head = self._head.moves(turn, shift)
        offsets = cv2.transform(head, -self.photo.to_pixels[:, :2] / self._cell[:, None])
        offsets[self._skin_warp.box] = self._skin_warp.origins(face, offsets[self._skin_warp.box])
        sources: np.ndarray = cv2.resize(cv2.transform(offsets, np.diag(self._cell)), self._size)
        sources += self._indices

        patches, lengths, pursed = [], measure(face), roundness(face)
        if shown := self._lips.warp(sources, self._lips.knots_for(lengths, pursed)):
            box, gap = shown
            cells = (self._indices[box] + 0.5) / self._cell - 0.5
            skull = sample(self._nodes - head, cells[..., 0], cells[..., 1])
            patches.append((box, gap.alpha, self._mouth.paint(gap, skull[..., 0], skull[..., 1], lengths, pursed)))
        for eye in self._eyes:
            if shown := eye.warp(sources, eye.knots_for(face)):
                patches += [(shown[0], *layer) for layer in eye.paint(shown[1], face)]

        moved = np.zeros_like(self._person)
        for band in self._bands:
            cv2.remap(self._person, sources[band], _NO_MAP, cv2.INTER_CUBIC, moved[band], cv2.BORDER_REFLECT)
        for box, alpha, colours in patches:
            skin = moved[box][..., :3]
            skin[:] = (skin + alpha[..., None] * (colours - skin) + 0.5).clip(0, 255)
        frame = self._pixels.copy()
        composite(frame, self._box[0].start, self._box[1].start, moved, sources, self._background)
        return frame
