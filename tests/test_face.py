from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from talking import TalkingError
from talking.avatar.pipeline import AvatarPipeline
from talking.face.articulation import OPENING, eye_opening, measure
from talking.face.expressions import ACTIONS, EMOTIONS, expression_of, strengths
from talking.face.matte import cut_out
from talking.face.pose import Pose, template, to_face_space
from talking.face.reading import read_strengths
from talking.face.rig import Rig
from talking.face.tracker import FaceTracker, main_face
from talking.footage.labels import emotion_label
from talking.media.images import read_image
from talking.options import AvatarOptions


@given(st.integers(0, 1000), st.floats(10, 900))
def test_pose_is_recovered(seed, scale):
    pose = Pose(Rotation.random(rng=seed).as_matrix(), np.array(scale), np.array([300.0, -20, 5]))
    face, found = to_face_space(pose.apply(template().shape))
    assert face == pytest.approx(template().shape, abs=1e-4) and found.scale == pytest.approx(scale)


@given(st.sampled_from(list(EMOTIONS)), st.floats(0, 0.2))
def test_speech_alone_parts_the_lips_and_a_blink_shuts_the_eyes(name, opening):
    articulation = np.outer([0, opening], template().with_opening)
    faces = Rig(template().shape)(articulation, expression_of(strengths(name)), np.array([1.0, 0]), np.zeros((2, 2)))
    assert measure(faces)[:, OPENING] == pytest.approx([0, opening], abs=0.004)
    assert eye_opening(faces)[0] <= 0 < 0.04 < eye_opening(faces)[1]


def test_a_video_shows_changes_that_one_picture_cannot():
    faces = template().shape + expression_of(np.outer([0, 0, 0, 0.45], np.array(ACTIONS) == "smile"))
    alone, together = read_strengths(faces[3:])[0], read_strengths(faces)
    assert together[:3].max() < 0.05 and together[3, 0] > alone[0] + 0.2


def test_strangers_are_read_by_expression_not_by_shape(shared):
    def read(name):
        points, _ = main_face(read_image(shared / "stills/portraits" / name), name)
        return read_strengths(to_face_space(points[None])[0])[0]

    assert read("nasa_astronaut.png")[ACTIONS.index("smile")] > 0.9
    for name in ("grace_hopper.jpg", "sargent_lady_agnew.jpg", "mona_lisa.jpg"):
        assert read(name).max() < 0.25, name


def test_two_faces_are_noted_and_a_profile_is_refused(shared):
    assert "2 faces" in main_face(read_image(shared / "stills/portraits/american_gothic.jpg"), "pair")[1][0]
    with pytest.raises(TalkingError, match=r"mother.*profile"):
        main_face(read_image(shared / "stills/portraits/whistlers_mother.jpg", 1200), "mother")


def test_a_small_face_is_found_lost_and_found_again():
    picture = np.full((720, 1280, 3), 200, np.uint8)
    picture[300:480, 900:1080] = AvatarPipeline(AvatarOptions(size=180, background="#c8c8c8")).still()
    points = FaceTracker().track([picture, picture, np.zeros_like(picture), *[picture] * 11])
    assert np.isnan(points[2]).all()
    assert points[[0, -1], :, :2].mean(1) == pytest.approx(np.array([[990, 405]] * 2), abs=15)


def test_a_person_is_cut_out_of_a_cluttered_room():
    random = np.random.default_rng(0)
    room = np.kron(random.integers(40, 240, (16, 8, 3)), np.ones((32, 64, 1))) + random.normal(0, 4, (512, 512, 3))
    person = AvatarPipeline(AvatarOptions(background="transparent")).still()
    alpha = person[..., 3:] / 255
    picture = (alpha * person[..., :3] + (1 - alpha) * room).clip(0, 255).astype(np.uint8)
    found, true = cut_out(picture, main_face(picture, "room")[0])[..., 3] > 127, alpha[..., 0] > 0.5
    assert (found & true).sum() / (found | true).sum() > 0.93


@pytest.mark.parametrize(
    ("path", "label"),
    [
        ("Actor_05/01-01-06-01-02-02-05.mp4", "fearful"),
        ("1001_DFA_DIS_XX.flv", "disgusted"),
        ("M003/video/front/fear/level_3/001.mp4", "fearful"),
        ("W009_surprised_2_014.mp4", "surprised"),
        ("me/Happy/IMG_0042.MOV", "happy"),
        ("happy/holiday/happy_birthday.mp4", None),
    ],
)
def test_emotion_labels(path, label):
    assert emotion_label(Path(path)) == label


def test_faces_are_chosen_from_the_left(shared):
    pair = read_image(shared / "stills/portraits/american_gothic.jpg")
    (left, notes), (right, _) = (main_face(pair, "pair", face) for face in (1, 2))
    assert left[:, 0].max() < right[:, 0].min() and notes == ["pair has 2 faces; number 1 from the left was used."]
    assert "the largest was used, number 2 from the left" in main_face(pair, "pair")[1][0]
    with pytest.raises(TalkingError, match="has 2 faces, so there is no face 3"):
        main_face(pair, "pair", 3)
