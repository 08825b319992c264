"""Training examples: sentences joined into windows, in other voices, rooms and noise."""

from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import resample

from talking.footage.sync import spoken_frames
from talking.media.audio import SAMPLES_PER_FRAME
from talking.speech.model import WINDOW
from talking.speech_training import sounds


class Sentence(NamedTuple):
    samples: np.ndarray  # [frames * 640]
    articulation: np.ndarray  # [frames, 4]
    first: int  # the spoken frames
    last: int


def make_sentences(samples: np.ndarray, articulation: np.ndarray) -> list[Sentence]:
    """A recording, cut at its quietest moments into pieces that fit in a take. Silent pieces are left out."""
    count = min(len(articulation), len(samples) // SAMPLES_PER_FRAME)
    if not samples[: count * SAMPLES_PER_FRAME].any():
        return []
    frames, spoken = samples[: count * SAMPLES_PER_FRAME].reshape(count, -1), spoken_frames(samples)[:count]
    loudness = uniform_filter1d(np.square(frames).mean(1), 5)

    def pieces(start: int, stop: int) -> list[slice]:
        if stop - start <= WINDOW // 2:
            return [slice(start, stop)] if spoken[start:stop].any() else []
        margin = (stop - start) // 4
        cut = start + margin + int(loudness[start + margin : stop - margin].argmin())
        return pieces(start, cut) + pieces(cut, stop)

    return [_sentence(frames[piece].ravel(), articulation[piece], spoken[piece]) for piece in pieces(0, count)]


def _sentence(samples: np.ndarray, articulation: np.ndarray, spoken: np.ndarray) -> Sentence:
    # People breathe and fidget in silence, which sound cannot predict; there the mouth learns to rest.
    near_speech = uniform_filter1d(maximum_filter1d(spoken.astype(float), 9), 3)
    first, last = np.flatnonzero(spoken)[[0, -1]]
    return Sentence(samples / sounds.level(samples), articulation * near_speech[:, None], first, last + 1)


def _speech(sentences: list[Sentence], frames: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    samples, values = [], []
    remaining = frames if random.random() < 0.8 else random.integers(frames)  # a recording's end is padded with silence
    while remaining > 0:
        sentence = sentences[random.integers(len(sentences))]
        margin = random.choice([0, 1, 3, 8, 50])  # small margins run sentences together like fluent speech
        start, stop = max(0, sentence.first - margin), min(len(sentence.articulation), sentence.last + margin)
        if not margin and stop - start > 12:
            start, stop = start + random.integers((stop - start) // 3), stop - random.integers((stop - start) // 3)
        pause = random.integers(40) if margin == 50 else 0
        gain = random.lognormal(0, 0.4)
        samples += [
            np.zeros(pause * SAMPLES_PER_FRAME),
            gain * sentence.samples[start * SAMPLES_PER_FRAME : stop * SAMPLES_PER_FRAME],
        ]
        values += [np.zeros((pause, 4)), sentence.articulation[start:stop]]
        remaining -= pause + stop - start
    samples.append(np.zeros(frames * SAMPLES_PER_FRAME))
    values.append(np.zeros((frames, 4)))
    return np.concatenate(samples)[: frames * SAMPLES_PER_FRAME], np.concatenate(values)[:frames]


def make_take(sentences: list[Sentence], random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Sound and its articulation [250, 4]. The sound is of any length: stretching its spectrogram sets the tempo."""
    frames = int(WINDOW * random.uniform(0.75, 1.35))
    voice, values = _speech(sentences, frames, random)
    at = np.arange(WINDOW) * frames / WINDOW
    values = np.stack([np.interp(at, np.arange(frames), column) for column in values.T], 1)
    voice = resample(
        voice, next_fast_len(int(len(voice) / random.uniform(0.9, 1.35)), real=True)
    )  # up to a child's voice
    voice = sounds.coloured(voice, random, 4)
    voice /= sounds.level(voice)
    if random.random() < 0.3:
        voice = sounds.in_room(voice, random)
    kind = random.choice(["clean", "noise", "music", "voices", "no speech"], p=[0.25, 0.25, 0.28, 0.1, 0.12])
    if kind == "voices":
        crowd = sum(_speech(sentences, frames, random)[0] for _ in range(4))
        behind, decibels = np.resize(crowd, len(voice)), random.uniform(14, 28)
    elif kind == "music" or (kind == "no speech" and random.random() < 0.7):
        behind, decibels = sounds.music(len(voice), random), random.uniform(2, 22)
    else:
        behind, decibels = sounds.noise(len(voice), random), random.uniform(*((35, 90) if kind == "clean" else (3, 30)))
    if kind == "no speech":
        voice, values = voice * 0, values * 0
    sound = voice + behind / sounds.level(behind) * 10 ** (-decibels / 20)
    if random.random() < 0.15:
        sound = sounds.band_limited(sound, random.uniform(0, 300), random.uniform(3400, 7000))
    if random.random() < 0.1:
        sound = sound.clip(-(limit := random.uniform(0.7, 3)), limit)
    if random.random() < 0.25:  # the digital silence around a recording
        cut = random.integers(WINDOW)
        sound[: len(sound) * 20 // WINDOW], values[:20] = 0, 0
        sound[len(sound) * (20 + cut) // WINDOW :], values[20 + cut :] = 0, 0
    return (0.05 * sound).astype("f4"), values.astype("f4")
