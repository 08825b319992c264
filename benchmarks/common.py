"""What the benchmarks share."""

import time
import wave
from pathlib import Path

import numpy as np

from talking.media.audio import SPEECH_RATE, Sound

EXAMPLES = Path(__file__).parents[1] / "examples"


def speech_file(folder, seconds):
    """The example speech, repeated to this length."""
    path, samples = Path(folder) / f"{seconds}.wav", Sound(EXAMPLES / "speech.mp3").read()
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
        file.writeframes(np.resize((32767 * samples.clip(-1, 1)).astype("<i2"), seconds * SPEECH_RATE))
    return path


def timed(work, *arguments, **keywords):
    """Wall seconds."""
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start
