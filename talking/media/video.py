"""A video's pictures as a player shows them, at our frame rate."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc

from talking.errors import InputError
from talking.files import PathLike
from talking.media.audio import FPS
from talking.media.container import MAX_FRAME_SIDE, MAX_SECONDS, check_length, open_track

MAX_TRACKED_SECONDS = 3600  # of a video whose face's points are all held in memory
MAX_FRAME_RATE = 1000

_UNTAGGED = 2  # FFmpeg's number for it
_HD_SIDE = 1280  # from this long side up, players take untagged colour for BT.709, and below it for BT.601
_HDR = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)
_TO_SDR: dict[str, Any] = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}

Picture = Callable[[], np.ndarray]  # converts when it is called, since many frames are never shown


def read_frames(path: PathLike, start: float | None = None, longest: float = MAX_SECONDS) -> Iterator[np.ndarray]:
    """The picture nearest to each 1/25 s from `start` (by default the first picture's time): uint8 [h, w, 3].

    Timestamps decide, so any frame rate, a variable one too, stays in step with the sound.
    """
    count = 0
    for begins, ends, picture in _showings(path, longest):
        start = begins if start is None else start
        check_length(path, ends - start, longest)
        while start + count / FPS < ends:
            yield picture()
            count += 1


def picture_start(path: PathLike) -> float:
    """The first picture's time, on the clock of `Sound.start`."""
    with closing(_showings(path, MAX_SECONDS)) as showings:
        return next(showings)[0]


def frame_pixels(path: PathLike) -> int:
    """From the header alone."""
    with open_track(path, "video", MAX_SECONDS) as (stream, _):
        return stream.codec_context.width * stream.codec_context.height


def _showings(path: PathLike, longest: float) -> Generator[tuple[float, float, Picture], None, None]:
    """Each frame's time, the time from which the next is nearer, and its picture. There is at least one."""
    with open_track(path, "video", longest) as (stream, frames):
        stretch, period = float(stream.sample_aspect_ratio or 1), 1 / float(stream.guessed_rate or FPS)
        _check_size(path, stream.codec_context.width, stream.codec_context.height)
        if (shown := next(frames, None)) is None:
            # A decoder that refuses a frame for its size does not say so.
            raise InputError(
                path, f"no picture can be read; the video is damaged, or over {MAX_FRAME_SIDE} pixels a side."
            )
        size = max(1, round(shown.width * stretch)), shown.height
        _check_size(path, *size)
        view, first = _viewer(shown, size), shown.time or 0.0
        shown_at, shift = first, 0.0
        for count, frame in enumerate(frames):
            time = shown_at + period if frame.pts is None else frame.time + shift
            if time < shown_at - 1:  # joined files start their clocks again
                time, shift = shown_at + period, shown_at + period - frame.time
            if count > MAX_FRAME_RATE * (1 + time - first):
                raise InputError(path, f"the video is over the limit of {MAX_FRAME_RATE} frames a second.")
            yield shown_at, (shown_at + time) / 2, partial(view, shown)
            shown, shown_at = frame, time
        yield shown_at, shown_at + period / 2, partial(view, shown)


def _check_size(path: PathLike, width: int, height: int) -> None:
    if max(width, height) > MAX_FRAME_SIDE:
        raise InputError(path, f"the video is {width}x{height}, over the limit of {MAX_FRAME_SIDE} pixels a side.")


def _viewer(first: av.VideoFrame, size: tuple[int, int]) -> Callable[[av.VideoFrame], np.ndarray]:
    """Frames to upright RGB, all of one size, although a call's recording changes its own with the bandwidth."""
    stored = first.side_data.get("DISPLAYMATRIX")
    (a, b), (c, d) = np.frombuffer(stored, np.int32).reshape(3, 3)[:2, :2].tolist() if stored else ((1, 0), (0, 1))
    on_its_side = abs(b) > abs(a)
    across, down = (-1 if sign < 0 else 1 for sign in ((c, b) if on_its_side else (a, d)))
    colours = _TO_SDR if first.color_trc in _HDR else {}
    if first.colorspace == _UNTAGGED and max(first.width, first.height) >= _HD_SIDE:
        colours = colours | {"src_colorspace": Colorspace.ITU709}

    def view(frame: av.VideoFrame) -> np.ndarray:
        pixels = frame.to_ndarray(format="rgb24", width=size[0], height=size[1], **colours)
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if on_its_side else pixels)[::down, ::across])

    return view
