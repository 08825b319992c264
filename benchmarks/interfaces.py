"""The same videos through Python, the command line and the app's API, with start-up and the first frame."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import command, empty_cache, photo_file, running_app, speech_file, timed
from gradio_client import Client, handle_file

import talking

LENGTHS = 3, 60  # seconds of speech


def start_up(folder):
    print(f"python -c 'import torch': {timed(subprocess.run, [sys.executable, '-c', 'import torch']):.2f} s")
    print(f"talking --help: {command('--help')[0]:.2f} s")
    print(f"a missing file: {command('avatar', 'missing.wav', '-o', folder / 'out.mp4', fails=True)[0]:.2f} s")


def first_frame(render, audio):
    start, drawn = time.perf_counter(), []
    render(
        audio,
        lambda task, done, _total: drawn.append(time.perf_counter()) if (task, done) == ("Rendering", 1) else None,
    )
    return drawn[0] - start


def compare(name, line, python, api, folder):
    """Each of the three makes the video of an audio file."""
    short, output = speech_file(folder, LENGTHS[0]), folder / "out.mp4"
    cold = command(*line, short, "-o", output, environment=empty_cache(folder))[0]
    print(f"{name}, {LENGTHS[0]} s: {cold:.1f} s from the command line before its kernels are compiled")
    command(*line, short, "-o", output)
    print(f"{name}, {LENGTHS[0]} s, first call: Python {timed(python, short):.1f} s, API {timed(api, short):.1f} s")
    for seconds in LENGTHS:
        audio = speech_file(folder, seconds)
        wall, peak = command(*line, audio, "-o", output)
        # By turns, so that a change in the machine's load falls on both.
        direct, served = map(min, zip(*((timed(python, audio), timed(api, audio)) for _ in range(2)), strict=True))
        print(
            f"{name}, {seconds} s: Python {direct:.2f} s, API {served:.2f} s ({served / direct - 1:+.0%}), "
            f"command line {wall:.2f} s and {peak:.0f} MB"
        )
    print(f"{name}: the first frame after {first_frame(python, short):.2f} s")


def main(folder):
    start_up(folder)
    photo, output = photo_file(folder, (512, 512)), folder / "out.mp4"
    with running_app(folder) as url:
        client = Client(url, verbose=False, analytics_enabled=False, download_files=folder)
        compare(
            "avatar",
            ["avatar"],
            lambda audio, progress=lambda *_: None: talking.render_avatar(audio, output, progress=progress),
            lambda audio: client.predict(handle_file(audio), api_name="/avatar"),
            folder,
        )
        compare(
            "instant",
            ["portrait", "--engine=instant", photo],
            lambda audio, progress=lambda *_: None: talking.render_portrait(
                photo, audio, output, engine="instant", progress=progress
            ),
            lambda audio: client.predict(
                handle_file(photo), handle_file(audio), engine="instant", api_name="/portrait"
            ),
            folder,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
