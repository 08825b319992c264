"""The diffusion loss. Each sample has its own timestep and weight, and reads nothing of another."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.sampler import make_scheduler
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2.unet import Conditions
from talking.portrait.hallo2_training.examples import Batch

_NOISE_OFFSET, _LARGEST_SNR = 0.05, 5


class Draws(NamedTuple):
    """All that is left to chance in a batch's loss."""

    timesteps: Tensor  # (batch,)
    noise: Tensor  # like the frames
    motion_noise: Tensor  # like the motion frames
    named: Tensor  # bool (batch, 3): whether ReferenceNet is told the identity with the portrait and each motion frame
    kept: Tensor  # bool (batch, 3): whether the motion frames, the audio and the text are given


def draw(batch: Batch, motion_noise: float, dropout: float) -> Draws:
    count, device = len(batch.frames), batch.frames.device
    offset = torch.randn(count, 1, batch.frames.shape[2], 1, 1, device=device)
    deviations = motion_noise * torch.rand(count, *[1] * (batch.motion.ndim - 1), device=device)
    return Draws(
        torch.randint(len(_signal()), (count,), device=device),
        torch.randn_like(batch.frames) + _NOISE_OFFSET * offset,
        deviations * torch.randn_like(batch.motion),
        torch.rand(count, 3, device=device) < 0.5,  # the sampler alternates the null and the real one (Q2 and Q3)
        torch.rand(count, 3, device=device) >= dropout,
    )


@cache
def _signal() -> Tensor:
    """(1000,) the share of the variance that is signal, on the sampler's own schedule."""
    return make_scheduler(1).alphas_cumprod


def _where(kept: Tensor, values: Tensor) -> Tensor:
    return values * kept.view(*kept.shape, *[1] * (values.ndim - kept.ndim))


def conditions_of(
    network: AnimationNetwork, adapter: TextAdapter | None, batch: Batch, draws: Draws, guided: bool
) -> Conditions:
    """What the sampler gives its conditional pass if `guided`, and else its unconditional one."""
    moving, pictures = batch.motion.numel() > 0, batch.portrait[:, None]
    if moving:
        pictures = torch.cat([pictures, _where(draws.kept[:, 0], batch.motion + draws.motion_noise)], dim=1)
    told = network.imageproj(_where(draws.named[:, : pictures.shape[1]], batch.identity[:, None]))
    entries = network.reference_unet(pictures.flatten(0, 1), told.flatten(0, 1)) if guided or moving else []
    bank = [entry.unflatten(0, pictures.shape[:2]) for entry in entries]
    text = None
    if adapter and guided:
        text = [_where(draws.kept[:, 2] & batch.text.any(1), layer) for layer in adapter(batch.text)]
    return Conditions(
        identity=network.imageproj(batch.identity * guided),
        location=network.face_locator(batch.region[:, None].expand(-1, 3, -1, -1)) if guided else None,
        portrait=[entry[:, :1] for entry in bank] if guided else None,
        motion=[entry[:, 1:] for entry in bank] if moving else None,
        audio=_where(draws.kept[:, 1] & guided, network.audioproj(batch.audio)) if moving else None,
        masks=batch.masks,
        text=text,
    )


def sample_losses(
    network: AnimationNetwork, adapter: TextAdapter | None, batch: Batch, draws: Draws, guided: bool = True
) -> tuple[Tensor, Tensor]:
    """Each sample's weighted loss (batch,), and the clean frames that the network expects."""
    share = _signal().to(draws.timesteps.device)[draws.timesteps]
    signal, noise = (part.sqrt().view(-1, 1, 1, 1, 1) for part in (share, 1 - share))
    noisy, denoiser = signal * batch.frames + noise * draws.noise, network.denoising_unet
    noisy.requires_grad_()  # on a CPU, torch crashes in a GroupNorm that learns behind frozen layers, channels last
    context = denoiser.prepare(conditions_of(network, adapter, batch, draws, guided))
    velocity = denoiser(noisy, draws.timesteps, context).float()
    errors = (velocity - (signal * draws.noise - noise * batch.frames)).square().flatten(1).mean(1)
    weights = (_LARGEST_SNR * (1 - share)).clamp_max(1)  # min(SNR + 1, 5) / (SNR + 1)
    return weights * errors, (signal * noisy - noise * velocity).detach()
