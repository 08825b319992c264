"""Keeping the background still behind a person who moves."""

import cv2
import numba
import numpy as np
from scipy.ndimage import distance_transform_edt

from talking.face import landmarks
from talking.face.matte import cut_out, extend, grow, polygon
from talking.face.tracker import Region
from talking.media.images import warp
from talking.portrait.instant.head import head_centre
from talking.portrait.instant.photo import Photo, indices, sample

_BUSY_CONTRAST, _PERSON_ALPHA = 5, 60  # of 255
_SIDE, _SIZE = 6.2, 512  # the square in which the person is cut out: on the plane, and in pixels


def separate(photo: Photo) -> tuple[np.ndarray, np.ndarray]:
    """The photo with the person's matte, uint8 [h, w, 4], and its background without them [h, w, 3]."""
    height, width = photo.pixels.shape[:2]
    centre = photo.to_pixels @ [*head_centre(photo)[:2], 1]
    to_image = Region(centre[0], centre[1], _SIDE * photo.unit).to_image(_SIZE)
    from_image = cv2.invertAffineTransform(to_image)
    square = warp(photo.pixels, to_image, (_SIZE, _SIZE))
    person = _person(square, cv2.transform(cv2.transform(photo.points[None, :, :2], photo.to_pixels), from_image)[0])

    def full_size(image: np.ndarray) -> np.ndarray:
        return warp(image, from_image, (width, height))

    def feathered(mask: np.ndarray) -> np.ndarray:
        return full_size(cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.8)).clip(0, 1)

    # What the person hides is the nearby background, mirrored across their outline, or failing that its colour.
    hidden = grow(person, 2)
    hidden[0, 0] = False  # in case the person fills the picture
    nearest, here = distance_transform_edt(hidden, return_indices=True)[1], np.indices(hidden.shape)
    outwards = cv2.GaussianBlur(np.dstack((nearest - here)[::-1]).astype(np.float32), (0, 0), 1.5)
    mirror = full_size(outwards * np.float32(2 * to_image[0, 0]))
    mirror += indices(width, height)
    clear = feathered(~hidden[tuple((2 * nearest - here).clip(0, _SIZE - 1))])
    plain = full_size(extend(square.astype(np.float32), ~hidden).clip(0, 255).astype(np.uint8))
    filled = cv2.blendLinear(sample(photo.pixels, mirror[..., 0], mirror[..., 1]), plain, clear, 1 - clear)
    alpha = feathered(grow(person, 1.5))
    background = cv2.blendLinear(filled, photo.pixels, alpha, 1 - alpha)
    return np.dstack([photo.pixels, np.rint(255 * feathered(person)).astype(np.uint8)]), background


def _person(square: np.ndarray, points: np.ndarray) -> np.ndarray:
    """bool [h, w]. A plain background may follow the head unseen, but a rim of hair left behind is a tear.

    So the matte is generous, except against a busy background, where a graph cut takes it back to the nearest edge.
    """
    person = cut_out(square, points)[..., 3] > _PERSON_ALPHA
    core, outside = grow(person, -12) | polygon(points[landmarks.OVAL], square.shape), ~grow(person, 4)
    if outside.sum() < _SIZE:
        return person
    labels = np.select([core, person, outside], [cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_BGD], cv2.GC_PR_BGD).astype(np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(square, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    fine, coarse = (cv2.GaussianBlur(square.astype(np.float32), (0, 0), sigma) for sigma in (1, 3))
    detail = extend(abs(fine - coarse).max(-1, keepdims=True), grow(outside, -3))[..., 0]
    busy = cv2.GaussianBlur(detail, (0, 0), 5) > _BUSY_CONTRAST
    return np.where(busy, np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD)), grow(person, 2.5))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def composite(
    whole: np.ndarray, top: int, left: int, moved: np.ndarray, sources: np.ndarray, background: np.ndarray
) -> None:
    """Write `moved` [h, w, 4], which was sampled at `sources` [h, w, 2], over `background` [h, w, 3] into `whole`.

    On the person's soft edge, the background that came along is exchanged for the one that is there now. So at rest
    the photo comes back exactly, however wrong the matte is.
    """
    height, width = moved.shape[:2]
    frame = whole[top:, left:]  # a slice from the caller would be compiled once for each memory layout
    for row in range(height):
        for column in range(width):
            alpha = moved[row, column, 3]
            if alpha == 255:
                for c in range(3):
                    frame[row, column, c] = moved[row, column, c]
            elif alpha == 0:
                for c in range(3):
                    frame[row, column, c] = background[row, column, c]
            else:
                x = min(max(int(sources[row, column, 0] + 0.5), 0), width - 1)
                y = min(max(int(sources[row, column, 1] + 0.5), 0), height - 1)
                for c in range(3):
                    here, there, came = float(background[row, column, c]), float(background[y, x, c]), alpha / 255
                    own = (moved[row, column, c] - there) * min(4 * came, 1.0) + came * (there - here)
                    frame[row, column, c] = min(max(here + own + 0.5, 0), 255)
