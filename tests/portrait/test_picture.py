"""Pictures whose face is no face, is turned, small or covered."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from talking import TalkingError
from talking.face import landmarks
from talking.face.mesh import Region, around
from talking.face.tracker import FaceTracker, find_faces
from talking.media.images import read_image
from talking.media.video import read_frames
from talking.portrait.picture import find_portrait


@pytest.fixture
def portrait_of(tmp_path):
    def find(picture, **options):
        (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(tmp_path / "photo.bmp")
        return find_portrait(tmp_path / "photo.bmp", **options)

    return find


def frame_of(folder, index):
    return next(frame for at, frame in enumerate(read_frames(min(folder.iterdir()))) if at == index)


@pytest.mark.parametrize("name", ["puppy.png", "kitten.jpg", "alpaca.jpg", "cat_close.jpg"])
def test_pets_are_refused(shared, name):
    with pytest.raises(TalkingError, match="Only human faces work"):
        find_portrait(shared / "stills/hard" / name)


def test_paintings_prints_and_cartoons_are_faces(shared):
    pictures = [path for path in (shared / "stills/styles").iterdir() if "wave" not in path.name]
    for path in [*pictures, shared / "stills/hard/cartoon_girl.png"]:
        assert find_portrait(path).notes == (), path.name


def test_a_fold_of_the_curtain_between_two_people_is_no_face(shared):
    person = frame_of(shared / "footage/rooms/standing", 20)
    pair = cv2.resize(np.hstack([person[:, ::-1], person]), None, fx=8 / 9, fy=8 / 9, interpolation=cv2.INTER_AREA)
    assert [round(face[:, 0].mean() / 1920, 1) for face in find_faces(pair)] == [0.2, 0.8]


def test_a_neck_or_a_chin_is_no_further_face(shared):
    people = [frame_of(shared / "footage/voxceleb2" / name, 20) for name in ("id01460", "id01228")]
    assert len(find_faces(np.hstack([cv2.resize(person, (480, 480)) for person in people]))) == 2


def test_a_track_ends_at_a_cut_to_a_muzzle_in_the_same_place(renderers, shared):
    portrait = renderers("example")[0]
    person = around(portrait.points).crop(portrait.pixels, 300, 1.3)
    muzzle = Region(496, 834, 326, 0.03).crop(read_image(shared / "stills/hard/alpaca.jpg"), 300, 1.3)
    assert np.isfinite(FaceTracker().track([person, person, muzzle, muzzle])[:, 0, 0]).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.parametrize("name", ["example", "frederick_douglass.jpg"])
def test_a_turned_picture_is_stood_upright(renderers, portrait_of, name, turns):
    upright = renderers(name)[0]
    turned = np.ascontiguousarray(np.rot90(upright.pixels, turns))
    found = portrait_of(turned)
    assert np.array_equal(found.pixels, upright.pixels) and np.array_equal(found.points, upright.points)
    assert "was turned" in found.notes[0] and not find_faces(turned)


def test_a_small_face_in_24_megapixels_is_cropped_to(example, portrait_of):
    wall = Image.new("RGB", (6000, 4000), "grey")
    wall.paste(Image.open(example).resize((213, 213)), (5200, 1700))
    found = portrait_of(wall)
    left, top, right, bottom = found.box
    assert found.pixels.shape == (1280, 1920, 3) and "face is small" in found.notes[0]
    assert bottom - top > 80 and found.pixels[top:bottom, left:right].std() > 20


@pytest.mark.parametrize("thing", ["mask", "microphone", "hand"])
def test_a_covered_mouth_is_refused(renderers, portrait_of, thing):
    portrait = renderers("example")[0]
    picture, (x, y) = Image.fromarray(portrait.pixels), portrait.points[landmarks.LIPS, :2].mean(0)
    pen = ImageDraw.Draw(picture)
    if thing == "mask":
        pen.rounded_rectangle((x - 85, y - 50, x + 85, y + 65), 30, "lightblue")
    elif thing == "microphone":
        pen.line((x, y, x + 60, y + 250), "black", 30)
        pen.circle((x, y), 42, "#333")
    else:
        for row in (-30, -8, 14, 36):
            pen.rounded_rectangle((x - 60, y + row - 11, x + 200, y + row + 11), 11, "#c99478", "#8a5c48")
    with pytest.raises(TalkingError, match="the mouth is covered"):
        portrait_of(picture)


def test_a_wide_open_mouth_with_its_tongue_is_refused(shared, portrait_of):
    with pytest.raises(TalkingError, match="too wide open"):
        portrait_of(frame_of(shared / "footage/voxceleb2/unnamed_Talking-F_00015", 20))


def test_a_mouth_past_the_edge_is_refused_but_not_a_chin(example, tmp_path):
    whole = find_portrait(example)
    for name, lowest in (("chin", 18), ("mouth", 0)):  # the points under the lower lip and on top of the upper
        Image.fromarray(whole.pixels[: round(whole.points[lowest, 1]) + 6]).save(tmp_path / f"{name}.png")
    assert not find_portrait(tmp_path / "chin.png").notes
    with pytest.raises(TalkingError, match="edge cuts off the mouth"):
        find_portrait(tmp_path / "mouth.png")
