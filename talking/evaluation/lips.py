"""Predicted or rendered lips against the real speaker's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talking.face.articulation import OPENING, SPREAD, measure
from talking.face.pose import to_face_space
from talking.face.tracker import FaceTracker
from talking.files import PathLike
from talking.footage.clips import Clip
from talking.footage.crops import bridged
from talking.footage.sync import advanced, correlation, lip_opening, spoken_frames
from talking.media.video import read_frames

OFFSETS = np.arange(-5, 6)
_SOUND_OFFSETS = np.arange(-6, 6.1, 0.25)  # frames by which the sound of published footage can be off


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


class CorpusScores(NamedTuple):
    """Over spoken frames, with each clip's sound offset removed. Clips count by their number of such frames."""

    opening: float  # the correlation with the real speaker's
    width: float
    width_variation: float  # its deviation over the real speaker's
    size: float  # the mean opening over the real speaker's


def mouth_lengths(points: np.ndarray) -> np.ndarray:
    """The four lengths [frames, 4] of tracked points [frames, 478, 3] that may have gaps."""
    return measure(to_face_space(bridged(points, np.isfinite(points[:, 0, 0])))[0])


def tracked_lengths(video: PathLike) -> np.ndarray:
    return mouth_lengths(FaceTracker().track(read_frames(video)))


def corpus_scores(predictions: Sequence[np.ndarray], clips: Sequence[Clip]) -> CorpusScores:
    """Each prediction is articulation from the sound, or a render's `tracked_lengths`: [frames, 4 or more]."""
    figures, counts = [], []
    for predicted, clip in zip(predictions, clips, strict=True):
        spoken = spoken_frames(clip.sound.read())[: len(clip.points)]
        frames = np.flatnonzero(spoken & clip.found[: len(spoken)])
        real = mouth_lengths(clip.points)[frames]
        shifted = np.array([advanced(predicted, offset, len(spoken))[frames] for offset in _SOUND_OFFSETS])
        ours = shifted[np.argmax([correlation(opening, real[:, OPENING]) for opening in shifted[..., OPENING]])]
        correlations = [correlation(ours[:, length], real[:, length]) for length in (OPENING, SPREAD)]
        figures.append([*correlations, *(x for f in (ours, real) for x in (f[:, SPREAD].std(), f[:, OPENING].mean()))])
        counts.append(len(frames))
    opening, width, our_variation, our_size, variation, size = np.average(figures, 0, counts).tolist()
    return CorpusScores(opening, width, our_variation / variation, our_size / size)
