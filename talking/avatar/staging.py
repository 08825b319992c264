"""A `Look` made ready to draw."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageColor, ImageOps

from talking.avatar import stage
from talking.avatar.emotion import Emotion, find_emotion
from talking.avatar.look import MAX_SIDE, Look
from talking.avatar.model import Drive
from talking.avatar.playback import Shot, act
from talking.avatar.storage import load_avatar
from talking.avatar.style.library import apply_styles
from talking.errors import TalkingError
from talking.media.images import read_image
from talking.models import choose_device
from talking.progress import Progress, silent
from talking.speech.motion import Motion, at_rest


@dataclass(frozen=True)
class Staged:
    shot: Shot
    emotion: Emotion
    notes: tuple[str, ...]

    def drives(self, motions: Iterable[Motion]) -> Iterator[Drive]:
        start = 0
        for motion in motions:
            yield act(self.shot.avatar, motion, self.emotion.at(start, len(motion.blink)))
            start += len(motion.blink)

    def frames(self, motions: Iterable[Motion]) -> Iterator[np.ndarray]:
        """uint8 [height, width, 3], or 4 with transparency."""
        return self.shot.trimmed().play(self.drives(motions))

    def still(self) -> np.ndarray:
        """The avatar at rest."""
        return self.shot.draw(next(self.drives([at_rest()])))[0]


def stage_look(look: Look, frames: int = 1, device: str | None = None, progress: Progress = silent) -> Staged:
    """Load the subject, read the emotions for a video of `frames`, and fit any style that is new."""
    background, place = _background(look), choose_device(device)
    avatar = load_avatar(look.subject, place)
    first, second = (find_emotion(avatar, source, frames, progress) for source in (look.emotion, look.emotion_b))
    emotion = first.blend(second, look.emotion_weight)
    styled, style_notes = apply_styles(avatar, look, progress)
    camera = stage.camera(*look.dimensions, look.yaw, look.pitch, avatar.about.size)
    shot = Shot(styled, camera, None if background is None else torch.tensor(background, device=place))
    return Staged(shot, emotion, (*emotion.notes, *style_notes, *look.idle_controls()))


def _background(look: Look) -> np.ndarray | None:
    if look.transparent:
        return None
    if isinstance(look.background, str) and not Path(look.background).is_file():
        try:
            return np.array(Image.new("RGB", look.dimensions, ImageColor.getrgb(look.background)[:3]))
        except ValueError as error:
            raise TalkingError(
                f"{look.background}: no such file, and not 'transparent' or a colour such as white or #204060."
            ) from error
    picture = Image.fromarray(read_image(look.background, 3 * MAX_SIDE))
    return np.array(ImageOps.fit(picture, look.dimensions, Image.Resampling.LANCZOS))
