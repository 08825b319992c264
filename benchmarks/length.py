"""Long jobs beside short ones, through the command line: length.py [avatar] [instant] [footage]"""

import sys
import tempfile
from pathlib import Path

import av
from common import command, empty_cache, footage_file, photo_file, speech_file

from talking.evaluation.drift import measure_drift
from talking.media.audio import FPS


def hour(folder, engine):
    """An hour of speech and a minute: speed, peak memory and drift."""
    video, photo = folder / f"{engine}.mp4", photo_file(folder, (512, 512))
    start = ["avatar"] if engine == "avatar" else ["portrait", "--engine=instant", photo]
    command(*start, speech_file(folder, 1), "-o", video)  # compiles the kernels
    for seconds in (60, 3600):
        wall, peak = command(*start, speech_file(folder, seconds), "-o", video)
        print(f"{engine}, {seconds} s at 512 px: {seconds * FPS / wall:.0f} FPS, peak {peak:.0f} MB")
    with av.open(video) as container:
        ends = {stream.type: float(stream.duration * stream.time_base) for stream in container.streams}
    print(f"The picture ends at {ends['video']:.3f} s, and the sound at {ends['audio']:.3f} s")
    print(measure_drift(video))


def footage(folder):
    """An avatar from a video of a minute, and from one of ten. Both are thinned to the same number of frames."""
    for run, minutes in enumerate((1, 1, 10)):  # the first run may compile kernels
        changes = ["--set=most_frames=300", "--set=steps=120", "--set=style_steps=0"]
        video = footage_file(folder, 60, minutes)
        cache = {"TALKING_CACHE": empty_cache(folder)["TALKING_CACHE"]}
        wall, peak = command("train", "avatar", video, "-o", folder / str(run), *changes, environment=cache)
        print(f"{minutes} min of footage: {wall:.0f} s, peak {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:]:
            footage(Path(scratch)) if part == "footage" else hour(Path(scratch), part)
