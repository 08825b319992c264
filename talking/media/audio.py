"""A file's sound track, read in pieces."""

import math
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np

from talking.errors import InputError
from talking.files import PathLike, input_file
from talking.media.container import MAX_SECONDS, check_length, open_track

FPS = 25
SPEECH_RATE = 16_000
SAMPLES_PER_FRAME = SPEECH_RATE // FPS
MIN_RATE, MAX_RATE = 1000, 768_000
_JITTER = 0.05  # seconds by which timestamps wander without a gap in the sound


class Sound:
    """Opening decodes the whole track once, so that a fault shows before any long work and the length is exact."""

    def __init__(self, path: PathLike, longest: float = MAX_SECONDS) -> None:
        self.path, self._longest = input_file(path, remember=False), longest
        self.seconds, self.start, self.rate, self.channels = 0.0, 0.0, 0, 0
        try:
            self._measure()
        except InputError as error:  # a pipe goes by its own name, and not by its copy's
            raise InputError(Path(path), error.cause) from error

    def _measure(self) -> None:
        for gap, frame in self._decoded():
            if not self.rate:
                self.start, self.rate = frame.time or 0.0, frame.rate
            self.seconds += gap + frame.samples / frame.rate
            self.channels = max(self.channels, frame.layout.nb_channels)
            check_length(self.path, self.seconds, self._longest)
        if self.seconds < 0.005:
            raise InputError(self.path, "the sound track is empty.")
        next(self.samples())  # channels that cannot be mixed show here

    @property
    def frames(self) -> int:
        """How many video frames cover the sound."""
        return math.ceil(self.seconds * FPS - 1e-6)

    def _decoded(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Each frame after the seconds that are missing before it, as where a call's recording dropped out."""
        with open_track(self.path, "audio", self._longest) as (_, frames):
            due = None
            for frame in frames:
                if not MIN_RATE <= frame.rate <= MAX_RATE:
                    raise InputError(
                        self.path, f"the sample rate of {frame.rate} Hz is outside {MIN_RATE} to {MAX_RATE}."
                    )
                time = (due or 0.0) if frame.pts is None else frame.time
                if due is None or time < due - 1:  # joined files start their clocks again
                    due = time
                gap = time - due if time - due > _JITTER else 0.0
                due += gap + frame.samples / frame.rate
                yield gap, frame

    def _converted(self, rate: int, layout: str) -> Iterator[np.ndarray]:
        # A resampler takes one format, and joined MP3s and broadcasts change theirs.
        for _, run in groupby(self._decoded(), lambda item: (item[1].format.name, item[1].layout.name, item[1].rate)):
            resampler = av.AudioResampler("fltp", layout, rate)
            for gap, frame in chain(run, [(0.0, None)]):
                for left in range(round(gap * rate), 0, -rate):
                    yield np.zeros((av.AudioLayout(layout).nb_channels, min(left, rate)), np.float32)
                if frame is not None:
                    frame.pts = None
                try:
                    pieces = resampler.resample(frame)
                except av.ArgumentError as error:
                    raise InputError(
                        self.path, f"its {self.channels} channels have no known layout. Mix them down to stereo."
                    ) from error
                yield from (piece.to_ndarray() for piece in pieces)

    def resampled(self, rate: int, layout: str, size: int) -> Iterator[np.ndarray]:
        """Finite float32 [channels, size]; the last may be shorter."""
        held = np.zeros((av.AudioLayout(layout).nb_channels, 0), np.float32)
        for piece in self._converted(rate, layout):
            held = np.concatenate([held, np.where(np.isfinite(piece), piece, 0)], 1)
            while held.shape[1] >= size:
                yield held[:, :size].copy()
                held = held[:, size:]
        if held.size:
            yield held

    def samples(self) -> Iterator[np.ndarray]:
        """Mono at 16 kHz, a second at a time: float32 [samples]."""
        if self.channels == 1:
            return (piece[0] for piece in self.resampled(SPEECH_RATE, "mono", SPEECH_RATE))
        return map(_mixed, self.resampled(SPEECH_RATE, "stereo", SPEECH_RATE))

    def read(self) -> np.ndarray:
        return np.concatenate(list(self.samples()))


def voice_notes(sound: Sound, voice: Sound | None) -> list[str]:
    """What to tell a user whose `voice`, which drives the lips, is not as long as the `sound` that is heard."""
    if voice is None or abs(voice.seconds - sound.seconds) <= 0.5:
        return []
    return [f"The voice lasts {voice.seconds:.1f} s and the audio {sound.seconds:.1f} s; they start together."]


def _mixed(stereo: np.ndarray) -> np.ndarray:
    """[2, samples] to [samples]. A balanced microphone in a stereo socket gives opposite channels, whose sum is 0."""
    total, difference = stereo[0] + stereo[1], stereo[0] - stereo[1]
    return (difference if difference.std() > 3 * total.std() else total) * np.float32(0.5**0.5)
