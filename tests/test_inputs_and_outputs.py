"""Pipes, links and read-only folders."""

import os
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

from talking import TalkingError, files, models
from talking.files import input_file, output_file
from talking.media.audio import Sound
from talking.media.video import read_frames
from talking.media.writer import write_video

ROOT = Path(__file__).parents[1]
BLACK = [np.zeros((16, 16, 3), np.uint8)] * 3
READ_THRICE = """
import sys
from talking.files import input_file
from talking.media.audio import Sound
input_file(sys.argv[1])
print(Sound(sys.argv[1]).frames, len(Sound(sys.argv[1]).read()), Sound(sys.argv[1]).path)
"""


def streamed(wav, size):
    """As a program writes it that cannot go back to fill in the lengths."""
    content, length = wav.read_bytes(), struct.pack("<I", size)
    data = content.index(b"data") + 4
    return content[:4] + length + content[8:data] + length + content[data + 4 :]


@pytest.mark.parametrize(("name", "size"), [("-", 0xFFFFFFFF), ("/dev/stdin", 0x7FFFF000), ("/dev/fd/0", 0)])
def test_standard_input_is_read_as_often_as_needed_and_leaves_nothing(spoken, name, size):
    printed = subprocess.check_output([sys.executable, "-c", READ_THRICE, name], input=streamed(spoken, size))
    frames, samples, copy = printed.decode().split()
    assert (frames, samples) == ("75", "48000") and not Path(copy).exists()


def send(pipe, content):
    if not pipe.exists():
        os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    return pipe


def test_a_named_pipe_gives_each_recording_in_turn(tmp_path, save_sound, said):
    for seconds in (1, 2):  # an M4A's index is at its end, so it cannot be decoded as it arrives
        content = save_sound(tmp_path / "a.m4a", said[: seconds * 16_000], "aac").read_bytes()
        assert Sound(send(tmp_path / "pipe", content)).seconds == pytest.approx(seconds, abs=0.07)


@pytest.mark.parametrize(("size", "cause"), [(0, "the file is empty"), (900, "cannot be read"), (1001, "GB at most")])
def test_a_bad_pipe_is_called_by_its_own_name(tmp_path, monkeypatch, size, cause):
    monkeypatch.setattr(files, "MAX_PIPED_BYTES", 1000)
    with pytest.raises(TalkingError, match=f"^{tmp_path / 'pipe'}: .*{cause}"):
        Sound(send(tmp_path / "pipe", b"x" * size))


def test_a_file_named_by_a_dash_is_still_a_file(tmp_path, monkeypatch, spoken):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(spoken, "-")
    assert input_file("./-").samefile(tmp_path / "-")


@pytest.mark.parametrize("target_exists", [True, False])
def test_an_output_that_is_a_link_writes_its_target(tmp_path, target_exists):
    (target := tmp_path / "elsewhere" / "take-1").parent.mkdir()
    if target_exists:
        target.write_text("old")
    (link := tmp_path / "latest.mp4").symlink_to("elsewhere/take-1")
    write_video(output_file(link), BLACK, None)
    assert link.is_symlink() and len(list(read_frames(target))) == 3


def test_an_output_never_replaces_a_pipe_or_a_loop_of_links(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "link.mp4").symlink_to("pipe.mp4")
    (tmp_path / "loop.mp4").symlink_to("loop.mp4")
    for name in ("pipe.mp4", "link.mp4", "loop.mp4"):
        with pytest.raises(TalkingError, match=f"{name}: cannot be written"):
            output_file(tmp_path / name)


@pytest.fixture
def read_only():
    """A copy of the package and a home that cannot be written, and a way to run Python there as an ordinary user."""
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        root = Path(name)
        shutil.copytree(ROOT / "talking", root / "site/talking", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(ROOT / "presets", root / "site/presets")
        shutil.copytree(ROOT / "examples", root / "site/examples")
        for folder in ("home", "tmp"):
            (root / folder).mkdir()
        kept = {
            name: value for name, value in os.environ.items() if not name.endswith(("_CACHE", "_HOME", "_CACHE_DIR"))
        }
        places = {"HOME": root / "home", "TMPDIR": root / "tmp", "PYTHONPATH": root / "site"}
        # Root heeds permissions once it has given up its capabilities.
        ordinary = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

        def run(code):
            subprocess.run(["chmod", "-R", "a-w", root / "site", root / "home"], check=True)
            command = [*ordinary, sys.executable, "-c", code]
            subprocess.run(command, env=kept | places, cwd=root / "tmp", check=True)

        yield root, run


@pytest.mark.parametrize("first", ["talking", "numba"])
def test_kernels_are_defined_where_the_install_and_the_home_are_read_only(read_only, first):
    root, run = read_only
    run(f"import {first}, talking.splat.projection")
    assert list(root.glob("tmp/talking-*/numba/splat*"))


@pytest.mark.slow
def test_a_read_only_home_serves_the_models_that_it_has_and_the_rest_are_fetched(read_only):
    root, run = read_only
    shutil.copytree(models.locate("face-tracker"), root / "home/.cache/talking/face-tracker")
    run(
        "import talking; from talking.files import EXAMPLES;"
        "talking.render_portrait(EXAMPLES / 'portrait.jpg', EXAMPLES / 'speech.mp3', 'out.mp4', engine='instant')"
    )
    assert len(list(read_frames(root / "tmp/out.mp4"))) == Sound(files.EXAMPLES / "speech.mp3").frames
    assert list(root.glob("tmp/talking-*/hub/*whisper*")) and not list(root.glob("tmp/**/*.tflite"))
