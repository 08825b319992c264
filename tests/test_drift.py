import json
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from talking.errors import TalkingError
from talking.evaluation import drift
from talking.evaluation.drift import measure_drift, plot_drift
from talking.media.audio import Sound
from talking.media.images import read_image
from talking.media.video import read_frames
from talking.media.writer import write_video
from talking.portrait.render import render_portrait

EXAMPLES = Path(__file__).parents[1] / "examples"
PERIOD = 50


@pytest.fixture(autouse=True)
def short_periods(monkeypatch):
    monkeypatch.setattr(drift, "_SHORT_PERIOD", PERIOD)


def test_each_kind_of_drift_shows_in_its_own_column(tmp_path):
    photo = read_image(EXAMPLES / "portrait.jpg", 320)
    tinted = (photo * [1, 0.9, 0.8]).astype(np.uint8)
    taller = cv2.resize(photo, None, fx=1, fy=1.15, interpolation=cv2.INTER_CUBIC)[20 : 20 + len(photo)]
    pictures = photo, tinted, cv2.GaussianBlur(photo, (0, 0), 1.5), taller, np.zeros_like(photo), photo
    write_video(tmp_path / "in.mp4", (picture for picture in pictures for _ in range(PERIOD)), None)
    report = measure_drift(tmp_path / "in.mp4")
    _, colour, blur, shape, empty, same = report.periods
    assert colour.colour > 5 > 2 > blur.colour
    assert blur.sharpness < 80 < 88 < colour.sharpness
    assert shape.shape > 1.5 > colour.shape
    assert (empty.face_found, empty.shape, same.lip_sync) == (0, None, None)
    assert same.shape < 0.5
    assert same.colour < 1
    assert json.loads(json.dumps(asdict(report), allow_nan=False))["seconds"] == 12
    assert str(report).splitlines()[5].split() == ["0:08", "0%", "-", "-", "-", "-", "-"]

    plot_drift(report, tmp_path / "plot.png")
    assert np.array(Image.open(tmp_path / "plot.png")).std() > 10
    with pytest.raises(TalkingError, match=r"plot\.txt: the plot's name"):
        plot_drift(report, tmp_path / "plot.txt")


@pytest.mark.slow
def test_lips_that_slip_from_the_sound(tmp_path):
    sound = Sound(EXAMPLES / "speech.mp3")
    video = render_portrait(EXAMPLES / "portrait.jpg", sound.path, tmp_path / "good.mp4", engine="instant").path
    frames = list(islice(read_frames(video), 2 * PERIOD + 3))
    write_video(tmp_path / "slipped.mp4", frames[:PERIOD] + frames[PERIOD + 3 :], sound)
    good, slipped = measure_drift(tmp_path / "slipped.mp4").periods
    assert good.lip_sync > 0.85 > 0.7 > slipped.lip_sync
    assert good.lip_offset_ms == pytest.approx(0, abs=20)
    assert slipped.lip_offset_ms == pytest.approx(120, abs=20)


def test_a_long_video_is_measured_by_the_minute(tmp_path, monkeypatch):
    monkeypatch.setattr(drift, "_TRACKED", PERIOD)
    write_video(tmp_path / "in.mp4", [read_image(EXAMPLES / "portrait.jpg", 128)] * 25 * 125, None)
    assert [period.start for period in measure_drift(tmp_path / "in.mp4").periods] == [0, 60, 120]


def test_no_face_and_no_video(tmp_path):
    write_video(tmp_path / "wall.mp4", [np.zeros((64, 64, 3), np.uint8)] * 5, None)
    with pytest.raises(TalkingError, match=r"wall\.mp4: no face"):
        measure_drift(tmp_path / "wall.mp4")
    with pytest.raises(TalkingError, match=r"speech\.mp3: the file has no video"):
        measure_drift(EXAMPLES / "speech.mp3")
