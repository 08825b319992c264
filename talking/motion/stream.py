"""Everything that a talking head does besides moving its lips: blinks, glances, brows, nods and sway."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from talking.face.articulation import OPENING
from talking.media.audio import FPS

_BLINK = np.array([0.3, 0.85, 1.0, 0.8, 0.5, 0.25, 0.08])  # the lid falls faster than it rises
_SWAY_DEGREES = np.array([1.1, 1.7, 0.9])  # pitch, yaw, roll
_EYE_RADIUS = 0.13  # in face space
_MEMORY = 2 * FPS


class Motion(NamedTuple):
    articulation: np.ndarray  # [n, 4]
    blink: np.ndarray  # [n] from open, 0, to shut, 1
    gaze: np.ndarray  # [n, 2] the irises' shift, in face space
    brows: np.ndarray  # [n] the strength of the "lift" action
    turn: np.ndarray  # [n, 3] the head's rotation vector, in radians about x (nod), y (shake) and z (tilt)
    shift: np.ndarray  # [n, 2] the body's sway and breathing, in face space


def at_rest(frames: int = 1) -> Motion:
    return Motion(*(np.zeros((frames, *shape), np.float32) for shape in ((4,), (), (2,), (), (3,), (2,))))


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


def animate(articulation: Iterable[np.ndarray], seed: int = 0, liveliness: float = 1.0) -> Iterator[Motion]:
    """Pieces of articulation [n, 4] to pieces of motion. How the pieces are cut does not change the result.

    `liveliness` scales the head's and brows' motion; the eyes blink whatever it is.
    """
    for_waves, for_blinks, for_glances = np.random.default_rng(seed).spawn(3)
    hertz = np.exp(for_waves.uniform(np.log(0.03), np.log(0.7), (16, 6)))  # unrelated, so their sum never repeats
    phases, sizes = for_waves.uniform(0, 2 * np.pi, hertz.shape), 1 / (hertz + 0.15)
    sizes /= np.sqrt(np.square(sizes).sum(0) / 2)
    blinks, glances = _events(for_blinks, 3.0), _events(for_glances, 1.3)
    next_blink, next_glance, glance = next(blinks), next(glances), np.zeros(2)
    heard, start = np.zeros(_MEMORY), 0
    for values in articulation:
        frames = start + np.arange(len(values))
        heard = np.r_[heard[-_MEMORY:], values[:, OPENING] / 0.07]
        quick, slow = (np.convolve(heard, _smoother(lag), "valid") for lag in (1.8, 7))
        stress = quick - slow
        waves = (sizes * np.sin(2 * np.pi * hertz * frames[:, None, None] / FPS + phases)).sum(1)  # [n, 6]
        degrees = _SWAY_DEGREES * waves[:, :3] * (0.6 + 0.4 * slow.clip(0, 1.2))[:, None]
        degrees += stress[:, None] * np.c_[np.full(len(frames), 1.0), 0.5 * waves[:, 3], 0.3 * waves[:, 4]]
        turn = liveliness * np.radians(degrees)
        shift = liveliness * np.c_[0.012 * waves[:, 4], 0.004 * np.sin(2 * np.pi * frames / (4.3 * FPS) + waves[:, 5])]
        blink, gaze = np.zeros(len(frames)), np.zeros((len(frames), 2))
        for index, frame in enumerate(frames):
            if frame >= next_blink + len(_BLINK):
                next_blink = next(blinks)
            if frame >= next_glance:
                next_glance, glance = next(glances), for_glances.normal(0, [0.004, 0.002])
            blink[index], gaze[index] = _BLINK[frame - next_blink] if frame >= next_blink else 0, glance
        gaze += _EYE_RADIUS * turn[:, 1::-1] * [1, -1]  # the eyes stay on the viewer as the head turns
        brows = liveliness * 0.25 * np.square(stress.clip(0, 1)) * (1 + np.tanh(waves[:, 5]))
        yield Motion(*(part.astype(np.float32) for part in (values, blink, gaze, brows, turn, shift)))
        start += len(values)
