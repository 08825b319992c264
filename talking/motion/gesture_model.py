"""What `talking train speech` learns of how speakers move, apart from their lips."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from talking.errors import TalkingError
from talking.files import PRESETS

GESTURES_FILE = "gestures.safetensors"
# A pose's channels: the head's turn in degrees; the body's shift; the brows' lift; the lids' droop; the glance.
TURN, SHIFT, BROWS, LIDS, GLANCE = slice(0, 3), slice(3, 5), 5, 6, slice(7, 9)
CHANNELS = GLANCE.stop
EYE_RADIUS = 0.13  # in face space


class GestureModel(NamedTuple):
    response: np.ndarray  # [prosody features, CHANNELS] the motion that stress predicts
    tracks: np.ndarray  # [frames, CHANNELS] the rest of real speakers' motion, one stretch after another
    ends: np.ndarray  # [stretches] the frame after each one's last
    blink: np.ndarray  # [frames] a blink's course, from open, 0, to shut, 1
    blink_chances: np.ndarray  # [phases] that one starts in a frame


@cache
def load_gestures(folder: Path) -> GestureModel:
    """A speech model of version 1 has none, and moves as the shipped one does."""
    path = folder / GESTURES_FILE if (folder / GESTURES_FILE).exists() else PRESETS / "speech" / GESTURES_FILE
    try:
        model = GestureModel(**load_file(path))
    except (OSError, SafetensorError, TypeError) as error:
        raise TalkingError(f"{path}: the gesture model is damaged ({error}).") from error
    return model._replace(tracks=model.tracks.astype(float))
