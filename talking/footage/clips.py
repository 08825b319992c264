"""Finding a user's videos, and tracking each one once."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from talking.errors import TalkingError
from talking.face.tracker import Follower
from talking.files import PathLike, cache_folder, fingerprint, input_file, replacing
from talking.media.audio import FPS, Sound
from talking.media.video import read_frames
from talking.progress import Progress, reporting, silent
from talking.threads import in_order

_SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".flv", ".mpg", ".mpeg", ".mts", ".ts", ".wmv", ".3gp"}


@dataclass
class Clip:
    path: Path
    sound: Sound
    points: np.ndarray  # [frames, 478, 3] in pixels, NaN where no face was found; frame 0 is the sound's start
    most_faces: int

    @property
    def found(self) -> np.ndarray:
        """bool [frames]"""
        return np.isfinite(self.points[:, 0, 0])

    def frames(self) -> Iterator[np.ndarray]:
        return read_frames(self.path, self.sound.start)


def find_videos(sources: Sequence[PathLike]) -> list[Path]:
    """The files named, and the videos in the folders named, at any depth."""
    videos: list[Path] = []
    for source in map(Path, sources):
        if not source.is_dir():
            videos.append(input_file(source))
            continue
        inside = sorted(p for p in source.rglob("*") if p.suffix.lower() in _SUFFIXES and not p.name.startswith("."))
        if not inside:
            raise TalkingError(f"{source}: the folder has no videos.")
        videos += inside
    return list(dict.fromkeys(videos))


def recipe_of(videos: Sequence[Path]) -> dict[str, object]:
    """What identifies this footage to a run that resumes."""
    return {"footage": hashlib.sha256("".join(map(fingerprint, videos)).encode()).hexdigest()}


def track_clip(path: Path) -> Clip:
    sound = Sound(path)
    stored = cache_folder("tracks-1") / f"{fingerprint(path)}.safetensors"
    if not stored.exists():
        follower = Follower()
        points = follower.track(read_frames(path, sound.start))
        with replacing(stored) as draft:
            save_file({"points": points, "most_faces": np.array([follower.most_faces])}, draft)
    track = load_file(stored)
    clip = Clip(path, sound, track["points"], int(track["most_faces"][0]))
    if clip.found.sum() < FPS // 2:
        raise TalkingError(f"{path}: no face was found, seen from the front, for as long as half a second.")
    return clip


def track_clips(videos: Sequence[Path], progress: Progress = silent) -> tuple[list[Clip], list[str]]:
    """The usable clips, and a note on everything that was left out."""

    def attempt(path: Path) -> Clip | TalkingError:
        try:
            return track_clip(path)
        except TalkingError as error:
            return error

    results = list(reporting(in_order(attempt, videos), "Tracking faces", len(videos), progress))
    clips = [result for result in results if isinstance(result, Clip)]
    faults = [str(result) for result in results if isinstance(result, TalkingError)]
    if not clips:
        raise TalkingError(
            faults[0] if len(faults) == 1 else f"None of the {len(faults)} videos is usable. {faults[0]}"
        )
    notes = [f"Left out {fault}" for fault in faults]
    if lost := sum(int((~clip.found).sum()) for clip in clips):
        notes.append(f"Left out {lost} frames in which the face is missing or in profile.")
    notes += [
        f"{clip.path} has {clip.most_faces} faces; the largest was used." for clip in clips if clip.most_faces > 1
    ]
    return clips, notes
