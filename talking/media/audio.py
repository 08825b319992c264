"""A file's sound track, read in pieces."""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np

from talking.errors import TalkingError
from talking.files import PathLike
from talking.media.container import open_media

FPS = 25
SPEECH_RATE = 16_000
SAMPLES_PER_FRAME = SPEECH_RATE // FPS
MAX_SECONDS = 6 * 3600


class Sound:
    """Opening decodes the whole track once, so that a fault shows before any long work and the length is exact."""

    def __init__(self, path: PathLike, longest: float = MAX_SECONDS) -> None:
        self.path = Path(path)
        with open_media(path) as container:
            if not container.streams.audio:
                raise TalkingError(f"{path}: the file has no sound.")
            stream = container.streams.audio[0]
            # Other containers only estimate their length.
            exact = container.format.name.startswith(("mov", "flac")) and stream.duration and stream.time_base
            declared = float(stream.duration * stream.time_base) if exact else 0.0  # type: ignore[operator]
        self.seconds, self.start, self.rate, self.channels = 0.0, 0.0, 0, 0
        for frame in self._decoded():
            if not self.rate:
                self.start, self.rate, self.channels = frame.time or 0.0, frame.rate, frame.layout.nb_channels
            self.seconds += frame.samples / frame.rate
            if max(self.seconds, declared) > longest:
                raise TalkingError(f"{path}: the sound is longer than the limit of {longest / 60:g} minutes.")
        if not self.seconds:
            raise TalkingError(f"{path}: the sound track is empty.")
        if self.seconds < 0.98 * declared - 0.5:
            raise TalkingError(f"{path}: the file is cut off after {self.seconds:.1f} of {declared:.1f} seconds.")

    @property
    def frames(self) -> int:
        """How many video frames cover the sound."""
        return max(1, math.ceil(self.seconds * FPS - 1e-6))

    def _decoded(self) -> Iterator[av.AudioFrame]:
        with open_media(self.path) as container:
            broken = 0
            for packet in container.demux(container.streams.audio[0]):
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    broken += 1  # players skip the odd bad packet, such as a tag in the middle of an MP3
                    if broken > 8:
                        raise

    def resampled(self, rate: int, layout: str, size: int) -> Iterator[av.AudioFrame]:
        """Planar float frames of `size` samples; the last may be shorter."""
        resampler = av.AudioResampler("fltp", layout, rate, frame_size=size)
        for frame in chain(self._decoded(), [None]):
            if frame is not None:
                frame.pts = None
            yield from resampler.resample(frame)

    def samples(self) -> Iterator[np.ndarray]:
        """Mono at 16 kHz, a second at a time: float32 [samples]."""
        for frame in self.resampled(SPEECH_RATE, "mono", SPEECH_RATE):
            yield np.nan_to_num(frame.to_ndarray()[0], posinf=0, neginf=0)

    def read(self) -> np.ndarray:
        return np.concatenate(list(self.samples()))
