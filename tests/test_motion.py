"""`pytest -s -m slow tests/test_motion.py` prints the figures."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

import talking
from talking.evaluation.motion import MotionScores, motion_scores
from talking.face.expressions import expression_code
from talking.face.pose import Pose, template
from talking.face.rig import Rig
from talking.face.tracker import FaceTracker
from talking.footage.clips import track_clip
from talking.footage.sync import correlation
from talking.media.video import read_frames
from talking.motion.gestures import MAX_TURN
from talking.motion.prosody import Prosody, frame_energies
from talking.motion.stream import Motion, animate, at_rest
from talking.speech.model import articulate
from talking.speech_training.gestures import Stretch, fit_gestures

PHOTO = Path(__file__).parents[1] / "examples" / "portrait.jpg"


@pytest.fixture(scope="module")
def speech(said):
    """Ten minutes of articulation and energy: phrases of 3 s, of which every third is followed by a pause."""
    articulation = np.concatenate(list(articulate([said], 75)))
    energy = np.array(list(frame_energies([said])))
    phrases = [np.concatenate([part] * 3 + [0 * part[:15]]) for part in (articulation, energy)]
    return [np.concatenate([part] * 63) for part in phrases]


def moved(articulation, energies=(), emotion="neutral", cuts=(), **options):
    pieces = animate(np.split(articulation, cuts), expression_code({emotion: 1})[None], energies=energies, **options)
    return Motion(*map(np.concatenate, zip(*pieces, strict=True)))


def pace(motion):
    return 25 * np.degrees(np.linalg.norm(np.diff(motion.turn, axis=0), axis=1))


def silence(frames):
    return at_rest(frames).articulation


@given(st.integers(0, 2**32), st.lists(st.integers(1, 299), unique=True, max_size=5))
def test_motion_depends_on_the_seed_and_not_on_the_pieces(speech, seed, cuts):
    articulation, energies = (part[:300] for part in speech)
    whole = moved(articulation, energies, seed=seed)
    for a, b in zip(whole, moved(articulation, energies, cuts=sorted(cuts), seed=seed), strict=True):
        assert a == pytest.approx(b, abs=1e-6)
    assert not np.allclose(whole.turn, moved(articulation, energies, seed=seed + 1).turn, atol=1e-3)


def test_an_hour_of_silence_blinks_breathes_and_sways_calmly_without_a_loop():
    motion = moved(silence(90_000))
    assert 10 < (motion.blink == 1).sum() / 60 < 30
    assert 1 < np.degrees(np.abs(motion.turn).max()) < 7 and 0.5 < pace(motion).mean() < 4
    power = np.square(np.abs(np.fft.rfft(motion.turn, 180_000, axis=0))).sum(1)
    echo = np.fft.irfft(power)[:45_000]
    assert echo[250:].max() < 0.8 * echo[0]
    heaving = np.abs(np.fft.rfft(motion.shift[:, 1] - motion.shift[:, 1].mean()))
    assert 10 < heaving.argmax() / 60 < 20  # breaths a minute


@pytest.mark.parametrize("liveliness", [1, 2])
def test_a_speaking_head_is_as_quick_as_a_real_one_and_neither_jumps_nor_drifts(speech, liveliness):
    motion = moved(*speech, liveliness=liveliness)
    assert 17 < pace(motion).mean() < 26 * liveliness and pace(motion).max() < 180 * liveliness
    assert (np.degrees(np.abs(motion.turn)) <= MAX_TURN).all()
    assert np.degrees(np.abs(motion.turn[-5000:].mean(0) - motion.turn[:5000].mean(0))).max() < 1


def test_without_liveliness_only_the_face_moves(speech):
    motion = moved(*speech, liveliness=0)
    assert not (motion.turn.any() or motion.shift.any() or motion.brows.any())
    assert motion.blink.max() == 1 and motion.gaze.std() > 0.002


def test_nods_and_brows_follow_stress_whatever_the_seed(speech):
    first, second = (moved(*speech, seed=seed) for seed in range(2))
    for channel in (lambda motion: motion.turn[:, 0], lambda motion: motion.brows):
        a, b = (channel(motion) - gaussian_filter1d(channel(motion), 12) for motion in (first, second))
        assert correlation(a, b) > 0.15
    assert abs(correlation(first.turn[:, 1], second.turn[:, 1])) < 0.15


def test_music_alone_moves_the_head_no_more_than_silence_does():
    loud = np.random.default_rng(0).uniform(0, 1, 500)
    assert np.array_equal(moved(silence(500), loud).turn, moved(silence(500)).turn)


def test_blinks_gather_in_pauses(speech):
    blinks, pausing = moved(*speech).blink == 1, np.arange(len(speech[0])) % 240 >= 225
    assert blinks[pausing].mean() > 1.5 * blinks[~pausing].mean()


def test_an_angry_speaker_is_quicker_than_a_sad_one_whose_head_hangs(speech):
    angry, sad = (moved(*speech, emotion=name) for name in ("angry", "sad"))
    assert pace(angry).mean() > 2 * pace(sad).mean() and np.degrees(sad.turn[:, 0].mean()) > 2
    assert angry.brows.std() < 0.6 * moved(*speech).brows.std()


def test_gestures_are_learned_from_a_speaker_who_nods_and_blinks(speech):
    articulation, energy = (part[:2000] for part in speech)
    stress = np.array([features[1] for features, _ in map(Prosody(), articulation[:, 1], energy)])
    still, yaw = at_rest(2000), 3 * np.sin(np.arange(2000) / 17)
    for offset, depth in enumerate([0.5, 1, 0.6]):
        still.blink[30 + offset :: 50] = depth
    turns = Rotation.from_rotvec(np.c_[2 * stress / stress.std(), yaw, 0 * yaw], degrees=True).as_matrix()
    faces = Rig(template().shape)(still.articulation, np.zeros(3), still.blink, still.gaze)
    stretch = Stretch(Pose(turns, np.full(2000, 100), np.zeros((2000, 3))).apply(faces), articulation[:, 1], energy)
    model = fit_gestures([stretch])
    assert model.tracks[:, 0].std() < 1 and correlation(model.tracks[:, 1], yaw) > 0.95  # the nods are in the response
    assert model.blink.max() == 1 and 20 < 1500 * model.blink_chances[0] < 40
    assert fit_gestures([Stretch(*(part[:75] for part in stretch))] * 99) is None


@pytest.mark.slow
def test_tracked_in_their_videos_both_engines_move_as_real_speakers_do(shared, tmp_path):
    videos = [sorted((shared / "footage" / corpus).glob("*/*.mp4")) for corpus in ("lrs3", "voxceleb2")]
    clips = [clip for clip in map(track_clip, [*videos[0][::4], *videos[1][::2]]) if clip.found.all()]
    output, scores = tmp_path / "out.mp4", {"real": [motion_scores(clip.points) for clip in clips]}
    for engine, render in {
        "avatar": lambda audio, seed: talking.render_avatar(audio, output, size=320, seed=seed),
        "instant": lambda audio, seed: talking.render_portrait(PHOTO, audio, output, engine="instant", seed=seed),
    }.items():
        results = (render(clip.path, seed) for seed, clip in enumerate(clips))
        scores[engine] = [motion_scores(FaceTracker().track(read_frames(result.path))) for result in results]
    real, avatar, instant = medians = [MotionScores(*np.median(rows, 0).round(2).tolist()) for rows in scores.values()]
    print(f"\n{len(clips)} clips", *zip(scores, medians, strict=True), sep="\n")
    assert all(0.6 <= getattr(avatar, name) / getattr(real, name) <= 1.4 for name in ("pace", "mouth_width", "brows"))
    assert instant.pace >= 0.5 * real.pace
