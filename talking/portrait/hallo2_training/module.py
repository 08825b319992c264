"""One stage of Hallo2's training: appearance from single frames, or motion and sound from clips."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from talking.media.images import contact_sheet
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.pixels import to_pictures
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2_training.examples import Examples
from talking.portrait.hallo2_training.objective import draw, sample_losses
from talking.portrait.hallo2_training.settings import Hallo2Settings
from talking.training.loop import TrainingModule


class Hallo2Module(TrainingModule):
    largest_gradient = 1.0
    _no_split_modules = ("ResnetBlock2D", "FeedForward", "TemporalAttention")  # `prepare` reads the others' weights

    def __init__(
        self,
        network: AnimationNetwork,
        adapter: TextAdapter | None,
        examples: Examples,
        settings: Hallo2Settings,
        moving: bool,
        decode: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.network, self.adapter, self.examples = network, adapter, examples
        self.settings, self.moving, self._decode = settings, moving, decode
        self.task = "Stage 2: motion" if moving else "Stage 1: appearance"
        self.steps = settings.motion_steps if moving else settings.appearance_steps
        self._shown: Tensor | None = None
        network.reference_unet.recompute = network.denoising_unet.recompute = settings.recompute
        network.requires_grad_(not moving or settings.motion_trains == "everything")
        layers = network.denoising_unet.attending
        for part in (network.audioproj, *(layer.audio for layer in layers), *(layer.motion for layer in layers)):
            part.requires_grad_(moving and settings.motion_trains != "adapter")
        if adapter:
            adapter.requires_grad_()

    def make_optimizer(self) -> torch.optim.Optimizer:
        def group(module: nn.Module | None, rate: float) -> list[dict]:
            weights = [weight for weight in module.parameters() if weight.requires_grad] if module else []
            return [{"params": weights, "lr": rate}] if weights else []

        groups = group(self.network, self.settings.learning_rate) + group(self.adapter, self.settings.adapter_rate)
        return torch.optim.AdamW(groups, weight_decay=0.01, fused=True)

    def rate(self, step: int, group: dict[str, object]) -> float:
        cooling = (self.steps - step) / max(self.settings.cool_down * self.steps, 1)
        return min((step + 1) / (self.settings.warm_up + 1), 1, cooling)

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        settings = self.settings
        count = settings.motion_batch if self.moving else settings.appearance_batch
        batch = self.examples.draw(count, self.moving, random, self.device)
        draws = draw(batch, settings.motion_noise, settings.dropout)
        # Drawn alike in every process, since shards must run the same layers. That pass has no adapter to train.
        guided = np.random.default_rng([settings.seed, step]).random() >= settings.unconditional
        guided |= self.moving and settings.motion_trains == "adapter"
        losses, expected = sample_losses(self.network, self.adapter, batch, draws, guided)
        if guided:
            some, hardest = slice(None, None, max(1, expected.shape[1] // 2)), draws.timesteps.argmax(0, keepdim=True)
            self._shown = torch.cat([batch.portrait[:, None], batch.frames[:, some], expected[:, some]], 1)[hardest][0]
        return {"diffusion": losses.mean()}

    def preview(self) -> np.ndarray | None:
        """A portrait, real frames, and what one pass made of them at the batch's highest level of noise."""
        if self._shown is None:
            return None
        return contact_sheet(list(to_pictures(self._decode(self._shown))), len(self._shown))
