"""The five networks of `net.pth` as one module."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from talking.portrait.hallo2.config import AUDIO_WINDOW, IDENTITY_SIZE, AnimationConfig
from talking.portrait.hallo2.unet import Denoiser, ReferenceNet


class IdentityProjection(nn.Module):
    def __init__(self, config: AnimationConfig) -> None:
        super().__init__()
        self.proj = nn.Linear(IDENTITY_SIZE, config.identity_tokens * config.context_width)
        self.norm = nn.LayerNorm(config.context_width)

    def forward(self, embedding: Tensor) -> Tensor:
        """(..., 512) -> (..., tokens, context)"""
        return self.norm(self.proj(embedding).unflatten(-1, (-1, *self.norm.normalized_shape)))


class AudioProjection(nn.Module):
    def __init__(self, config: AnimationConfig) -> None:
        super().__init__()
        self.proj1 = nn.Linear(AUDIO_WINDOW * config.wav2vec_layers * config.wav2vec_width, config.audio_hidden)
        self.proj2 = nn.Linear(config.audio_hidden, config.audio_hidden)
        self.proj3 = nn.Linear(config.audio_hidden, config.audio_tokens * config.context_width)
        self.norm = nn.LayerNorm(config.context_width)

    def forward(self, windows: Tensor) -> Tensor:
        """(..., 5 frames, wav2vec layers, wav2vec width) -> (..., tokens, context)"""
        hidden = F.relu(self.proj2(F.relu(self.proj1(windows.flatten(-3)))))
        return self.norm(self.proj3(hidden).unflatten(-1, (-1, *self.norm.normalized_shape)))


class FaceLocator(nn.Module):
    def __init__(self, config: AnimationConfig) -> None:
        super().__init__()
        self.conv_in = nn.Conv2d(3, config.locator_widths[0], 3, padding=1)
        self.blocks = nn.ModuleList()
        for narrow, wide in pairwise(config.locator_widths):
            self.blocks.extend([nn.Conv2d(narrow, narrow, 3, padding=1), nn.Conv2d(narrow, wide, 3, 2, padding=1)])
        self.conv_out = nn.Conv2d(config.locator_widths[-1], config.widths[0], 3, padding=1)

    def forward(self, region: Tensor) -> Tensor:
        """(batch, 3, y, x) -> (batch, width, y / 8, x / 8)"""
        for convolution in (self.conv_in, *self.blocks):
            region = F.silu(convolution(region))
        return self.conv_out(region)


class AnimationNetwork(nn.Module):
    def __init__(self, config: AnimationConfig) -> None:
        super().__init__()
        self.config = config
        self.reference_unet = ReferenceNet(config)
        self.denoising_unet = Denoiser(config)
        self.imageproj = IdentityProjection(config)
        self.audioproj = AudioProjection(config)
        self.face_locator = FaceLocator(config)
