"""Synthetic noise, rooms and music, for the speech model to hear through."""

import numpy as np
from scipy.signal import fftconvolve

from talking.media.audio import SPEECH_RATE


def level(sound: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(sound))) + 1e-9)


def coloured(sound: np.ndarray, random: np.random.Generator, decibels: float) -> np.ndarray:
    """Through a random smooth equaliser."""
    spectrum = np.fft.rfft(sound)
    gains = np.interp(np.sqrt(np.linspace(0, 1, len(spectrum))), np.linspace(0, 1, 9), random.normal(0, decibels, 9))
    return np.fft.irfft(spectrum * 10 ** (gains / 20), len(sound))


def band_limited(sound: np.ndarray, low: float, high: float) -> np.ndarray:
    hertz = np.fft.rfftfreq(len(sound), 1 / SPEECH_RATE)
    return np.fft.irfft(np.fft.rfft(sound) * ((hertz > low) & (hertz < high)), len(sound))


def noise(length: int, random: np.random.Generator) -> np.ndarray:
    spectrum = np.fft.rfft(random.normal(size=length))
    sound = coloured(
        np.fft.irfft(spectrum / (np.arange(len(spectrum)) + 200) ** random.uniform(0, 1.2), length), random, 5
    )
    swell = np.interp(np.arange(length), np.linspace(0, length, 30), random.normal(0, random.uniform(0, 0.6), 30))
    return sound * np.exp(swell)


def in_room(sound: np.ndarray, random: np.random.Generator) -> np.ndarray:
    time = np.arange(SPEECH_RATE // 2) / SPEECH_RATE
    echo = random.normal(size=len(time)) * 1000 ** (-time / random.uniform(0.1, 0.7))
    echo *= random.uniform(0.1, 1) / np.linalg.norm(echo)
    echo[0] = 1
    return fftconvolve(sound, echo)[: len(sound)]


def music(length: int, random: np.random.Generator) -> np.ndarray:
    """A few instruments of random timbre in one key, often with drums."""
    beat = int(SPEECH_RATE * random.uniform(0.12, 0.3))
    key = random.integers(12) + np.array([0, 2, 4, 5, 7, 9, 11])
    mix = np.zeros(length + 16 * beat)
    for _ in range(random.integers(1, 6)):
        harmonics = np.arange(1, 17)
        timbre = random.lognormal(0, 0.7, 16) / harmonics ** random.uniform(0.6, 3)
        octave, hold = random.integers(2, 7), beat * random.choice([1, 2, 4, 8])
        time = np.arange(2 * hold) / SPEECH_RATE
        envelope = np.exp(-time * random.choice([0.2, 2, 8])) * np.minimum(time / random.choice([0.003, 0.05, 0.2]), 1)
        envelope *= np.interp(time, [0, time[hold], time[hold] + random.uniform(0.02, 0.12)], [1, 1, 0])
        wobble = time + random.choice([0, 3e-4]) * np.sin(2 * np.pi * 5.5 * time)
        cycle = np.linspace(0, 1, 257)
        for start in range(0, length, hold):
            pitch = 440 * 2 ** ((random.choice(key) + 12 * octave - 57) / 12)
            wave = (timbre * (harmonics * pitch < 7500)) @ np.sin(2 * np.pi * np.outer(harmonics, cycle))
            mix[start : start + 2 * hold] += envelope * wave[(pitch * wobble % 1 * 256).astype(int)]
    mix /= level(mix)
    time = np.arange(beat) / SPEECH_RATE
    kick = np.sin(2 * np.pi * (50 * time + 3 * (1 - np.exp(-30 * time)))) * np.exp(-18 * time)
    for drum in [kick, *(noise(beat, random) * np.exp(-decay * time) for decay in (25, 80))][: random.integers(5)]:
        pattern, gain = random.random(8) < 0.4, random.uniform(0.3, 1.2) / level(drum)
        for index, start in enumerate(range(0, length, beat)):
            mix[start : start + beat] += pattern[index % 8] * gain * drum
    return in_room(mix[:length], random)
