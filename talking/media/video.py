"""A video's pictures, upright and at our frame rate."""

from collections.abc import Iterator

import av
import numpy as np

from talking.errors import TalkingError
from talking.files import PathLike
from talking.media.audio import FPS
from talking.media.container import open_media


def read_frames(path: PathLike, start: float | None = None) -> Iterator[np.ndarray]:
    """The picture nearest to each 1/25 s from `start` (by default the first picture's time): uint8 [h, w, 3].

    Timestamps decide, so any frame rate, a variable one too, stays in step with the sound.
    """
    with open_media(path) as container:
        moving = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not moving:
            raise TalkingError(f"{path}: the file has no video.")
        stream = moving[0]
        stretch, period = float(stream.sample_aspect_ratio or 1), 1 / float(stream.guessed_rate or FPS)
        shown, shown_at, count = None, 0.0, 0
        for frame in container.decode(stream):
            time = shown_at + period if frame.pts is None else frame.time
            start = time if start is None else start
            while shown is not None and start + count / FPS < (shown_at + time) / 2:
                yield _upright(shown, stretch)
                count += 1
            shown, shown_at = frame, time
        while shown is not None and start is not None and start + count / FPS < shown_at + period / 2:
            yield _upright(shown, stretch)
            count += 1


def _upright(frame: av.VideoFrame, stretch: float) -> np.ndarray:
    pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * stretch))
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
