"""From a visitor's choices to a `Look`. Names are checked here, so that no string is ever taken for a path."""

import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

from PIL import ImageColor

from talking.avatar.look import DEFAULT_BACKGROUND, MIN_SIDE, Look
from talking.avatar.pipeline import stage_look
from talking.avatar.storage import preset_subjects, read_about
from talking.avatar.style.library import preset_styles
from talking.errors import TalkingError
from talking.face.expressions import EMOTIONS
from talking.progress import Progress
from talking.ui import uploads
from talking.ui.background import TakesLong, in_turn, refuse_to_wait
from talking.ui.host import Host

SOURCES = ("emotion", "emotion_b", "style", "style_b")

_fitting = threading.Lock()


def subjects(host: Host) -> dict[str, Path]:
    """The presets, and then the owner's own avatars."""
    records = sorted(host.avatars.glob("*/avatar.json")) if host.avatars else []
    return preset_subjects() | {record.parent.name: record.parent for record in records}


def _known(name: str, names: Collection[str], kind: str) -> str:
    if name not in names:
        raise TalkingError(f"There is no {kind} {str(name)[:40]!r}; choose from {', '.join(names)}.")
    return name


def _colour(text: str) -> str:
    try:
        return text if text == "transparent" else "#" + bytes(ImageColor.getrgb(text)[:3]).hex()
    except ValueError as error:
        raise TalkingError("The background must be 'transparent' or a colour, such as white or #204060.") from error


def choose_look(host: Host, subject: str, **choices: Any) -> Look:
    """`choices` are the other fields of `Look`. An upload for the field NAME comes as NAME_file."""
    folders = subjects(host)
    folder = folders[_known(subject, folders, "subject")]
    styles = preset_styles() | read_about(folder).styles
    for field in (*SOURCES, "background"):
        name, file, kind = choices.get(field), choices.pop(f"{field}_file", None), field.removesuffix("_b")
        if name and file:
            raise TalkingError(f"Give {field} or {field}_file, not both.")
        if file:
            choices[field] = uploads.picture(file, host.limits, or_video=kind == "emotion")
        elif kind == "background":
            choices[field] = _colour(name or DEFAULT_BACKGROUND)
        else:
            choices[field] = _known(name, EMOTIONS if kind == "emotion" else styles, kind) if name else None
    if unset := [field for field in choices.keys() - SOURCES if choices[field] is None]:
        raise TalkingError(f"The {unset[0].replace('_', ' ')} needs a value.")
    look = Look(folder, **choices)
    if max(look.dimensions) > host.limits.avatar_side:
        raise TalkingError(f"The size is over the limit of {host.limits.avatar_side} pixels a side.")
    return look


def fit_styles(host: Host, look: Look, progress: Progress) -> None:
    """New styles are fitted one at a time, so that a preview and a video of the same one share the work."""
    styles = Look(look.subject, MIN_SIDE, style=look.style, style_b=look.style_b)
    try:
        stage_look(styles, 1, host.light_device, refuse_to_wait)
    except TakesLong:
        with in_turn(_fitting, "Waiting for a style to be painted", progress):
            stage_look(styles, 1, host.light_device, progress)
