"""Kills and full disks. Hallo2's are in hallo2/test_faults.py."""

import itertools
import os
import pickle
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from talking import TalkingError, models, render_avatar, render_portrait
from talking.files import output_file, replacing
from talking.footage.clips import track_clips
from talking.media.video import read_frames
from talking.media.writer import join_videos, write_video

EXAMPLES = Path(__file__).parents[1] / "examples"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


FILES = """
import sys
from pathlib import Path
from talking.files import discard, replacing
folder = Path(sys.argv[1])
with replacing(folder / "file") as draft:
    draft.write_text("new")
if not (folder / "work").exists():
    with replacing(folder / "work") as draft:
        draft.mkdir()
        (draft / "a").touch(), (draft / "b").touch()
discard(folder / "work")
"""


def test_a_kill_at_any_write_leaves_things_whole_and_the_next_run_clears_up(kill_at_write, tmp_path):
    seen = set()
    for count in itertools.count(1):
        (folder := tmp_path / str(count)).mkdir()
        (folder / "file").write_text("old")
        if not kill_at_write(count, folder, FILES, folder):
            break
        seen.add(((folder / "file").read_text(), (folder / "work").exists() and "".join(names(folder / "work"))))
        output_file(folder / "next")
        assert set(names(folder)) <= {"file", "work"}
    assert seen == {("old", False), ("new", False), ("new", "ab")}


def test_a_live_draft_is_left_alone(kill_at_write, tmp_path):
    with replacing(tmp_path / "mine") as draft:
        draft.write_text("kept")
        assert not kill_at_write(0, tmp_path, FILES, tmp_path)
        output_file(tmp_path / "in this process")
    assert (tmp_path / "mine").read_text() == "kept"
    assert names(tmp_path) == ["file", "mine"]


def test_every_file_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((file.read(), (tmp_path / "work").exists())))
    with replacing(tmp_path / "work") as draft:
        (draft / "inner").mkdir(parents=True)
        (draft / "a").write_text("a")
        (draft / "inner" / "b").write_text("b")
    assert sorted(synced) == [(b"a", False), (b"b", False)]


@pytest.mark.parametrize(
    "write", [lambda path: path.write_bytes(bytes(9000)), lambda path: save_file({"a": np.zeros(9000)}, path)]
)
def test_a_failed_write_names_the_file_and_the_cause(full_disk, tmp_path, write):
    (path := tmp_path / "kept").write_text("old")
    with pytest.raises(TalkingError) as caught, full_disk(5000), replacing(path) as draft:
        write(draft)
    assert str(caught.value) == f"{path}: cannot be written (File too large)."
    assert (names(tmp_path), path.read_text()) == (["kept"], "old")


@pytest.fixture(scope="module")
def word(tmp_path_factory, save_sound, said):
    return save_sound(tmp_path_factory.mktemp("word") / "word.wav", said[8000:24_000])


ENGINES = {
    "avatar": partial(render_avatar, size=128, device="cpu"),
    "instant": partial(render_portrait, EXAMPLES / "portrait.jpg", engine="instant", device="cpu"),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_full_disk_keeps_the_old_video(engine, word, full_disk, chance, tmp_path):
    old = ENGINES[engine](word, path := tmp_path / "out.mp4").path.read_bytes()
    for size in (chance.randrange(len(old)), len(old) - 1):  # the last bytes are written as the file is closed
        with pytest.raises(TalkingError) as caught, full_disk(size):
            ENGINES[engine](word, path)
        assert str(caught.value) == f"{path}: cannot be written (File too large)."
        assert (names(tmp_path), path.read_bytes()) == (["out.mp4"], old)


def test_a_full_disk_is_not_blamed_on_the_segments_that_are_being_joined(full_disk, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (48, 128, 128, 3), np.uint8)  # more than FFmpeg buffers
    write_video(segment := tmp_path / "segment.mp4", noise, None)
    with pytest.raises(TalkingError, match=r"out\.mp4: cannot be written \(File too large\)"), full_disk(9000):
        join_videos(tmp_path / "out.mp4", [segment] * 2, None)


RENDER = """
import os, pickle, signal, sys
from pathlib import Path
render, audio, output, frame = pickle.loads(Path(sys.argv[1]).read_bytes())
render(audio, output, progress=lambda _task, done, _total: done == frame and os.kill(os.getpid(), signal.SIGKILL))
"""


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_killed_render_keeps_the_old_video_and_the_next_clears_up(engine, spoken, chance, tmp_path):
    (folder := tmp_path / "videos").mkdir()
    (path := folder / "out.mp4").write_text("old")
    (call := tmp_path / "call").write_bytes(pickle.dumps((ENGINES[engine], spoken, path, chance.randrange(2, 75))))
    assert subprocess.run([sys.executable, "-c", RENDER, call]).returncode == -signal.SIGKILL
    assert path.read_text() == "old" and len(names(folder)) > 1
    ENGINES[engine](spoken, path)
    assert (names(folder), len(list(read_frames(path)))) == (["out.mp4"], 75)


@pytest.mark.slow
def test_two_processes_fill_one_cache_of_kernels(word, tmp_path):
    code = "import sys, talking; talking.render_portrait(*sys.argv[1:], engine='instant', device='cpu')"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "NUMBA_DEBUG_CACHE": "1"}

    def start(name):
        command = [sys.executable, "-c", code, EXAMPLES / "portrait.jpg", word, tmp_path / f"{name}.mp4"]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    cold = [process.communicate()[0] for process in [start("a"), start("b")]]
    warm = start("c").communicate()[0]
    assert "data saved" in "".join(cold) and "data loaded" in warm and "data saved" not in warm
    assert len({np.array(list(read_frames(tmp_path / f"{name}.mp4"))).tobytes() for name in "abc"}) == 1


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty one, but for the face tracker."""
    shutil.copytree(models.locate("face-tracker"), tmp_path / "cache" / "face-tracker")
    monkeypatch.setenv("TALKING_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def footage(word, tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    return [render_avatar(word, folder / f"{yaw}.mp4", size=192, yaw=yaw, device="cpu").path for yaw in (-5, 0, 5)]


def stored(folder):
    """Each finished file, and what tells it from a later one of the same name."""
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/[!.]*.safetensors")}


@pytest.mark.slow
def test_a_full_disk_keeps_the_tracks_so_far(footage, cache, full_disk):
    track_clips(footage[:1])
    before = stored(cache)
    with pytest.raises(TalkingError, match=r"safetensors: cannot be written \(File too large\)"), full_disk(50_000):
        track_clips(footage)  # and does not go on without the others
    assert len(before) == 1 and stored(cache) == before and not list(cache.rglob(".*"))


TRACK = """
import sys
from talking.footage.clips import find_videos, track_clips
track_clips(find_videos(sys.argv[1:]))
"""


@pytest.mark.slow
def test_killed_tracking_carries_on(footage, cache, kill_at_write, chance, drafts):
    assert kill_at_write([chance.randint(1, 7), chance.randint(12, 16)], cache, TRACK, *footage) == 2
    before = stored(cache)
    clips, notes = track_clips(footage)
    assert before and before.items() <= stored(cache).items()
    assert ([int(clip.found.sum()) for clip in clips], notes, drafts(cache)) == ([25] * 3, [], [])


STYLE = """
import sys, torch
from unittest.mock import Mock, patch
from talking import options
from talking.avatar import model, pipeline
from talking.avatar.style import module, targets
target = Mock(proportions=torch.zeros(len(model.PROPORTION_POINTS), 2), has_face=False)
with (
    patch.object(targets, "target_from_picture", return_value=target),  # the fit itself writes nothing
    patch.object(module, "fit_style", lambda avatar, *_: 1 - avatar.attributes[:, model.COLOUR]),
):
    pipeline.AvatarPipeline(options.AvatarOptions(size=64, style=sys.argv[-1], device="cpu"))
"""


@pytest.mark.slow
def test_a_style_that_could_not_be_stored_is_fitted_again(cache, kill_at_write, full_disk, drafts, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLES / "style.jpg")])
    assert kill_at_write(3, cache, STYLE, *sys.argv)
    assert drafts(cache) and not stored(cache)
    with pytest.raises(TalkingError, match=r"safetensors: cannot be written \(File too large\)"), full_disk(50_000):
        exec(STYLE, {})
    assert not list(cache.rglob(".*")) and not stored(cache)
    exec(STYLE, {})
    assert len(stored(cache)) == 1
