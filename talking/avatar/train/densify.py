"""Densification within a fixed number of Gaussians, so that no tensor changes shape in training."""

import torch
from torch import Tensor

from talking.avatar.model import LID_ROW, OPACITY, ROTATION, SCALE, Avatar


def choose_splits(
    avatar: Avatar, attributes: Tensor, gradients: Tensor, share: float, smallest: float
) -> tuple[Tensor, Tensor]:
    """The Gaussians that have the largest `gradients`, and as many spare or faded ones whose places their halves take.

    `share` of the free places are used. Gaussians whose log scale is under `smallest` stay whole.
    """
    free = is_unused(avatar, attributes)
    gradients = torch.where(free | (attributes[:, SCALE].amax(1) < smallest), -1, gradients)
    parents, children = [], []
    for kind in torch.arange(len(free), device=free.device).tensor_split([avatar.colour_basis.shape[1]]):
        places = kind[free[kind]]
        count = min(round(share * len(places)), int((gradients[kind] > 0).sum()))
        parents.append(kind[gradients[kind].topk(count).indices])
        children.append(places[:count])
    return torch.cat(parents), torch.cat(children)


def is_unused(avatar: Avatar, attributes: Tensor) -> Tensor:
    """bool [gaussians]: too faint to show in any frame."""
    brightening = torch.zeros_like(attributes[:, OPACITY])
    brightening[: avatar.colour_basis.shape[1]] = avatar.colour_basis[..., 3].abs().amax(0)
    return (attributes[:, OPACITY] + brightening < -4) & ~(avatar.rows == LID_ROW).any(1)


def halves(attributes: Tensor) -> tuple[Tensor, Tensor]:
    """What to add to Gaussians [n, 16] to make each into two, side by side along its longer axis."""
    w, x, y, z = torch.nn.functional.normalize(attributes[:, ROTATION]).T
    first = torch.stack([1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)], 1)
    second = torch.stack([2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)], 1)
    length, longer = attributes[:, SCALE][:, :2].max(1, keepdim=True)
    shift, shrink = torch.zeros_like(attributes), torch.zeros_like(attributes)
    shift[:, :3] = 0.6 * length.exp() * torch.where(longer == 0, first, second)
    shrink.scatter_(1, SCALE.start + longer, -0.4)
    return shrink + shift, shrink - shift
