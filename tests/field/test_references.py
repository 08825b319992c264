"""A file that names another file or a URL gets neither read."""

import struct

import av
import pytest

from talking import TalkingError
from talking.media.audio import Sound
from talking.media.images import read_image
from talking.media.video import read_frames
from tests.field.makers import greys, pointers, video_file


def test_playlists_scripts_and_urls_are_refused(tmp_path, secret):
    url, asked = secret
    for path in [*pointers(tmp_path, url), f"{url}/secret.ts", f"concat:{tmp_path}/secret.ts"]:
        for read in (Sound, read_image, lambda path: next(read_frames(path))):
            with pytest.raises(TalkingError, match=r"cannot be read|no such file"):
                read(path)
    assert not asked
    for name in ("list.ffconcat", "near.m3u8", "far.m3u8"):  # left to itself, FFmpeg follows them
        with av.open(tmp_path / name, options={"protocol_whitelist": "file,http,tcp"}) as file:
            assert next(file.decode(video=0)).width == 32
    assert asked


def test_a_quicktime_reference_is_not_followed(tmp_path, said):
    content = video_file(tmp_path / "secret.mov", greys(25), samples=said[:16_000]).read_bytes()
    name = b"/folder/secret.mov"
    alias = (
        bytes(130) + struct.pack(">HH", 1, 1) + bytes(16) + struct.pack(">HH", 2, len(name)) + name + b"\xff\xff\0\0"
    )
    entry = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    # The index is at the end, so that it can grow without moving the samples.
    start = content.rindex(b"moov") - 4

    def rebuilt(boxes):
        size, kind = struct.unpack_from(">I4s", boxes)
        body = boxes[8:size]
        if kind in (b"moov", b"trak", b"mdia", b"minf", b"dinf"):
            body = rebuilt(body)
        elif kind == b"dref":
            body = body[:8] + entry
        return struct.pack(">I4s", 8 + len(body), kind) + body + (rebuilt(boxes[size:]) if boxes[size:] else b"")

    (path := tmp_path / "pointer.mov").write_bytes(content[:36] + bytes(start - 36) + rebuilt(content[start:]))
    with av.open(path, options={"enable_drefs": "1"}) as file:
        assert len(list(file.decode(video=0))) == 25
    for read in (Sound, lambda path: next(read_frames(path))):
        with pytest.raises(TalkingError, match=r"pointer\.mov"):
            read(path)


@pytest.mark.slow
def test_gradio_hands_on_every_upload_unopened(tmp_path):
    import gradio as gr

    from talking.ui.host import Host
    from talking.ui.page import build_page

    (path := tmp_path / "upload.png").write_text("Any decoder would fail on this.")
    inputs = {part for event in build_page(Host()).fns.values() for part in event.inputs}
    uploads = [part for part in inputs if isinstance(part, gr.Image | gr.Audio | gr.Video | gr.File)]
    assert {gr.Image, gr.Audio, gr.File} <= set(map(type, uploads))
    for part in uploads:
        assert part.preprocess(part.data_model(path=str(path), orig_name=path.name)) == str(path), part.label
