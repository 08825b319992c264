"""An avatar that moves as the person in a clip does."""

import cv2
import numpy as np

from talking.avatar import stage
from talking.avatar.model import Avatar, Drive
from talking.avatar.performance import Performance, body_in, perform
from talking.avatar.playback import Shot, act
from talking.face import landmarks
from talking.face.articulation import eye_opening
from talking.footage.clips import Clip
from talking.footage.sync import synchronised
from talking.speech.motion import at_rest


def premultiplied(straight: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(straight, cv2.COLOR_RGBA2mRGBA)


def resting_picture(avatar: Avatar) -> np.ndarray:
    """Premultiplied uint8 [size, size, 4], like a frame of its footage."""
    shot = Shot(avatar, stage.camera(avatar.about.size, avatar.about.size), None)
    return premultiplied(shot.draw(act(avatar, at_rest(), np.zeros(3)))[0])


def follow(
    avatar: Avatar, clip: Clip, wanted: np.ndarray, pictures: np.ndarray, by_ear: bool
) -> tuple[Drive, Performance]:
    """The pose, expression, blinks and gaze in the `wanted` frames, whose cut-outs are `pictures`.

    With `by_ear`, the lips come from the sound alone.
    """
    rig, (body, head) = avatar.rig, avatar.rest_poses()
    seen = perform(clip, avatar.about.size, rig.neutral)
    expression = seen.expression(rig)
    articulation = synchronised(clip)[0] * avatar.habit.cpu().numpy() if by_ear else seen.articulation
    blink = (1 - eye_opening(seen.faces) / eye_opening(rig.neutral + expression)).clip(0, 1)
    faces = rig(articulation, expression, blink, seen.gaze(rig))
    bodies = body_in(pictures, resting_picture(avatar), head.apply(rig.neutral)[landmarks.CHIN, 1], body)
    return avatar.drive(faces[wanted], articulation[wanted], expression[wanted], bodies, seen.head.pick(wanted)), seen
