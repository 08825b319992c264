"""An avatar against real clips of its person. docs/evaluation.md says how each figure is computed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from talking.avatar import stage
from talking.avatar.losses import ssim_map
from talking.avatar.model import Avatar, Drive
from talking.avatar.performance import body_poses, cut_outs, perform
from talking.avatar.playback import Shot, act
from talking.avatar.storage import load_avatar
from talking.avatar.sweep import labelled
from talking.evaluation.lips import LipScores, lip_scores
from talking.face import landmarks
from talking.face.articulation import eye_opening
from talking.face.matte import grow, polygon
from talking.face.tracker import Follower
from talking.files import PathLike, output_file
from talking.footage.clips import Clip, find_videos, track_clip
from talking.footage.shoulders import track_shoulders
from talking.footage.sync import lip_opening, synchronised
from talking.media.images import warp
from talking.media.writer import check_video_name, write_video
from talking.models import choose_device
from talking.progress import Progress, reporting, silent
from talking.speech.motion import at_rest


def evaluate(
    subject: PathLike,
    clips: Sequence[PathLike],
    video: PathLike | None = None,
    still: PathLike | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> dict[str, float | str]:
    """Means over all frames. `video` gets the real frame, the render and the still side by side."""
    paths = find_videos(clips)
    if video:
        check_video_name(video := output_file(video, *paths, still))
    avatar = load_avatar(subject, choose_device(device))
    shot = Shot(avatar, stage.camera(avatar.about.size, avatar.about.size), None)
    resting = _premultiplied(shot.draw(act(avatar, at_rest(), np.zeros(3)))[0])
    baseline, source = _baseline(avatar, resting, paths, still)
    scores: dict[str, list[float]] = defaultdict(list)
    lips: list[LipScores] = []
    tracked = list(map(track_clip, paths))
    frames = (frame for clip in tracked for frame in _compare(shot, clip, resting, baseline, scores, lips))
    frames = reporting(frames, "Comparing", sum(int(clip.found.sum()) for clip in tracked), progress)
    if video:
        write_video(Path(video), frames, None)
    for _ in frames:
        pass
    means = {name: float(np.mean(values)) for name, values in scores.items()}
    together = LipScores(
        np.mean([score.by_offset for score in lips], 0), float(np.mean([score.size for score in lips]))
    )
    means["sharpness"] = means.pop("gradient") / means.pop("real_gradient")
    means |= {"lip_correlation": together.correlation, "lip_offset": together.offset, "lip_size": together.size}
    return {name: round(value, 3) for name, value in means.items()} | {"frames": len(scores["psnr"]), "still": source}


def _premultiplied(straight: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(straight, cv2.COLOR_RGBA2mRGBA)


def _over_white(premultiplied: np.ndarray) -> np.ndarray:
    return np.minimum(premultiplied[..., :3].astype(int) + 255 - premultiplied[..., 3:], 255).astype(np.uint8)


def _baseline(
    avatar: Avatar, resting: np.ndarray, clips: list[Path], named: PathLike | None
) -> tuple[tuple[np.ndarray, np.ndarray], str]:
    """A still with its points, and where it came from. Avatars store no footage, only their reference frame's name."""
    name, frame = avatar.about.still
    path = Path(named) if named else clips[0].parent / Path(name).name
    if not named and not path.is_file():
        points = Follower().track([_over_white(resting)])[0]
        return (resting, points), f"the avatar at rest, because {name} is not beside the clips"
    clip = track_clip(path)
    found = np.flatnonzero(clip.found)
    frame = frame if path.name == name and frame in found else found[len(found) // 2]
    picture = next(cut_outs(clip, avatar.about.size, np.arange(len(clip.found)) == frame))
    return (picture, perform(clip, avatar.about.size, avatar.rig.neutral).pixels[frame]), f"{path.name}, frame {frame}"


def _drive(avatar: Avatar, clip: Clip, pictures: np.ndarray, resting: np.ndarray) -> tuple[Drive, np.ndarray]:
    """The clip's pose, expression, blinks and gaze, with lips from its sound alone; and its points."""
    rig, (body, head) = avatar.rig, avatar.rest_poses()
    seen = perform(clip, avatar.about.size, rig.neutral)
    expression, articulation = seen.expression(rig), synchronised(clip)[0] * avatar.habit.cpu().numpy()
    blink = (1 - eye_opening(seen.faces) / eye_opening(rig.neutral + expression)).clip(0, 1)
    faces = rig(articulation, expression, blink, seen.gaze(rig))
    chin = (head.apply(rig.neutral)[landmarks.CHIN, 1] + 1) / 2
    shoulders = gaussian_filter1d(track_shoulders(resting, chin, pictures), 1, axis=0, mode="nearest")
    keep = clip.found
    return avatar.drive(
        faces[keep], articulation[keep], expression[keep], body_poses(body, shoulders), seen.head.pick(keep)
    ), seen.pixels[keep]


def _compare(
    shot: Shot,
    clip: Clip,
    resting: np.ndarray,
    baseline: tuple[np.ndarray, np.ndarray],
    scores: dict[str, list[float]],
    lips: list[LipScores],
) -> Iterator[np.ndarray]:
    """Yields side-by-side frames, and adds to `scores` and `lips`."""
    size = shot.camera.width
    pictures = np.array(list(cut_outs(clip, size, clip.found)))
    drive, pixels = _drive(shot.avatar, clip, pictures, resting)
    follower, tracked = Follower(), np.full_like(clip.points, np.nan)
    for at, picture, points, straight in zip(
        np.flatnonzero(clip.found), pictures, pixels, shot.play([drive]), strict=True
    ):
        to_still = cv2.estimateAffinePartial2D(
            *(p[landmarks.RIGID, :2].copy() for p in (points, baseline[1])), method=cv2.LMEDS
        )[0]
        real, drawn, still = map(
            _over_white, (picture, _premultiplied(straight), warp(baseline[0], to_still, (size, size)))
        )
        tracked[at], person = follower.track([drawn])[0], picture[..., 3] > 127
        for prefix, image in (("", drawn), ("still_", still)):
            error = np.square(image / 255 - real / 255)
            scores[f"{prefix}psnr"].append(-10 * np.log10(error.mean() + 1e-10))
            scores[f"{prefix}psnr_person"].append(-10 * np.log10(error[person].mean() + 1e-10))
            scores[f"{prefix}ssim"].append(
                float(ssim_map(*(torch.tensor(p).permute(2, 0, 1) / 255 for p in (image, real))).mean())
            )
        if np.isfinite(tracked[at]).all():
            distance = np.linalg.norm((tracked[at] - points)[:, :2], axis=1)
            scores["lmd"].append(distance.mean())
            scores["lmd_lips"].append(distance[landmarks.LIPS + landmarks.MOUTH].mean())
        features = grow(
            np.any([polygon(points[part], real.shape) for part in (landmarks.LIPS, *landmarks.EYES)], 0), size / 100
        )
        for name, image in (("gradient", drawn), ("real_gradient", real)):
            scores[name].append(np.hypot(*np.gradient(image.mean(-1)))[features].mean())
        yield np.hstack([labelled(real, "real"), labelled(drawn, "avatar"), labelled(still, "aligned still")])
    if np.isfinite(tracked).any():
        lips.append(lip_scores(lip_opening(tracked), clip))
