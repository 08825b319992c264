"""A `Look` made ready to draw."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageColor, ImageOps

from talking.avatar.camera import orbit_camera
from talking.avatar.emotion import Emotion, find_emotion
from talking.avatar.look import MAX_SIDE, Look
from talking.avatar.model import FrameInputs
from talking.avatar.renderer import Renderer, motion_inputs
from talking.avatar.storage import load_avatar
from talking.avatar.style.library import apply_styles
from talking.errors import TalkingError
from talking.media.images import read_image
from talking.models import choose_device
from talking.motion.stream import Motion, at_rest
from talking.progress import Progress, silent


@dataclass(frozen=True)
class AvatarPipeline:
    renderer: Renderer
    emotion: Emotion
    notes: tuple[str, ...]

    def frame_inputs(self, motions: Iterable[Motion]) -> Iterator[FrameInputs]:
        start = 0
        for motion in motions:
            yield motion_inputs(self.renderer.avatar, motion, self.emotion.at(start, len(motion.blink)))
            start += len(motion.blink)

    def frames(self, motions: Iterable[Motion]) -> Iterator[np.ndarray]:
        """uint8 [height, width, 3], or 4 with transparency."""
        return self.renderer.trimmed().play(self.frame_inputs(motions))

    def still(self) -> np.ndarray:
        """The avatar at rest."""
        return self.renderer.draw(next(self.frame_inputs([at_rest()])))[0]


def stage_look(look: Look, frames: int = 1, device: str | None = None, progress: Progress = silent) -> AvatarPipeline:
    """Load the subject, read the emotions for a video of `frames`, and fit any style that is new."""
    background, place = _background(look), choose_device(device)
    avatar = load_avatar(look.subject, place)
    first, second = (find_emotion(avatar, source, frames, progress) for source in (look.emotion, look.emotion_b))
    emotion = first.blend(second, look.emotion_weight)
    styled, style_notes = apply_styles(avatar, look, progress)
    camera = orbit_camera(*look.dimensions, look.yaw, look.pitch, avatar.about.size)
    renderer = Renderer(styled, camera, None if background is None else torch.tensor(background, device=place))
    return AvatarPipeline(renderer, emotion, (*emotion.notes, *style_notes, *look.idle_controls()))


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
