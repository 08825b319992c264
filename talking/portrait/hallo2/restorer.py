"""The face restorer of the 4K stage: a VQGAN whose codes a transformer predicts, across space and across frames."""

import torch
import torch.nn.functional as F
from diffusers.models.downsampling import Downsample2D
from diffusers.models.resnet import ResnetBlock2D
from torch import Tensor, nn

from talking.portrait.hallo2.blocks import Upsample, add_tokens, to_tokens
from talking.portrait.hallo2.config import RestorerConfig

Skips = dict[int, Tensor]  # the encoder's (n, width, side, side), by side


class Residual(ResnetBlock2D):
    def __init__(self, incoming: int, width: int, groups: int) -> None:
        super().__init__(in_channels=incoming, out_channels=width, temb_channels=None, groups=groups, eps=1e-6)  # type: ignore[arg-type]

    def forward(self, maps: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(maps, None)  # type: ignore[arg-type]


class SelfAttention(nn.Module):
    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(groups, width, eps=1e-6)
        self.q, self.k, self.v, self.proj_out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, maps: Tensor) -> Tensor:
        tokens = to_tokens(self.norm(maps))
        attended = F.scaled_dot_product_attention(self.q(tokens), self.k(tokens), self.v(tokens))
        return add_tokens(maps, self.proj_out(attended))


def _level(incoming: int, width: int, attends: bool, groups: int) -> list[nn.Module]:
    blocks: list[nn.Module] = []
    for channels in (incoming, width):
        blocks.append(Residual(channels, width, groups))
        if attends:
            blocks.append(SelfAttention(width, groups))
    return blocks


def _middle(width: int, groups: int) -> list[nn.Module]:
    return [Residual(width, width, groups), SelfAttention(width, groups), Residual(width, width, groups)]


def _head(width: int, outgoing: int, groups: int) -> list[nn.Module]:
    return [nn.GroupNorm(groups, width, eps=1e-6), nn.Conv2d(width, outgoing, 3, padding=1)]


class Encoder(nn.Module):
    def __init__(self, config: RestorerConfig) -> None:
        super().__init__()
        widths, groups = config.widths, config.groups
        self.blocks = nn.ModuleList([nn.Conv2d(3, widths[0], 3, padding=1)])
        for level, width in enumerate(widths):
            bottom = level == len(widths) - 1
            self.blocks.extend(_level(widths[max(level - 1, 0)], width, bottom, groups))
            self.blocks.extend(_middle(width, groups) if bottom else [Downsample2D(width, True, padding=0, name="op")])
        self.blocks.extend(_head(widths[-1], config.code_width, groups))

    def forward(self, faces: Tensor) -> tuple[Tensor, Skips]:
        """(n, 3, size, size) in [-1, 1] -> (n, code width, y, x), and the last map of each middle resolution."""
        maps, skips = faces.contiguous(), {}
        for block in self.blocks:
            if isinstance(block, Downsample2D) and maps.shape[-1] < faces.shape[-1]:
                skips[maps.shape[-1]] = maps
            maps = block(maps)
        return maps, skips


class Generator(nn.Module):
    def __init__(self, config: RestorerConfig) -> None:
        super().__init__()
        widths, groups = config.widths[::-1], config.groups
        self.blocks = nn.ModuleList([nn.Conv2d(config.code_width, widths[0], 3, padding=1)])
        self.blocks.extend(_middle(widths[0], groups))
        for level, width in enumerate(widths):
            self.blocks.extend(_level(widths[max(level - 1, 0)], width, level == 0, groups))
            self.blocks.extend([Upsample(width)] if level < len(widths) - 1 else _head(width, 3, groups))


class Fusion(nn.Module):
    """Pulls the generator's features towards the input face."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.encode_enc = Residual(2 * width, width, groups)
        self.scale, self.shift = (
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1), nn.LeakyReLU(0.2), nn.Conv2d(width, width, 3, padding=1)
            )
            for _ in range(2)
        )

    def forward(self, maps: Tensor, skip: Tensor, fidelity: float) -> Tensor:
        both = self.encode_enc(torch.cat([skip, maps], dim=1))
        return maps + fidelity * (maps * self.scale(both) + self.shift(both))


class CodeLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.self_attn, self.temp_attn = (nn.MultiheadAttention(width, heads, batch_first=True) for _ in range(2))
        self.norm1, self.norm2, self.temp_norm, self.temp_ffn_norm = (nn.LayerNorm(width) for _ in range(4))
        self.linear1, self.temp_linear1 = (nn.Linear(width, 2 * width) for _ in range(2))
        self.linear2, self.temp_linear2 = (nn.Linear(2 * width, width) for _ in range(2))

    def forward(self, tokens: Tensor, places: Tensor) -> Tensor:
        """`tokens` (batch, frames, positions, width); `places` (positions, width) marks queries and keys."""
        tokens = tokens + _attend(self.self_attn, self.norm1(tokens), places)
        tokens = (tokens + self.linear2(F.gelu(self.linear1(self.norm2(tokens))))).transpose(1, 2)
        tokens = tokens + _attend(self.temp_attn, self.temp_norm(tokens), places[:, None])
        return (tokens + self.temp_linear2(F.gelu(self.temp_linear1(self.temp_ffn_norm(tokens))))).transpose(1, 2)


def _attend(attention: nn.MultiheadAttention, tokens: Tensor, places: Tensor) -> Tensor:
    """Self-attention along the third of four axes."""
    placed = (tokens + places).flatten(0, 1)
    return attention(placed, placed, tokens.flatten(0, 1), need_weights=False)[0].reshape(tokens.shape)


class Restorer(nn.Module):
    """Run `encoder`, `predict` and `decode` in turn. Only `predict` looks across frames."""

    def __init__(self, config: RestorerConfig) -> None:
        super().__init__()
        self.config = config
        width, sides = config.transformer_width, [config.size >> level for level in range(len(config.widths))]
        self.encoder = Encoder(config)
        self.feat_emb = nn.Linear(config.code_width, width)
        self.position_emb = nn.Parameter(torch.zeros(sides[-1] ** 2, width))
        self.ft_layers = nn.ModuleList(CodeLayer(width, config.heads) for _ in range(config.transformer_layers))
        self.idx_pred_layer = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, config.codes, bias=False))
        self.codebook = nn.Embedding(config.codes, config.code_width)
        self.generator = Generator(config)
        middle = zip(sides[1:-1], config.widths[1:-1], strict=True)
        self.fuse_convs_dict = nn.ModuleDict({str(side): Fusion(width, config.groups) for side, width in middle})

    def predict(self, features: Tensor) -> Tensor:
        """(batch, frames, code width, y, x) -> logits (batch, frames, positions, codes)"""
        tokens = self.feat_emb(features.flatten(3).mT)
        for layer in self.ft_layers:
            tokens = layer(tokens, self.position_emb)
        return self.idx_pred_layer(tokens)

    def decode(self, codes: Tensor, features: Tensor, skips: Skips, fidelity: float) -> Tensor:
        """`codes` (n, positions) and the encoder's results -> (n, 3, size, size), about [-1, 1] and not clamped."""
        maps = _match_statistics(self.codebook(codes).mT.contiguous().view(features.shape), features)
        unused = dict(skips)
        for block in self.generator.blocks:
            maps = block(maps)
            side = maps.shape[-1]
            if isinstance(block, Residual) and side in unused:  # after the first residual block of a resolution
                maps = self.fuse_convs_dict[str(side)](maps, unused.pop(side), fidelity)
        return maps


def _match_statistics(maps: Tensor, target: Tensor) -> Tensor:
    variance, mean = torch.var_mean(maps, dim=(2, 3), keepdim=True)
    target_variance, target_mean = torch.var_mean(target, dim=(2, 3), keepdim=True)
    return (maps - mean) * ((target_variance + 1e-5) / (variance + 1e-5)).sqrt() + target_mean
