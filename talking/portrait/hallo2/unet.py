"""Stable Diffusion's UNet in its two roles: ReferenceNet, which reads pictures, and the denoiser."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from diffusers.models.downsampling import Downsample2D
from diffusers.models.embeddings import TimestepEmbedding, Timesteps
from diffusers.models.resnet import ResnetBlock2D
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from talking.portrait.hallo2.blocks import (
    AudioTransformer,
    BankWriter,
    MotionTransformer,
    Prepared,
    SpatialTransformer,
    Upsample,
    modulate,
)
from talking.portrait.hallo2.config import LATENT_CHANNELS, AnimationConfig


class Layer(nn.Module):
    """A residual block, and the transformers after it if `attends`."""

    spatial: Any  # a SpatialTransformer, but only a BankWriter at the end of ReferenceNet
    audio: AudioTransformer
    motion: MotionTransformer

    def __init__(self, incoming: int, level: int, attends: bool, config: AnimationConfig) -> None:
        super().__init__()
        self.level, self.width, self.attends = level, config.widths[level], attends
        self.resnet = ResnetBlock2D(
            in_channels=incoming,
            out_channels=self.width,
            temb_channels=4 * config.widths[0],
            groups=config.groups,
            eps=1e-5,
        )
        if attends:
            self.spatial = SpatialTransformer(self.width, config)


class Stage(nn.Module):
    """The layers of one resolution, and the step to the next."""

    def __init__(self, layers: list[Layer], resample: nn.Module | None = None) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(layers)
        self.resample = resample


class UNet(nn.Module):
    recompute = False  # keep only each layer's input for the backward pass, which then runs the layer again

    def __init__(self, config: AnimationConfig) -> None:
        super().__init__()
        widths, bottom = config.widths, len(config.widths) - 1
        self.conv_in = nn.Conv2d(LATENT_CHANNELS, widths[0], 3, padding=1)
        self.time_proj = Timesteps(widths[0], flip_sin_to_cos=True, downscale_freq_shift=0)
        self.time_embedding = TimestepEmbedding(widths[0], 4 * widths[0])

        self.down_blocks: Any = nn.ModuleList()
        skips = [widths[0]]
        for level, width in enumerate(widths):
            incoming = [skips[-1]] + [width] * (config.layers - 1)
            layers = [Layer(channels, level, level < bottom, config) for channels in incoming]
            self.down_blocks.append(Stage(layers, Downsample2D(width, True, name="op") if level < bottom else None))
            skips += [width] * (config.layers + (level < bottom))

        self.mid_block = Stage([Layer(widths[-1], bottom, attends, config) for attends in (True, False)])

        self.up_blocks: Any = nn.ModuleList()
        for level, width in reversed(list(enumerate(widths))):
            incoming = [widths[min(level + 1, bottom)]] + [width] * config.layers
            layers = [Layer(channels + skips.pop(), level, level < bottom, config) for channels in incoming]
            self.up_blocks.append(Stage(layers, Upsample(width) if level else None))

        # In running order, which is also the order of the bank.
        self.attending = [layer for layer in self.modules() if isinstance(layer, Layer) and layer.attends]

    def traverse(self, maps: Tensor, timesteps: Tensor, attend: Callable[[Layer, Tensor], Tensor]) -> Tensor:
        """Take `maps` (n, width, y, x) at `timesteps` (n,) down and up again. `attend` runs a layer's transformers."""
        time = self.time_embedding(self.time_proj(timesteps).to(maps.dtype))

        def once(layer: Layer, maps: Tensor) -> Tensor:
            maps = layer.resnet(maps, time)
            return attend(layer, maps) if layer.attends else maps

        run = partial(checkpoint, once, use_reentrant=False) if self.recompute else once
        skips = [maps]
        for stage in self.down_blocks:
            for layer in stage.layers:
                skips.append(run(layer, skips[-1]))
            if stage.resample:
                skips.append(stage.resample(skips[-1]))
        maps = skips[-1]
        for layer in self.mid_block.layers:
            maps = run(layer, maps)
        for stage in self.up_blocks:
            for layer in stage.layers:
                maps = run(layer, torch.cat([maps, skips.pop()], dim=1))
            if stage.resample:
                maps = stage.resample(maps)
        return maps


class ReferenceNet(UNet):
    def __init__(self, config: AnimationConfig) -> None:
        super().__init__(config)
        self.attending[-1].spatial = BankWriter(config.widths[0], config)  # nothing reads what would follow

    def forward(self, latents: Tensor, identity: Tensor) -> list[Tensor]:
        """`latents` (n, 4, y, x), `identity` (n, tokens, context) -> the bank: (n, positions, width) per layer."""
        bank = []

        def attend(layer: Layer, maps: Tensor) -> Tensor:
            bank.append(layer.spatial.bank_entry(maps))
            if isinstance(layer.spatial, SpatialTransformer):
                return layer.spatial(maps, *layer.spatial.prepare(identity))
            return maps

        self.traverse(self.conv_in(latents), latents.new_zeros(len(latents)), attend)
        return bank.copy()  # recomputation appends again


@dataclass(frozen=True)
class Conditions:
    """What steers one pass of the denoiser. What is None is left out, along with the blocks that only read it."""

    identity: Tensor  # (batch, tokens, context)
    location: Tensor | None = None  # (batch, width, y, x), from the face locator
    portrait: Sequence[Tensor] | None = None  # per layer (batch, versions, positions, width)
    motion: Sequence[Tensor] | None = None  # per layer (batch, 2, positions, width)
    audio: Tensor | None = None  # (batch, frames or 1, tokens, context)
    masks: Sequence[Tensor] = ()  # per level (batch, positions, 3): background, face, lips
    audio_weights: tuple[float, float, float] = (1.0, 1.0, 1.0)  # pose, face, lips
    text: Sequence[Tensor] | None = None  # per layer (batch, 2, width)


class LayerInputs(NamedTuple):
    spatial: Prepared
    text: Tensor | None
    audio: Prepared | None
    motion: Prepared | None


class Context(NamedTuple):
    """`Conditions` in the form that every step of a clip reuses."""

    location: Tensor | None
    layers: dict[Layer, LayerInputs]


class Denoiser(UNet):
    def __init__(self, config: AnimationConfig) -> None:
        super().__init__(config)
        self.conv_norm_out = nn.GroupNorm(config.groups, config.widths[0])
        self.conv_out = nn.Conv2d(config.widths[0], LATENT_CHANNELS, 3, padding=1)
        # The release gives most audio transformers the width of the level above. Its bottom level also has motion
        # transformers outside the middle block, which never run (Q1) and are not built.
        full_width = [*self.mid_block.layers, *(layer for stage in self.down_blocks for layer in stage.layers[1:])]
        for layer in self.attending:
            inner = layer.width if layer in full_width else config.widths[max(layer.level - 1, 0)]
            layer.audio = AudioTransformer(layer.width, inner, config)
            layer.motion = MotionTransformer(layer.width, config)

    def prepare(self, conditions: Conditions) -> Context:
        portrait, text, audio, motion = conditions.portrait, conditions.text, conditions.audio, conditions.motion
        layers = {}
        for index, layer in enumerate(self.attending):
            layers[layer] = LayerInputs(
                layer.spatial.prepare(conditions.identity, portrait[index] if portrait else None),
                text[index] if text else None,
                None
                if audio is None
                else layer.audio.prepare(audio, conditions.masks[layer.level], conditions.audio_weights),
                layer.motion.prepare(motion[index]) if motion else None,
            )
        return Context(conditions.location, layers)

    def forward(self, latents: Tensor, timesteps: Tensor, context: Context) -> Tensor:
        """Predict the velocity of `latents` (batch, frames, 4, y, x) at `timesteps` (batch,)."""
        batch, frames = latents.shape[:2]

        def attend(layer: Layer, maps: Tensor) -> Tensor:
            inputs = context.layers[layer]
            maps = layer.spatial(maps, *inputs.spatial)
            if inputs.text is not None:
                maps = modulate(maps, inputs.text)
            if inputs.audio:
                maps = layer.audio(maps, *inputs.audio)
            return layer.motion(maps, *inputs.motion) if inputs.motion else maps

        maps = self.conv_in(latents.flatten(0, 1))
        if context.location is not None:
            maps = maps + context.location.repeat_interleave(frames, dim=0)
        maps = maps.contiguous(memory_format=torch.channels_last)  # so that maps and tokens share their memory
        maps = self.traverse(maps, timesteps.repeat_interleave(frames), attend)
        return self.conv_out(F.silu(self.conv_norm_out(maps))).unflatten(0, (batch, frames))
