"""Keeping the background still behind a person who moves."""

import cv2
import numba
import numpy as np
from scipy.ndimage import distance_transform_edt

from talking.face.matte import cut_out, extend, grow
from talking.face.tracker import Region
from talking.media.images import warp
from talking.portrait.instant.head import head_centre
from talking.portrait.instant.photo import Photo, sample

_SIDE, _SIZE = 6.2, 512  # the square in which the person is cut out: on the plane, and in pixels


def split(photo: Photo) -> tuple[np.ndarray, np.ndarray]:
    """The photo with the person's matte, uint8 [h, w, 4], and its background without them [h, w, 3]."""
    pixels = photo.pixels
    height, width = pixels.shape[:2]
    centre = photo.to_pixels @ [*head_centre(photo)[:2], 1]
    to_image = Region(centre[0], centre[1], _SIDE * photo.unit).to_image(_SIZE)
    from_image = cv2.invertAffineTransform(to_image)
    square = warp(photo.pixels, to_image, (_SIZE, _SIZE))
    points = np.c_[
        np.c_[photo.points[:, :2], np.ones(len(photo.points))] @ photo.to_pixels.T, np.ones(len(photo.points))
    ]
    # A little background that follows the head goes unseen, but a rim of hair left behind is a tear.
    person = grow(cut_out(square, points @ from_image.T)[..., 3] > 60, 1.5)
    matte = cv2.GaussianBlur(person.astype(np.float32), (0, 0), 0.8)
    hidden = grow(person, 3)

    def full_size(image: np.ndarray) -> np.ndarray:
        return warp(image, from_image, (width, height))

    # What the person hides is the nearby background's colour, with its texture mirrored across their outline.
    smooth = extend(square.astype(np.float32), ~hidden) if not hidden.all() else square.astype(np.float32)
    nearest = distance_transform_edt(hidden, return_distances=False, return_indices=True)
    outwards = cv2.GaussianBlur(np.dstack((nearest - np.indices(hidden.shape))[::-1]).astype(np.float32), (0, 0), 1.5)
    mirror = full_size(2 * to_image[0, 0].item() * outwards) + np.dstack(np.indices((height, width))[::-1]).astype(
        np.float32
    )
    lies_clear = ~hidden[tuple((2 * nearest - np.indices(hidden.shape)).clip(0, _SIZE - 1))]
    trust = full_size(cv2.GaussianBlur(lies_clear.astype(np.float32), (0, 0), 1)).clip(0, 1)
    filled = cv2.blendLinear(
        sample(photo.pixels, mirror[..., 0], mirror[..., 1]),
        full_size(smooth.clip(0, 255).astype(np.uint8)),
        trust,
        1 - trust,
    )
    cover = full_size(cv2.GaussianBlur(grow(person, 2).astype(np.float32), (0, 0), 0.7)).clip(0, 1)
    background = cv2.blendLinear(filled, np.ascontiguousarray(pixels), cover, 1 - cover)
    return np.dstack([pixels, np.rint(255 * full_size(matte).clip(0, 1)).astype(np.uint8)]), background


@numba.njit(cache=True, nogil=True, error_model="numpy")
def lay_over(frame: np.ndarray, moved: np.ndarray, sources: np.ndarray, background: np.ndarray) -> None:
    """Write `moved` [h, w, 4], which was sampled at `sources` [h, w, 2], over `background` into `frame` [h, w, 3].

    On the person's soft edge, the background that came along is exchanged for the one that is there now. So at rest
    the photo comes back exactly, however wrong the matte is.
    """
    height, width = frame.shape[:2]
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
                    own = (moved[row, column, c] - there) * min(8 * came, 1.0) + came * (there - here)
                    frame[row, column, c] = min(max(here + own + 0.5, 0), 255)
