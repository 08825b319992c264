"""One grid video across weights or angles, like the paper's figures 6 and 7."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee
from typing import Any

import cv2
import numpy as np

from talking.avatar.look import MAX_PITCH, MAX_YAW, Look
from talking.avatar.pipeline import AvatarPipeline, stage_look
from talking.avatar.render import ENGINE, credit, speak
from talking.errors import TalkingError
from talking.files import PathLike, output_file
from talking.media.audio import Sound
from talking.media.images import contact_sheet
from talking.media.writer import check_video_name, write_video
from talking.motion.stream import Motion
from talking.progress import Progress, reporting, silent
from talking.result import Result
from talking.threads import torch_in_order

# What each kind of row varies, and its two ends.
ROWS = {
    "emotion": ("emotion_weight", 1, 0),
    "style": ("style_weight", 1, 0),
    "yaw": ("yaw", -MAX_YAW, MAX_YAW),
    "pitch": ("pitch", -MAX_PITCH, MAX_PITCH),
}
COLUMNS, MAX_WIDTH = 5, 4096


def labelled(picture: np.ndarray, text: str) -> np.ndarray:
    scale = picture.shape[0] / 700
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    picture[: round(46 * scale), : width + round(24 * scale)] = 255
    cv2.putText(picture, text, (round(12 * scale), round(33 * scale)), cv2.FONT_HERSHEY_SIMPLEX, scale, (30, 30, 30))
    return picture


def render_sweep(
    audio: PathLike,
    output: PathLike,
    *,
    across: Sequence[str] = (),
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
    **controls: Any,
) -> Result:
    """A row of five for each of `across`; by default the emotion and the style where they are chosen, then yaw."""
    controls.setdefault("size", 256)
    look = Look(**controls)
    chosen = [kind for kind in ("emotion", "style") if getattr(look, kind) or getattr(look, f"{kind}_b")]
    rows = list(dict.fromkeys(across or [*chosen, "yaw"]))
    for kind in rows:
        if kind not in (*chosen, "yaw", "pitch"):
            raise TalkingError(
                f"Cannot sweep across {kind}: " + (f"choose a {kind}." if kind in ROWS else f"try {', '.join(ROWS)}.")
            )
    if look.transparent or COLUMNS * max(look.dimensions) > MAX_WIDTH:
        raise TalkingError(
            f"A sweep needs a background that is not transparent, and a size of {MAX_WIDTH // COLUMNS} or less."
        )
    path, sound = output_file(output, audio, *look.files), Sound(audio)
    check_video_name(path)
    cells: dict[str, AvatarPipeline] = {}
    for name, first, last in map(ROWS.__getitem__, rows):
        for value in np.linspace(first, last, COLUMNS).tolist():
            changed = replace(look, **{name: value})
            cells[f"{name.replace('_', ' ')} {value:g}"] = stage_look(changed, sound.frames, device, progress)
    middle = list(cells.values())[COLUMNS // 2]
    frames = _grids(cells, speak(middle, sound, sound.frames, seed))
    write_video(path, reporting(frames, "Rendering", sound.frames, progress), sound, credit(middle))
    return Result(path, ENGINE, middle.notes)


def _grids(cells: dict[str, AvatarPipeline], motions: Iterator[Motion]) -> Iterator[np.ndarray]:
    def draw(job: tuple[Any, int]) -> np.ndarray:
        inputs, at = job
        pictures = [
            cell.renderer.draw(inputs.pick([at]))[0] for cell, inputs in zip(cells.values(), inputs, strict=True)
        ]
        return contact_sheet(list(map(labelled, pictures, cells)), COLUMNS)

    each_cell = [cell.frame_inputs(copy) for cell, copy in zip(cells.values(), tee(motions, len(cells)), strict=True)]
    return torch_in_order(
        draw, ((inputs, at) for inputs in zip(*each_cell, strict=True) for at in range(len(inputs[0].moves)))
    )
