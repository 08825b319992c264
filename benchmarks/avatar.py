"""Avatar speed and memory, beside the floor of only encoding the frames: python benchmarks/avatar.py [--hour]"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import deque
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from common import EXAMPLES, speech_file, timed
from PIL import Image

from talking.avatar.look import Look
from talking.avatar.render import export_ply, render_avatar, speak
from talking.avatar.staging import stage_look
from talking.media.audio import Sound
from talking.media.writer import write_video

# Each with its seconds of speech.
CASES = {
    "512 px": (60, {}),
    "512 px, emotion, style and angle": (60, {"emotion": "happy", "style": "oil", "yaw": 25, "pitch": 10}),
    "1920x1080": (10, {"size": "1920x1080"}),
    "2048 px": (5, {"size": 2048}),
}


def command(*arguments):
    """Wall seconds and peak megabytes of one run of the command line."""
    line = [sys.executable, "-c", "from talking.cli import main; main()", *map(str, arguments)]
    peak = []

    def run():
        process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert not status or "missing.wav" in line, arguments
        peak.append(usage.ru_maxrss / 1024)

    return timed(run), peak[0]


def rendering(folder, subject):
    output = folder / "out.mp4"
    render_avatar(speech_file(folder, 1), output, subject=subject)
    for name, (seconds, controls) in CASES.items():
        sound, staged = Sound(speech_file(folder, seconds)), stage_look(Look(subject, **controls))
        whole = timed(render_avatar, sound.path, output, subject=subject, **controls)
        motions = []
        hearing = timed(motions.extend, speak(staged, sound, sound.frames, 0))
        kept = deque(maxlen=100)
        drawing = timed(kept.extend, staged.frames(motions))
        floor = timed(write_video, output, islice(cycle(kept), sound.frames), sound)
        speeds = (f"{sound.frames / part:.0f}" for part in (whole, hearing, drawing, floor))
        print("{}: {} FPS to MP4; alone, hearing {}, drawing {}, encoding {}".format(name, *speeds), flush=True)


def once_each(folder, subject):
    output, picture = folder / "out.mp4", np.array(Image.open(EXAMPLES / "style.jpg"))
    picture[0, 0] = np.random.default_rng().integers(256, size=3)  # so that the cache has not seen it
    Image.fromarray(picture).save(folder / "style.png")
    print(f"a new style: {timed(stage_look, Look(subject, style=folder / 'style.png')):.1f} s")
    print(f"a still: {timed(lambda: stage_look(Look(subject, emotion='sad', style='oil')).still()):.2f} s")
    print(f"a PLY: {timed(export_ply, Look(subject), folder / 'head.ply'):.2f} s")
    print(f"python -c 'import torch': {timed(subprocess.run, [sys.executable, '-c', 'import torch']):.1f} s")
    print(f"talking --help: {command('--help')[0]:.2f} s")
    print(f"a missing file: {command('avatar', 'missing.wav', '-o', output)[0]:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subject", default=Look.subject)
    parser.add_argument("--hour", action="store_true", help="only compare a minute's memory with an hour's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child's peak counts its parent's memory at the fork, so these run before anything large.
        for seconds in (60, 3600) if options.hour else (3, 3, 60):
            time, peak = command(
                "avatar", speech_file(folder, seconds), "-o", folder / "out.mp4", "--subject", options.subject
            )
            print(f"command line, {seconds} s of speech: {time:.1f} s, {peak:.0f} MB", flush=True)
        if not options.hour:
            rendering(folder, options.subject)
            once_each(folder, options.subject)


if __name__ == "__main__":
    main()
