"""Sound against lips."""

from pathlib import Path

import numpy as np
import pytest

from talking.face.articulation import OPENING
from talking.footage.clips import track_clip
from talking.footage.sync import Sync, advanced, lip_opening, match_sound, match_sounds, sync_notes, synchronise
from talking.media.audio import Sound
from talking.speech.model import articulate


def heard_in(sound):
    return np.concatenate(list(articulate(sound.samples(), sound.frames)))[:, OPENING]


@pytest.fixture(scope="module")
def heard():
    return heard_in(Sound(Path(__file__).parents[1] / "examples" / "speech.mp3"))


@pytest.fixture(scope="module")
def people(shared):
    """The openings seen and heard in two people's 20 s of speech at home."""
    clips = [track_clip(shared / "footage/rooms" / name / "clip.mp4") for name in ("kitchen", "standing")]
    return [(lip_opening(clip.points)[:500], heard_in(clip.sound)[:500]) for clip in clips]


def with_noise(opening, deviation):
    return opening + np.random.default_rng(0).normal(0, deviation, len(opening))


@pytest.mark.parametrize("delay", [-45, -2.5, 0, 15, 45])
def test_an_offset_of_up_to_two_seconds_is_found(heard, delay):
    sync = match_sound(with_noise(heard, 0.01), advanced(heard, -delay, len(heard)))
    assert sync.verdict == "match" and sync.offset == pytest.approx(delay, abs=0.5)


@pytest.mark.parametrize("frames", [1, 13, 75])
def test_silence_or_a_motionless_mouth_is_a_mismatch_however_short(heard, frames):
    still = with_noise(np.full(frames, 0.01), 0.001)
    assert match_sound(still, heard[:frames]) == match_sound(heard[:frames], np.zeros(frames)) == ("mismatch", 0)


def test_a_long_stretch_without_a_face_does_not_count_against_the_sound(heard):
    seen = np.r_[with_noise(heard, 0.01), np.full(2000, heard[-1])]
    assert match_sound(seen, np.resize(np.r_[heard, heard[::-1]], len(seen))).verdict == "match"


def test_real_speech_matches_its_own_sound_and_not_a_dubbed_one(people):
    for (seen, own), (_, dubbed) in zip(people, people[::-1], strict=True):
        sync = match_sound(seen, advanced(own, -15, len(own)))
        assert sync.verdict == "match" and sync.offset == pytest.approx(15, abs=2)
        assert match_sound(seen, dubbed).verdict == "mismatch"


def test_short_clips_prove_together_what_none_does_alone(people):
    (seen, own), (_, dubbed) = people
    late = list(zip(np.split(seen, 10), np.split(advanced(own, -15, len(own)), 10), strict=True))
    assert sum(match_sound(*pair).verdict == "unconfirmed" for pair in late) >= 8
    *syncs, odd = match_sounds([*late, (seen, dubbed)])
    matched = [sync.offset for sync in syncs if sync.verdict == "match"]
    assert len(matched) >= 5 and matched == pytest.approx([15] * len(matched), abs=2.5) and odd.verdict == "mismatch"


def test_a_muted_microphone_is_a_mismatch(shared):
    [(_, sync)] = synchronise([track_clip(shared / "footage/rooms/silent/clip.mp4")])
    assert sync.verdict == "mismatch"


def test_only_matching_clips_are_said_to_be_in_step():
    syncs = [Sync("match", 15), Sync("mismatch", 0), Sync("unconfirmed", -10)]
    matched, dubbed, short = sync_notes(["a.mp4", "b{}.mp4", "c.mp4"], syncs)
    assert "trails the lips by 600 ms; 1 of 3" in matched
    assert "b{}.mp4, sound and lips do not match" in dubbed and "c.mp4" in short and "not be confirmed" in short
    assert "probably leads the lips by 400 ms" in short
    assert "in step" not in " ".join(sync_notes(["b.mp4", "c.mp4"], syncs[1:]))
