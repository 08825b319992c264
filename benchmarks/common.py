"""What the benchmarks share."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import wave
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from talking.media.audio import SPEECH_RATE, Sound
from talking.media.writer import join_videos
from talking.models import locate

EXAMPLES = Path(__file__).parents[1] / "examples"


def speech_file(folder, seconds, repeats=1):
    """The example speech, repeated to this length, and that again."""
    path, samples = Path(folder) / f"{seconds}x{repeats}.wav", Sound(EXAMPLES / "speech.mp3").read()
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
        file.writeframes(
            np.resize((32767 * samples.clip(-1, 1)).astype("<i2"), seconds * SPEECH_RATE).tobytes() * repeats
        )
    return path


def photo_file(folder, size):
    """The example portrait, fitted into this width and height."""
    path = Path(folder) / "portrait.png"
    picture = ImageOps.pad(Image.open(EXAMPLES / "portrait.jpg"), size, Image.Resampling.LANCZOS, "grey")
    picture.save(path, compress_level=1)
    return path


def footage_file(folder, seconds, repeats=1):
    """A video to train on that needs only a clone: the default avatar, speaking."""
    from talking import render_avatar

    once, path = Path(folder) / f"{seconds}.mp4", Path(folder) / f"{seconds}x{repeats}.mp4"
    if not once.exists():
        render_avatar(speech_file(folder, seconds), once)
    join_videos(path, [once] * repeats, Sound(speech_file(folder, seconds, repeats)))
    return path


def empty_cache(folder):
    """The environment of a machine that has the models, and has prepared and compiled nothing."""
    cache = Path(tempfile.mkdtemp(dir=folder))
    shutil.copytree(locate("face-tracker"), cache / "face-tracker")
    return {"TALKING_CACHE": str(cache), "NUMBA_CACHE_DIR": str(cache / "numba")}


@contextmanager
def running_app(folder):
    """The URL of `python app.py`, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [sys.executable, EXAMPLES.parent / "app.py", "--port", str(port), "--avatars", Path(folder) / "avatars"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as server:
        try:
            while True:
                assert server.poll() is None, "The app did not start."
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def timed(work, *arguments, **keywords):
    """Wall seconds."""
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start


def command(*arguments, fails=False, environment=None):
    """Wall seconds and peak megabytes of one run of the command line."""
    line = [sys.executable, "-c", "from talking.cli import main; main()", *map(str, arguments)]
    # A child's peak counts its parent's memory at the fork, so a small process stands between.
    watch = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    done = subprocess.run(
        [sys.executable, "-c", watch, *line], capture_output=True, text=True, env=os.environ | (environment or {})
    )
    code, seconds, peak = map(float, done.stdout.split())
    assert bool(code) == fails, done.stderr[-2000:]
    return seconds, peak
