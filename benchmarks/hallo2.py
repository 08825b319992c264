"""Hallo2's time and memory for one clip, with seeded weights, beside a plain eager baseline.

python benchmarks/hallo2.py               # on a GPU
python benchmarks/hallo2.py --small-card  # what fits an 8 GB card
python benchmarks/hallo2.py --count       # the arithmetic of one step, on any machine
"""

import argparse
import gc
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from talking.models import choose_device
from talking.portrait.hallo2 import compilation, sampler
from talking.portrait.hallo2.attention import Attention
from talking.portrait.hallo2.blocks import (
    AudioTransformer,
    MotionTransformer,
    SpatialTransformer,
    Upsample,
    add_tokens,
)
from talking.portrait.hallo2.checkpoint import Checkpoint, own_path
from talking.portrait.hallo2.config import MOTION_FRAMES, AnimationConfig, RestorerConfig, UpsamplerConfig
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.pixels import to_pictures
from talking.portrait.hallo2.restorer import Restorer
from talking.portrait.hallo2.settings import Runtime, Settings
from talking.portrait.hallo2.unet import Conditions, Layer
from talking.portrait.hallo2.upsampler import Upsampler
from talking.portrait.hallo2.weights import for_inference, save

MODES = ("plain", "eager", "compiled", "ahead-of-time")


def cross(attention: Attention, tokens: Tensor, context: Tensor) -> Tensor:
    return attention.attend(tokens, attention.to_k(context), attention.to_v(context))


def plain_spatial(block: SpatialTransformer, maps: Tensor, identity: Tensor, portrait: Tensor) -> Tensor:
    tokens, half = block.enter(maps), len(maps) // 2
    normed = block.norm1(tokens)
    attended = cross(block.attn1, normed, torch.cat([normed, portrait], dim=1))
    attended[:half] = block.attn1(normed[:half])
    tokens = tokens + attended
    tokens = tokens + cross(block.attn2, block.norm2(tokens), identity)
    return add_tokens(maps, block.proj_out(tokens + block.ff(block.norm3(tokens))))


def plain_audio(block: AudioTransformer, maps: Tensor, audio: Tensor, masks: Tensor, weights: tuple) -> Tensor:
    tokens = block.enter(maps)
    tokens = tokens + block.attn1(block.norm1(tokens))
    normed = block.norm2(tokens)
    for branch, output, mask, weight in zip(
        block.branches, block.branch_outputs, masks.split(1, -1), weights, strict=True
    ):
        tokens = tokens + weight * output(mask * cross(branch, normed, audio))
    return add_tokens(maps, block.proj_out(tokens + block.ff(block.norm3(tokens))))


def plain_motion(block: MotionTransformer, maps: Tensor, motion: Tensor) -> Tensor:
    frames = torch.cat([motion.mT.unflatten(-1, maps.shape[2:]), maps.unflatten(0, (2, -1))], dim=1).flatten(0, 1)
    tokens = block.enter(frames).unflatten(0, (2, -1)).transpose(1, 2).flatten(0, 1)
    tokens = block.attn2(block.attn1(tokens))
    tokens = block.proj_out(tokens + block.ff(block.ff_norm(tokens)))
    return add_tokens(maps, tokens[:, MOTION_FRAMES:].unflatten(0, (2, -1)).transpose(1, 2).flatten(0, 1))


def plain_velocity(
    network: AnimationNetwork, conditions: tuple[Conditions, Conditions], guidance: float
) -> sampler.Velocity:
    """The baseline: the release's arithmetic on our modules. Both passes are one batch, and nothing is folded."""
    denoiser, (null, real) = network.denoising_unet, conditions
    frames = real.audio.shape[1]
    identity = torch.cat([null.identity, real.identity]).repeat_interleave(frames, dim=0)
    audio = torch.cat([torch.zeros_like(real.audio[0]), real.audio[0]])
    location = torch.cat([torch.zeros_like(real.location), real.location]).repeat_interleave(frames, dim=0)

    def attend(layer: Layer, maps: Tensor) -> Tensor:
        index = denoiser.attending.index(layer)
        portrait = real.portrait[index][0].roll(-frames, dims=0).repeat(frames, 1, 1)
        maps = plain_spatial(layer.spatial, maps, identity, portrait)
        maps = plain_audio(layer.audio, maps, audio, real.masks[layer.level], real.audio_weights)
        return plain_motion(layer.motion, maps, torch.cat([null.motion[index], real.motion[index]]))

    def velocity(latents: Tensor, timesteps: Tensor) -> Tensor:
        maps = denoiser.conv_in(latents[0].to(location.dtype).repeat(2, 1, 1, 1)) + location
        with patch.object(Upsample, "forward", lambda block, maps: block.conv(F.interpolate(maps, scale_factor=2.0))):
            maps = denoiser.traverse(maps, timesteps.expand(len(maps)), attend)
        without, given = denoiser.conv_out(F.silu(denoiser.conv_norm_out(maps))).float().chunk(2)
        return (without + guidance * (given - without))[None]

    return velocity


def step_teraflops(config: AnimationConfig, make_velocity: Callable) -> tuple[float, float]:
    """The work of one guided step, and the work that is done once for all steps of a clip."""
    with torch.device("meta"), torch.no_grad():
        network, clip = AnimationNetwork(config), compilation.random_clip(config)
        network.requires_grad_(False)
        conditions = sampler.guidance_conditions(network, *clip[:3], Settings())
        with FlopCounterMode(display=False) as once:
            velocity = make_velocity(network, conditions, Settings.guidance)
        with FlopCounterMode(display=False) as step:
            velocity(clip.latents, torch.zeros(1))
    return step.get_total_flops() / 1e12, once.get_total_flops() / 1e12


def seeded(kind: Callable[..., nn.Module], *arguments: object, **keywords: object) -> nn.Module:
    """A network with the same random weights on every run, none of them left at zero."""
    torch.manual_seed(0)
    network = kind(*arguments, **keywords)
    for module in network.modules():
        if isinstance(module, nn.Linear):
            module.reset_parameters()
    return network.eval().requires_grad_(False)


def seeded_vae(widths: tuple[int, ...] = (128, 256, 512, 512), layers: int = 2, groups: int = 32) -> AutoencoderKL:
    kinds = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    return seeded(AutoencoderKL, block_out_channels=widths, layers_per_block=layers, norm_num_groups=groups, **kinds)


@contextmanager
def prepared(mode: str, config: AnimationConfig, device: torch.device, packages: Path) -> Iterator[tuple]:
    dtype = Runtime().dtype(device)
    if mode == "ahead-of-time":
        compilation.build_packages(config, packages, device, dtype)
    with device:
        network, vae = seeded(AnimationNetwork, config).to(dtype), nn.Module.to(seeded_vae(), dtype)
    if mode == "plain":
        with patch.object(sampler, "guided_velocity", plain_velocity):
            yield network, vae
        return
    network = for_inference(network, dtype)
    if mode == "compiled":
        compilation.compile_blocks(network, vae)
    if mode == "ahead-of-time":
        compilation.use_packages(network, packages)
    yield network, vae


@torch.no_grad()
def measure(mode: str, config: AnimationConfig, device: torch.device, given: argparse.Namespace) -> tuple:
    """The start of a row of the table, the seconds for a clip, and its frames."""
    torch.manual_seed(1)
    clip, previous = compilation.random_clip(config), torch.rand(MOTION_FRAMES, 3, config.size, config.size) * 2 - 1
    start = time.perf_counter()
    with prepared(mode, config, device, given.packages) as (network, vae):

        def run(steps: int) -> tuple[float, Tensor]:
            start, settings, generator = time.perf_counter(), Settings(steps=steps), torch.Generator().manual_seed(2)
            frames = sampler.sample_clip(network, vae, clip.subject, previous, clip.windows, settings, generator)
            return time.perf_counter() - start, frames  # they are on the CPU, so the device has finished

        run(1)
        ready = time.perf_counter() - start
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        seconds, clips = zip(*(run(given.steps) for _ in range(given.repeats)), strict=True)
    memory = f"{torch.cuda.max_memory_allocated() / 2**30:.1f}" if device.type == "cuda" else "-"
    repeatable = all(torch.equal(clips[0], other) for other in clips[1:]) if given.repeats > 1 else "-"
    return f"{mode:14} {ready:8.0f} {memory:>9} {repeatable!s:>11}", statistics.median(seconds), clips[0]


def small_card(device: torch.device) -> None:
    """Load every part from files as the engine does, offloading, and run each with no more than 7 GiB to use."""
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    from talking.portrait.hallo2 import enhancer
    from talking.portrait.hallo2.loaded import Networks

    config = AnimationConfig()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        with device:
            save(seeded(AnimationNetwork, config).half(), own_path(root, "hallo2"))
            save(seeded(Restorer, RestorerConfig()), own_path(root, "restorer"))
            save(seeded(Upsampler, UpsamplerConfig()), own_path(root, "upsampler"))
            seeded_vae().save_pretrained(root / "sd-vae-ft-mse")
            seeded(Wav2Vec2ForCTC, Wav2Vec2Config()).save_pretrained(root / "wav2vec" / "wav2vec2-base-960h")
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(7 * 2**30 / torch.cuda.mem_get_info(device)[1], device.index)
        networks = Networks(Runtime(root, device=str(device), offload=True))
        networks.load(animation=True, four_k=True)
    clip, faces = compilation.random_clip(config), torch.rand(16, 3, config.size, config.size) * 2 - 1

    def four_k() -> None:
        for face in enhancer.restore(networks.restorer, faces, enhancer.CONTEXT, 1):
            for _ in ("face", "frame"):
                enhancer.upsample(networks.upsampler, to_pictures(face)[0])

    arguments = networks.animation, networks.vae, clip.subject, faces[:2], clip.windows, Settings(steps=2)
    parts = {
        "a minute of audio": lambda: networks.wav2vec(torch.randn(60 * 16_000)).cpu(),
        "a clip of 2 steps": lambda: sampler.sample_clip(*arguments, torch.Generator()),
        "4K networks, 12 frames": four_k,
    }
    with networks.running():
        for name, part in parts.items():
            torch.cuda.reset_peak_memory_stats()
            part()
            start = time.perf_counter()
            part()
            print(f"{name}: {time.perf_counter() - start:.2f} s, {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", action="store_true", help="count operations on meta tensors, and time nothing")
    parser.add_argument("--small-card", action="store_true", help="measure memory with offloading instead")
    parser.add_argument("--modes", nargs="+", choices=MODES[1:], default=MODES[1:])
    parser.add_argument("--steps", type=int, default=Settings.steps)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--device")
    parser.add_argument("--checkpoint", type=Path, help="take the network's shape, but not its weights, from here")
    parser.add_argument("--packages", type=Path, help="keep the blocks that are compiled ahead of time here")
    given = parser.parse_args()
    config = Checkpoint(given.checkpoint).config("hallo2", AnimationConfig)
    if given.count:
        for name, make_velocity in (("plain", plain_velocity), ("ours", sampler.guided_velocity)):
            print(
                "{}: {:.2f} TFLOP a step, and {:.2f} once a clip".format(name, *step_teraflops(config, make_velocity))
            )
        return
    device = choose_device(given.device)
    if given.small_card:
        small_card(device)
        return
    chip = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"{chip}, torch {torch.__version__}: {config.clip_frames} frames, {config.size} px, {given.steps} steps")
    print("mode           set-up s  peak GiB  repeatable  s a clip  speed-up  difference")
    with tempfile.TemporaryDirectory() as scratch:
        given.packages = given.packages or Path(scratch)
        for mode in ("plain", *given.modes):
            row, seconds, frames = measure(mode, config, device, given)
            if mode == "plain":
                plain_seconds, plain_frames = seconds, frames
            difference = (frames - plain_frames).norm() / plain_frames.norm()
            print(f"{row} {seconds:9.2f} {plain_seconds / seconds:9.2f} {difference:11.1e}", flush=True)
            gc.collect()


if __name__ == "__main__":
    main()
