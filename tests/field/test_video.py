"""Odd videos and pictures, at the place where they enter."""

from fractions import Fraction
from itertools import product

import av
import numpy as np
import pytest
from PIL import Image, ImageCms

from talking import TalkingError
from talking.media.images import read_image
from talking.media.video import read_frames
from tests.field.makers import face, greys, halved, video_file

SKIN = (200, 140, 110)


def skin(**conversion):
    frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), SKIN, np.uint8), "rgb24")
    frame.color_trc = frame.color_primaries = 1
    return frame.reformat(**conversion)


@pytest.mark.parametrize(("matrix", "span"), list(product(["ITU601", "ITU709"], ["MPEG", "JPEG"])))
def test_colours_follow_the_video_s_matrix_and_range(tmp_path, matrix, span):
    frame = skin(format="yuv420p", dst_colorspace=matrix, dst_color_range=span)
    tags = {"colorspace": frame.colorspace, "color_range": frame.color_range}
    assert next(read_frames(video_file(tmp_path / "a.mp4", [frame], tags=tags)))[9, 9].tolist() == pytest.approx(
        SKIN, abs=3
    )


@pytest.mark.slow
@pytest.mark.parametrize("curve", ["HLG", "PQ"])
def test_a_phone_s_hdr_video_is_not_washed_out(tmp_path, curve):
    # By the formulas of BT.2100, with white at 203 cd/m2 and a peak of 1000.
    to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * (to_2020 @ (np.array(SKIN) / 255) ** 2.4)
    if curve == "PQ":
        power = (nits / 10_000) ** 0.1593
        signal = ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.8438
    else:
        scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000) ** (-1 / 6)
        signal = np.where(scene < 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log(abs(12 * scene - 0.28467)) + 0.55991)
    frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 65535 * signal).astype(np.uint16), "rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range="MPEG")
    tags = {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 16 if curve == "PQ" else 18}
    assert next(read_frames(video_file(tmp_path / "a.mov", [frame], tags=tags)))[9, 9].tolist() == pytest.approx(
        SKIN, abs=8
    )


@pytest.mark.parametrize(("quarters", "mirrored"), list(product(range(4), [False, True])))
def test_every_turn_and_mirroring_is_applied(tmp_path, quarters, mirrored):
    picture = np.array(face(64))[8:56]
    shown = next(read_frames(video_file(tmp_path / "a.mp4", [picture], turn=(90 * quarters, mirrored))))
    assert abs(shown.astype(int) - np.rot90(picture, quarters)[:, :: -1 if mirrored else 1]).mean() < 5


def test_pixels_that_are_not_square_are_stretched(tmp_path):
    path = video_file(tmp_path / "a.mp4", greys(1), tags={"sample_aspect_ratio": Fraction(3, 2)})
    assert next(read_frames(path)).shape == (32, 48, 3)


def test_joined_recordings_keep_one_size_and_every_frame(tmp_path):
    parts = [video_file(tmp_path / "part.ts", part).read_bytes() for part in (greys(50), greys(100, 64)[50:])]
    (tmp_path / "all.ts").write_bytes(b"".join(parts))
    frames = np.array(list(read_frames(tmp_path / "all.ts")))
    assert frames.shape == (100, 32, 32, 3) and frames.mean((1, 2, 3)) == pytest.approx(range(0, 200, 2), abs=2.5)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_cut_off_video_without_sound_is_refused(tmp_path, name):
    pictures = list(np.random.default_rng(0).integers(256, size=(75, 32, 32, 3), dtype=np.uint8))
    path = video_file(tmp_path / name, pictures, movflags="+faststart")
    assert len(list(read_frames(path))) == 75
    with pytest.raises(TalkingError, match=f"{name}.*cut off"):
        list(read_frames(halved(path)))


def test_a_floating_point_picture_is_not_black(tmp_path):
    grey = np.array(face(32).convert("L"))
    Image.fromarray(grey / np.float32(255)).save(tmp_path / "a.tif")
    assert abs(read_image(tmp_path / "a.tif")[..., 0] - grey.astype(int)).max() <= 1


@pytest.mark.filterwarnings("error")
def test_broken_exif_and_a_broken_profile_are_passed_over_in_silence(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    face().save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0broken", icc_profile=profile[:200])
    assert abs(read_image(tmp_path / "a.jpg") - np.array(face(), int)).mean() < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "avif", "tif", "bmp", "gif"])
def test_a_cut_off_picture_gives_one_message(tmp_path, capfd, suffix):
    face().save(path := tmp_path / f"a.{suffix}")
    assert read_image(path).shape == (160, 160, 3)
    with pytest.raises(TalkingError, match=rf"a\.{suffix}: .*cut off"):
        read_image(halved(path))
    assert capfd.readouterr().err == ""
