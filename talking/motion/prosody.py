"""What the head's motion follows in speech: stress, pauses, and whether anybody speaks. It needs no look-ahead."""

from collections.abc import Iterable, Iterator

import numpy as np

from talking.media.audio import FPS, SAMPLES_PER_FRAME

SPEAKING, PAUSING, SILENT = PHASES = range(3)
_LAGS = np.array([2, 4, 8, 16, 32])  # frames, of a bank of low-pass filters; a head nods on words, not on syllables
FEATURES = 2 * (len(_LAGS) - 1)

_USUAL_OPENING, _OPEN = 0.07, 0.012  # in face space
_LONGEST_CLOSURE, _LONGEST_PAUSE = 4, 20  # frames for which the lips are shut: within a word, and between phrases
_PEAK_DECAY = np.exp(-1 / (3 * FPS))
_LOUDNESS_POWER = 0.3  # Stevens' law


def frame_energies(samples: Iterable[np.ndarray]) -> Iterator[float]:
    """The mean square in each frame of 16 kHz sound, whose pieces are whole frames but for the last."""
    for piece in samples:
        yield from np.square(np.pad(piece, (0, -len(piece) % SAMPLES_PER_FRAME))).reshape(-1, SAMPLES_PER_FRAME).mean(1)


class LowPass:
    """Two first-order filters in a row, so that a step starts without a jolt."""

    def __init__(self, lag: np.ndarray | float) -> None:
        self._share = 1 - np.exp(-1 / np.asarray(lag))
        self._first = self.value = np.zeros(())

    def __call__(self, given: np.ndarray | float) -> np.ndarray:
        self._first = self._first + self._share * (given - self._first)
        self.value = self.value + self._share * (self._first - self.value)
        return self.value


class Prosody:
    def __init__(self) -> None:
        self._bank, self._peak, self._shut_for = LowPass(_LAGS[:, None]), 1e-10, _LONGEST_PAUSE

    def __call__(self, opening: float, energy: float) -> tuple[np.ndarray, int]:
        """The next frame's band-passed lip opening and loudness [FEATURES], and its phase.

        The lips decide what is speech, so music and noise move nothing.
        """
        self._shut_for = 0 if opening > _OPEN else self._shut_for + 1
        phase = (
            SPEAKING if self._shut_for <= _LONGEST_CLOSURE else PAUSING if self._shut_for <= _LONGEST_PAUSE else SILENT
        )
        self._peak = max(self._peak * _PEAK_DECAY, energy, 1e-10)
        loudness = (energy / self._peak) ** _LOUDNESS_POWER * (phase == SPEAKING)
        smooth = self._bank(np.array([opening / _USUAL_OPENING, loudness]))
        return (smooth[:-1] - smooth[1:]).ravel(), phase
