"""The controls of an avatar's picture, as users give them."""

import re
from dataclasses import dataclass, fields
from pathlib import Path

from talking.errors import TalkingError
from talking.files import PathLike

DEFAULT_SUBJECT = "ravdess-05"
DEFAULT_BACKGROUND = "#dde1e6"
MIN_SIDE, MAX_SIDE, MAX_YAW, MAX_PITCH = 64, 2048, 30, 15


@dataclass(frozen=True)
class Look:
    """A string may be a name or a file; a `Path` is always a file."""

    subject: PathLike = DEFAULT_SUBJECT
    size: int | str | tuple[int, int] = 512  # a square's side, "WxH", or width and height
    yaw: float = 0.0  # degrees; positive turns the face to the picture's right
    pitch: float = 0.0  # degrees; positive looks down on it
    background: PathLike = DEFAULT_BACKGROUND  # a CSS colour, a picture, or "transparent"
    emotion: PathLike | None = None  # a name, a picture or a video
    emotion_b: PathLike | None = None
    emotion_weight: float = 1.0  # the share of `emotion`; the rest is `emotion_b`, or neutral
    style: PathLike | None = None  # a name or a picture
    style_b: PathLike | None = None
    style_weight: float = 1.0  # the share of `style`; the rest is `style_b`, or no style
    keep_colour: bool = False  # take the style's strokes and proportions, but not its colours

    def __post_init__(self) -> None:
        width, height = self.dimensions
        if not MIN_SIDE <= min(width, height) <= max(width, height) <= MAX_SIDE:
            raise TalkingError(f"Each side must be from {MIN_SIDE} to {MAX_SIDE} pixels, not {width}x{height}.")
        ranges = {
            "yaw": (-MAX_YAW, MAX_YAW),
            "pitch": (-MAX_PITCH, MAX_PITCH),
            "emotion_weight": (0, 1),
            "style_weight": (0, 1),
        }
        for name, (low, high) in ranges.items():
            if not low <= getattr(self, name) <= high:
                raise TalkingError(
                    f"The {name.replace('_', ' ')} must be from {low} to {high}, not {getattr(self, name)}."
                )

    @property
    def dimensions(self) -> tuple[int, int]:
        """Width and height."""
        if isinstance(self.size, tuple | list):
            return int(self.size[0]), int(self.size[1])
        if match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[x\u00d7]\s*(\d{1,9})\s*)?", str(self.size).lower()):
            return int(match[1]), int(match[2] or match[1])
        raise TalkingError(
            f"The size must be a number of pixels, or width and height as in 1280x720, not '{self.size}'."
        )

    @property
    def transparent(self) -> bool:
        return isinstance(self.background, str) and self.background.lower() == "transparent"

    @property
    def files(self) -> list[Path]:
        """Whatever may name a file."""
        values = [getattr(self, field.name) for field in fields(self)]
        return [Path(value) for value in values if isinstance(value, str | Path)]

    def idle_controls(self) -> list[str]:
        """Notes on controls that were set but, as the others stand, change nothing."""
        notes = []
        for kind in ("emotion", "style"):
            first, second, weight = (getattr(self, kind + part) for part in ("", "_b", "_weight"))
            if second is not None and weight == 1:
                notes.append(f"The second {kind} does not show, because the {kind} weight is 1.")
            if first is None and second is None and weight != 1:
                notes.append(f"The {kind} weight does nothing, because no {kind} was chosen.")
        if self.keep_colour and self.style is None and self.style_b is None:
            notes.append("Keeping colour does nothing, because no style was chosen.")
        return notes
