"""How pictures differ to an image classifier. Pictures are RGB [batch, 3, h, w], from 0 to 1."""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor, nn

from talking import models


@cache
def _resnet(device: torch.device) -> nn.ModuleList:
    net = models.from_transformers("ResNetForImageClassification", "resnet").resnet
    return nn.ModuleList([net.embedder.embedder, nn.Sequential(net.embedder.pooler, net.encoder.stages[0])]).to(device)


def features(pictures: Tensor) -> Iterator[Tensor]:
    """ResNet-18's two earliest maps, float32 [batch, 64, y, x] each."""
    maps = (pictures - 0.45) / 0.225
    for stage in _resnet(pictures.device):
        maps = stage(maps)
        yield maps.float()


def perceptual(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([(p - q).abs().mean() for p, q in zip(features(a), features(b), strict=True)]).sum()
