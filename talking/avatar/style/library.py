"""Finding a style by name or picture, and putting it on an avatar."""

from pathlib import Path

from talking.avatar.look import Look
from talking.avatar.model import Avatar
from talking.files import PRESETS
from talking.progress import Progress


def preset_styles() -> dict[str, Path]:
    """The shipped style pictures by name."""
    return {path.stem: path for path in sorted((PRESETS / "styles").glob("*.jpg"))}


def apply_styles(avatar: Avatar, look: Look, progress: Progress) -> tuple[Avatar, list[str]]:
    assert not (look.style or look.style_b), "styles land by 09:30"
    return avatar, []
