import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from talking import TalkingError
from talking.face.articulation import OPENING, measure
from talking.face.pose import template
from talking.files import PRESETS
from talking.footage.clips import track_clip
from talking.footage.sync import correlation
from talking.media.audio import Sound
from talking.media.video import read_frames
from talking.media.writer import write_video
from talking.motion.gesture_model import load_gestures
from talking.progress import silent
from talking.speech.model import articulate
from talking.speech_training.corpus import LONGEST_SENTENCE, make_sentences, synchronised_recordings
from talking.speech_training.lip_shapes import fit_lip_shapes, lip_shape_strengths
from talking.speech_training.settings import SpeechSettings
from talking.speech_training.train import held_out_videos, train_speech

STORED = Path(__file__).parents[1] / "stored"


def opening(samples, folder=None):
    return np.concatenate(list(articulate([samples], len(samples) // 640, folder=folder)))[:, OPENING]


@pytest.mark.slow
def test_a_speech_model_trains_and_keeps_the_face_that_avatars_are_laid_on(tmp_path, footage, said):
    folder = train_speech([footage], tmp_path / "model", SpeechSettings(takes=12, steps=200))
    assert correlation(opening(said, folder), opening(said)) > 0.7
    stored = load_file(folder / "template.safetensors")
    assert np.array_equal(stored["shape"], template().shape) and np.array_equal(stored["speech"], template().speech)
    assert stored["lip_shapes"].shape == (4, 478, 3)
    assert load_file(folder / "gestures.safetensors")["tracks"].shape[1] == 9


@pytest.mark.slow
def test_gestures_come_from_natural_speakers_footage(tmp_path, shared):
    speakers = sorted((shared / "footage/hdtf").iterdir())[:12]
    folder = train_speech(speakers, tmp_path / "model", SpeechSettings(takes=2, steps=2))
    assert 1500 <= load_gestures(folder).ends[-1] < load_gestures(PRESETS / "speech").ends[-1]


@pytest.mark.slow
def test_a_run_that_version_1_left_unfinished_carries_on(tmp_path, shared, said):
    """ae666fe was stopped after step 200 of 210. `speech-1` is what it then made of the last ten."""
    shutil.copytree(STORED / "speech-1-unfinished", tmp_path / "model.work")
    steps, clip = [], shared / "footage/grid/s1/bbaf2n.mp4"
    folder = train_speech(
        [clip], tmp_path / "model", SpeechSettings(steps=210, takes=1), lambda *now: steps.append(now)
    )
    assert min(done for task, done, _ in steps if task == "Training") == 200
    assert json.loads((folder / "speech.json").read_text())["version"] == 1
    assert correlation(opening(said, folder), opening(said, STORED / "speech-1")) > 0.99


@pytest.mark.slow
def test_late_sound_is_put_in_step_and_another_s_is_left_out(tmp_path, shared, save_sound):
    own, other = (shared / "footage/hdtf" / name / "gt.mp4" for name in ("WRA_KellyAyotte", "WRA_MikeEnzi"))
    sounds = {"late": np.pad(Sound(own).read(), (6 * 640, 0)), "dubbed": Sound(other).read()}
    for name, samples in sounds.items():
        write_video(tmp_path / name / "clip.mp4", read_frames(own), Sound(save_sound(tmp_path / "sound.wav", samples)))
    late, dubbed = (track_clip(tmp_path / name / "clip.mp4") for name in sounds)
    (recording,), used, notes = synchronised_recordings([late, dubbed], silent)
    assert correlation(opening(recording.samples), measure(recording.faces())[:, OPENING]) > 0.7
    assert used == 1 and "1 of 2 clips" in notes[-1] and str(dubbed.path) in " ".join(notes)
    assert len(dubbed.points) <= LONGEST_SENTENCE
    assert "too little speech to tell" in synchronised_recordings([dubbed], silent)[2][-1]
    longer = save_sound(tmp_path / "sound.wav", np.r_[sounds["dubbed"], sounds["dubbed"][::-1]])
    write_video(tmp_path / "longer" / "clip.mp4", 2 * list(read_frames(own)), Sound(longer))
    with pytest.raises(TalkingError, match="longer"):
        synchronised_recordings([track_clip(tmp_path / "longer" / "clip.mp4")], silent)


def test_a_speaker_with_four_times_the_footage_counts_twice(footage):
    one, other = (track_clip(footage / "happy" / "1.mp4") for _ in range(2))
    other.path = footage / "other" / "1.mp4"
    weights = [recording.weight for recording in synchronised_recordings([one] * 4 + [other], silent)[0]]
    assert [sum(weights[:4]), weights[4]] == pytest.approx([2 / 3, 1 / 3], abs=0.01)


def test_only_speakers_with_clips_to_spare_have_some_held_out():
    videos = [Path("few/a.mp4"), *(Path(f"many/{number}.mp4") for number in range(5)), Path("few/b.mp4")]
    assert held_out_videos(videos, 3) == [Path("many/0.mp4"), Path("many/3.mp4")] and not held_out_videos(videos, 0)


def test_lip_shapes_hold_what_the_lengths_leave_out():
    random, face = np.random.default_rng(0), template()
    strengths, lengths = random.normal(size=(200, 1)), random.normal(0, 0.03, (200, 4))
    faces = face.shape + np.tensordot(lengths, face.speech, 1) + np.tensordot(strengths, face.lip_shapes[1:2], 1)
    shapes = fit_lip_shapes([(faces, 1.0)], 1)
    assert abs(correlation(lip_shape_strengths(faces, shapes)[:, 0], strengths[:, 0])) > 0.99
    assert lip_shape_strengths(faces, shapes).std() == pytest.approx(1, abs=0.01)
    assert np.abs(measure(face.lip_shapes)).max() < 1e-4


def test_the_lips_stay_parted_through_a_breath_and_rest_in_a_long_silence():
    voice = np.random.default_rng(0).normal(size=20 * 640)
    samples = np.r_[voice, np.zeros(15 * 640), voice, np.zeros(40 * 640), voice]
    (sentence,) = make_sentences(samples, np.ones((115, 4)))
    assert sentence.articulation[:55].min() == pytest.approx(1) and np.abs(sentence.articulation[62:88]).max() < 1e-6


def test_all_of_a_long_recording_reaches_the_speech_model(said):
    samples = np.concatenate([np.tile(said, 10), np.zeros(160_000, "f4"), said])
    sentences = make_sentences(samples, np.ones((len(samples) // 640, 4)))
    assert max(len(sentence.articulation) for sentence in sentences) <= LONGEST_SENTENCE
    assert 11 * 70 < sum(len(sentence.articulation) for sentence in sentences) < len(samples) // 640
    assert all(np.isfinite(sentence.samples).all() for sentence in sentences)
