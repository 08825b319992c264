"""Everything that a talking head does besides moving its lips.

Stress predicts only a little of how a head moves, so that part is a learned filter. The rest is real speakers' motion,
played in random stretches that are crossfaded between phrases. So it neither loops nor drifts.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from talking.face.expressions import EMOTIONS, action_strengths, strengths
from talking.files import speech_folder
from talking.media.audio import FPS
from talking.motion.gesture_model import BROWS, CHANNELS, EYE_RADIUS, GLANCE, LIDS, SHIFT, TURN, load_gestures
from talking.motion.prosody import PAUSING, SPEAKING, LowPass, Prosody

MAX_TURN = np.array([8.0, 10, 7])  # degrees of pitch, yaw and roll that the motion tends to, however lively
MAX_SHIFT = np.array([0.1, 0.04])  # in face space
_LIMITS = np.r_[MAX_TURN, MAX_SHIFT, 0.9, 0.09, 0.035, 0.015]  # then the brows', lids' and glances'
_MIRROR = np.array([1, -1, -1, -1, 1, 1, 1, -1, 1])
FADE, SHORTEST_PLAY = 16, 40  # frames of a crossfade, and of a stretch before a new phrase may end it
_STRESS_GAIN = 3.5  # a regression gives the mean of nods that come or do not; one that comes is this much larger
_TEMPO_SPREAD = 0.12  # of the logarithm, from one stretch to the next
_CALM_TEMPO, _CALM_SIZE = 0.4, 0.35  # in silence
_ONSET_LAG, _CALMING_LAG = 3, 14  # frames
_BLINK_REST = 10  # frames after a blink in which no other starts
_EARLY_BLINK = 0.6  # a pause brings a blink forward by this share of the usual interval
_BREATH_RISE, _BREATH_FRAMES, _BREATH_LAG = 0.012, 4.3 * FPS, 7


class Manner(NamedTuple):
    """How an emotion at full strength changes the motion."""

    tempo: float = 0  # logarithms of factors
    size: float = 0
    stress: float = 0
    blinking: float = 0
    brows: float = 0  # of their lifts, which would undo a frown
    pitch: float = 0  # degrees by which the head sinks
    gaze: float = 0  # how far the eyes do, in face space


_FACTORS = Manner._fields.index("pitch")
_MANNERS = {
    "calm": Manner(tempo=-0.3, size=-0.25, stress=-0.4, blinking=-0.2),
    "happy": Manner(tempo=0.1, size=0.1, stress=0.1, pitch=-1),
    "sad": Manner(tempo=-0.45, size=-0.25, stress=-0.6, pitch=3.5, gaze=0.005),
    "angry": Manner(tempo=0.25, size=0.05, stress=0.55, blinking=-0.4, brows=-1.2, pitch=1.5),
    "fearful": Manner(tempo=0.35, size=-0.3, blinking=0.5, pitch=-0.5),
    "disgusted": Manner(tempo=-0.1, stress=0.1, brows=-0.8, pitch=-2),
    "surprised": Manner(tempo=0.1, stress=0.2, blinking=-0.6, pitch=-1.5),
}


@cache
def _manner_of_actions() -> np.ndarray:
    """[actions, fields of Manner], so that an expression read from a picture has a manner too."""
    named = np.array([strengths(name) for name in EMOTIONS])
    return np.linalg.lstsq(named, np.array([_MANNERS.get(name, Manner()) for name in EMOTIONS]))[0]


@dataclass
class _Stretch:
    track: np.ndarray  # [frames, CHANNELS]
    tempo: float
    time: float = 0.0

    def advance(self, tempo: float) -> np.ndarray:
        self.time = min(self.time + self.tempo * tempo, len(self.track) - 1.001)
        frame, share = int(self.time), self.time % 1
        return (1 - share) * self.track[frame] + share * self.track[frame + 1]


class Gestures:
    def __init__(self, seed: int, liveliness: float) -> None:
        """`liveliness` scales the motion of head, brows and shoulders; the eyes move whatever it is."""
        self._model, self._prosody, self._random = (
            load_gestures(speech_folder()),
            Prosody(),
            np.random.default_rng(seed),
        )
        self._gains = np.where(np.arange(CHANNELS) < LIDS, liveliness, 1)
        self._leaving = _Stretch(np.zeros((2, CHANNELS)), 0)  # so that a video starts from rest
        self._playing, self._played, self._paused = self._draw_stretch(), 0, False
        self._onset, self._calming, self._breath = LowPass(_ONSET_LAG), LowPass(_CALMING_LAG), LowPass(_BREATH_LAG)
        self._since_blink, self._blink_due = len(self._model.blink), self._random.uniform(0.2, 0.8)
        self._breath_phase = 0.0

    def __call__(self, opening: np.ndarray, energy: np.ndarray, expression: np.ndarray) -> tuple[np.ndarray, ...]:
        """The blink, gaze, brows, turn and shift of `Motion` for the next frames.

        `opening` [n] is the lips', `energy` [n] the sound's, and `expression` is [n, EXPRESSION_SIZE].
        """
        manners = action_strengths(expression) @ _manner_of_actions()
        manners[:, :_FACTORS] = np.exp(manners[:, :_FACTORS].clip(-1.2, 1))
        rows = [self._frame(*frame) for frame in zip(opening.tolist(), energy.tolist(), manners.tolist(), strict=True)]
        poses, blink = np.split(np.reshape(rows, (-1, CHANNELS + 1)), [CHANNELS], 1)
        poses = _LIMITS * np.tanh(self._gains * poses / _LIMITS)
        turn = np.radians(poses[:, TURN])
        gaze = poses[:, GLANCE] + EYE_RADIUS * turn[:, 1::-1] * [1, -1]  # else the eyes stay on the viewer
        lids = blink[:, 0] + (1 - blink[:, 0]) * poses[:, LIDS]
        return lids, gaze, poses[:, BROWS], turn, poses[:, SHIFT]

    def _frame(self, opening: float, energy: float, values: list[float]) -> np.ndarray:
        """A pose, and then the blink: [CHANNELS + 1]."""
        manner, (features, phase) = Manner(*values), self._prosody(opening, energy)
        # Quick to rise, and slow to fall.
        activity = float(1 - (1 - self._onset(phase == SPEAKING)) * (1 - self._calming(phase == SPEAKING)))
        pose = self._replay(phase, manner.tempo * (_CALM_TEMPO + (1 - _CALM_TEMPO) * activity))
        pose[:LIDS] *= manner.size * (_CALM_SIZE + (1 - _CALM_SIZE) * activity)
        pose += manner.stress * _STRESS_GAIN * features @ self._model.response
        pose[BROWS] *= manner.brows
        pose[TURN.start] += manner.pitch
        pose[GLANCE.stop - 1] += manner.gaze
        pose[SHIFT.stop - 1] -= _BREATH_RISE * self._breathe(phase)
        return np.append(pose, self._blink(manner.blinking * self._model.blink_chances[phase], phase))

    def _draw_stretch(self) -> _Stretch:
        ends, random = self._model.ends, self._random
        number = np.searchsorted(ends, random.integers(ends[-1]), "right")
        start = random.integers(ends[number - 1] if number else 0, ends[number] - SHORTEST_PLAY - 2 * FADE)
        track = self._model.tracks[start : ends[number]] * (_MIRROR if random.random() < 0.5 else 1)
        return _Stretch(track, random.lognormal(0, _TEMPO_SPREAD))

    def _replay(self, phase: int, tempo: float) -> np.ndarray:
        new_phrase, self._paused = self._paused and phase == SPEAKING, phase != SPEAKING
        ending = len(self._playing.track) - self._playing.time < FADE * max(1, tempo * self._playing.tempo)
        if (new_phrase and self._played > SHORTEST_PLAY) or (ending and self._played > FADE):
            self._leaving, self._playing, self._played = self._playing, self._draw_stretch(), 0
        self._played += 1
        pose = self._playing.advance(tempo)
        if self._played < FADE:
            pose += (1 + np.cos(np.pi * self._played / FADE)) / 2 * (self._leaving.advance(tempo) - pose)
        return pose

    def _breathe(self, phase: int) -> float:
        """From 0 to 1: air is spent in speech, drawn in a pause, and comes and goes in silence."""
        if phase == SPEAKING:
            self._breath_phase = 0.0
            return float(self._breath(0.85 * self._breath.value))
        self._breath_phase += 2 * np.pi / _BREATH_FRAMES
        return float(self._breath(1 if phase == PAUSING else (1 + np.cos(self._breath_phase)) / 2))

    def _blink(self, chance: float, phase: int) -> float:
        """Chances add up to a threshold that is drawn afresh, which spaces blinks more evenly than dice would."""
        self._since_blink += 1
        self._blink_due -= chance
        if (
            self._blink_due < _EARLY_BLINK * (phase == PAUSING)
            and self._since_blink > len(self._model.blink) + _BLINK_REST
        ):
            self._since_blink, self._blink_due = 0, self._blink_due + self._random.gamma(3, 1 / 3)
        return self._model.blink[self._since_blink] if self._since_blink < len(self._model.blink) else 0.0
