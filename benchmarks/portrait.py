"""The instant engine from audio file to MP4, beside the floor of only encoding such frames.

python benchmarks/portrait.py [--image FILE] [--hour [SIDE]]

The picture is fitted into each size, and the speech is repeated to each length. Models are loaded beforehand; finding
the face and preparing the photo are counted. --hour compares the peak memory of an hour's video with a minute's.
"""

import argparse
import multiprocessing
import resource
import tempfile
from itertools import cycle, islice
from pathlib import Path

from common import EXAMPLES, speech_file, timed
from PIL import Image, ImageOps

from talking.evaluation.drift import measure_drift
from talking.media.audio import FPS, Sound
from talking.media.images import read_image
from talking.media.video import read_frames
from talking.media.writer import write_video
from talking.portrait.render import render_portrait
from talking.threads import CORES

SECONDS = {(512, 512): 60, (1920, 1080): 20, (3840, 2160): 6}


def inputs(arguments, folder, size, seconds):
    image = folder / "portrait.png"
    picture = Image.fromarray(read_image(arguments.image))
    ImageOps.pad(picture, size, Image.Resampling.LANCZOS, "grey").save(image, compress_level=1)
    return image, speech_file(folder, seconds)


def speed(arguments, folder):
    video = folder / "video.mp4"
    render_portrait(*inputs(arguments, folder, (512, 512), 1), video, engine="instant")
    for size, seconds in SECONDS.items():
        (image, audio), count = inputs(arguments, folder, size, seconds), seconds * FPS
        wall = timed(render_portrait, image, audio, video, engine="instant", four_k=size[0] > 1920)
        frames = list(islice(read_frames(video), 40))
        floor = timed(write_video, video, islice(cycle(frames + frames[::-1]), count), Sound(audio))
        print(
            f"{size[0]}x{size[1]}, {seconds} s, {CORES} cores: {count / wall:.1f} FPS, "
            f"encoding alone {count / floor:.1f} FPS"
        )


def peak_memory(image, audio, video):
    render_portrait(image, audio, video, engine="instant")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory(arguments, folder):
    video, peaks = folder / "video.mp4", []
    for seconds in (60, 3600):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            peaks.append(fresh.apply(peak_memory, (*inputs(arguments, folder, (arguments.hour,) * 2, seconds), video)))
        print(f"{seconds} s: peak memory {peaks[-1] / 1024:.0f} MB, {peaks[-1] / peaks[0]:.1%} of a minute's")
    print(measure_drift(video))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--image", default=EXAMPLES / "portrait.jpg")
    parser.add_argument("--hour", type=int, nargs="?", const=512, metavar="SIDE")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (memory if given.hour else speed)(given, Path(scratch))
