"""Telling the people in some footage apart, so that an avatar learns only one.

Footage is split into runs, within which the tracker follows one face without a cut. Runs are then clustered by how the
whole head looks to an image classifier. That is no face recognition: it leans on the hair and the head's outline.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isqrt
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, squareform

from talking.face import landmarks, networks
from talking.face.pose import fit_pose, template
from talking.footage.clips import Clip, listed
from talking.media.audio import FPS
from talking.media.images import warp
from talking.progress import Progress, reporting, silent
from talking.threads import torch_in_order
from talking.training.perceptual import features

_SIDE, _SPAN, _BELOW_EYES = 128, 3.4, 0.1  # a head's crop: in pixels, in face space, and where its centre is
_Y, _X = np.indices((_SIDE, _SIDE)) * 2 / _SIDE - 1
_INNER_FACE = np.hypot(_X / 0.3, (_Y - 0.1) / 0.35) < 1
_HEAD = np.clip(8 * (1 - np.hypot(_X / 0.8, (_Y + 0.12) / 0.85)), 0, 1)  # without the clothes
_THUMBNAIL, _GRID = 32, 4  # sides of the pictures that show cuts, and of the pooled feature maps
_MID_GREY, _CONTRAST, _BLANK = (
    0.45,
    0.675,
    0.75,
)  # for the classifier; the background is as bright as _BLANK of the face
_CUT_RANGE = 0.025, 0.06  # a thumbnail's mean change in a frame: what is never a cut, and what always is
_SUDDEN, _RECENT = 4, 6  # between those, a cut changes this many times as much as so many frames before it did
_SAMPLES = 6  # frames that describe a run
_SHORTEST = FPS // 2  # frames; a shorter run may be only a blur, so it cannot show that there is another person
_OTHER_PERSON = 0.075  # the distance from which two runs show two people; set on HDTF, GRID, RAVDESS and CREMA-D
_OTHER_BACKDROP, _OTHER_SETTING = 0.1, 1.2  # a change of colour that shows another setting, and the leeway then
_TURN = 0.5  # radians between two heads' directions that alone double their distance


class Run(NamedTuple):
    clip: int
    start: int
    stop: int
    head: np.ndarray
    backdrop: np.ndarray  # [3]
    direction: np.ndarray  # [3] in which the face looks


def _head_crop(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """float32 [side, side, 3], aligned to the template."""
    target = (template().shape[landmarks.RIGID, :2] - [0, _BELOW_EYES]) * _SIDE / _SPAN + _SIDE / 2
    to_frame = np.linalg.lstsq(np.c_[target, np.ones(len(target))], points[landmarks.RIGID, :2])[0].T
    return warp(frame, to_frame, (_SIDE, _SIDE)) / np.float32(255)


def _brightness(crop: np.ndarray) -> np.ndarray:
    """[side, side] against the face's own, which takes out the light's strength and colour."""
    grey = crop.mean(-1)
    return (grey / (np.median(grey[_INNER_FACE]) + 0.02)).clip(0, 1.3)


@torch.no_grad()
def _describe(crops: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One unit vector for the head in these crops, and the mean colour [3] behind it."""
    mattes = np.array([networks.run("matte", cv2.resize(crop, (256, 256)))[0][::2, ::2, 0] for crop in crops])
    heads = _MID_GREY + _CONTRAST * (np.array([_brightness(crop) for crop in crops]) - _BLANK) * _HEAD * mattes
    maps = list(features(torch.tensor(heads, dtype=torch.float32)[:, None].expand(-1, 3, -1, -1), stages=3))
    parts = [torch.nn.functional.adaptive_avg_pool2d(each, _GRID).mean(0).flatten() for each in maps[-2:]]
    head = torch.cat([part / part.norm() for part in parts]).numpy() / np.sqrt(len(parts))
    return head, np.average(np.reshape(crops, (-1, 3)), 0, 1.001 - mattes.ravel())


def _is_cut(thumbnails: np.ndarray) -> bool:
    """Before the last of these [n, side, side]."""
    *before, change = np.abs(np.diff(thumbnails, axis=0)).mean((1, 2))
    return bool(change > np.clip(_SUDDEN * np.median(before or [np.inf]), *_CUT_RANGE))


def find_runs(number: int, clip: Clip) -> Iterator[Run]:
    """The runs of the clip with this `number`, which together hold every frame that has a face."""
    start, recent, samples = 0, deque[np.ndarray](maxlen=_RECENT), dict[int, np.ndarray]()

    def run(stop: int) -> Run:
        frames = np.array(list(samples))
        directions = fit_pose(template().shape, clip.points[frames]).rotation[:, :, 2]
        frontal = np.argsort(-directions[:, 2])[:_SAMPLES]
        head, backdrop = _describe([samples[frame] for frame in frames[frontal]])
        return Run(number, start, stop, head, backdrop, directions[frontal].mean(0))

    for index, (frame, points, found) in enumerate(zip(clip.frames(), clip.points, clip.found, strict=True)):
        if found:
            crop = _head_crop(frame, points)
            thumbnail = cv2.resize(_brightness(crop) * _HEAD, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
        if recent and (not found or _is_cut(np.array([*recent, thumbnail]))):
            yield run(index)
            recent.clear()
        if not recent:
            start, samples = index, {}
        if found:
            recent.append(thumbnail)
            if isqrt(index - start) ** 2 == index - start:  # ever sparser, to bound memory
                samples[index] = crop
    if recent:
        yield run(len(clip.points))


def distances(a: Sequence[Run], b: Sequence[Run]) -> np.ndarray:
    """Between the heads, less what a turn or another setting explains: [len(a), len(b)]."""
    heads, backdrops, turns = (
        cdist([getattr(run, part) for run in a], [getattr(run, part) for run in b], "sqeuclidean")
        for part in ("head", "backdrop", "direction")
    )
    return heads / (1 + turns / _TURN**2) / np.where(backdrops > _OTHER_BACKDROP**2, _OTHER_SETTING, 1)


def other_people(runs: Sequence[Run]) -> list[Run]:
    """The runs that do not show the person who is seen most. Of two who are seen equally, the first stays."""
    judged = [run for run in runs if run.stop - run.start >= _SHORTEST]
    if len(judged) < 2:
        return []
    tree = linkage(squareform(distances(judged, judged), checks=False), "average")
    people = fcluster(tree, _OTHER_PERSON, "distance")[distances(runs, judged).argmin(1)]
    main = people[np.bincount(people, [run.stop - run.start for run in runs])[people].argmax()]
    return [run for run, person in zip(runs, people, strict=True) if person != main]


def find_others(clips: Sequence[Clip], progress: Progress = silent) -> list[tuple[int, int, int]]:
    """Where the face is not the main person's: a clip's number, a first frame, and the one after the last."""
    each = torch_in_order(lambda number: list(find_runs(number, clips[number])), range(len(clips)))
    runs = [run for found in reporting(each, "Comparing faces", len(clips), progress) for run in found]
    return [(run.clip, run.start, run.stop) for run in other_people(runs)]


def without(clips: Sequence[Clip], others: Sequence[Sequence[int]]) -> tuple[list[Clip], list[str]]:
    """`clips` with no face in the spans from `find_others`, and a note on those."""
    kept, numbers = list(clips), sorted({number for number, _, _ in others})
    for number in numbers:
        kept[number] = replace(clips[number], points=clips[number].points.copy())
    for number, start, stop in others:
        kept[number].points[start:stop] = np.nan
    frames, names = sum(stop - start for _, start, stop in others), [str(clips[number].path) for number in numbers]
    note = (
        f"Left out {frames} frames that seem to show another person than the one who is seen most, in {listed(names)}."
    )
    return kept, [note] if others else []
