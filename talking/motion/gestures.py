"""Everything that a talking head does besides moving its lips: blinks, glances, brows, nods and sway."""

from collections.abc import Iterator

import numpy as np

from talking.face.articulation import OPENING
from talking.media.audio import FPS

_BLINK = np.array([0.3, 0.85, 1.0, 0.8, 0.5, 0.25, 0.08])  # the lid falls faster than it rises
_SWAY_DEGREES = np.array([1.1, 1.7, 0.9])  # pitch, yaw, roll
_EYE_RADIUS = 0.13  # in face space
_MEMORY = 2 * FPS


def _smoother(frames: float) -> np.ndarray:
    time = np.arange(_MEMORY + 1) / frames
    response = time**2 * np.exp(-time)
    return response / response.sum()


def _events(random: np.random.Generator, median: float) -> Iterator[int]:
    """Frames, about `median` seconds apart."""
    frame = round(FPS * median * random.uniform(0.2, 0.7))
    while True:
        yield frame
        frame += round(FPS * (0.4 + random.lognormal(np.log(median - 0.4), 0.6)))


class Gestures:
    def __init__(self, seed: int, liveliness: float) -> None:
        """`liveliness` scales the head's and brows' motion; the eyes blink whatever it is."""
        for_waves, for_blinks, self._for_glances = np.random.default_rng(seed).spawn(3)
        self._hertz = np.exp(for_waves.uniform(np.log(0.03), np.log(0.7), (16, 6)))  # so that their sum never repeats
        self._phases, sizes = for_waves.uniform(0, 2 * np.pi, self._hertz.shape), 1 / (self._hertz + 0.15)
        self._sizes = sizes / np.sqrt(np.square(sizes).sum(0) / 2)
        self._blinks, self._glances = _events(for_blinks, 3.0), _events(self._for_glances, 1.3)
        self._next_blink, self._next_glance, self._glance = next(self._blinks), next(self._glances), np.zeros(2)
        self._liveliness, self._heard, self._start = liveliness, np.zeros(_MEMORY), 0

    def __call__(self, articulation: np.ndarray) -> tuple[np.ndarray, ...]:
        """The blink, gaze, brows, turn and shift of `Motion` for the next frames' `articulation` [n, 4]."""
        frames, liveliness = self._start + np.arange(len(articulation)), self._liveliness
        self._start += len(frames)
        self._heard = np.r_[self._heard[-_MEMORY:], articulation[:, OPENING] / 0.07]
        quick, slow = (np.convolve(self._heard, _smoother(lag), "valid") for lag in (1.8, 7))
        stress = quick - slow
        waves = (self._sizes * np.sin(2 * np.pi * self._hertz * frames[:, None, None] / FPS + self._phases)).sum(1)
        degrees = _SWAY_DEGREES * waves[:, :3] * (0.6 + 0.4 * slow.clip(0, 1.2))[:, None]
        degrees += stress[:, None] * np.c_[np.full(len(frames), 1.0), 0.5 * waves[:, 3], 0.3 * waves[:, 4]]
        turn = liveliness * np.radians(degrees)
        shift = liveliness * np.c_[0.012 * waves[:, 4], 0.004 * np.sin(2 * np.pi * frames / (4.3 * FPS) + waves[:, 5])]
        blink, gaze = np.zeros(len(frames)), np.zeros((len(frames), 2))
        for index, frame in enumerate(frames):
            if frame >= self._next_blink + len(_BLINK):
                self._next_blink = next(self._blinks)
            if frame >= self._next_glance:
                self._next_glance, self._glance = next(self._glances), self._for_glances.normal(0, [0.004, 0.002])
            blink[index], gaze[index] = (
                _BLINK[frame - self._next_blink] if frame >= self._next_blink else 0,
                self._glance,
            )
        gaze += _EYE_RADIUS * turn[:, 1::-1] * [1, -1]  # the eyes stay on the viewer as the head turns
        brows = liveliness * 0.25 * np.square(stress.clip(0, 1)) * (1 + np.tanh(waves[:, 5]))
        return blink, gaze, brows, turn, shift
