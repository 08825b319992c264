"""The enhancer's stages: a codebook of clean faces, prediction of its codes, and fusion with the input."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from talking.media.images import contact_sheet
from talking.portrait.enhancer_training.faces import Faces
from talking.portrait.enhancer_training.networks import Autoencoder, Critic
from talking.portrait.enhancer_training.settings import EnhancerSettings
from talking.portrait.hallo2.pixels import to_pictures
from talking.portrait.hallo2.restorer import Restorer
from talking.training.loop import TrainingModule
from talking.training.perceptual import perceptual

_CRITIC_FROM = 0.25  # of a stage's steps; before, there is nothing for it to tell apart
_COMMITMENT, _REVIVAL = 0.25, 0.05


class Stage(TrainingModule):
    _no_split_modules = ("Residual",)
    critic: Critic

    def __init__(self, faces: Faces, settings: EnhancerSettings, steps: int) -> None:
        super().__init__()
        self.faces, self.settings, self.steps = faces, settings, steps
        self._shown: list[Tensor] = []

    def make_optimizer(self) -> torch.optim.Optimizer:
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        return torch.optim.Adam(weights, self.settings.learning_rate, (0.9, 0.99), fused=True)

    def rate(self, step: int, group: dict[str, object]) -> float:
        return 0.5 ** ((step >= 0.8 * self.steps) + (step >= 0.9 * self.steps))

    def _picture_losses(self, made: Tensor, real: Tensor, step: int) -> dict[str, Tensor]:
        """Both are (n, 3, size, size) in [-1, 1]."""
        losses = {"pixels": F.l1_loss(made.float(), real), "perceptual": perceptual(made / 2 + 0.5, real / 2 + 0.5)}
        if self.settings.adversarial and step >= _CRITIC_FROM * self.steps:
            maker, losses["critic"] = self.critic.losses(made, real)
            losses["adversarial"] = self.settings.adversarial * maker
        return losses

    def preview(self) -> np.ndarray:
        """The input, the output and the clean face."""
        return contact_sheet(list(to_pictures(torch.stack(self._shown).float())), len(self._shown))


class CodebookStage(Stage):
    task = "Learning the codebook"

    def __init__(self, autoencoder: Autoencoder, faces: Faces, settings: EnhancerSettings) -> None:
        super().__init__(faces, settings, settings.codebook_steps)
        self.autoencoder, self.critic = autoencoder.requires_grad_(), Critic(autoencoder.config)

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        autoencoder, clean = self.autoencoder, self.faces.draw(self.settings.batch, 1, random, self.device)[0][:, 0]
        features = autoencoder.encoder(clean)[0].float()
        distances = autoencoder.distances(features.detach())
        nearest, codes = distances.min(-1)
        quantised = autoencoder.maps(codes).detach().float()
        made = autoencoder.decode(features + (quantised - features).detach())
        self._shown = [made[0].detach(), clean[0]]
        return self._picture_losses(made, clean, step) | {
            "codes": nearest.mean(),
            "commitment": _COMMITMENT * F.mse_loss(features, quantised),
            "revival": _REVIVAL * distances.amin((0, 1)).mean(),  # draws unused codes towards the faces
        }


class CodeStage(Stage):
    task = "Learning to predict codes"

    def __init__(self, restorer: Restorer, teacher: Autoencoder, faces: Faces, settings: EnhancerSettings) -> None:
        super().__init__(faces, settings, settings.code_steps)
        self.restorer, self.teacher = restorer, teacher.requires_grad_(False)
        for name, weight in restorer.named_parameters():
            predicts = not name.startswith(("codebook", "generator", "fuse"))
            weight.requires_grad_(".temp_" in name if settings.temporal_only else predicts)

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        clean, degraded = self.faces.draw(self.settings.batch, self.settings.frames, random, self.device)
        # A clip at a time, since the widest maps of a whole batch would be most of the memory.
        codes = torch.cat([self.teacher.distances(self.teacher.encoder(clip)[0]).argmin(-1) for clip in clean])
        features = torch.stack([self.restorer.encoder(clip)[0] for clip in degraded])
        logits = self.restorer.predict(features).flatten(0, 1).float()
        self._shown = [degraded[0, 0], self.teacher.decode(self.teacher.maps(logits[:1].argmax(-1)))[0], clean[0, 0]]
        losses = {"codes": 0.5 * F.cross_entropy(logits.flatten(0, 1), codes.flatten())}
        if not self.settings.temporal_only:
            losses["features"] = F.mse_loss(features.flatten(0, 1).float(), self.teacher.maps(codes).float())
        return losses


class FusionStage(Stage):
    task = "Learning fusion"

    def __init__(self, restorer: Restorer, faces: Faces, settings: EnhancerSettings) -> None:
        super().__init__(faces, settings, settings.fusion_steps)
        self.restorer, self.critic = restorer.requires_grad_(False), Critic(restorer.config)
        restorer.fuse_convs_dict.requires_grad_()

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        clean, degraded = self.faces.draw(self.settings.batch, self.settings.frames, random, self.device)
        made = restore_last(self.restorer, degraded)
        self._shown = [degraded[0, -1], made[0].detach(), clean[0, -1]]
        return self._picture_losses(made, clean[:, -1], step)


def restore_last(restorer: Restorer, clips: Tensor) -> Tensor:
    """(batch, frames, 3, size, size) -> each clip's last face, restored: (batch, 3, size, size)."""
    earlier = torch.stack([restorer.encoder(clip[:-1])[0] for clip in clips])
    features, skips = restorer.encoder(clips[:, -1])
    codes = restorer.predict(torch.cat([earlier, features[:, None]], dim=1))[:, -1].argmax(-1)
    return restorer.decode(codes, features, skips, fidelity=1)
