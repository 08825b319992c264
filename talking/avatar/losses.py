"""The paper's picture losses. Pictures are premultiplied [height, width, 4], from 0 to 1."""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor, nn

from talking import models

_WINDOW = 11


@cache
def _blur_matrix(length: int, device: torch.device) -> Tensor:
    """[length - 10, length]. On small crops two matrix products are much faster than a convolution."""
    offsets = torch.arange(length) - torch.arange(length - _WINDOW + 1)[:, None] - _WINDOW // 2
    weights = (-offsets.square() / (2 * 1.5**2)).exp() * (offsets.abs() <= _WINDOW // 2)
    return (weights / weights.sum(1, keepdim=True)).to(device)


def ssim_map(a: Tensor, b: Tensor) -> Tensor:
    """Structural similarity of [channels, h, w], with the usual 11 px Gaussian window: [channels, h - 10, w - 10]."""
    down, across = (_blur_matrix(length, a.device) for length in a.shape[1:])
    mean_a, mean_b, squares, product = down @ torch.stack([a, b, a * a + b * b, a * b]) @ across.T
    mean_product, mean_squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    brightness = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
    return brightness * (2 * (product - mean_product) + 0.03**2) / (squares - mean_squares + 0.03**2)


@cache
def _resnet(device: torch.device) -> nn.ModuleList:
    from transformers import ResNetForImageClassification
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    net = ResNetForImageClassification.from_pretrained(models.locate("resnet")).resnet
    stem = net.embedder
    return (
        nn.ModuleList([stem.embedder, nn.Sequential(stem.pooler, net.encoder.stages[0])])
        .to(device)
        .eval()
        .requires_grad_(False)
    )


def _features(picture: Tensor) -> Iterator[Tensor]:
    x = (picture[None] - 0.45) / 0.225
    for stage in _resnet(picture.device):
        x = stage(x)
        yield x[0]


def perceptual(a: Tensor, b: Tensor) -> Tensor:
    """The distance between the early ResNet-18 features of two RGB crops [3, h, w]."""
    return torch.stack([(p - q).abs().mean() for p, q in zip(_features(a), _features(b), strict=True)]).sum()


def style_statistics(picture: Tensor, mask: Tensor | None = None) -> Tensor:
    """The mean and deviation [256] of each of those features in `picture` [3, h, w], or in its `mask` [h, w]."""
    parts = []
    for feature in _features(picture):
        inside = (
            ... if mask is None else nn.functional.adaptive_avg_pool2d(mask[None].float(), feature.shape[1:])[0] > 0.99
        )  # type: ignore[arg-type]
        variance, mean = torch.var_mean(feature[:, inside].flatten(1), 1)
        parts += [mean, (variance + 1e-6).sqrt()]
    return torch.cat(parts)
