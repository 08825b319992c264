"""Finding a user's videos, and tracking each one once."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from talking.errors import InputError, TalkingError
from talking.face.tracker import FaceTracker
from talking.files import PathLike, cache_folder, fingerprint, input_file, replacing
from talking.footage.shots import none_usable
from talking.media.audio import FPS, Sound
from talking.media.video import MAX_TRACKED_SECONDS, picture_start, read_frames
from talking.progress import Progress, reporting, silent
from talking.threads import in_order

_SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".flv", ".mpg", ".mpeg", ".mts", ".ts", ".wmv", ".3gp"}
_SLACK = 5  # frames by which the streams of an ordinary file start or end apart


@dataclass
class Clip:
    path: Path
    start: float | None  # the time of frame 0: the sound's start, or None for the first picture
    points: np.ndarray  # [frames, 478, 3] in pixels, NaN where no face was found
    most_faces: int
    unheard: int = 0  # frames that were left out because the sound had ended

    @cached_property
    def sound(self) -> Sound:
        return Sound(self.path, MAX_TRACKED_SECONDS)

    @property
    def found(self) -> np.ndarray:
        """bool [frames]"""
        return np.isfinite(self.points[:, 0, 0])

    def frames(self) -> Iterator[np.ndarray]:
        return islice(read_frames(self.path, self.start), len(self.points))


def find_videos(sources: Sequence[PathLike]) -> list[Path]:
    """The files named, and the videos in the folders named, at any depth."""
    videos: list[Path] = []
    for source in map(Path, sources):
        if not source.is_dir():
            videos.append(input_file(source))
            continue
        inside = sorted(p for p in source.rglob("*") if p.suffix.lower() in _SUFFIXES and not p.name.startswith("."))
        if not (inside := [path for path in inside if path.is_file()]):
            raise TalkingError(f"{source}: the folder has no videos.")
        videos += inside
    return list(dict.fromkeys(videos))


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def recipe_of(videos: Sequence[Path]) -> dict[str, object]:
    """What identifies this footage to a run that resumes."""
    return {"footage": hashlib.sha256("".join(map(fingerprint, videos)).encode()).hexdigest()}


def track_face(path: Path, start: float | None) -> tuple[np.ndarray, int]:
    """The points [frames, 478, 3] of `read_frames(path, start)`, and the most faces seen. `start` is the sound's."""
    stored = cache_folder("tracks-2") / f"{fingerprint(path)}{'-mute' if start is None else ''}.safetensors"
    if not stored.exists():
        tracker = FaceTracker()
        points = tracker.track(read_frames(path, start, MAX_TRACKED_SECONDS))
        with replacing(stored) as draft:
            save_file({"points": points, "most_faces": np.array([tracker.most_faces])}, draft)
    track = load_file(stored)
    return track["points"], int(track["most_faces"][0])


def track_clip(path: Path) -> Clip:
    """Only what is both seen and heard counts: frames before the picture starts are not `found`."""
    sound = Sound(path, MAX_TRACKED_SECONDS)
    points, most_faces = track_face(path, sound.start)
    if (late := round((picture_start(path) - sound.start) * FPS)) > _SLACK:
        points[:late] = np.nan
    heard = points[: sound.frames] if len(points) > sound.frames + _SLACK else points
    clip = Clip(path, sound.start, heard, most_faces, len(points) - len(heard))
    clip.sound = sound
    return _with_a_face(clip)


def track_pictures(path: Path) -> Clip:
    """For a use that needs no sound."""
    return _with_a_face(Clip(path, None, *track_face(path, None)))


def _with_a_face(clip: Clip) -> Clip:
    if clip.found.sum() < FPS // 2:
        raise InputError(clip.path, "no face was found, seen from the front, for as long as half a second.")
    return clip


def track_clips(
    videos: Sequence[Path], progress: Progress = silent, track: Callable[[Path], Clip] = track_clip
) -> tuple[list[Clip], list[str]]:
    """The usable clips, and a note on everything that was left out."""

    def attempt(path: Path) -> Clip | InputError:
        try:
            return track(path)
        except InputError as error:  # any other fault, such as a full disk, stops the work
            return error

    results = list(reporting(in_order(attempt, videos), "Tracking faces", len(videos), progress))
    clips = [result for result in results if isinstance(result, Clip)]
    faults = [str(result) for result in results if isinstance(result, InputError)]
    if not clips:
        raise none_usable(faults)
    notes = [f"Left out {fault}" for fault in faults]
    if lost := sum(int((~clip.found).sum()) for clip in clips):
        notes.append(f"Left out {lost} frames in which the face is missing or in profile.")
    if unheard := sum(clip.unheard for clip in clips):
        notes.append(f"Left out {unheard} frames that come after the end of the sound.")
    notes += [
        f"{clip.path} has {clip.most_faces} faces; the largest was used." for clip in clips if clip.most_faces > 1
    ]
    return clips, notes
