"""Footage as people film it, through the trainers."""

import errno
from unittest.mock import Mock

import numpy as np
import pytest

from talking import TalkingError
from talking.avatar.pipeline import AvatarPipeline
from talking.footage import clips
from talking.footage.clips import track_clip, track_clips
from talking.footage.sync import advanced, correlation, lip_opening, synchronise
from talking.motion.stream import animate
from talking.options import AvatarOptions
from talking.speech.model import articulate
from tests.field.makers import greys, halved, video_file

pytestmark = pytest.mark.slow
SECONDS = 2


@pytest.fixture(scope="module")
def film(said):
    """Saves our own avatar's speech as a camera would that takes its pictures at `times`."""
    samples = said[: 16_000 * SECONDS]
    values = np.concatenate(list(articulate([samples], 25 * SECONDS)))
    doubled = np.stack([values, advanced(values, 0.5, len(values))], 1).reshape(-1, values.shape[1])
    pictures = np.array(list(AvatarPipeline(AvatarOptions(size=160, device="cpu"))(animate([doubled], liveliness=0))))

    def save(path, times, heard=(0, SECONDS), delay=0.0, change=lambda _time, picture: picture, **more):
        taken = [change(time, pictures[min(round(50 * time), len(pictures) - 1)]) for time in times]
        part = heard and samples[round(16_000 * heard[0]) : round(16_000 * heard[1])]
        return video_file(path, taken, times + delay, part, heard and heard[0] + delay, **more)

    return save


def every(rate, start=0.0, end=SECONDS):
    return np.arange(start, end, 1 / rate)


CAMERAS = {
    "24.mp4": {"times": every(24)},
    "29.97.mov": {"times": every(30_000 / 1001)},
    "60.mkv": {"times": every(60)},
    "variable.mp4": {"times": SECONDS * np.linspace(0, 0.99, 70) ** 1.3},
    "-it's 100%: é.mov": {"times": every(30), "turn": (-90, False), "change": lambda _, p: np.rot90(p).copy()},
    "late sound.mp4": {"times": every(30), "heard": (0.5, SECONDS)},
    "late picture.mp4": {"times": every(30, 0.48)},
    "late both.ts": {"times": every(30), "delay": 100},
    "short sound.mkv": {"times": every(25), "heard": (0, 1.68)},
    "short picture.mp4": {"times": every(25, 0, 1.4)},
    "drop-out.mkv": {"times": every(30), "lost": (0.3, 0.6)},
    "face leaves.mp4": {"times": every(25), "change": lambda time, picture: picture * (not 0.78 < time < 0.98)},
}


@pytest.fixture(scope="module")
def footage(tmp_path_factory, film):
    folder = tmp_path_factory.mktemp("footage")
    for name, camera in CAMERAS.items():
        film(folder / name, **camera)
    film(folder / "mute.mp4", every(25), heard=None)
    halved(film(folder / "cut.mkv", every(25)))
    (folder / "a folder.mp4").mkdir()
    return folder


@pytest.mark.parametrize("name", CAMERAS)
def test_lips_and_sound_stay_in_step(footage, name):
    clip = track_clip(footage / name)
    [(heard, sync)] = synchronise([clip])
    assert abs(sync.offset) <= 1 and correlation(lip_opening(clip.points)[clip.found], heard[clip.found, 1]) > 0.75
    assert len(list(clip.frames())) == len(clip.points) <= clip.sound.frames + 1
    assert (~clip.found).sum() == {"late picture.mp4": 12, "face leaves.mp4": 5}.get(name, 0)


@pytest.mark.parametrize(
    ("model", "settings"),
    [("avatar", ["steps=2", "style_steps=0", "size=128", "most_frames=24"]), ("speech", ["steps=2", "takes=2"])],
)
def test_what_is_unusable_is_counted_and_the_rest_trains(tmp_path, footage, command, model, settings):
    told = command("train", model, footage, "-o", tmp_path / "me", *(f"--set={setting}" for setting in settings))
    for part in ("mute.mp4: the file has no sound", "cut.mkv: the file is cut off", "17 frames in which the face"):
        assert part in told
    assert "7 frames that come after the end of the sound" in told
    assert (tmp_path / "me" / f"{model}.json").exists()


def test_a_fault_of_the_cache_is_not_blamed_on_a_clip(tmp_path, footage, said, monkeypatch):
    tracked, new = footage / "24.mp4", video_file(tmp_path / "new.mp4", greys(3), samples=said)
    track_clip(tracked)
    monkeypatch.setattr(clips, "save_file", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(TalkingError, match="No space left"):
        track_clips([tracked, new])


def test_speech_trains_on_one_clip_in_which_the_face_leaves(tmp_path, footage, command):
    told = command("train", "speech", footage / "face leaves.mp4", "-o", tmp_path, "--set=steps=2", "--set=takes=2")
    assert "Left out 5 frames" in told and (tmp_path / "speech.json").exists()
