"""Whisper's encoder, whose features the speech model reads.

It is written out here because importing it from transformers takes longer than rendering a short video, and pads every
input to 30 seconds. A test holds it equal to the original.
"""

from functools import cache

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

from talking import models
from talking.media.audio import SPEECH_RATE

_WIDTH, _HEADS, _BANDS, _FFT, _HOP = 384, 6, 80, 400, 160
FEATURES = 2 * _WIDTH


@cache
def _mel_filters() -> Tensor:
    """[80, 201] triangles of equal area on Slaney's scale, which is linear to 1 kHz and logarithmic above."""
    mels = np.linspace(0, 15 + 27 * np.log(SPEECH_RATE / 2000) / np.log(6.4), _BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(_FFT, 1 / SPEECH_RATE)
    triangles = [np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(_BANDS)]
    return torch.tensor(np.array(triangles), dtype=torch.float32)


def mel_levels(samples: Tensor) -> Tensor:
    """[batch, samples] to the logarithm of each band's power, [batch, 80, samples / 160]."""
    window = torch.hann_window(_FFT, device=samples.device)
    power = torch.view_as_real(torch.stft(samples, _FFT, _HOP, window=window, return_complex=True)).square().sum(-1)
    return (_mel_filters().to(samples) @ power[..., :-1]).clamp_min(1e-15).log10()


def normalised(levels: Tensor) -> Tensor:
    """`mel_levels` as the encoder takes them, the same at any recording level down to near silence."""
    return (levels - levels.amax((1, 2), keepdim=True).clamp_min(-6)).clamp_min(-8) / 4 + 1.25


def log_mel(samples: Tensor) -> Tensor:
    return normalised(mel_levels(samples))


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        names = ("q_proj", "k_proj", "v_proj", "out_proj")
        self.self_attn = nn.ModuleDict({name: nn.Linear(_WIDTH, _WIDTH, bias=name != "k_proj") for name in names})
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)
        self.fc1, self.fc2 = nn.Linear(_WIDTH, 4 * _WIDTH), nn.Linear(4 * _WIDTH, _WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        """[batch, time, 384]"""
        normed = self.self_attn_layer_norm(x)
        q, k, v = (self.self_attn[f"{n}_proj"](normed).unflatten(-1, (_HEADS, -1)).transpose(1, 2) for n in "qkv")
        x = x + self.self_attn["out_proj"](scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.fc2(gelu(self.fc1(self.final_layer_norm(x))))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv1d(_BANDS, _WIDTH, 3, padding=1), nn.Conv1d(_WIDTH, _WIDTH, 3, 2, 1)
        self.embed_positions = nn.ParameterDict({"weight": torch.empty(1500, _WIDTH)})
        self.layers = nn.ModuleList(_Layer() for _ in range(4))
        self.layer_norm = nn.LayerNorm(_WIDTH)

    def forward(self, mel: Tensor, layers: tuple[int, ...]) -> Tensor:
        """[batch, 80, 100 a second] to these `layers`' outputs, counted from 1: [batch, 50 a second, 384 each]."""
        x = gelu(self.conv2(gelu(self.conv1(mel)))).mT
        x, outputs = x + self.embed_positions["weight"][: x.shape[1]], []
        for layer in self.layers[: max(layers)]:
            x = layer(x)
            outputs.append(self.layer_norm(x) if layer is self.layers[-1] else layer_norm(x, [_WIDTH]))
        return torch.cat([outputs[number - 1] for number in layers], -1)


@cache
def encoder(device: torch.device) -> Encoder:
    with torch.device("meta"):
        model = Encoder()
    with safe_open(models.locate("whisper") / "model.safetensors", "pt") as file:
        weights = {name: file.get_tensor(f"model.encoder.{name}") for name in model.state_dict()}
    model.load_state_dict(weights, assign=True)
    return model.to(device).requires_grad_(False).eval()
