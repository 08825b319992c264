"""Training examples: sentences joined into ten seconds, in other voices, tempos, rooms and noise."""

import numpy as np
import torch
from scipy.fft import next_fast_len
from scipy.interpolate import make_interp_spline
from scipy.signal import resample
from torch import Tensor

from talking.face.articulation import OPENING
from talking.media.audio import SAMPLES_PER_FRAME
from talking.speech import whisper
from talking.speech_training import sounds
from talking.speech_training.corpus import Corpus

EXAMPLE_FRAMES, PIECE_FRAMES = 250, 50
_SHORT = 0.4  # the share of examples whose pieces Whisper is given one by one, with as little context as live sound has
_KINDS = {"clean": 0.42, "noise": 0.18, "music": 0.2, "voices": 0.08, "no speech": 0.12}
_TEMPO, _PITCH = (0.8, 1.3), (0.85, 1.35)  # the pitch goes up to a child's
_SUNG, _HELD_NOTES, _NOTE_FRAMES = 0.08, 6, (8, 40)  # the share of examples in which some vowels are held


def _speech(corpus: Corpus, frames: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Samples and their articulation [frames, channels]."""
    samples, values = [], []
    remaining = frames if random.random() < 0.9 else random.integers(1, frames)  # a recording ends in silence
    while remaining > 0:
        sentence = corpus.draw(random)
        margin = random.choice([0, 1, 3, 8, 50])  # small margins run sentences together like fluent speech
        start, stop = max(0, sentence.first - margin), min(len(sentence.articulation), sentence.last + margin)
        if not margin and stop - start > 12:
            start, stop = start + random.integers((stop - start) // 3), stop - random.integers((stop - start) // 3)
        pause = int(random.integers(40)) if margin == 50 else 0
        sound = random.lognormal(0, 0.3) * sentence.samples[start * SAMPLES_PER_FRAME : stop * SAMPLES_PER_FRAME]
        samples.append(np.pad(sound, (pause * SAMPLES_PER_FRAME, 0)))
        values.append(np.pad(sentence.articulation[start:stop], ((pause, 0), (0, 0))))
        remaining -= pause + stop - start
    return (
        np.pad(np.concatenate(samples), (0, frames * SAMPLES_PER_FRAME))[: frames * SAMPLES_PER_FRAME],
        np.pad(np.concatenate(values), ((0, frames), (0, 0)))[:frames],
    )


def _mixed(voice: np.ndarray, kind: str, corpus: Corpus, random: np.random.Generator) -> np.ndarray:
    """The voice in a room, over a background of this `kind`, through a poor line."""
    voice = sounds.coloured(voice, random, 4)
    voice /= sounds.level(voice)
    if random.random() < 0.25:
        voice = sounds.in_room(voice, random)
    if kind == "voices":
        crowd = sum(_speech(corpus, EXAMPLE_FRAMES, random)[0] for _ in range(4))
        behind, decibels = np.resize(crowd, len(voice)), random.uniform(14, 28)
    elif kind == "music" or (kind == "no speech" and random.random() < 0.7):
        behind, decibels = sounds.music(len(voice), random), random.uniform(2, 22)
    else:
        behind, decibels = sounds.noise(len(voice), random), random.uniform(*((35, 90) if kind == "clean" else (3, 30)))
    sound = voice + behind / sounds.level(behind) * 10 ** (-decibels / 20)
    if random.random() < 0.15:
        sound = sounds.band_limited(sound, random.uniform(0, 300), random.uniform(3400, 7000))
    if random.random() < 0.1:
        sound = sound.clip(-(limit := random.uniform(0.7, 3)), limit)
    return sound


def _pace(voice: np.ndarray, opening: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The place in a recording, in its frames, for each hundredth of a second of the example."""
    lasting = np.full(len(opening), EXAMPLE_FRAMES / len(opening))
    if random.random() < _SUNG:
        vowels = np.square(voice).reshape(len(opening), -1).mean(1) * opening + 1e-12
        lasting[random.choice(len(opening), _HELD_NOTES, p=vowels / vowels.sum())] = random.uniform(
            *_NOTE_FRAMES, _HELD_NOTES
        )
    return np.interp(np.arange(4 * EXAMPLE_FRAMES) / 4, np.r_[0, lasting.cumsum()], np.arange(len(opening) + 1))


def make_example(corpus: Corpus, random: np.random.Generator) -> tuple[Tensor, np.ndarray]:
    """Spectrograms [1 or pieces, 80, time] of 250 frames in all, and their articulation [250, channels]."""
    frames = int(EXAMPLE_FRAMES * random.uniform(*_TEMPO))
    voice, values = _speech(corpus, frames, random)
    kind = random.choice(list(_KINDS), p=list(_KINDS.values()))
    if kind == "no speech":
        voice, values = voice * 0, values * 0
    places = _pace(voice, values[:, OPENING], random)
    # Resampling sets the pitch, and reading the spectrogram at `places` the tempo.
    voice = resample(voice.astype("f4"), next_fast_len(int(len(voice) / random.uniform(*_PITCH)), real=True))
    sound = _mixed(voice, kind, corpus, random)
    if random.random() < 0.2:  # the digital silence around a recording
        start, stop = random.integers(30), random.integers(frames // 2, frames)
        sound[: len(sound) * start // frames], values[:start] = 0, 0
        sound[len(sound) * stop // frames :], values[stop:] = 0, 0
    levels = whisper.mel_levels(torch.from_numpy(0.05 * sound).float()[None])[0].numpy().T
    levels = _rows_at(levels, places * len(levels) / frames).T
    if random.random() < _SHORT:
        levels = np.stack(np.split(levels, EXAMPLE_FRAMES // PIECE_FRAMES, 1))
    return whisper.normalised(torch.tensor(np.array(levels, "f4", ndmin=3))), _rows_at(values, places[::4])


def _rows_at(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    return make_interp_spline(np.arange(len(rows)), rows, 1)(places.clip(0, len(rows) - 1))
