"""The two networks that only the enhancer's training needs."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from talking.portrait.hallo2.config import RestorerConfig
from talking.portrait.hallo2.restorer import Encoder, Generator


class Autoencoder(nn.Module):
    """The VQGAN of clean faces. Its codes are what the restorer learns to predict."""

    def __init__(self, config: RestorerConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.codebook = nn.Embedding(config.codes, config.code_width)
        self.generator = Generator(config)
        nn.init.normal_(self.codebook.weight, std=0.1)

    def distances(self, features: Tensor) -> Tensor:
        """(n, code width, y, x) -> mean squares (n, positions, codes), in float32, as near codes differ by little."""
        with torch.autocast(features.device.type, enabled=False):
            tokens, codes = features.flatten(2).mT.float(), self.codebook.weight.float()
            return (tokens.square().sum(-1, True) - 2 * tokens @ codes.T + codes.square().sum(-1)) / codes.shape[1]

    def maps(self, codes: Tensor) -> Tensor:
        """(n, positions) -> (n, code width, y, x)"""
        return self.codebook(codes).mT.unflatten(2, (round(codes.shape[1] ** 0.5), -1))

    def decode(self, maps: Tensor) -> Tensor:
        for block in self.generator.blocks:
            maps = block(maps)
        return maps


class Critic(nn.Sequential):
    """Tells real patches from made ones, which keeps skin and hair from blurring."""

    def __init__(self, config: RestorerConfig) -> None:
        widths = [3, *(config.widths[0] << level for level in range(3))]
        layers = [(nn.Conv2d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.2)) for narrow, wide in pairwise(widths)]
        super().__init__(*(layer for pair in layers for layer in pair), nn.Conv2d(widths[-1], 1, 3, padding=1))

    def losses(self, made: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """The maker's loss, which does not reach the critic, and the critic's, which does not reach the maker."""
        fixed = {name: weight.detach() for name, weight in self.named_parameters()}
        fooled = torch.func.functional_call(self, fixed, (made,)).float()
        return -fooled.mean(), F.relu(1 - self(real).float()).mean() + F.relu(1 + self(made.detach()).float()).mean()
