from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.signal import lfilter, resample_poly

from talking import models
from talking.footage.sync import advanced, best_offset, correlation
from talking.speech import whisper
from talking.speech.model import LIVE, OFFLINE, articulate
from talking.speech_training import sounds


def opening(samples, device="cpu", window=OFFLINE):
    pieces = np.array_split(samples.astype("f4"), 7)
    return np.concatenate(list(articulate(pieces, len(samples) // 640, device, window=window)))[:, 1]


def test_our_whisper_is_the_original(said):
    from transformers import WhisperFeatureExtractor, WhisperModel

    samples = np.pad(said, (0, 480_000 - len(said)))
    mel = WhisperFeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt").input_features
    ours = whisper.log_mel(torch.from_numpy(samples)[None])
    assert torch.allclose(ours - ours.max(), mel - mel.max(), atol=2e-3)
    with torch.no_grad():
        original = WhisperModel.from_pretrained(models.locate("whisper")).encoder(mel).last_hidden_state
    assert torch.allclose(whisper.encoder(torch.device("cpu"))(mel, (4,)), original, atol=2e-3)


@pytest.mark.parametrize("condition", ["quiet", "clipped", "noise", "music"])
def test_lips_hold_up(said, condition):
    random = np.random.default_rng(10**6)
    if condition in ("noise", "music"):
        behind = getattr(sounds, condition)(len(said), random)
        changed = said + behind * sounds.level(said) / sounds.level(behind) / 10**0.5
    else:
        changed = said / 300 if condition == "quiet" else (said * 8).clip(-1, 1)
    assert correlation(opening(changed), opening(said)) > 0.9


def test_lips_follow_a_voice_as_high_as_a_child_s(said):
    higher = opening(resample_poly(said, 3, 4))  # pitch and formants rise by a third, and so does the tempo
    assert correlation(np.interp(np.arange(75) * 3 / 4, np.arange(len(higher)), higher), opening(said)) > 0.85


def test_the_mouth_rests_without_speech(said):
    random = np.random.default_rng(10**6)
    for sound in (np.zeros(80_000), sounds.noise(80_000, random), sounds.music(80_000, random)):
        assert opening(sound).max() < 0.01
    paused = opening(np.r_[said, np.zeros(64_000), said])
    assert paused[85:165].max() < 0.01 and min(paused[:75].max(), paused[175:].max()) > 0.08


def test_the_mouth_stays_open_through_a_sung_vowel():
    time = np.arange(48_000) / 16_000
    phase = np.cumsum(150 * 2 ** (time // 1 / 6) * (1 + 0.02 * np.sin(2 * np.pi * 5.5 * time))) / 16_000
    voice = sum(np.sin(2 * np.pi * k * phase) / k for k in range(1, 30))
    for formant in (750, 1200, 2600, 3400):  # "ah"
        radius = np.exp(-np.pi * (80 + formant / 30) / 16_000)
        voice = lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * formant / 16_000), radius**2], voice)
    assert np.quantile(opening(np.diff(voice, prepend=0) / abs(voice).max())[5:-5], 0.1) > 0.04


def test_live_sound_needs_only_its_look_ahead(said):
    live, cut = opening(said, window=LIVE), 12 * LIVE.hop
    assert correlation(live, opening(said)) > 0.93
    assert np.array_equal(opening(said[: (cut + LIVE.look_ahead) * 640], window=LIVE)[:cut], live[:cut])


def test_a_model_of_version_1_speaks_as_it_did(said):
    stored = Path(__file__).parent / "stored"
    found = np.concatenate(list(articulate([said], 75, folder=stored / "speech-1")))
    assert found == pytest.approx(np.loadtxt(stored / "speech-1.txt"), abs=2e-4)


def test_window_seams_do_not_show(said):
    assert correlation(opening(np.r_[np.zeros(170 * 640), said])[170:], opening(said)) > 0.97


@pytest.mark.cuda
def test_a_gpu_hears_the_same(said):
    assert opening(said, "cuda") == pytest.approx(opening(said), abs=2e-3)


@pytest.mark.parametrize("delay", [-3, 0, 1.5, 6])
def test_a_sound_offset_is_found(said, delay):
    seen = opening(np.r_[said, said[::-1]])
    assert best_offset(seen, advanced(seen, -delay, len(seen))) == pytest.approx(delay, abs=0.3)
