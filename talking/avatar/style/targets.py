"""One style's training targets: views of the avatar, repainted by our teacher or another tool."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from talking.avatar.camera import orbit_camera
from talking.avatar.model import PROPORTION_POINTS, Avatar
from talking.avatar.reenactment import reenact
from talking.avatar.renderer import motion_inputs
from talking.avatar.style.teacher import Exemplar, repaint
from talking.avatar.train.dataset import choose_frames
from talking.avatar.train.losses import style_statistics
from talking.face.matte import extend
from talking.face.pose import template, to_face_space
from talking.face.rig import Rig
from talking.footage.clips import Clip
from talking.footage.mattes import cut_outs
from talking.media.images import read_image
from talking.motion.stream import at_rest
from talking.splat.rasterizer import coverage, rasterize
from talking.splat.scene import Camera, Gaussians
from talking.threads import in_order

_ANGLES = ((0, 0), (-48, 14), (48, 14))
_MARGIN = 40  # pixels beyond the crop, which turned views show
_STYLISED_FRAMES = 24
_PROPORTION_SHARE = 0.6  # of the way to a painted face's


class View(NamedTuple):
    gaussians: Gaussians
    camera: Camera
    target: Tensor  # [h, w, 3]
    weights: Tensor  # [gaussians] how much each learns from this view


class StyleTarget(NamedTuple):
    views: list[View]
    statistics: Tensor  # [256] what the style encoder reads
    proportions: Tensor  # [points, 2]
    has_face: bool


def _proportions(avatar: Avatar, face: np.ndarray, share: float) -> Tensor:
    """A `share` of the way from the avatar's face to `face` [478, 3], made symmetric since painted heads are turned."""
    moves = (Rig(template().shape).shut(face) - avatar.rig.neutral)[PROPORTION_POINTS, :2]
    moves[:4, 0] = 0  # on the middle line; the rest come in pairs
    pairs = moves[4:].reshape(-1, 2, 2)
    moves[4:] = ((pairs + pairs[:, ::-1] * [-1, 1]) / 2).reshape(-1, 2)
    return avatar.neutral.new_tensor(share * moves.clip(-0.15, 0.15))


@torch.no_grad()
def target_from_picture(avatar: Avatar, path: Path) -> StyleTarget:
    style, motion = Exemplar.of(read_image(path, 2048)), at_rest()
    motion.articulation[0] = 0.11 * template().with_opening  # so that the teeth are painted too
    inputs = motion_inputs(avatar, motion)
    gaussians = avatar(inputs)[0]
    face = avatar.rest_poses()[1].apply((avatar.bind_face + inputs.moves[0]).cpu().numpy())
    frame = (256 + 2 * _MARGIN, 256 + _MARGIN / 2), 512 + 4 * _MARGIN, 512 + 2 * _MARGIN  # centre, width, height
    cameras = [Camera(usual.view, usual.focal, *frame) for usual in (orbit_camera(512, 512, *at) for at in _ANGLES)]
    drawn = [rasterize(gaussians, camera).cpu().numpy() for camera in cameras]

    def paint(index: int) -> np.ndarray:
        camera, colour, alpha = cameras[index], drawn[index][..., :3], drawn[index][..., 3]
        viewed = face @ camera.view[:3, :3].T + camera.view[:3, 3]
        points = np.c_[viewed[:, :2] / viewed[:, 2:] * camera.focal + camera.centre, viewed[:, 2]]
        return repaint(colour / alpha.clip(0.01)[..., None], alpha, points, style)

    # The views' strokes do not line up, so each Gaussian learns from the one that shows it best, the front if in doubt.
    shown = torch.stack([coverage(gaussians, camera) for camera in cameras])
    shown[0] *= 2.2
    weights = (shown / shown.amax(0).clamp_min(1e-6)) ** 12
    targets = map(avatar.neutral.new_tensor, in_order(paint, range(len(cameras))))
    views = [View(gaussians, *parts) for parts in zip(cameras, targets, weights, strict=True)]
    has_face, shape = style.face is not None, avatar.rig.neutral if style.face is None else to_face_space(style.face)[0]
    statistics = style_statistics(avatar.neutral.new_tensor(style.colours).permute(2, 0, 1))
    return StyleTarget(views, statistics, _proportions(avatar, shape, _PROPORTION_SHARE * has_face), has_face)


@torch.no_grad()
def target_from_clips(avatar: Avatar, clips: list[Clip]) -> StyleTarget:
    size, views, faces = avatar.about.size, [], []
    for clip, wanted in zip(clips, choose_frames(clips, _STYLISED_FRAMES), strict=True):
        if not wanted.any():
            continue
        pictures = np.array(list(cut_outs(clip, size, wanted)))
        inputs, tracked = reenact(avatar, clip, wanted, pictures, by_ear=False)
        faces.append(tracked.faces[wanted])
        for gaussians, picture in zip(avatar(inputs), pictures, strict=True):
            target = extend(picture[..., :3] / picture[..., 3:].clip(1).astype(np.float32), picture[..., 3] > 200)
            weights = torch.ones_like(gaussians.opacities)
            views.append(View(gaussians, orbit_camera(size, size), avatar.neutral.new_tensor(target), weights))
    statistics = style_statistics(views[-1].target.permute(2, 0, 1), avatar.neutral.new_tensor(picture[..., 3]) > 250)
    return StyleTarget(views, statistics, _proportions(avatar, np.concatenate(faces).mean(0), 1.0), True)
