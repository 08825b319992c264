"""Frames and sound to one finished file."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer

from talking.errors import TalkingError
from talking.files import replacing
from talking.media.audio import FPS, Sound

GENERATED = "AI-generated video, made with Talking"
_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_BT601, _BT709, _SRGB, _LIMITED = 6, 1, 13, 1  # FFmpeg's numbers for colour tags


def check_video_name(path: Path, transparent: bool = False) -> None:
    if transparent and path.suffix.lower() != ".mov":
        raise TalkingError(f"{path}: a transparent video is ProRes 4444, so its name must end in .mov.")
    if path.suffix.lower() not in _CONTAINERS:
        raise TalkingError(f"{path}: the video's name must end in one of {', '.join(_CONTAINERS)}.")


def write_video(path: Path, frames: Iterable[np.ndarray], sound: Sound | None, credit: str = "") -> None:
    """Encode uint8 frames [h, w, 3] as H.264, or [h, w, 4] as ProRes 4444, at 25 FPS, with the sound as AAC.

    An odd side gains one repeated line, which H.264 needs. `path` appears only once it is complete.
    """
    frames = iter(frames)
    first = next(frames)
    transparent = first.shape[2] == 4
    check_video_name(path, transparent)
    kind = _CONTAINERS[path.suffix.lower()]
    options = {} if kind == "matroska" else {"movflags": "+faststart"}
    with replacing(path) as draft, av.open(f"file:{draft}", "w", kind, options=options) as container:
        container.metadata.update({"comment": GENERATED} | ({"copyright": credit} if credit else {}))
        video = _video_stream(container, _picture(first), transparent)
        packets = _sound_packets(container, sound) if sound else iter(())
        for index, pixels in enumerate(chain([first], frames)):
            picture = _picture(pixels)
            picture.pts = index
            container.mux(video.encode(picture))
            if index % FPS == 0:
                for seconds, packet in packets:
                    container.mux(packet)
                    if seconds > index / FPS + 1:
                        break
        container.mux(video.encode())
        for _, packet in packets:
            container.mux(packet)


def _picture(pixels: np.ndarray) -> av.VideoFrame:
    if pixels.shape[2] == 4:
        return av.VideoFrame.from_ndarray(pixels, "rgba")
    if pixels.shape[0] % 2 or pixels.shape[1] % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, pixels.shape[0] % 2, 0, pixels.shape[1] % 2, cv2.BORDER_REPLICATE)
    return av.VideoFrame.from_numpy_buffer(cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420), "yuv420p")


def _video_stream(container: OutputContainer, first: av.VideoFrame, transparent: bool) -> av.VideoStream:
    if transparent:
        stream = container.add_stream("prores_ks", FPS, {"profile": "4444", "qscale": "6"})
    else:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "crf": "19"})
    assert isinstance(stream, av.VideoStream)
    stream.width, stream.height = first.width, first.height
    stream.pix_fmt = "yuva444p10le" if transparent else "yuv420p"
    stream.thread_type = "FRAME"
    codec = stream.codec_context
    codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range = _BT601, _BT709, _SRGB, _LIMITED
    return stream


def _sound_packets(container: OutputContainer, sound: Sound) -> Iterator[tuple[float, list[av.Packet]]]:
    """Adds the stream at once, and encodes as it is read: each piece's time, and its packets."""
    rate, layout = (44_100 if sound.rate == 44_100 else 48_000), ("mono" if sound.channels == 1 else "stereo")
    stream = container.add_stream("aac", rate, {"aac_coder": "fast"}, layout=layout)
    stream.bit_rate = 128_000 if layout == "mono" else 192_000

    def encode() -> Iterator[tuple[float, list[av.Packet]]]:
        position = 0
        for frame in sound.resampled(rate, layout, 8192):
            frame.pts, frame.time_base = position, Fraction(1, rate)
            position += frame.samples
            yield position / rate, stream.encode(frame)
        yield position / rate, stream.encode(None)

    return encode()
