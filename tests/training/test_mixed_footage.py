"""Footage that holds more than one person, sound that is not theirs, or several styles."""

import json
from itertools import islice

import cv2
import numpy as np
import pytest

from talking import TalkingError
from talking.avatar.train import run
from talking.avatar.train.run import train_avatar
from talking.avatar.train.settings import AvatarSettings
from talking.cli import main
from talking.face import landmarks
from talking.footage.clips import find_videos, track_clip
from talking.footage.people import find_others
from talking.media.audio import Sound
from talking.media.video import read_frames
from tests.field.makers import video_file

TINY = {"size": 128, "most_frames": 16, "steps": 2, "style_steps": 0}


@pytest.fixture(scope="module")
def grid(shared):
    return lambda speaker: find_videos([shared / "footage/grid" / speaker])[0]


def frames(path, count=30):
    return list(islice(read_frames(path), count))


@pytest.fixture
def others_in(tmp_path, said):
    """The frames in which another person is found, in a video of these pictures."""

    def find(pictures):
        clip = track_clip(video_file(tmp_path / "joined.mp4", pictures, samples=np.resize(said, 640 * len(pictures))))
        return {frame for _, start, stop in find_others([clip]) for frame in range(start, stop)}, clip

    return find


@pytest.mark.parametrize(("host", "guest"), [("s23", "s32"), ("s32", "s3")])
def test_a_cut_to_a_guest_is_left_out(grid, others_in, host, guest):
    own = frames(grid(host), 40)
    others, clip = others_in([*own[:20], *frames(grid(guest), 25), *own[20:]])
    assert others == {frame for frame in range(20, 45) if clip.found[frame]} and len(others) > 20


def test_a_tracker_that_swaps_to_the_neighbour_is_noticed(grid, others_in):
    left, right = frames(grid("s5"), 45), [cv2.resize(each, None, fx=0.8, fy=0.8) for each in frames(grid("s20"), 45)]
    left[27:30] = [0 * left[0]] * 3
    pairs = [
        np.hstack([a, np.pad(b, ((0, len(a) - len(b)), (0, 0), (0, 0)))]) for a, b in zip(left, right, strict=True)
    ]
    others, clip = others_in(pairs)
    assert others == set(np.flatnonzero(clip.points[:, 0, 0] > 360)) and len(others) > 12


def test_other_light_clothes_and_glasses_make_no_other_person(grid, others_in):
    clip = track_clip(grid("s23"))
    pictures, light = frames(clip.path, 60), np.linspace(0.4, 1, 360)[:, None] * [1, 0.85, 0.7]
    for at in range(15, 30):
        pictures[at] = (pictures[at] * light).astype(np.uint8)
    for at in range(30, 45):
        pictures[at][round(clip.points[at, landmarks.CHIN, 1]) + 5 :] = (200, 30, 30)
    for at in range(45, 60):
        for iris in landmarks.IRISES:
            cv2.ellipse(pictures[at], clip.points[at, iris[0], :2].astype(int), (17, 11), 0, 0, 360, (40, 30, 30), 2)
    for at in (15, 30, 45):  # as between takes
        pictures[at] = 0 * pictures[at]
    assert not others_in(pictures)[0]


@pytest.mark.parametrize(
    "person",
    ["crema-d", "grid/s29", *(pytest.param(name, marks=pytest.mark.slow) for name in ("ravdess", "rooms/standing"))],
)
def test_emotions_and_sessions_make_no_other_person(shared, person):
    assert not find_others([track_clip(path) for path in find_videos([shared / "footage" / person])])


def test_of_two_people_one_trains_and_a_resumed_run_keeps_to_that(tmp_path, grid, monkeypatch):
    videos, lines = [grid("s32"), grid("s30").parent], []
    folder = train_avatar(videos, tmp_path / "me", AvatarSettings(**TINY), report=lines.append)
    assert any("Left out 75 frames" in line and "another person" in line and "s32" in line for line in lines)
    assert any("6 s of face in 2 clips" in line for line in lines)
    first = (folder / "avatar.safetensors").read_bytes()
    (folder / "avatar.json").unlink()
    monkeypatch.setattr(run, "find_others", lambda *_: [])
    assert (train_avatar(videos, folder, AvatarSettings(**TINY)) / "avatar.safetensors").read_bytes() == first


@pytest.fixture(scope="module")
def muted(tmp_path_factory, footage):
    path = footage / "happy" / "1.mp4"
    return video_file(tmp_path_factory.mktemp("muted") / "muted.mp4", frames(path, 75), samples=0 * Sound(path).read())


def test_an_avatar_learns_the_pictures_of_a_muted_clip_and_says_so(tmp_path, muted):
    lines = []
    folder = train_avatar([muted], tmp_path / "me", AvatarSettings(**TINY), report=lines.append)
    told = " ".join(lines)
    assert "muted.mp4, sound and lips do not match" in told and "in step" not in told
    assert (folder / "avatar.json").exists()


def test_hallo2_leaves_out_a_muted_clip(tmp_path, muted, checkpoint, small, monkeypatch):
    monkeypatch.setattr("talking.portrait.hallo2_training.preparation.cache_folder", lambda name: tmp_path / name)
    with pytest.raises(SystemExit, match=r"muted\.mp4: sound and lips do not match"):
        main(["train", "hallo2", str(muted), "-o", str(tmp_path / "o"), f"--checkpoint={checkpoint}", *small["hallo2"]])


def test_styles_need_no_sound_and_those_named_apart_after_a_dot_are_two(tmp_path, footage, monkeypatch):
    monkeypatch.setattr(run, "preset_styles", dict)
    for name in ("Toon.v1", "toon.v2"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.mp4").symlink_to(footage / "mute.mp4")
    styles, settings = [tmp_path / "Toon.v1", tmp_path / "toon.v2"], AvatarSettings(**TINY | {"style_steps": 2})
    folder = train_avatar([footage / "happy"], tmp_path / "me", settings, stylised=styles)
    assert list(json.loads((folder / "avatar.json").read_text())["styles"]) == ["toon.v1", "toon.v2"]


def test_styles_of_one_name_are_refused_before_any_work(tmp_path, footage):
    (tmp_path / "HAPPY").symlink_to(footage / "happy")
    with pytest.raises(TalkingError, match="also named 'happy'"):
        train_avatar([footage], tmp_path / "me", None, pytest.fail, stylised=[footage / "happy", tmp_path / "HAPPY"])
