"""The blocks that Hallo2 adds to Stable Diffusion's UNet.

Feature maps are (batch * frames, width, y, x). A transformer's `prepare` does the work that is the same at every
denoising step, and returns the remaining arguments of its `forward`.
"""

from typing import Any

import torch
import torch.nn.functional as F
from diffusers.models.attention import FeedForward
from diffusers.models.embeddings import SinusoidalPositionalEmbedding
from torch import Tensor, nn

from talking.portrait.hallo2.attention import Attention, Folded
from talking.portrait.hallo2.config import MOTION_FRAMES, TIME_POSITIONS, AnimationConfig

Prepared = tuple[Tensor, ...]


def to_tokens(maps: Tensor) -> Tensor:
    """(n, width, y, x) -> (n, positions, width)"""
    return maps.flatten(2).mT


def add_tokens(maps: Tensor, tokens: Tensor) -> Tensor:
    """Add (n, positions, width) to (n, width, y, x)."""
    return maps + tokens.mT.unflatten(2, maps.shape[2:])


class Entry(nn.Module):
    """The way into each kind of transformer."""

    def __init__(self, width: int, inner: int, config: AnimationConfig) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(config.groups, width, eps=1e-6)
        self.proj_in = nn.Linear(width, inner)

    def enter(self, maps: Tensor) -> Tensor:
        """(n, width, y, x) -> (n, positions, inner)"""
        return self.proj_in(to_tokens(self.norm(maps)))


class BankWriter(Entry):
    """A spatial transformer as far as the tokens that ReferenceNet hands to the denoiser."""

    def __init__(self, width: int, config: AnimationConfig) -> None:
        super().__init__(width, width, config)
        self.norm1 = nn.LayerNorm(width)

    def bank_entry(self, maps: Tensor) -> Tensor:
        return self.norm1(self.enter(maps))


class SpatialTransformer(BankWriter):
    """Attention within a frame and to the portrait, then to the identity."""

    def __init__(self, width: int, config: AnimationConfig) -> None:
        super().__init__(width, config)
        self.attn1 = Attention(width, config.heads)
        self.norm2 = nn.LayerNorm(width)
        self.attn2 = Attention(width, config.heads, config.context_width)
        self.norm3 = nn.LayerNorm(width)
        self.ff = FeedForward(width)
        self.proj_out = nn.Linear(width, width)

    def prepare(self, identity: Tensor, portrait: Tensor | None = None) -> Prepared:
        """`identity` (batch, tokens, context); `portrait` (batch, versions, positions, width), read by turns."""
        folded = self.attn2.fold(identity)
        return tuple(folded) if portrait is None else (*folded, self.attn1.to_k(portrait), self.attn1.to_v(portrait))

    def forward(self, maps: Tensor, identity_keys: Tensor, identity_values: Tensor, *portrait: Tensor) -> Tensor:
        batch = identity_keys.shape[0]
        tokens = self.enter(maps)
        normed = self.norm1(tokens)
        keys, values = self.attn1.to_k(normed), self.attn1.to_v(normed)
        if portrait:
            turns = torch.arange(maps.shape[0] // batch, device=maps.device) % portrait[0].shape[1]
            keys = torch.cat([keys, portrait[0][:, turns].flatten(0, 1)], dim=1)
            values = torch.cat([values, portrait[1][:, turns].flatten(0, 1)], dim=1)
        tokens = tokens + self.attn1.attend(normed, keys, values)
        queries = self.norm2(tokens).reshape(batch, -1, tokens.shape[-1])
        tokens = tokens + Folded(identity_keys, identity_values).attend(queries).reshape(tokens.shape)
        tokens = tokens + self.ff(self.norm3(tokens))
        return add_tokens(maps, self.proj_out(tokens))


class AudioTransformer(Entry):
    """Attention to each frame's sound, in three branches that act on the background, the face and the lips."""

    def __init__(self, width: int, inner: int, config: AnimationConfig) -> None:
        super().__init__(width, inner, config)
        self.norm1 = nn.LayerNorm(inner)
        self.attn1 = Attention(inner, config.heads)
        self.norm2 = nn.LayerNorm(inner)
        self.branches: Any = nn.ModuleList(Attention(inner, config.heads, config.context_width) for _ in range(3))
        self.branch_outputs: Any = nn.ModuleList(nn.Linear(inner, inner) for _ in range(3))
        self.norm3 = nn.LayerNorm(inner)
        self.ff = FeedForward(inner)
        self.proj_out = nn.Linear(inner, width)
        for parameter in self.proj_out.parameters():  # so that training starts from the model of single frames
            nn.init.zeros_(parameter)

    def prepare(self, audio: Tensor, masks: Tensor, weights: tuple[float, float, float]) -> Prepared:
        """`audio` (batch, frames or 1, tokens, context); `masks` (batch, positions, 3); one weight per branch.

        A mask is one number per position, so it commutes with the branch's output matrix, which goes into the values.
        The three branches then are one attention with three times the heads.
        """
        keys, values, biases = [], [], []
        for branch, output, weight in zip(self.branches, self.branch_outputs, weights, strict=True):
            folded = branch.fold(audio)
            keys.append(folded.keys)
            values.append(weight * F.linear(folded.values, output.weight))
            biases.append(weight * output.bias)
        gate = masks.repeat_interleave(self.attn1.heads, dim=-1)[:, None]
        return torch.cat(keys, dim=2), torch.cat(values, dim=2), gate, torch.stack(biases).sum(0)

    def forward(self, maps: Tensor, keys: Tensor, values: Tensor, gate: Tensor, bias: Tensor) -> Tensor:
        tokens = self.enter(maps)
        tokens = tokens + self.attn1(self.norm1(tokens))
        queries = self.norm2(tokens).unflatten(0, (keys.shape[0], -1))
        tokens = tokens + Folded(keys, values).attend(queries, gate).flatten(0, 1) + bias
        tokens = tokens + self.ff(self.norm3(tokens))
        return add_tokens(maps, self.proj_out(tokens))


class TemporalAttention(Attention):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.norm = nn.LayerNorm(width)
        self.pos_encoder = SinusoidalPositionalEmbedding(width, TIME_POSITIONS)

    def forward(self, tokens: Tensor, first: int = 0) -> Tensor:
        """(n, frames, width) -> the updated frames from `first` on."""
        normed = self.pos_encoder(self.norm(tokens))
        return tokens[:, first:] + self.attend(normed[:, first:].contiguous(), self.to_k(normed), self.to_v(normed))


class MotionTransformer(Entry):
    """Attention along time at each position, over the motion frames and the clip."""

    def __init__(self, width: int, config: AnimationConfig) -> None:
        super().__init__(width, width, config)
        self.attn1 = TemporalAttention(width, config.heads)
        self.attn2 = TemporalAttention(width, config.heads)
        self.ff_norm = nn.LayerNorm(width)
        self.ff = FeedForward(width)
        self.proj_out = nn.Linear(width, width)
        for parameter in self.proj_out.parameters():  # likewise
            nn.init.zeros_(parameter)

    def prepare(self, motion: Tensor) -> Prepared:
        """`motion` (batch, 2, positions, width): the bank entries of the two frames before the clip."""
        return (self.norm(motion.flatten(0, 1).mT).mT.contiguous().view(motion.shape),)

    def forward(self, maps: Tensor, motion: Tensor) -> Tensor:
        batch = motion.shape[0]
        clip = to_tokens(self.norm(maps)).unflatten(0, (batch, -1))
        tokens = self.proj_in(torch.cat([motion.transpose(1, 2), clip.transpose(1, 2)], dim=2).flatten(0, 1))
        tokens = self.attn2(self.attn1(tokens), first=MOTION_FRAMES)  # (batch * positions, frames, width)
        tokens = self.proj_out(tokens + self.ff(self.ff_norm(tokens)))
        return add_tokens(maps, tokens.unflatten(0, (batch, -1)).transpose(1, 2).flatten(0, 1))


class Upsample(nn.Module):
    """Nearest-neighbour doubling and a 3x3 convolution, as one transposed convolution with 4/9 of the work."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, maps: Tensor) -> Tensor:
        taps = F.pad(self.conv.weight, (1, 1, 1, 1))
        taps = taps[:, :, 1:] + taps[:, :, :-1]  # neighbouring taps that read the same small pixel add up
        taps = taps[..., 1:] + taps[..., :-1]
        return F.conv_transpose2d(maps, taps.flip(2, 3).transpose(0, 1), self.conv.bias, stride=2, padding=1)


def modulate(maps: Tensor, modulation: Tensor) -> Tensor:
    """The paper's adaptive LayerNorm. `modulation` (batch, 2, width) holds the scale and shift that a prompt gives."""
    scale, shift = modulation.repeat_interleave(maps.shape[0] // modulation.shape[0], dim=0).chunk(2, dim=1)
    return add_tokens(maps, scale * F.layer_norm(to_tokens(maps), maps.shape[1:2]) + shift)
