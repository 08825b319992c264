"""An avatar's training data from one clip: matted pictures, and the face, expression and pose in each."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from talking.avatar.camera import rotation, to_world
from talking.face import landmarks
from talking.face.articulation import articulation_of
from talking.face.expressions import spread_moves
from talking.face.pose import Pose, fit_pose, template
from talking.face.rig import Rig
from talking.footage.clips import Clip
from talking.footage.crops import bridged, head_regions, points_in
from talking.footage.shoulders import track_shoulders

_IRISES = np.ravel(landmarks.IRISES)


@dataclass
class TrackedClip:
    pixels: np.ndarray  # [frames, 478, 3] the tracked points in the crop
    faces: np.ndarray  # [frames, 478, 3] in face space
    head: Pose  # [frames] from face space to the world
    articulation: np.ndarray  # [frames, 4]

    def expression(self, rig: Rig) -> np.ndarray:
        """[frames, 478, 3]. It is what lasts for half a second, so it carries neither syllables nor blinks."""
        left_over = self.faces - rig.neutral - np.tensordot(self.articulation, rig.speech, 1)
        lasting = gaussian_filter1d(median_filter(left_over, 13, axes=0, mode="nearest"), 2, axis=0, mode="nearest")
        lasting[:, _IRISES] = 0
        return (rig.shut(rig.neutral + lasting * landmark_confidence()) - rig.neutral).astype(np.float32)

    def gaze(self, rig: Rig) -> np.ndarray:
        """[frames, 2]"""
        return (self.faces - rig.neutral)[:, _IRISES, :2].mean(1)


def landmark_confidence() -> np.ndarray:
    """How far the tracker's points show the face and not its own guesses, as at the outline and in depth: [478, 3]."""
    shape, features = template().shape, [*landmarks.LIPS, *np.ravel(landmarks.EYES), *np.ravel(landmarks.BROWS)]
    known = shape[features + landmarks.OVAL, :2].astype(float)
    inside = spread_moves(known, (np.arange(len(known)) < len(features))[:, None] * 1.0, shape[:, :2], 0.2)
    return (inside.clip(0, 1) * [1, 1, 0]).astype(np.float32)


def track_crops(clip: Clip, size: int, shape: np.ndarray, only: np.ndarray | None = None) -> TrackedClip:
    """Of every frame, or `only` some (bool [frames]). Head poses best fit `shape` [478, 3], the person's if known."""
    regions, nearest = head_regions(clip), bridged(np.arange(len(clip.points)), clip.found)
    frames = range(len(regions)) if only is None else np.flatnonzero(only)
    pixels = np.array([points_in(regions[frame], clip.points[nearest[frame]], size) for frame in frames])
    world = to_world(pixels, size)
    head = fit_pose(shape, gaussian_filter1d(world, 0.8, axis=0, mode="nearest"))
    faces = fit_pose(shape, world).undo(world).astype(np.float32)
    return TrackedClip(pixels, faces, head, articulation_of(faces, template().with_opening).astype(np.float32))


def body_in(pictures: np.ndarray, reference: np.ndarray, chin: float, pose: Pose) -> Pose:
    """The body's pose in each of `pictures`, given its `pose` in `reference`, where the chin is at y = `chin`."""
    shoulders = gaussian_filter1d(track_shoulders(reference, (chin + 1) / 2, pictures), 1, axis=0, mode="nearest")
    turns = np.array([rotation([0, 0, angle]) for angle in shoulders[:, 0]])
    shifts = turns @ pose.shift + np.c_[shoulders[:, 1:], np.zeros(len(turns))]
    return Pose(turns @ pose.rotation, np.full(len(turns), pose.scale), shifts)
