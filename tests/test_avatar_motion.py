"""Each part of `Motion` shows in an avatar's frames."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from talking.avatar.pipeline import AvatarPipeline
from talking.avatar.storage import preset_subjects
from talking.face.articulation import eye_opening
from talking.face.pose import to_face_space
from talking.face.tracker import main_face
from talking.motion.stream import at_rest
from talking.options import AvatarOptions

every_subject = pytest.mark.parametrize("subject", list(preset_subjects()))


def tracked(subject, motion):
    frames = AvatarPipeline(AvatarOptions(subject=subject, size=256))([motion])
    return to_face_space(np.array([main_face(frame, "render")[0] for frame in frames]))


@every_subject
def test_the_head_nods_shakes_and_tilts_as_it_is_told(subject):
    motion = at_rest(4)
    motion.turn[1:] = np.radians(8) * np.eye(3)
    rest, *turned = tracked(subject, motion)[1].rotation
    assert Rotation.from_matrix(rest.T @ turned).as_rotvec(degrees=True) == pytest.approx(8 * np.eye(3), abs=3.5)


@every_subject
def test_a_blink_shuts_the_eyes(subject):
    motion = at_rest(2)
    motion.blink[1] = 1
    opened, shut = eye_opening(tracked(subject, motion)[0])
    assert shut < 0.5 * opened
