"""The articulator with its examples and losses."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool1d, smooth_l1_loss

from talking.face.articulation import CONSONANTS, OPENING, SEALED
from talking.speech import whisper
from talking.speech.model import Architecture, Articulator
from talking.speech_training.examples import EXAMPLE_FRAMES, PIECE_FRAMES
from talking.training.loop import TrainingModule

_BATCH, _NOISES = 30, 6  # pieces share their noise, which is slow to draw
_FEATURE_NOISE = 2  # it leaves only the features' strongest directions, which are the ones that other voices share
_WEIGHTS = (0.5, 2, 0.5, 0.7, 0, 0, *[0.15] * 4)  # of each channel's error
_CONSONANT_WEIGHT = 0.15
# Where the lips meet, the aim is below zero, so that an unsure answer still shuts them. It matters most for p, b and m,
# so each of these has two values: elsewhere, and there. Openings are in units.
_SHUT_BELOW, _SHUT_AIM, _SHUT_WEIGHT = (0.15, 0.3), (-0.07, -0.2), (0.4, 1.6)
_HABIT = 0.6  # this share of a piece's mean error is put down to its speaker, and forgiven
_MOST_GAIN = 1.5


def example_type(architecture: Architecture) -> np.dtype:
    features, values = (EXAMPLE_FRAMES, whisper.FEATURES), (EXAMPLE_FRAMES, architecture.channels)
    return np.dtype([("features", "f2", features), ("values", "f4", values)])


class SpeechModule(TrainingModule):
    def __init__(self, examples: np.ndarray, architecture: Architecture, steps: int) -> None:
        super().__init__()
        self.examples, self.steps, self.articulator = examples, steps, Articulator(architecture)

    def _pieces(self, count: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Features [count, frames, 768] and articulation [count, frames, channels], in units."""
        chosen = random.integers(len(self.examples), size=(count, 1))
        frames = random.choice(range(0, EXAMPLE_FRAMES, PIECE_FRAMES), (count, 1)) + np.arange(PIECE_FRAMES)
        features, values = (self.examples[name][chosen, frames] for name in ("features", "values"))
        return torch.from_numpy(features).float(), torch.from_numpy(values / self.articulator.unit)

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        features, target = (part.to(self.device) for part in self._pieces(_BATCH, random))
        noise = torch.randn_like(features[:_NOISES]).repeat(_BATCH // _NOISES, 1, 1)
        found = self.articulator(features + _FEATURE_NOISE * noise).float()
        sealed = max_pool1d(target[..., SEALED : SEALED + 1].sum(-1), 3, 1, 1)[..., None]
        below, aim, stress = (low + sealed * (high - low) for low, high in (_SHUT_BELOW, _SHUT_AIM, _SHUT_WEIGHT))
        shut = (target < below) & (torch.arange(target.shape[-1], device=self.device) == OPENING)
        error = torch.where(shut, stress * (found - aim).clamp_min(0), found - target)
        speaking = (target != 0) & ~shut
        error = error - _HABIT * speaking * (error * speaking).sum(1, True) / speaking.sum(1, True).clamp_min(1)
        change = torch.where(shut, found.clamp_min(0), found - target).diff(dim=1)
        weight = target.new_tensor(_WEIGHTS[: target.shape[-1]])
        missed = binary_cross_entropy_with_logits(found[..., CONSONANTS], target[..., CONSONANTS], reduction="none")
        return {"consonants": _CONSONANT_WEIGHT * missed.sum(-1).mean()} | {
            name: (weight * smooth_l1_loss(part, torch.zeros_like(part), reduction="none", beta=0.3)).mean()
            for name, part in (("position", error), ("velocity", change))
        }

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 1.5e-3, weight_decay=0.5, fused=True)

    def rate(self, step: int, group: dict[str, object]) -> float:
        return min((step + 1) / 100, 1 - step / self.steps)

    @torch.no_grad()
    def finished(self) -> Articulator:
        """An unsure network mumbles, so its outputs are scaled up to the size of the real movements."""
        model, (features, target) = self.articulator.cpu(), self._pieces(1000, np.random.default_rng(0))
        found = model(features)
        found[..., OPENING].clamp_(min=0)
        gains = (target.square().mean((0, 1)) / found.square().mean((0, 1))).sqrt()
        gains[CONSONANTS] = 1
        for parameter in model.exit.parameters():
            parameter.transpose(0, -1).mul_(gains.nan_to_num(1).clamp(1, _MOST_GAIN))
        return model
