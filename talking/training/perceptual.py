"""How pictures differ to an image classifier. Pictures are RGB [batch, 3, h, w], from 0 to 1."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

import torch
from torch import Tensor, nn

from talking import models


@cache
def _resnet(device: torch.device) -> nn.ModuleList:
    net = models.from_transformers("ResNetForImageClassification", "resnet").resnet
    first, *later = net.encoder.stages
    return nn.ModuleList([net.embedder.embedder, nn.Sequential(net.embedder.pooler, first), *later]).to(device)


def features(pictures: Tensor, stages: int = 1) -> Iterator[Tensor]:
    """The maps of ResNet-18's stem and of its first `stages`, float32 [batch, channels, y, x] each."""
    maps = (pictures - 0.45) / 0.225
    for stage in islice(_resnet(pictures.device), 1 + stages):
        maps = stage(maps)
        yield maps.float()


def perceptual(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([(p - q).abs().mean() for p, q in zip(features(a), features(b), strict=True)]).sum()
