"""Odd recordings, at the place where sound enters."""

import struct
import wave

import av
import numpy as np
import pytest

from talking import TalkingError
from talking.footage.sync import correlation
from talking.media.audio import Sound
from talking.media.writer import write_video
from tests.field.makers import greys, halved, sound_file, video_file

MP3 = {"codec": "libmp3lame", "rate": 44_100}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.wav", {}),
        ("float.wav", {"codec": "pcm_f32le", "gains": (1, 1)}),
        ("a.mp3", MP3),
        ("cover.mp3", MP3 | {"cover": True}),
        ("a.aiff", {"codec": "pcm_s16be"}),
        ("a.flac", {"codec": "flac"}),
        ("a.webm", {"codec": "libopus", "rate": 48_000}),
    ],
)
def test_a_cut_off_file_is_told_from_a_whole_one(tmp_path, said, name, form):
    path = sound_file(tmp_path / name, said, **form)
    assert Sound(path).seconds == pytest.approx(3, abs=0.01)
    path.write_bytes(path.read_bytes()[: -12_000 if "cover" in name else path.stat().st_size // 2])
    with pytest.raises(TalkingError, match=f"{name}: the file is cut off"):
        Sound(path)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4"])
def test_a_cut_off_video_is_not_taken_for_its_sound(tmp_path, said, name):
    path = video_file(tmp_path / name, greys(75), samples=said, movflags="+faststart")
    assert Sound(path).seconds == pytest.approx(3, abs=0.06)
    with pytest.raises(TalkingError, match=f"{name}.*cut off"):
        Sound(halved(path))


@pytest.mark.parametrize("size", [0, 0x7FFF0000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_file_that_was_written_to_a_pipe_is_whole(tmp_path, said, size):
    content = bytearray(sound_file(tmp_path / "a.wav", said).read_bytes())
    for place in (4, content.index(b"data") + 4):
        struct.pack_into("<I", content, place, size)
    (tmp_path / "a.wav").write_bytes(content)
    assert Sound(tmp_path / "a.wav").read() == pytest.approx(said, abs=1e-4)


def test_an_mp3_file_whose_length_is_only_estimated_is_whole(tmp_path, said):
    path = sound_file(tmp_path / "a.mp3", np.r_[np.zeros(48_000), said], variable=True, write_xing="0", **MP3)
    with av.open(path) as file:
        assert file.duration > 8 * av.time_base  # from the low bit rate of its silent start
    assert Sound(path).seconds == pytest.approx(6, abs=0.06)


@pytest.mark.parametrize(
    ("suffix", "first", "second"),
    [
        (".mp3", MP3, {"codec": "libmp3lame", "rate": 22_050, "gains": (1, 1)}),
        (".ogg", *[{"codec": "libopus", "rate": 48_000}] * 2),
        (
            ".ts",
            {"codec": "ac3", "rate": 48_000, "gains": (1, 1)},
            {"codec": "ac3", "rate": 48_000, "gains": [0.3] * 6},
        ),
    ],
)
def test_files_joined_end_to_end_are_heard_to_the_last_word(tmp_path, said, suffix, first, second):
    parts = [sound_file(tmp_path / f"part{suffix}", said, **form).read_bytes() for form in (first, second)]
    (path := tmp_path / f"all{suffix}").write_bytes(b"".join(parts))
    heard = Sound(path).read()
    assert len(heard) == pytest.approx(96_000, abs=2000)
    assert np.correlate(heard[-50_000:], said[:44_000]).max() > 0.7 * said[:44_000] @ said[:44_000]


@pytest.mark.parametrize("name", ["call.mkv", "call.mp4", "call.ts"])
def test_sound_after_a_drop_out_keeps_its_time(tmp_path, said, name):
    whole = Sound(video_file(tmp_path / name, greys(75), samples=said)).read()
    sound = Sound(video_file(tmp_path / name, greys(75), samples=said, lost=(1, 1.5)))
    heard = sound.read()
    assert len(heard) == pytest.approx(len(whole), abs=32) == sound.seconds * 16_000
    assert abs(heard[18_000:23_000]).max() == 0
    assert np.correlate(heard[27_000:45_000], whole[27_100:44_900]).argmax() == pytest.approx(100, abs=32)


def test_opposite_channels_do_not_cancel(tmp_path, said):
    assert correlation(Sound(sound_file(tmp_path / "a.wav", said, gains=(1, -0.95))).read(), said) > 0.99


def test_the_track_that_a_player_would_choose_is_heard(tmp_path, said):
    with av.open(tmp_path / "dubbed.mkv", "w") as file:
        streams = [file.add_stream("pcm_s16le", 16_000, layout="mono") for _ in range(2)]
        streams[1].disposition = av.stream.Disposition.default
        for stream, samples in zip(streams, (said[::-1].copy(), said), strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            frame.rate, frame.pts = 16_000, 0
            file.mux(stream.encode(frame))
    assert Sound(tmp_path / "dubbed.mkv").read() == pytest.approx(said, abs=1e-4)


def test_samples_that_are_not_numbers_are_silent(tmp_path, said):
    spoilt = said.copy()
    spoilt[[5000, 9000]] = np.nan, np.inf
    write_video(tmp_path / "out.mp4", greys(75), Sound(sound_file(tmp_path / "a.wav", spoilt, "pcm_f32le")))
    assert correlation(Sound(tmp_path / "out.mp4").read()[:48_000], said) > 0.98


@pytest.mark.parametrize(
    ("channels", "rate", "count", "cause"),
    [(9, 16_000, 900, "9 channels"), (1, 1, 900, "1 Hz"), (1, 10**8, 900, "Hz"), (1, 48_000, 1, "empty")],
)
def test_sound_that_cannot_be_converted_is_refused_as_it_is_opened(tmp_path, channels, rate, count, cause):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(2 * channels * count))
    with pytest.raises(TalkingError, match=f"a.wav: .*{cause}"):
        Sound(tmp_path / "a.wav")
