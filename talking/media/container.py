"""The one way in which a user's audio or video file is opened."""

from collections.abc import Iterator
from contextlib import contextmanager

import av
from av.container import InputContainer

from talking.errors import TalkingError
from talking.files import PathLike, input_file

# Playlists and scripts (hls, concat, dash) are left out, because they name other files and URLs.
_FORMATS = "aac,ac3,aiff,amr,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mpegvideo,ogg,w64,wav,wv"


@contextmanager
def open_media(path: PathLike) -> Iterator[InputContainer]:
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{input_file(path)}", options=options, metadata_errors="ignore") as container:
            yield container
    except av.FFmpegError as error:
        raise TalkingError(
            f"{path}: cannot be read as audio or video; it is damaged, cut off or of another kind ({error.strerror})."
        ) from error
