"""The gesture model, from tracked footage of natural speech."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter1d, median_filter
from scipy.signal import find_peaks
from scipy.spatial.transform import Rotation

from talking.face import landmarks
from talking.face.articulation import eye_opening
from talking.face.expressions import ACTIONS, action_fields
from talking.face.pose import template, to_face_space
from talking.media.audio import FPS
from talking.motion.gesture_model import BROWS, GLANCE, LIDS, SHIFT, TURN, GestureModel
from talking.motion.prosody import PHASES, Prosody

SHORTEST_STRETCH, LEAST_FRAMES = 4 * FPS, 60 * FPS  # a lone sentence holds no shift of pose, and little footage loops
_LONGEST_STRETCH, _MOST_STRETCHES = 20 * FPS, 400
_NECK = np.array([0, 0.6, 0.15])  # from between the ears, in face space
_TRACKER_NOISE = np.array([1.3, 1, 1, 2, 2, 1.5, 3, 0.7, 0.7])  # frames over which each channel is smoothed
_CUT_DEGREES = 8  # in one frame; no head is so quick
_BLINK_DEPTH, _BEFORE_SHUT, _AFTER_SHUT = 0.3, 2, 4  # the least that counts, and frames
_PRIOR_BLINKS = 8  # at the overall rate, for a phase that the footage hardly has, as long silence
_RESTING_BROWS = 0.25  # the quantile of their height; brows rise more than they fall
_LEAST_GLANCE = 0.004  # in face space; less is the tracker's noise
_LIVELY_QUANTILE, _LEVELLING = 0.95, 0.7  # every speaker is taken this far towards the size of a lively one's motion
_TOP_SPEED = 5  # times a lively speaker's mean, so that a still one's rare start is not enlarged to a jerk
_BODY_SHARE = 0.5  # of the neck's motion, which is the shoulders'; the rest is the neck's own bending
_FAST_FRAMES, _RIDGE = 20, 5.0  # stress predicts only what is faster than this


class Stretch(NamedTuple):
    """Unbroken footage of one speaker, with the sound in step."""

    points: np.ndarray  # [frames, 478, 3] in pixels
    opening: np.ndarray  # [frames] as the speech model hears it
    energy: np.ndarray  # [frames] of the sound


def track_gestures(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Poses [frames, CHANNELS] about their mean, and how far the eyes are shut [frames]."""
    faces, pose = to_face_space(points)
    turns = Rotation.from_matrix(pose.rotation)
    degrees = np.degrees((turns.mean().inv() * turns).as_rotvec())
    neck = pose.apply((template().shape[landmarks.EARS].mean(0) + _NECK)[None])[:, 0, :2] / pose.scale.mean()
    brow_points = np.ravel(landmarks.BROWS)
    brows = faces[:, brow_points, 1].mean(1) / action_fields()[ACTIONS.index("lift"), brow_points, 1].mean()
    eyes = eye_opening(faces)
    usual = median_filter(eyes, FPS, mode="reflect")
    shut, corners = 1 - eyes / usual, [lid[end] for lid in landmarks.UPPER_LIDS for end in (0, -1)]
    gaze = faces[:, [iris[0] for iris in landmarks.IRISES], :2].mean(1) - faces[:, corners, :2].mean(1)
    seen = np.flatnonzero(~binary_dilation(shut > _BLINK_DEPTH / 2, iterations=2))
    gaze = (
        np.stack([np.interp(np.arange(len(gaze)), seen, axis[seen]) for axis in gaze.T], 1) if len(seen) else 0 * gaze
    )
    # A turn moves all three, as the tracker sees them; their own motion is what is left.
    turn, upper_face = np.c_[degrees[:, :2], np.ones(len(gaze))], np.c_[brows, 1 - usual / np.median(usual), gaze]
    upper_face -= turn @ np.linalg.lstsq(turn, upper_face)[0]
    glance = median_filter(upper_face[:, 2:], 5, axes=0, mode="nearest")
    glance *= (np.linalg.norm(glance, axis=1, keepdims=True) / _LEAST_GLANCE).clip(0, 2)
    poses = np.c_[degrees, _BODY_SHARE * (neck - neck.mean(0)), upper_face[:, :2], glance]
    poses = np.stack(
        [gaussian_filter1d(*pair, mode="nearest") for pair in zip(poses.T, _TRACKER_NOISE, strict=True)], 1
    )
    poses[:, BROWS] -= np.quantile(poses[:, BROWS], _RESTING_BROWS)
    return poses, shut


def _pieces(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Cut at cuts, and to lengths within which a pose has one mean."""
    pieces = []
    for stretch in (stretch for stretch in stretches if len(stretch.points) >= SHORTEST_STRETCH):
        turns = Rotation.from_matrix(to_face_space(stretch.points)[1].rotation)
        cuts = np.flatnonzero(np.degrees((turns[1:] * turns[:-1].inv()).magnitude()) > _CUT_DEGREES) + 1
        for shot in np.split(np.arange(len(stretch.points)), cuts):
            parts = np.array_split(shot, len(shot) // _LONGEST_STRETCH + 1)
            pieces += [
                Stretch(*(part[frames] for part in stretch)) for frames in parts if len(frames) >= SHORTEST_STRETCH
            ]
    return pieces[:: len(pieces) // _MOST_STRETCHES + 1]


def _levelled(tracks: list[np.ndarray]) -> list[np.ndarray]:
    """One video is made of many speakers' motion, so none may be far stiller or wilder than the rest."""
    tracks = [track.copy() for track in tracks]
    for channels in (np.r_[TURN, SHIFT], [BROWS], [LIDS]):
        speeds = [np.linalg.norm(np.diff(track[:, channels], axis=0), axis=1) + 1e-9 for track in tracks]
        lively = np.quantile([speed.mean() for speed in speeds], _LIVELY_QUANTILE)
        for track, speed in zip(tracks, speeds, strict=True):
            track[:, channels] *= min((lively / speed.mean()) ** _LEVELLING, _TOP_SPEED * lively / speed.max())
    return tracks


def fit_gestures(stretches: Iterable[Stretch]) -> GestureModel | None:
    """None if there is too little footage."""
    pieces = _pieces(stretches)
    if sum(len(piece.points) for piece in pieces) < LEAST_FRAMES:
        return None
    tracks, shuts = zip(*(track_gestures(piece.points) for piece in pieces), strict=True)
    heard = [frame for piece in pieces for frame in map(Prosody(), piece.opening, piece.energy)]
    features, phases = map(np.array, zip(*heard, strict=True))
    levelled = _levelled(list(tracks))
    fast = np.concatenate([track - gaussian_filter1d(track, _FAST_FRAMES, axis=0) for track in levelled])
    response = np.linalg.solve(features.T @ features + _RIDGE * np.eye(features.shape[1]), features.T @ fast)
    response[:, [1, 2, SHIFT.start, *np.r_[GLANCE]]] = 0  # stress has no side, and draws no glance

    shut = np.concatenate(shuts)
    peaks = find_peaks(shut[_BEFORE_SHUT:-_AFTER_SHUT], _BLINK_DEPTH, distance=_AFTER_SHUT)[0] + _BEFORE_SHUT
    if not len(peaks):
        return None
    blink = np.median([shut[peak - _BEFORE_SHUT : peak + _AFTER_SHUT + 1] / shut[peak] for peak in peaks], 0)
    blinks, frames = (np.bincount(values, minlength=len(PHASES)) for values in (phases[peaks], phases))
    chances = (blinks + _PRIOR_BLINKS) / (frames + _PRIOR_BLINKS * len(shut) / len(peaks))
    rest = np.concatenate(levelled) - features @ response
    ends = np.cumsum([len(track) for track in tracks])
    return GestureModel(
        response.astype("f4"), rest.astype("f4"), ends, blink.clip(0).astype("f4"), chances.astype("f4")
    )
