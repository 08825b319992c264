"""A clip's emotion, from its file's or folder's name."""

import re
from pathlib import Path

from talking.face.expressions import EMOTIONS

_RAVDESS = re.compile(r"\d\d-\d\d-0([1-8])(-\d\d){4}")  # numbered in the order of EMOTIONS
_CREMA_D = re.compile(r"\d{4}_[a-z]{3}_([a-z]{3})_[a-z]{2}")
_NOUNS = {"anger": "angry", "disgust": "disgusted", "fear": "fearful", "surprise": "surprised"}
_NAMES = {name: name for name in EMOTIONS} | _NOUNS | {"happiness": "happy", "sadness": "sad"}


def emotion_label(path: Path) -> str | None:
    """Reads RAVDESS, CREMA-D and MEAD names, and a folder that is named after an emotion."""
    stem = path.stem.lower()
    if match := _RAVDESS.fullmatch(stem):
        return list(EMOTIONS)[int(match[1]) - 1]
    if match := _CREMA_D.fullmatch(stem):
        return next((name for name in EMOTIONS if name.startswith(match[1])), None)
    folders = [part.lower() for part in path.absolute().parent.parts if not re.fullmatch(r"level_\d", part)]
    in_name = stem.split("_") if re.match(r"[mw]\d{3}_", stem) else []  # MEAD, with its folders joined into the name
    return next((_NAMES[word] for word in [*in_name, folders[-1]] if word in _NAMES), None)
