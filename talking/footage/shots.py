"""Any amount of footage as short, steady shots of one face, prepared once and kept on disk."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from talking.errors import InputError, TalkingError
from talking.face.tracker import SMALLEST_FACE
from talking.files import fingerprint, replacing
from talking.media.audio import FPS
from talking.models import processes
from talking.progress import Progress, reporting
from talking.threads import CORES, torch_in_order

SHORTEST, LONGEST = 32, 10 * FPS  # frames; the longest clip that Hallo2 can make fits the shortest shot
_JUMP, _WANDER = 0.25, 0.4  # of the face's height: from one frame to the next at a cut, and within a shot


def none_usable(faults: Sequence[str]) -> TalkingError:
    return TalkingError(faults[0] if len(faults) == 1 else f"None of the {len(faults)} videos is usable. {faults[0]}")


class Shot(NamedTuple):
    file: Path
    frames: int
    video: Path


@dataclass(frozen=True)
class Record:
    """What became of one video."""

    shots: list[tuple[int, int]]  # the first frame of each, and the one after its last
    frames: int
    most_faces: int
    enlarged: bool  # to over twice its size
    sync_unconfirmed: bool = False


def find_shots(video: Path, points: np.ndarray) -> list[tuple[int, int]]:
    """Runs of `points` [frames, 478, 3] in which the face is there, large enough, and stays in one place."""
    low, high = points[..., :2].min(1), points[..., :2].max(1)
    places, heights = np.c_[(low + high) / 2, (high - low)[:, 1]], (high - low)[:, 1]
    usable = heights >= SMALLEST_FACE
    joined = usable[1:] & usable[:-1] & (np.abs(np.diff(places, axis=0)).max(1) < _JUMP * heights[1:])

    def steady(start: int, stop: int) -> list[tuple[int, int]]:
        if stop - start < SHORTEST:
            return []
        if stop - start <= LONGEST and np.ptp(places[start:stop], axis=0).max() < 2 * _WANDER * heights[start]:
            return [(start, stop)]
        return steady(start, (start + stop) // 2) + steady((start + stop) // 2, stop)

    edges = [0, *(np.flatnonzero(~joined) + 1).tolist(), len(points)]
    if shots := [shot for run in pairwise(edges) for shot in steady(*run)]:
        return shots
    raise InputError(
        video,
        f"no face, seen from the front and at least {SMALLEST_FACE} pixels high, "
        f"stays in place for {SHORTEST / FPS:.1f} s.",
    )


def shot_file(folder: Path, start: int) -> Path:
    return folder / f"{start:07}.safetensors"


def missing_shots(
    folder: Path, shots: Sequence[tuple[int, int]], frames: Iterable[np.ndarray]
) -> Iterator[tuple[slice, Iterator[np.ndarray]]]:
    """Each shot that `folder` lacks, with its part of the video's `frames`, all of which the caller must read."""
    frames, position = iter(frames), 0
    for start, stop in shots:
        if not shot_file(folder, start).exists():
            yield slice(start, stop), islice(frames, start - position, stop - position)
            position = stop


def prepare_shots(
    videos: Sequence[Path], cache: Path, prepare: Callable[[Path, Path], Record], progress: Progress
) -> tuple[list[Shot], list[str]]:
    """The shots of `videos`, and notes on what was left out. Processes and their threads share the work.

    `prepare` gets a video and its folder in `cache`, writes the `missing_shots` there, and runs once for each video.
    """
    from accelerate.utils import gather_object

    def attempt(number: int) -> tuple[int, Path, Record | str]:
        folder = cache / fingerprint(videos[number])
        if not (folder / "video.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            try:
                record = prepare(videos[number], folder)
            except InputError as error:
                if Path(error.path) != videos[number]:  # a model's file, say
                    raise
                return number, folder, str(error)
            with replacing(folder / "video.json") as draft:
                draft.write_text(json.dumps(asdict(record)))
        return number, folder, Record(**json.loads((folder / "video.json").read_text()))

    group = processes()
    mine = range(group.process_index, len(videos), group.num_processes)
    threads = max(1, CORES // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    done = sorted(
        gather_object(list(reporting(torch_in_order(attempt, mine, threads), "Preparing", len(mine), progress)))
    )
    faults = [result for _, _, result in done if isinstance(result, str)]
    records = [(videos[number], folder, result) for number, folder, result in done if isinstance(result, Record)]
    if not records:
        raise none_usable(faults)
    shots = [
        Shot(shot_file(folder, start), stop - start, video)
        for video, folder, record in records
        for start, stop in record.shots
    ]
    return shots, _notes(shots, [record for _, _, record in records], faults, cache)


def _notes(shots: list[Shot], records: list[Record], faults: list[str], cache: Path) -> list[str]:
    used = sum(shot.frames for shot in shots)
    counts = {
        "Left out {} frames in which the face is missing, small, in profile or not in one place for long enough.": (
            sum(record.frames for record in records) - used
        ),
        "Videos that show more than one face, of which the largest was used: {}.": sum(
            record.most_faces > 1 for record in records
        ),
        "Videos that were enlarged to over twice their size, which teaches blur: {}.": sum(r.enlarged for r in records),
        "Videos too short to confirm that their sound belongs to their lips, which were used all the same: {}.": sum(
            record.sync_unconfirmed for record in records
        ),
    }
    return [
        *(f"Left out {fault}" for fault in faults),
        *(text.format(count) for text, count in counts.items() if count),
        f"Using {used / FPS:.0f} s in {len(shots)} shots from {len(records)} of {len(records) + len(faults)} videos. "
        f"They are cached in {cache}.",
    ]


class Shots:
    """Draws shots so that every frame is as likely as any other."""

    def __init__(self, shots: list[Shot]) -> None:
        self._shots, self._ends = shots, np.cumsum([shot.frames for shot in shots])

    def draw(self, random: np.random.Generator) -> Shot:
        return self._shots[np.searchsorted(self._ends, random.integers(self._ends[-1]), "right")]


def digest(shots: list[Shot], labels: dict[Path, str] | None = None) -> str:
    """What identifies these shots, or their videos' `labels`, to a run that resumes, wherever the files now are."""
    names = [shot.file.parts[-3:] if labels is None else labels.get(shot.video) for shot in shots]
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:24]


def hold_out(shots: list[Shot], every: int, most: int = 32) -> tuple[list[Shot], list[Shot]]:
    """Shots to train on, and those of every `every`th video, up to `most` videos, to test on."""
    videos = list(dict.fromkeys(shot.video for shot in shots))
    held = set(videos[every - 1 :: max(every, len(videos) // most)][:most]) if every else set()
    return [shot for shot in shots if shot.video not in held], [shot for shot in shots if shot.video in held]
