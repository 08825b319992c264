"""Past each limit comes one message, from a process that has little memory and time."""

import json
import shutil
import struct
import subprocess
import sys
import zlib
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from talking.avatar.storage import preset_subjects
from tests.field.makers import greys, sound_file, video_file

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")]

# Each command may take a few seconds of CPU time, beyond what the imports took.
CAPPED = """
import json, resource, sys, time
import talking.avatar.render, talking.avatar.train, talking.evaluation.drift, talking.portrait.render
from talking.cli import main
held = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (held + 500 * 2**20, -1))
for arguments in json.loads(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_CPU, (round(time.process_time()) + 10, -1))
    try:
        main(arguments)
    except SystemExit as refusal:
        print(refusal, file=sys.stderr)
"""


def declared_png(path, side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(99))) + chunk(b"IEND"))


def declared_video(path, side):
    """A small JPEG frame in a container, both of which claim this size."""
    with av.open(path, "w") as file:
        stream = file.add_stream("mjpeg", 25, width=48, height=48, pix_fmt="yuvj420p")
        file.mux([*stream.encode(av.VideoFrame.from_ndarray(greys(1, 48)[0], "rgb24")), *stream.encode()])
    path.write_bytes(path.read_bytes().replace(struct.pack(">HH", 48, 48), struct.pack(">HH", side, side)))


def long_wav(path, hours):
    """Sparse, so it takes no room on the disk."""
    size = hours * 3600 * 8000
    with path.open("wb") as file:
        file.write(
            struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 1, 8000, 8000, 1, 8, b"data", size)
        )
        file.truncate(size + 44)


def avatar_with(folder, **tensors):
    shutil.copytree(preset_subjects()["grid-s1"], folder)
    stored = {name: tensor.clone() for name, tensor in load_file(folder / "avatar.safetensors").items()}
    save_file(stored | tensors, folder / "avatar.safetensors")
    return folder


def test_past_each_limit_comes_one_line(tmp_path, said, photo):
    sound_file(tmp_path / "a.wav", said[:3200])
    declared_png(tmp_path / "large.png", 11_000)
    declared_png(tmp_path / "vast.png", 2**30)
    long_wav(tmp_path / "long.wav", 7)
    with av.open(tmp_path / "gap.webm", "w", options={"live": "1"}) as file:  # it declares no length
        stream = file.add_stream("libopus", 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(said[None], "fltp", "mono")
        frame.rate, frame.pts = 16_000, 0
        for index, packet in enumerate(stream.encode(frame)):
            packet.pts = packet.dts = packet.pts + 10**10 * (index > 9)
            file.mux(packet)
    video_file(tmp_path / "hours.mkv", greys(2), [0, 7200], said)
    video_file(tmp_path / "days.mkv", greys(2), [0, 10**6], live="1")
    video_file(tmp_path / "fast.mkv", greys(1200), np.zeros(1200))
    video_file(tmp_path / "wide.mp4", [np.zeros((16, 8200, 3), np.uint8)], samples=said)
    video_file(tmp_path / "stretched.mp4", greys(2, 128), tags={"sample_aspect_ratio": Fraction(100)})
    declared_video(tmp_path / "vast.mov", 16_000)
    avatar_with(tmp_path / "many", positions=torch.empty(10**11, 0), attributes=torch.empty(10**11, 0))
    avatar_with(tmp_path / "controls", control_points=torch.zeros(10_001, 3))
    avatar_with(tmp_path / "styles", style_colours=torch.empty(10**9, 0, 10**9))
    for name, file in (("heavy", "avatar.safetensors"), ("wordy", "avatar.json")):
        with (avatar_with(tmp_path / name) / file).open("r+b") as content:
            content.truncate(10**10)
    shutil.copy(photo, tmp_path / "photo.png")
    video_file(tmp_path / "wall.mp4", greys(2))
    avatar, portrait = "avatar a.wav -o out.mp4 --device=cpu", "portrait -o out.mp4 --engine=instant"
    expected = {
        f"{portrait} large.png a.wav": "large.png: the picture is over the limit of 120 megapixels",
        f"{portrait} vast.png a.wav": "vast.png: the picture is over the limit of 120 megapixels",
        **{
            f"{avatar} --{use}=large.png": "large.png: the picture is over the limit"
            for use in ("emotion", "style", "background")
        },
        f"{portrait} photo.png long.wav": "long.wav: the recording is longer than the limit of 360 minutes",
        f"{avatar} --voice=gap.webm": "gap.webm: the recording is longer than the limit of 360 minutes",
        f"{avatar} --emotion=hours.mkv": "hours.mkv: the recording is longer than the limit of 60 minutes",
        "train avatar hours.mkv -o me": "hours.mkv: the recording is longer than the limit of 60 minutes",
        "drift days.mkv": "days.mkv: the recording is longer than the limit of 360 minutes",
        "drift fast.mkv": "fast.mkv: the video is over the limit of 1000 frames a second",
        "train speech wide.mp4 -o ears": "wide.mp4: the video is 8200x16, over the limit of 8192 pixels a side",
        "drift stretched.mp4": "stretched.mp4: the video is 12800x128, over the limit of 8192",
        f"{avatar} --emotion=vast.mov": "vast.mov: no picture can be read; the video is damaged, or over 8192",
        f"{avatar} --size=100000": "Each side must be from 64 to 2048 pixels",
        "sweep a.wav -o out.mp4 --size=2048": "A sweep needs",
        f"{avatar} --subject=many": "over the limit of 500000 Gaussians",
        f"{avatar} --subject=controls": "10000 control points",
        f"{avatar} --subject=styles": "style_colours has the shape",
        f"{avatar} --subject=heavy": "the avatar is over the limit of 200 MB",
        f"{avatar} --subject=wordy": "the record is over the limit of 1 MB",
        f"{avatar} --emotion=wall.mp4": "wall.mp4: no face",  # the tracker's runtime adds nothing to it
    }
    commands = json.dumps([command.split() for command in expected])
    done = subprocess.run([sys.executable, "-c", CAPPED, commands], cwd=tmp_path, capture_output=True, timeout=300)
    lines = [line for line in done.stderr.decode().split("\n") if line and not line.startswith("\r")]  # not the bars
    assert (done.returncode, len(lines)) == (0, len(expected)), done.stderr.decode()
    for line, (command, message) in zip(lines, expected.items(), strict=True):
        assert line.startswith("talking: ") and message in line, command
    assert not list(tmp_path.glob("out*"))
