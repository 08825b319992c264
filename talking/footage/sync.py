"""How far a clip's sound is from its lips."""

import numpy as np

from talking.face.articulation import OPENING, measure
from talking.face.pose import to_face_space
from talking.footage.clips import Clip
from talking.footage.crops import bridged
from talking.media.audio import SAMPLES_PER_FRAME
from talking.speech.model import articulate

MAX_OFFSET = 10  # frames


def spoken_frames(samples: np.ndarray) -> np.ndarray:
    """bool [frames]: where a clean recording is within 26 dB of its loudest."""
    frames = samples[: len(samples) // SAMPLES_PER_FRAME * SAMPLES_PER_FRAME].reshape(-1, SAMPLES_PER_FRAME)
    energy = np.square(frames[:, 1:] - 0.9 * frames[:, :-1]).mean(1)  # tilted, so that hum counts less than an "s"
    return energy >= energy.max() / 400


def lip_opening(points: np.ndarray) -> np.ndarray:
    """[frames] in face space, from tracked points [frames, 478, 3] that may have gaps."""
    pieces = np.array_split(bridged(points, np.isfinite(points[:, 0, 0])), len(points) // 1000 + 1)  # to bound memory
    return np.concatenate([measure(to_face_space(piece)[0])[:, OPENING] for piece in pieces])


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's, and 0 where either does not vary."""
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12))


def advanced(values: np.ndarray, frames: float, length: int) -> np.ndarray:
    """`length` rows of `values` [n, ...], starting `frames` in, which may be negative or fractional."""
    at = np.clip(np.arange(length) + frames, 0, len(values) - 1)
    whole, part = at.astype(int), (at % 1).reshape(-1, *[1] * (values.ndim - 1))
    return (values[whole] * (1 - part) + values[np.minimum(whole + 1, len(values) - 1)] * part).astype(values.dtype)


def best_offset(seen: np.ndarray, heard: np.ndarray) -> float:
    """By how many frames the lip opening `heard` trails the one `seen`; 0 if they are unrelated."""
    offsets = np.arange(-MAX_OFFSET, MAX_OFFSET + 0.1, 0.25)
    # Changes are compared, because some people hold their mouth open in silence.
    scores = np.array([correlation(np.diff(seen), np.diff(advanced(heard, offset, len(seen)))) for offset in offsets])
    best = np.argmax(scores - 0.015 * abs(offsets))  # syllables repeat, so a far match must be clearly better
    return float(offsets[best]) if scores[best] > 0.2 else 0.0


def synchronised(clip: Clip) -> tuple[np.ndarray, float]:
    """The articulation heard in a clip, in step with its pictures [frames, 4], and the offset that was removed."""
    heard = np.concatenate(list(articulate(clip.sound.samples(), clip.sound.frames)))
    offset = best_offset(lip_opening(clip.points), heard[:, OPENING])
    return advanced(heard, offset, len(clip.points)), offset
