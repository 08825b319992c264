"""The one way in which a user's audio or video file is opened."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from talking.errors import InputError
from talking.files import PathLike, input_file

MAX_SECONDS = 6 * 3600
MAX_FRAME_SIDE = 8192

# Playlists and scripts (hls, concat, dash) are left out, because they name other files and URLs.
_FORMATS = "aac,ac3,aiff,amr,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mpegvideo,ogg,w64,wav,wv"
# Decoders allocate what a header asks for, some of them while the file is being opened.
_BOUNDED = {"max_pixels": str(MAX_FRAME_SIDE**2)}
# PyAV 18, the last for Python 3.11, fails on a tag that is not UTF-8 without this. PyAV 19 reads any, and refuses this.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
_PLACEHOLDER = 10**9  # a WAV file that was written to a pipe declares no bytes, or some huge number


@contextmanager
def open_media(path: PathLike) -> Iterator[InputContainer]:
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"} | _BOUNDED
    try:
        with av.open(f"file:{input_file(path)}", options=options, **_ANY_TAGS) as container:
            yield container
    except av.FFmpegError as error:
        raise InputError(
            path, f"cannot be read as audio or video; it is damaged, cut off or of another kind ({error.strerror})."
        ) from error


@contextmanager
def open_track(path: PathLike, kind: Literal["audio", "video"], longest: float) -> Iterator[tuple[Any, Iterator[Any]]]:
    """The stream that a player would choose, and its frames, which end in an error if the file is cut off."""
    with open_media(path) as container:
        streams = [s for s in container.streams if s.type == kind and not s.disposition & Disposition.attached_pic]
        if not streams:
            raise InputError(path, f"the file has no {'sound' if kind == 'audio' else kind}.")
        stream = max(streams, key=lambda s: (s.codec_context is not None, bool(s.disposition & Disposition.default)))
        if stream.codec_context is None:
            raise InputError(path, f"the {kind} is in a codec that cannot be read. Convert the file to MP4.")
        stream.codec_context.options = dict(_BOUNDED)
        # Only what is clearly too long is refused unread: Matroska counts from 0, and codecs pad their ends.
        check_length(
            path, _declared_seconds(container, stream) - (container.start_time or 0) / av.time_base - 1, longest
        )
        if container.format.name in ("wav", "avi"):
            _check_riff(path)
        yield stream, _decoded(container, stream, path)


def check_length(path: PathLike, seconds: float, longest: float) -> None:
    if seconds > longest:
        raise InputError(path, f"the recording is longer than the limit of {longest / 60:g} minutes.")


def _declared_seconds(container: InputContainer, stream: Stream) -> float:
    """0 where FFmpeg only estimates the length."""
    name = container.format.name
    if name.startswith("matroska"):  # an estimate is given to every stream, and the header's length is not
        in_header = any(other.duration is None for other in container.streams)
        return (container.duration or 0) / av.time_base if in_header else 0
    exact = name.startswith(("mov", "flac", "aiff")) or (name == "wav" and stream.codec_context.name.startswith("pcm"))
    return float((stream.duration or 0) * (stream.time_base or 0)) if exact else 0


def _check_riff(path: PathLike) -> None:
    """FFmpeg takes the length of a short WAV or AVI file from its size, and so hides the loss."""
    with input_file(path).open("rb") as file:
        tag, declared = struct.unpack("<4sI", file.read(8))
    if tag == b"RIFF" and declared < _PLACEHOLDER:
        _check_bytes(path, input_file(path).stat().st_size, declared)


def _check_bytes(path: PathLike, held: int, declared: float) -> None:
    if held < 0.98 * declared - 2000:
        raise InputError(path, f"the file is cut off, with {held / declared:.0%} of what its header declares.")


def _decoded(container: InputContainer, stream: Stream, path: PathLike) -> Iterator[Any]:
    declared, good, broken, end = _declared_seconds(container, stream), 0, 0, 0.0
    # Matroska declares one length for all of its streams.
    for packet in container.demux() if container.format.name.startswith("matroska") else container.demux(stream):
        if packet.pts is not None and packet.time_base:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        if container.format.name == "mp3" and not good and packet.pos and container.duration:
            # An estimated length comes from the file's size, so only a Xing or Info header can promise more.
            promised = container.duration / av.time_base * (stream.codec_context.bit_rate or 0) / 8
            _check_bytes(path, input_file(path).stat().st_size - packet.pos, promised)
        try:
            yield from packet.decode()
            good += 1
        except av.InvalidDataError:
            broken += 1  # players skip the odd bad packet, such as a tag in the middle of an MP3
            if broken > 8 + good / 50:
                raise
    if end < 0.98 * declared - 0.5:
        raise InputError(path, f"the file is cut off after {end:.1f} of {declared:.1f} seconds.")
