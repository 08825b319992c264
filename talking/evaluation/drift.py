"""Whether a talking head stays the same person, in step with the sound, from the start of a video to its end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice, repeat
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from talking.errors import TalkingError
from talking.face import landmarks
from talking.face.articulation import OPENING, measure
from talking.face.pose import to_face_space
from talking.face.tracker import FaceTracker, in_profile
from talking.files import PathLike, output_file, replacing
from talking.footage.sync import best_offset, correlation
from talking.media.audio import FPS, Sound
from talking.media.container import open_media
from talking.media.video import read_frames
from talking.progress import Progress, reporting, silent
from talking.speech.model import articulate

_MINUTE, _SHORT_PERIOD = 60 * FPS, 10 * FPS
_TRACKED = 20 * FPS  # of each minute; tracking is most of the cost
_SHAPE = sorted({*landmarks.RIGID, *landmarks.BROWS[0], *landmarks.BROWS[1], landmarks.NOSE_TIP, landmarks.NOSE_BASE})
_PLOTS = (".png", ".svg", ".pdf", ".jpg")


@dataclass(frozen=True)
class Period:
    """Changes count from the first period with a face. A value is None where it could not be measured."""

    start: float  # seconds
    face_found: float  # the share of frames
    shape: float | None  # how far the eyes, brows, nose and forehead have moved, in % of the span of the eyes
    colour: float | None  # of the face, as CIE76 delta E; about 2 can just be seen
    sharpness: float | None  # of the face, in % of the first period's
    lip_sync: float | None  # the correlation of the lips' opening with what the speech model hears
    lip_offset_ms: float | None  # how far the sound trails the lips


# Each value's heading, its format, and the least range to plot, so that noise does not look like drift.
_COLUMNS = {
    "face_found": ("face found", ".0%", None),
    "shape": ("shape change, %", ".2f", (0, 3)),
    "colour": ("colour change, dE", ".2f", (0, 5)),
    "sharpness": ("sharpness, %", ".0f", (70, 130)),
    "lip_sync": ("lip sync", ".2f", (0, 1)),
    "lip_offset_ms": ("sound lag, ms", ".0f", (-100, 100)),
}


@dataclass(frozen=True)
class DriftReport:
    """`print` shows it as a table, and `dataclasses.asdict` is ready for JSON."""

    video: str
    seconds: float
    periods: tuple[Period, ...]

    def __str__(self) -> str:
        lines = ["    from  " + "  ".join(title for title, _, _ in _COLUMNS.values())]
        for period in self.periods:
            cells = [
                ("-" if (value := getattr(period, name)) is None else format(value, style)).rjust(len(title))
                for name, (title, style, _) in _COLUMNS.items()
            ]
            lines.append(f"{period.start // 60:5.0f}:{period.start % 60:02.0f}  " + "  ".join(cells))
        return "\n".join(lines)


class _Looks(NamedTuple):
    shape: np.ndarray  # [points, 2] in face space
    colour: np.ndarray  # [3] L*a*b*
    sharpness: np.ndarray  # []


def _looks(frame: np.ndarray, points: np.ndarray, face: np.ndarray) -> _Looks:
    """Of the face above the mouth, which speech leaves alone. The crop is not resampled, which would blur it."""
    left, top, width, height = cv2.boundingRect(points[[105, 334, 50, 280, 33, 263], :2].clip(0).astype(np.int32))
    crop = frame[min(top, len(frame) - 1) : top + height, min(left, frame.shape[1] - 1) : left + width]
    lab = cv2.cvtColor(crop / np.float32(255), cv2.COLOR_RGB2Lab)
    # Against the contrast, so that a face which darkens is not also called blurred.
    sharpness = cv2.Laplacian(lab[..., 0], -1).std() / (lab[..., 0].std() + 1e-3)
    return _Looks(face[_SHAPE, :2], lab.mean((0, 1)), sharpness)


def _lip_sync(seen: np.ndarray, heard: np.ndarray) -> tuple[float | None, float | None]:
    """From the openings [frames]. `seen` is NaN where there was no face."""
    found = np.isfinite(seen)
    if found.sum() < FPS or heard[found].std() < 0.005:
        return None, None
    offset = best_offset(np.interp(np.arange(len(seen)), np.flatnonzero(found), seen[found]), heard)
    return correlation(seen[found], heard[found]), offset * 1000 / FPS


def _heard(sound: Sound | None) -> Iterator[float]:
    pieces = articulate(sound.samples(), sound.frames) if sound else ()
    return chain((opening for piece in pieces for opening in piece[:, OPENING]), repeat(0.0))


def measure_drift(video: PathLike, progress: Progress = silent) -> DriftReport:
    """Measures the first 20 seconds of each minute, or every 10 seconds of a video under two minutes long."""
    with open_media(video) as container:
        audible, declared = bool(container.streams.audio), (container.duration or 0) / av.time_base
    sound = Sound(video) if audible else None
    total = sound.frames if sound else max(1, round(declared * FPS))
    length = _MINUTE if total >= 2 * _MINUTE else _SHORT_PERIOD
    frames = reporting(read_frames(video, sound.start if sound else None), "Measuring drift", total, progress)
    periods: list[Period] = []
    tracker, first, count = FaceTracker(), None, 0
    for number, group in groupby(enumerate(zip(frames, _heard(sound), strict=False)), lambda item: item[0] // length):
        looks, openings = [], []
        for _, (frame, heard) in islice(group, _TRACKED):
            points, seen = tracker(frame), np.nan
            if points is not None and not in_profile(points):
                face = to_face_space(points)[0]
                looks.append(_looks(frame, points, face))
                seen = measure(face)[OPENING]
            openings.append((seen, heard))
        count += len(openings) + sum(1 for _ in group)
        if periods and len(openings) < 2 * FPS:
            break  # a last moment, whose mean would be one pose
        changes: tuple[float | None, float | None, float | None] = None, None, None
        if looks:
            now = _Looks(*(np.mean(part, 0) for part in zip(*looks, strict=True)))
            first = first or now
            changes = (
                100 * float(np.linalg.norm(now.shape - first.shape, axis=1).mean()),
                float(np.linalg.norm(now.colour - first.colour)),
                100 * float(now.sharpness / first.sharpness),
            )
        sync = _lip_sync(*np.array(openings).T)
        periods.append(Period(number * length / FPS, len(looks) / len(openings), *changes, *sync))
    if first is None:
        raise TalkingError(f"{video}: no face was found, seen from the front.")
    return DriftReport(str(video), count / FPS, tuple(periods))


def plot_file(path: PathLike, video: PathLike) -> Path:
    """Settle where a plot of `video` goes."""
    if Path(path).suffix.lower() not in _PLOTS:
        raise TalkingError(f"{path}: the plot's name must end in one of {', '.join(_PLOTS)}.")
    return output_file(path, video)


def plot_drift(report: DriftReport, path: PathLike) -> None:
    from matplotlib.figure import Figure

    path = plot_file(path, report.video)
    panels = [(name, title, span) for name, (title, _, span) in _COLUMNS.items() if span]
    figure = Figure((8, 9), layout="constrained")
    figure.suptitle(Path(report.video).name, parse_math=False)
    for axes, (name, title, span) in zip(figure.subplots(len(panels), sharex=True), panels, strict=True):
        values = np.array([getattr(period, name) for period in report.periods], float)
        axes.plot([period.start / 60 for period in report.periods], values, marker="o", markersize=3, clip_on=False)
        axes.set(ylabel=title, ylim=(np.nanmin([*values, span[0]]), np.nanmax([*values, span[1]])))
        axes.grid(alpha=0.3)
    axes.set_xlabel("minutes")
    with replacing(path) as draft:
        figure.savefig(draft)
