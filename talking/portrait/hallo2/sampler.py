"""One clip from a portrait, the two frames before it and its sound."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from torch import Tensor

from talking.portrait.hallo2.masks import Masks
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.settings import Settings
from talking.portrait.hallo2.unet import Conditions

LATENT_SCALE = 0.18215
Velocity = Callable[
    [Tensor, Tensor], Tensor
]  # latents (batch, frames, 4, y, x) and timesteps (batch,) to the same shape


class Subject(NamedTuple):
    """What is the same in every clip."""

    portrait: Tensor  # (1, 4, y, x), encoded
    identity: Tensor  # (512,), not normalised
    masks: Masks
    text: list[Tensor] | None = None  # the text adapter's output


def make_scheduler(steps: int) -> DDIMScheduler:
    scheduler = DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="linear",
        clip_sample=False,
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
    )
    scheduler.set_timesteps(steps)
    scheduler.timesteps = scheduler.timesteps[:steps]  # for some counts, such as 61, rounding adds a timestep of -1
    return scheduler


def encode(vae: AutoencoderKL, pictures: Tensor) -> Tensor:
    """(n, 3, y, x) in [-1, 1] -> (n, 4, y / 8, x / 8)"""
    return vae.encode(pictures.to(vae.device, vae.dtype)).latent_dist.mean * LATENT_SCALE


def decode(vae: AutoencoderKL, latents: Tensor) -> Tensor:
    """(n, 4, y, x) -> float32 (n, 3, 8y, 8x) in [-1, 1] on the CPU. Four at a time still fit a small card."""
    batches = (latents / LATENT_SCALE).to(vae.dtype).split(4)
    return torch.cat([vae.decode(batch).sample for batch in batches]).clamp(-1, 1).float().contiguous().cpu()


def drop_patches(frames: Tensor, region: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """Turn single pixels of `frames` (..., 3, y, x) grey, outside the face's `region` (y, x)."""
    draws = torch.rand(region.shape, generator=generator)
    return frames.masked_fill((draws < rate) & (region == 0), 0)


def guidance_conditions(
    network: AnimationNetwork, subject: Subject, motion: Tensor, windows: Tensor, settings: Settings
) -> tuple[Conditions, Conditions]:
    """The unconditional and the conditional pass, from `motion` latents (2, 4, y, x) and a clip's audio `windows`."""
    like = network.imageproj.proj.weight
    identities = network.imageproj(torch.stack([torch.zeros_like(subject.identity), subject.identity]).to(like))
    # Q2: the released weights are used with the null and the real identity alternating over these six rows.
    pictures = torch.cat([subject.portrait.to(like), motion.to(like)]).repeat(2, 1, 1, 1)
    bank = [entry.unflatten(0, (2, 3)) for entry in network.reference_unet(pictures, identities.repeat(3, 1, 1))]
    audio = network.audioproj(windows.to(like))[None]
    unconditional = Conditions(
        identity=identities[:1],
        motion=[entry[:1, 1:] for entry in bank],
        audio=torch.zeros_like(audio[:, :1, :1]),  # attention to one zero token equals attention to 32
        masks=[level.to(like)[None] for level in subject.masks.levels],
        audio_weights=(settings.pose_weight, settings.face_weight, settings.lip_weight),
    )
    conditional = replace(
        unconditional,
        identity=identities[1:],
        location=network.face_locator(subject.masks.region.to(like).expand(1, 3, -1, -1)),
        # Q3: frames read the two passes' portraits by turns, counted from the first unconditional frame.
        portrait=[entry[None, :, 0].roll(len(windows), dims=1) for entry in bank],
        motion=[entry[1:, 1:] for entry in bank],
        audio=audio,
        text=subject.text,
    )
    return unconditional, conditional


def guided_velocity(network: AnimationNetwork, conditions: tuple[Conditions, Conditions], guidance: float) -> Velocity:
    denoiser = network.denoising_unet
    contexts = [denoiser.prepare(one) for one in (conditions[1:] if guidance == 1 else conditions)]

    def velocity(latents: Tensor, timesteps: Tensor) -> Tensor:
        latents = latents.to(denoiser.conv_in.weight.dtype)
        passes = [denoiser(latents, timesteps, context).float() for context in contexts]
        return passes[0] + guidance * (passes[-1] - passes[0])

    return velocity


def denoise(velocity: Velocity, latents: Tensor, steps: int) -> Iterator[Tensor]:
    """Yield the latents (batch, frames, 4, y, x) after each step, starting from noise."""
    scheduler = make_scheduler(steps)
    for timestep, placed in zip(scheduler.timesteps, scheduler.timesteps.to(latents.device), strict=True):
        latents = scheduler.step(velocity(latents, placed.expand(len(latents))), timestep, latents, return_dict=False)[
            0
        ]
        yield latents


def sample_clip(
    network: AnimationNetwork,
    vae: AutoencoderKL,
    subject: Subject,
    previous: Tensor,
    windows: Tensor,
    settings: Settings,
    generator: torch.Generator,
    on_step: Callable[[int, Tensor], None] = lambda _done, _latents: None,
) -> Tensor:
    """Frames (frames, 3, y, x) that follow `previous` (2, 3, y, x), both in [-1, 1] on the CPU, like `generator`."""
    motion = encode(vae, drop_patches(previous, subject.masks.region, settings.patch_drop, generator))
    noise = torch.randn(1, motion.shape[1], len(windows), *motion.shape[2:], generator=generator).transpose(1, 2)
    if settings.motion_noise:
        motion = motion + settings.motion_noise * torch.randn(motion.shape, generator=generator).to(motion)
    conditions = guidance_conditions(network, subject, motion, windows, settings)
    velocity = guided_velocity(network, conditions, settings.guidance)
    for done, latents in enumerate(denoise(velocity, noise.to(motion.device), settings.steps), 1):
        on_step(done, latents)
    del conditions, velocity  # decoding needs their memory
    return decode(vae, latents[0])
