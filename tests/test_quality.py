"""The shipped models against real people. `pytest -s -m slow tests/test_quality.py` prints the figures."""

import json

import numpy as np
import pytest
import torch

import talking
from talking.avatar.pipeline import AvatarPipeline
from talking.avatar.style.teacher import Exemplar
from talking.avatar.train.losses import style_statistics
from talking.evaluation.avatars import evaluate
from talking.evaluation.lips import OFFSETS, corpus_scores, lip_scores, tracked_lengths, tracked_opening
from talking.face.articulation import SPREAD, measure
from talking.face.pose import to_face_space
from talking.face.tracker import main_face
from talking.files import speech_folder
from talking.footage.clips import find_videos, track_clip, track_clips
from talking.media.images import read_image
from talking.options import AvatarOptions
from talking.speech.model import LIVE, OFFLINE, articulate
from talking.speech_training import sounds

pytestmark = pytest.mark.slow
SHUT = 0.012  # of the distance between the outer eye corners: about a millimetre


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    output = tmp_path_factory.mktemp("quality") / "out.mp4"
    return lambda audio, **controls: tracked_opening(talking.render_avatar(audio, output, **controls).path)


@pytest.fixture(scope="module")
def strangers(shared):
    return [track_clip(path) for path in sorted((shared / "footage/grid").glob("*/*.mpg"))]


@pytest.fixture(scope="module")
def plain_correlation(rendered, strangers):
    return np.mean([lip_scores(rendered(clip.path), clip).correlation for clip in strangers])


def test_lips_follow_natural_speech(shared, tmp_path):
    """On a part of the test set; benchmarks/lips.py measures all of it."""
    clips = track_clips(find_videos([shared / "footage/voxceleb2"])[::4])[0]

    def predicted(window):
        return [np.concatenate(list(articulate(c.sound.samples(), c.sound.frames, window=window))) for c in clips]

    whole = predicted(OFFLINE)
    scores, live = corpus_scores(whole, clips), corpus_scores(predicted(LIVE), clips)
    videos = (talking.render_avatar(clip.path, tmp_path / "out.mp4", size=256).path for clip in clips[::2])
    drawn = corpus_scores([tracked_lengths(video) for video in videos], clips[::2])
    print(f"\npredicted {scores}\nlive {live}\nrendered, every other clip {drawn}")
    assert scores.opening >= 0.74 and scores.width >= 0.5 and live.opening >= scores.opening - 0.03
    assert drawn.opening >= corpus_scores(whole[::2], clips[::2]).opening - 0.03
    assert 0.6 <= drawn.width_variation <= 1.4


@pytest.mark.parametrize("subject", ["ravdess-05", "grid-s1"])
def test_lips_follow_five_strangers(rendered, strangers, subject):
    openings = [rendered(clip.path, subject=subject) for clip in strangers]
    scores = [lip_scores(*pair) for pair in zip(openings, strangers, strict=True)]
    correlations, size = [score.correlation for score in scores], np.mean([score.size for score in scores])
    print(
        f"\n{subject}: correlation {np.mean(correlations):.3f} {np.round(correlations, 2)}, size {size:.2f}",
        [score.offset for score in scores],
    )
    assert np.mean(correlations) >= 0.75 and 0.7 <= size <= 1.3
    assert OFFSETS[np.mean([score.by_offset for score in scores], 0).argmax()] == 0
    assert max(opening[-4:].max() for opening in openings) < SHUT


@pytest.mark.parametrize(
    "controls",
    [
        {"emotion": "happy", "style": "oil", "yaw": 30, "pitch": 10},
        {"emotion": "angry", "style": "pencil", "yaw": -20},
        {"emotion": "fearful", "style": "mosaic", "pitch": -15},
        {"emotion": "sad", "style": "comic", "yaw": -30, "pitch": 15},
    ],
)
def test_lips_hold_under_every_control(rendered, strangers, plain_correlation, controls):
    controls = controls | {"liveliness": 0}  # the tracker misreads a pencil drawing that moves
    found = np.mean([lip_scores(rendered(clip.path, **controls), clip).correlation for clip in strangers])
    print(f"\n{controls}: correlation {found:.3f}")
    assert found > plain_correlation - 0.1


def test_lips_hold_over_music(tmp_path, save_sound, rendered, strangers, plain_correlation):
    random, found = np.random.default_rng(10**6), []
    for clip in strangers:
        voice = clip.sound.read()
        music = sounds.music(len(voice), random)
        mixed = 0.5 * (voice + music * sounds.level(voice) / sounds.level(music) / 10**0.5)
        found.append(lip_scores(rendered(save_sound(tmp_path / "mixed.wav", mixed)), clip).correlation)
    print(f"\n10 dB above music: correlation {np.mean(found):.3f}")
    assert np.mean(found) > plain_correlation - 0.1


def test_lips_meet_on_p_b_and_m(shared, rendered):
    folder, gaps = shared / "footage/grid/s1", []
    for name in json.loads((speech_folder() / "speech.json").read_text())["held_out"]:
        words = [line.split() for line in (folder / "align" / name).with_suffix(".align").read_text().splitlines()]
        # GRID marks words, not sounds: p and b start theirs, and m ends "em".
        spans = [(int(start), int(start) + 3000) for start, _, word in words if word[0] in "pb"]
        spans += [((int(start) + int(end)) // 2, int(end)) for start, end, word in words if word == "m"]
        opening = rendered(folder / name) if spans else None
        gaps += [opening[round(start / 1000) - 1 : round(end / 1000) + 1].min() for start, end in spans]
    print(f"\nthe lips meet on {np.sum(np.array(gaps) < SHUT)} of {len(gaps)}")
    assert np.mean(np.array(gaps) < SHUT) >= 0.9


@pytest.mark.parametrize(
    ("subject", "clips"),
    [
        ("ravdess-05", ["ravdess/Actor_05/01-01-04-02-02-02-05.mp4", "ravdess/Actor_05/01-01-06-01-02-02-05.mp4"]),
        ("grid-s1", ["grid/s1/bgbb3a.mp4", "grid/s1/bwaa1s.mp4"]),
    ],
)
def test_the_picture_beats_an_aligned_still(shared, subject, clips):
    scores = evaluate(subject, [shared / "footage" / clip for clip in clips])
    print(f"\n{subject}: {scores}")
    assert ".mp4, frame" in scores["still"]
    assert scores["psnr_person"] >= scores["still_psnr_person"] + 3 and scores["sharpness"] >= 0.7


@pytest.mark.parametrize("subject", ["ravdess-05", "grid-s1"])
def test_a_strangers_smile_comes_along_and_their_shape_does_not(shared, subject):
    def width(name=None):
        picture = AvatarPipeline(
            AvatarOptions(subject=subject, emotion=name and shared / "stills/portraits" / name)
        ).still()
        return measure(to_face_space(main_face(picture, "render")[0])[0])[SPREAD]

    changes = [
        width(name) / width() - 1 for name in ("nasa_astronaut.png", "grace_hopper.jpg", "sargent_lady_agnew.jpg")
    ]
    print(f"\n{subject}: mouth width after a smile and two neutral faces {np.round(changes, 3)}")
    assert changes[0] >= 0.05 and np.abs(changes[1:]).max() < 0.02


@pytest.mark.parametrize(
    "name", ["van_gogh_self_portrait_straw_hat.jpg", "matisse_woman_with_a_hat.jpg", "hokusai_great_wave.jpg"]
)
def test_a_style_is_more_than_its_colours(shared, name, tmp_path, monkeypatch):
    monkeypatch.setenv("TALKING_CACHE", str(tmp_path))  # so that the fit is this code's
    path = shared / "stills/styles" / name
    style = Exemplar.of(read_image(path, 2048)).colours
    plain, styled = (
        AvatarPipeline(AvatarOptions(style=source, background="transparent")).still() / 255 for source in (None, path)
    )
    person = (plain[..., 3] > 0.99) & (styled[..., 3] > 0.99)

    def spread(colours, power):
        values, axes = np.linalg.eigh(np.cov(colours.T))
        return axes * values**power @ axes.T

    ours, theirs = plain[person, :3], style.reshape(-1, 3)
    tinted = ((plain[..., :3] - ours.mean(0)) @ spread(ours, -0.5) @ spread(theirs, 0.5) + theirs.mean(0)).clip(0, 1)

    def statistics(picture, mask=None):
        return style_statistics(torch.tensor(picture[..., :3], dtype=torch.float32).permute(2, 0, 1), mask)

    distances = [float((statistics(p, torch.tensor(person)) - statistics(style)).norm()) for p in (styled, tinted)]
    print(f"\n{name}: distance {distances[0]:.3f}, colour-matched {distances[1]:.3f}")
    assert distances[0] <= 0.7 * distances[1]
