"""The pictures on the avatar tab's pickers."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageOps

from talking.avatar.pipeline import AvatarPipeline
from talking.avatar.storage import read_about
from talking.avatar.style.library import preset_styles
from talking.errors import TalkingError
from talking.face.expressions import EMOTIONS
from talking.options import AvatarOptions
from talking.ui.choices import subjects
from talking.ui.host import Host
from talking.ui.screen import inline

_SIDE = 144


@lru_cache(128)
def _face(subject: Path, _changed: float, emotion: str | None, style: str | None, device: str | None) -> str:
    """The whole avatar, or with an emotion only the face."""
    still = Image.fromarray(
        AvatarPipeline(AvatarOptions(subject=subject, size=256, emotion=emotion, style=style, device=device)).still()
    )
    return inline(still.crop((56, 72, 200, 216)) if emotion else still, _SIDE)


@lru_cache(32)
def _painting(path: Path) -> str:
    with Image.open(path) as image:
        return inline(ImageOps.fit(image, (_SIDE, _SIDE)))


def style_sheet(host: Host, chosen: str) -> str:
    """Pictures by their place in each picker, so that no name is ever part of the CSS."""
    folders = subjects(host)

    def face(name: str, emotion: str | None = None, style: str | None = None) -> str:
        with suppress(TalkingError, KeyError):  # the preview tells whoever picks a damaged avatar
            return _face(folders[name], folders[name].stat().st_mtime, emotion, style, host.light_device)
        return ""

    ready: dict[str, bool] = {}  # any other style would first need a fit
    with suppress(TalkingError, KeyError):
        ready = read_about(folders[chosen]).styles
    styles = [
        face(chosen, "neutral", name) if name in ready else _painting(path) for name, path in preset_styles().items()
    ]
    pickers = {
        "subject": [face(name) for name in folders],
        "emotion": [face(chosen, emotion) for emotion in EMOTIONS],
        "style": [face(chosen, "neutral"), *styles],
    }
    rules = [
        f".picker.{kind} label:nth-of-type({place}) {{ --tile: url({picture}); }}"
        for kind, pictures in pickers.items()
        for place, picture in enumerate(pictures, 1)
    ]
    return f"<style>{''.join(rules)}</style>"
