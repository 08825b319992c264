"""An emotion from a name, a picture or a video, as an expression of one avatar."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from talking.avatar.model import Avatar
from talking.errors import TalkingError
from talking.face.expressions import ACTIONS, EMOTIONS, action_fields, expression_of, strengths
from talking.files import PathLike, input_file
from talking.media.audio import FPS
from talking.media.images import is_image, read_image
from talking.media.video import MAX_TRACKED_SECONDS, read_frames
from talking.progress import Progress, reporting, silent

_EVERY = 3  # an expression changes slowly, so a video is read at every third frame
_OPENING = 2 * FPS  # frames that are read even for a still, and kept for the next one
_WORDS = {"smile": "a smile", "frown": "a downturned mouth", "worry": "worried brows", "lift": "raised brows"}
_WORDS |= {"knit": "knitted brows", "stare": "wide eyes"}


@dataclass(frozen=True)
class Emotion:
    weights: np.ndarray  # [frames, k]; the last row holds from there on
    fields: np.ndarray  # [k, 478, 3]
    notes: tuple[str, ...] = ()

    def at(self, start: int, count: int) -> np.ndarray:
        """The expression in `count` frames from `start`: [count, 478, 3]."""
        return np.tensordot(self.weights[np.minimum(start + np.arange(count), len(self.weights) - 1)], self.fields, 1)

    def blend(self, other: "Emotion", weight: float) -> "Emotion":
        rows = np.arange(max(len(self.weights), len(other.weights)))
        parts = [
            share * e.weights[np.minimum(rows, len(e.weights) - 1)]
            for e, share in ((self, weight), (other, 1 - weight))
        ]
        return Emotion(np.hstack(parts), np.concatenate([self.fields, other.fields]), self.notes + other.notes)


def named_expression(avatar: Avatar, name: str) -> np.ndarray:
    """[478, 3]: the person's own where their footage shows it, and otherwise the authored one."""
    if name in avatar.about.emotions:
        return avatar.expressions[avatar.about.emotions.index(name)].cpu().numpy()
    return expression_of(strengths(name))


def find_emotion(avatar: Avatar, source: PathLike | None, frames: int, progress: Progress) -> Emotion:
    """A video is followed for `frames`."""
    name = "neutral" if source is None else source.lower() if isinstance(source, str) else None
    if name in EMOTIONS:
        return Emotion(np.ones((1, 1), np.float32), named_expression(avatar, name)[None])
    assert source is not None
    if isinstance(source, str) and not Path(source).exists() and not Path(source).suffix:
        raise TalkingError(f"{source}: no such file, and not one of the emotions ({', '.join(EMOTIONS)}).")
    path = input_file(source)
    changed, frames = path.stat().st_mtime_ns, max(frames, _OPENING)
    if is_image(path):
        read, notes = _read_picture(path, changed)
    else:
        read, notes = _read_opening(path, changed) if frames == _OPENING else _read_video(path, frames, progress)
    fields = action_fields().copy()
    fields[ACTIONS.index("smile")] = named_expression(avatar, "happy")
    seen = [word for action, word in _WORDS.items() if read[:, ACTIONS.index(action)].max() > 0.2]
    return Emotion(read, fields, (*notes, f"{path.name} shows {', '.join(seen) or 'a neutral face'}."))


@lru_cache(16)
def _read_picture(path: Path, _changed: int) -> tuple[np.ndarray, list[str]]:
    # The tracker is imported only when needed, to keep start-up short.
    from talking.face.pose import to_face_space
    from talking.face.reading import read_strengths
    from talking.face.tracker import main_face

    points, notes = main_face(read_image(path, 1600), path.name)
    return read_strengths(to_face_space(points[None])[0]), notes


@lru_cache(16)
def _read_opening(path: Path, _changed: int) -> tuple[np.ndarray, list[str]]:
    return _read_video(path, _OPENING, silent)


def _read_video(path: Path, frames: int, progress: Progress) -> tuple[np.ndarray, list[str]]:
    from scipy.ndimage import gaussian_filter1d, median_filter

    from talking.face.pose import to_face_space
    from talking.face.reading import read_strengths
    from talking.face.tracker import FaceTracker

    tracker = FaceTracker()
    pictures = reporting(read_frames(path, longest=MAX_TRACKED_SECONDS), "Reading the emotion", frames, progress)
    points = tracker.track(islice(pictures, 0, frames, _EVERY))
    found = np.flatnonzero(np.isfinite(points[:, 0, 0]))
    if not len(found):
        raise TalkingError(f"{path.name}: no face was found. It must be seen from the front, not in profile.")
    # The median drops blinks and syllables.
    read = median_filter(read_strengths(to_face_space(points[found])[0]), 3, axes=0, mode="nearest")
    read = np.stack([np.interp(np.arange(len(points) * _EVERY), found * _EVERY, column) for column in read.T], 1)
    notes = [f"{path.name} has {tracker.most_faces} faces; the largest was used."] if tracker.most_faces > 1 else []
    return gaussian_filter1d(read, 4, axis=0, mode="nearest").astype(np.float32), notes
