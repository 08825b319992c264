"""The user's portrait: read at the size of its video, with its face found."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from talking.errors import TalkingError
from talking.face.tracker import SMALLEST_FACE, face_size, main_face
from talking.files import PathLike
from talking.media.images import read_image

LONG_SIDE, LONG_SIDE_4K = 1920, 3840


@dataclass(frozen=True)
class Portrait:
    pixels: np.ndarray  # uint8 [h, w, 3]
    points: np.ndarray  # [478, 3] the face that moves
    notes: tuple[str, ...] = ()

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The face's left, top, right and bottom, in pixels."""
        (left, top), (right, bottom) = self.points[:, :2].min(0), self.points[:, :2].max(0)
        return round(left), round(top), round(right), round(bottom)

    def enlarged(self, long_side: int) -> "Portrait":
        """With this long side, and a note, if it is smaller."""
        height, width = self.pixels.shape[:2]
        scale = long_side / max(height, width)
        if scale <= 1:
            return self
        size = round(width * scale), round(height * scale)
        pixels = np.array(Image.fromarray(self.pixels).resize(size, Image.Resampling.LANCZOS))
        note = f"The picture was enlarged from {width}x{height} to {size[0]}x{size[1]}, which adds no detail."
        return Portrait(
            pixels, self.points * np.array([size[0] / width, size[1] / height, scale], np.float32), (*self.notes, note)
        )


def find_portrait(image: PathLike, four_k: bool = False, face: int | None = None) -> Portrait:
    """Refuses a picture with no face, a face in profile, or one too small to move. `face` counts from the left."""
    pixels = read_image(image, LONG_SIDE_4K if four_k else LONG_SIDE)
    points, notes = main_face(pixels, Path(image).name, face)
    if face is None:
        notes = [f"{note} --face N chooses another." for note in notes]
    if face_size(points) < SMALLEST_FACE:
        raise TalkingError(f"{image}: the face is under {SMALLEST_FACE} pixels high. Use a larger or closer picture.")
    return Portrait(pixels, points, tuple(notes))
