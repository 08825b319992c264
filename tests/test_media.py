from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from talking import TalkingError
from talking.files import EXAMPLES, output_file
from talking.footage.sync import correlation
from talking.media.audio import Sound
from talking.media.images import read_image
from talking.media.video import read_frames
from talking.media.writer import join_videos, write_video
from talking.speech.model import articulate


def opening(path):
    return np.concatenate(list(articulate(Sound(path).samples(), 75)))[:, 1]


@pytest.fixture(scope="module")
def clean_opening(spoken):
    return opening(spoken)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("phone.wav", {"codec": "pcm_u8", "rate": 8000}),
        ("studio.wav", {"codec": "pcm_s24le", "rate": 96_000, "layout": "stereo", "channel": 1}),
        ("film.wav", {"codec": "pcm_f32le", "rate": 48_000, "layout": "5.1", "channel": 2}),
        ("-it's 100%: é.mp3", {"codec": "libmp3lame", "rate": 44_100}),
        ("memo.m4a", {"codec": "aac", "rate": 44_100}),
        ("lossless.flac", {"codec": "flac", "rate": 22_050}),
        ("message.ogg", {"codec": "libopus", "rate": 48_000}),
        ("browser.webm", {"codec": "libopus", "rate": 48_000, "live": "1"}),
    ],
)
def test_any_recording_gives_the_same_lips(tmp_path, save_sound, said, clean_opening, name, form):
    path = save_sound(tmp_path / name, said, **form)
    assert Sound(path).frames in (75, 76)
    assert correlation(opening(path), clean_opening) > 0.92


def test_unreadable_sound_is_named_with_its_cause(tmp_path, save_sound, said, spoken):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.mp3").write_text("not sound " * 500)
    (tmp_path / "list.wav").write_text(f"ffconcat version 1.0\nfile '{spoken}'\n")
    write_video(tmp_path / "mute.mp4", [np.zeros((16, 16, 3), np.uint8)], None)
    for name, options in (("cut.m4a", {}), ("streamed.m4a", {"movflags": "+faststart"})):
        whole = save_sound(tmp_path / name, said, "aac", **options).read_bytes()
        (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    causes = {"gone.wav": "no such", "empty.wav": "empty", "mute.mp4": "no sound", "streamed.m4a": "cut off"}
    for name, cause in (causes | dict.fromkeys(["text.mp3", "list.wav", "cut.m4a"], "cannot be read")).items():
        with pytest.raises(TalkingError, match=f"{name}.*{cause}"):
            Sound(tmp_path / name)
    with pytest.raises(TalkingError, match="longer than the limit"):
        Sound(spoken, longest=2)


@pytest.mark.parametrize(("name", "codec"), [("old.wav", "pcm_s16le"), ("old.mka", "flac")])
def test_tags_need_not_be_utf8(tmp_path, said, name, codec):
    with av.open(tmp_path / name, "w") as file:
        stream = file.add_stream(codec, 16_000, layout="mono")
        file.metadata["title"] = stream.metadata["title"] = "Cafe noir"
        frame = av.AudioFrame.from_ndarray(said[None], "fltp", "mono")
        frame.rate, frame.pts = 16_000, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    stored = (tmp_path / name).read_bytes()
    assert b"Cafe noir" in stored
    (tmp_path / name).write_bytes(stored.replace(b"Cafe noir", "Café noir".encode("latin-1")))
    assert Sound(tmp_path / name).frames == 75


def numbered(count, side=33):
    return [np.full((side, side, 3), 3 * index, np.uint8) for index in range(count)]


def test_video_is_playable_tagged_and_keeps_the_sound(tmp_path, save_sound, said):
    sound = Sound(save_sound(tmp_path / "in.wav", said, rate=44_100, layout="stereo"))
    write_video(tmp_path / "a: b.mp4", numbered(75), sound, "a credit")
    with av.open(f"file:{tmp_path / 'a: b.mp4'}") as file:
        video, audio = file.streams.video[0].codec_context, file.streams.audio[0].codec_context
        assert (video.name, video.pix_fmt, video.width, file.streams.video[0].frames) == ("h264", "yuv420p", 34, 75)
        assert (audio.name, audio.rate, audio.channels) == ("aac", 44_100, 2)
        assert "AI-generated" in file.metadata["comment"] and file.metadata["copyright"] == "a credit"
    assert correlation(Sound(tmp_path / "a: b.mp4").read()[:48_000], said) > 0.98


def test_transparent_video_is_quantised_and_not_padded_to_a_fixed_rate(tmp_path):
    picture = np.dstack([read_image(EXAMPLES / "portrait.jpg", 256), np.full((256, 205), 128, np.uint8)])
    write_video(tmp_path / "clear.mov", [picture], None)
    with av.open(tmp_path / "clear.mov") as file:
        assert np.abs(next(file.decode(video=0)).to_ndarray(format="rgba") - picture.astype(int)).mean() < 1
    assert (tmp_path / "clear.mov").stat().st_size < 30_000


@pytest.mark.parametrize(
    ("size", "matrix", "tag"),
    [((1280, 720), "ITU709", 2), ((720, 1280), "ITU709", 2), ((720, 576), "ITU601", 2), ((1280, 720), "ITU601", 6)],
)
def test_colour_follows_the_tag_or_else_the_size(tmp_path, size, matrix, tag):
    picture = np.full((size[1], size[0], 3), (220, 60, 40), np.uint8)
    frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format="yuv420p", dst_colorspace=matrix)
    with av.open(tmp_path / "in.mp4", "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "ultrafast"}, width=size[0], height=size[1])
        stream.codec_context.colorspace = frame.colorspace = tag
        file.mux([*stream.encode(frame), *stream.encode()])
    assert next(read_frames(tmp_path / "in.mp4"))[9, 9] == pytest.approx([220, 60, 40], abs=3)


def test_segments_join_in_order(tmp_path, spoken):
    segments = [tmp_path / f"{index}.mp4" for index in range(3)]
    for index, segment in enumerate(segments):
        write_video(segment, numbered(48)[16 * index : 16 * index + 16], None)
    join_videos(tmp_path / "all.mp4", segments, Sound(spoken))
    assert [frame.mean() for frame in read_frames(tmp_path / "all.mp4")] == pytest.approx(range(0, 144, 3), abs=2.5)
    assert Sound(tmp_path / "all.mp4").seconds == pytest.approx(48 / 25, abs=0.04)


def test_a_failed_video_leaves_the_old_one(tmp_path):
    def frames():
        yield from numbered(60)
        raise KeyboardInterrupt

    (tmp_path / "out.mp4").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "out.mp4", frames(), None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_outputs_are_settled_first(tmp_path, spoken):
    assert output_file(tmp_path / "new" / "out.mp4").parent.is_dir()
    (tmp_path / "link.wav").symlink_to(spoken)
    for path, cause in ((tmp_path / "link.wav", "overwrite"), (tmp_path, "folder"), (spoken / "x.mp4", "cannot write")):
        with pytest.raises(TalkingError, match=cause):
            output_file(path, spoken)


@pytest.mark.parametrize("times", [np.arange(48) / 24, np.arange(120) / 60, 2 * np.linspace(0, 1, 90) ** 1.3])
def test_frames_follow_their_timestamps(tmp_path, times):
    with av.open(tmp_path / "in.mkv", "w") as file:
        stream = file.add_stream("ffv1", width=16, height=16, pix_fmt="bgr0", time_base=Fraction(1, 1000))
        for time in times:
            frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), round(100 * time), np.uint8), "rgb24")
            frame.pts, frame.time_base = round(1000 * (time + 0.2)), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    shown = [frame.mean() / 100 for frame in read_frames(tmp_path / "in.mkv", start=0)]
    assert shown[5:53] == pytest.approx(np.arange(48) / 25, abs=0.026)


def test_phone_rotation_is_applied(tmp_path):
    picture = np.zeros((32, 64, 3), np.uint8)
    picture[:, :32] = 255
    with av.open(tmp_path / "phone.mp4", "w") as file:
        stream = file.add_stream("libx264", 25, width=64, height=32)
        stream.set_display_rotation(-90)  # a quarter turn clockwise, which takes the left half to the top
        file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())
    frame = next(read_frames(tmp_path / "phone.mp4"))
    assert frame.shape == (64, 32, 3) and frame[:30].min() > 240 and frame[34:].max() < 15


@pytest.mark.parametrize(
    "name", ["L.png", "P.gif", "CMYK.jpg", "RGB.webp", "RGB.heic", "deep.png", "clear.png", "turned.jpg"]
)
def test_pictures_read_as_a_viewer_shows_them(tmp_path, name):
    grey = np.tile(np.linspace(0, 255, 64).astype(np.uint8), (32, 1))
    image, exif = Image.fromarray(grey), Image.Exif()
    if name == "deep.png":
        image = Image.fromarray(grey.astype(np.uint16) * 257)
    elif name == "clear.png":
        image = Image.fromarray(np.dstack([0 * grey] * 3 + [255 - grey]))
    elif name == "turned.jpg":
        image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
    else:
        image = image.convert(name.split(".")[0])
    image.save(tmp_path / name, exif=exif.tobytes())
    assert np.abs(read_image(tmp_path / name) - grey[..., None].astype(int)).mean() < 3


def test_pictures_of_other_kinds_or_past_the_limit_are_refused(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "odd.png", "PCX")
    Image.new("1", (12_000, 12_000)).save(tmp_path / "vast.png")
    for name, cause in (("odd.png", "not one of"), ("vast.png", "megapixels")):
        with pytest.raises(TalkingError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)
