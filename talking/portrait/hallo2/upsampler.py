"""The x2 upsampler of the 4K stage: residual-in-residual dense blocks (RRDB)."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from talking.portrait.hallo2.config import UpsamplerConfig

RESIDUAL_SCALE = 0.2
SLOPE = 0.2


class DenseBlock(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        for index, outgoing in enumerate([growth] * 4 + [width]):
            self.add_module(f"conv{index + 1}", nn.Conv2d(width + index * growth, outgoing, 3, padding=1))

    def forward(self, maps: Tensor) -> Tensor:
        *growing, last = self.children()
        grown = maps
        for convolution in growing:
            grown = torch.cat([grown, F.leaky_relu(convolution(grown), SLOPE)], dim=1)
        return maps + RESIDUAL_SCALE * last(grown)


class ResidualDenseBlocks(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.rdb1, self.rdb2, self.rdb3 = (DenseBlock(width, growth) for _ in range(3))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + RESIDUAL_SCALE * self.rdb3(self.rdb2(self.rdb1(maps)))


class Upsampler(nn.Module):
    def __init__(self, config: UpsamplerConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.conv_first = nn.Conv2d(12, width, 3, padding=1)
        self.body = nn.Sequential(*(ResidualDenseBlocks(width, config.growth) for _ in range(config.blocks)))
        self.conv_body, self.conv_up1, self.conv_up2, self.conv_hr = (
            nn.Conv2d(width, width, 3, padding=1) for _ in range(4)
        )
        self.conv_last = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, pictures: Tensor) -> Tensor:
        """(n, 3, y, x) in [0, 1], with even sides -> (n, 3, 2y, 2x), not clamped."""
        maps = self.conv_first(F.pixel_unshuffle(pictures, 2))
        maps = maps + self.conv_body(self.body(maps))
        for convolution in (self.conv_up1, self.conv_up2):
            maps = F.leaky_relu(convolution(F.interpolate(maps, scale_factor=2.0)), SLOPE)
        return self.conv_last(F.leaky_relu(self.conv_hr(maps), SLOPE))

    def tiled(self, pictures: Tensor, tile: int = 512, margin: int = 40) -> Tensor:
        """The same for pictures of any size, in bounded memory."""
        height, width = pictures.shape[-2:]
        even = F.pad(pictures, (0, width % 2, 0, height % 2), mode="replicate")
        large = even.new_empty(*even.shape[:2], 2 * even.shape[2], 2 * even.shape[3])
        for y, x in product(range(0, height, tile), range(0, width, tile)):
            top, left = min(y, margin), min(x, margin)
            piece = self(even[..., y - top : y + tile + margin, x - left : x + tile + margin])
            piece = piece[..., 2 * top : 2 * (top + tile), 2 * left : 2 * (left + tile)]
            large[..., 2 * y : 2 * (y + tile), 2 * x : 2 * (x + tile)] = piece
        return large[..., : 2 * height, : 2 * width]
