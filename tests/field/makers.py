"""Files as cameras, phones and editors write them."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"
MILLISECOND = Fraction(1, 1000)


def _add_sound(container, stream, samples, start=0.0, lost=(0, 0)):
    """`samples` [channels, n] at 16 kHz, without the packets that begin between the seconds `lost`."""
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, "f4"), "fltp", stream.layout.name)
    frame.rate, frame.time_base, frame.pts = 16_000, Fraction(1, 16_000), round(16_000 * start)
    packets = [*stream.encode(frame), *stream.encode(None)]
    container.mux([packet for packet in packets if not lost[0] <= packet.pts * packet.time_base < lost[1]])


def sound_file(path, samples, codec="pcm_s16le", rate=16_000, gains=(1,), cover=False, variable=False, **options):
    """`samples` at 16 kHz, in one channel for each of `gains`."""
    with av.open(f"file:{path}", "w", options=options) as container:
        stream = container.add_stream(codec, rate, layout={1: "mono", 2: "stereo", 6: "5.1"}[len(gains)])
        if variable:
            stream.options = {"flags": "+qscale", "global_quality": "236"}
        if cover:
            art = container.add_stream("png", width=160, height=160, pix_fmt="rgb24")
            art.disposition = av.stream.Disposition.attached_pic
            noise = np.random.default_rng(0).integers(256, size=(160, 160, 3), dtype=np.uint8)
            container.mux([*art.encode(av.VideoFrame.from_ndarray(noise, "rgb24")), *art.encode()])
        _add_sound(container, stream, np.outer(gains, samples))
    return path


def video_file(path, pictures, times=None, samples=None, sound_at=0.0, lost=(0, 0), turn=None, tags=None, **options):
    """`pictures` are arrays [h, w, 3] or frames, at `times` in seconds. `turn` is degrees, and whether mirrored."""
    frames = [av.VideoFrame.from_ndarray(p, "rgb24") if isinstance(p, np.ndarray) else p for p in pictures]
    times = np.arange(len(frames)) / 25 if times is None else times
    with av.open(f"file:{path}", "w", options=options) as container:
        video = container.add_stream("libx264", options={"preset": "ultrafast", "crf": "14"}, time_base=MILLISECOND)
        video.width, video.height = frames[0].width, frames[0].height
        for name, value in (tags or {}).items():
            setattr(video.codec_context, name, value)
        if turn:
            video.set_display_rotation(*turn)
        audio = None if samples is None else container.add_stream("aac", 48_000, layout="mono")
        for frame, time in zip(frames, times, strict=True):
            frame.pts, frame.time_base = round(1000 * time), MILLISECOND
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            _add_sound(container, audio, samples[None], sound_at, lost)
    return path


def greys(count, side=32):
    """Pictures whose brightness is twice their number."""
    return [np.full((side, side, 3), 2 * index % 256, np.uint8) for index in range(count)]


def halved(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def face(side=160):
    with Image.open(EXAMPLES / "portrait.jpg") as image:
        return image.resize((side, side), Image.Resampling.LANCZOS)


def pointers(folder, url):
    """Files that name `secret.ts` or `secret0.png`, in `folder` or at `url`."""
    texts = {"list.ffconcat": "ffconcat version 1.0\nfile secret.ts\n"}
    for name, place in (("near", folder), ("far", url)):
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{place}/secret.ts\n#EXT-X-ENDLIST\n"
        texts |= {f"{name}.m3u8": playlist, f"{name}.mp4": playlist}
        texts[f"{name}.svg"] = f'<svg xmlns="http://www.w3.org/2000/svg"><image href="{place}/secret0.png"/></svg>'
    texts["secret%d.png"] = "FFmpeg takes this name for a series of pictures."
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in texts]
