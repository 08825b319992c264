"""A rendered video's lips against the real speaker's."""

from typing import NamedTuple

import numpy as np

from talking.face.tracker import FaceTracker
from talking.files import PathLike
from talking.footage.clips import Clip
from talking.footage.sync import advanced, correlation, lip_opening, spoken_frames
from talking.media.video import read_frames

OFFSETS = np.arange(-5, 6)


class LipScores(NamedTuple):
    by_offset: np.ndarray  # [11] the correlation of lip opening, with the render taken each of OFFSETS frames later
    size: float  # the render's mean opening over the real one's

    @property
    def correlation(self) -> float:
        return float(self.by_offset[OFFSETS == 0][0])

    @property
    def offset(self) -> int:
        return int(OFFSETS[self.by_offset.argmax()])


def tracked_opening(video: PathLike) -> np.ndarray:
    return lip_opening(FaceTracker().track(read_frames(video)))


def spoken_part(clip: Clip) -> slice:
    first, last = np.flatnonzero(spoken_frames(clip.sound.read()))[[0, -1]]
    return slice(first, last + 1)


def lip_scores(rendered: np.ndarray, clip: Clip) -> LipScores:
    """Compare a `rendered` lip opening [frames] with the clip's, from its first spoken frame to its last."""
    real, part = lip_opening(clip.points), spoken_part(clip)
    shifted = [advanced(rendered, offset, len(real))[part] for offset in OFFSETS.tolist()]
    size = shifted[len(OFFSETS) // 2].mean() / real[part].mean()
    return LipScores(np.array([correlation(opening, real[part]) for opening in shifted]), float(size))
