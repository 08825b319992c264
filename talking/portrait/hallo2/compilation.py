"""Compiling the denoiser's repeated blocks: at first use, or ahead of time where torch.compile cannot run (ZeroGPU).

python -m talking.portrait.hallo2.compilation FOLDER
"""

import argparse
import hashlib
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.resnet import ResnetBlock2D
from torch import Tensor, nn

from talking.errors import TalkingError
from talking.files import replacing
from talking.models import choose_device
from talking.portrait.hallo2 import attention, blocks, sampler
from talking.portrait.hallo2.checkpoint import Checkpoint
from talking.portrait.hallo2.config import (
    AUDIO_WINDOW,
    IDENTITY_SIZE,
    LATENT_CHANNELS,
    MOTION_FRAMES,
    VAE_STRIDE,
    AnimationConfig,
)
from talking.portrait.hallo2.masks import Masks
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.settings import Runtime, Settings
from talking.threads import CORES

_REPEATED = (
    ResnetBlock2D,
    blocks.SpatialTransformer,
    blocks.AudioTransformer,
    blocks.MotionTransformer,
    blocks.Upsample,
)


def repeated_blocks(network: AnimationNetwork) -> list[nn.Module]:
    return [module for module in network.denoising_unet.modules() if isinstance(module, _REPEATED)]


def _add_kernels(block: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    if device.type == "cuda" and dtype == torch.float16:
        from talking.portrait.hallo2.kernels import use_kernels  # Triton comes only with torch's CUDA build

        use_kernels(block)


def compile_blocks(network: AnimationNetwork, vae: AutoencoderKL) -> None:
    """Blocks of one shape share their compiled code."""
    for block in repeated_blocks(network) + [one for one in vae.decoder.modules() if isinstance(one, ResnetBlock2D)]:
        _add_kernels(block, vae.device, vae.dtype)
        block.compile(dynamic=False, fullgraph=True)
    # The residual blocks alone have 20 shapes. The limit belongs to a thread, so it is set by the one that runs them.
    network.denoising_unet.register_forward_pre_hook(lambda *_: setattr(torch.compiler.config, "recompile_limit", 64))


class RandomClip(NamedTuple):
    """Inputs with the shapes of a real clip's, for tracing, counting and timing."""

    subject: sampler.Subject
    motion: Tensor
    windows: Tensor
    latents: Tensor


def random_clip(config: AnimationConfig) -> RandomClip:
    side = config.size // VAE_STRIDE
    latent = (LATENT_CHANNELS, side, side)
    levels = [torch.rand((side >> level) ** 2, 3) for level in range(len(config.widths))]
    masks = Masks(torch.rand(config.size, config.size).round(), levels)
    return RandomClip(
        sampler.Subject(torch.randn(1, *latent), torch.randn(IDENTITY_SIZE), masks),
        torch.randn(MOTION_FRAMES, *latent),
        torch.randn(config.clip_frames, AUDIO_WINDOW, config.wav2vec_layers, config.wav2vec_width),
        torch.randn(1, config.clip_frames, *latent),
    )


def block_calls(config: AnimationConfig) -> list[tuple[nn.Module, tuple[Tensor, ...]]]:
    """Each repeated block with its arguments, in the order of one guided step, on the meta device."""
    calls = []
    with torch.device("meta"), torch.no_grad():
        network, clip = AnimationNetwork(config).eval(), random_clip(config)
        conditions = sampler.guidance_conditions(network, *clip[:3], Settings())
        hooks = [
            block.register_forward_pre_hook(lambda *call: calls.append(call)) for block in repeated_blocks(network)
        ]
        sampler.guided_velocity(network, conditions, Settings.guidance)(clip.latents, torch.zeros(1))
    for hook in hooks:
        hook.remove()
    return calls


def _weights(block: nn.Module) -> list[Tensor]:
    return [
        tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
        for tensor in block.state_dict().values()
    ]


def _laid_out(inputs: Sequence[Tensor]) -> list[Tensor]:
    """A package does not check the strides of its arguments."""
    return [inputs[0].contiguous(memory_format=torch.channels_last), *(tensor.contiguous() for tensor in inputs[1:])]


@cache
def _code_and_chip(device: torch.device) -> str:
    chip = torch.cuda.get_device_capability(device) if device.type == "cuda" else device.type
    sources = [Path(__file__).with_name(f"{name}.py").read_text() for name in ("attention", "blocks", "kernels")]
    return f"{torch.__version__} {chip} {sources}"


def _package_name(block: nn.Module, inputs: Sequence[Tensor], device: torch.device, dtype: torch.dtype) -> str:
    """Names everything that compiled code depends on, so that a stale package is never run."""
    shapes = [tuple(tensor.shape) for tensor in inputs]
    heads = [module.heads for module in block.modules() if isinstance(module, attention.Attention)]
    described = f"{_code_and_chip(device)} {dtype} {block} {heads} {shapes}"
    return f"{type(block).__name__}-{hashlib.sha256(described.encode()).hexdigest()[:16]}.pt2"


class _Stateless(nn.Module):
    """A block whose weights are arguments, so that one small package serves every block of its shape."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.names = list(block.state_dict())
        self.call = partial(torch.func.functional_call, block)

    def forward(self, weights: list[Tensor], inputs: list[Tensor]) -> Tensor:
        return self.call(dict(zip(self.names, weights, strict=True)), tuple(inputs))


def _build_package(
    path: Path, block: nn.Module, inputs: Sequence[Tensor], device: torch.device, dtype: torch.dtype
) -> None:
    arguments = tuple(
        [torch.rand_like(tensor, device=device, dtype=dtype) for tensor in tensors]
        for tensors in (_weights(block), _laid_out(inputs))
    )
    _add_kernels(block, device, dtype)
    with torch.no_grad(), replacing(path) as draft:
        program = torch.export.export(_Stateless(block), arguments)
        # This pool already fills the cores.
        torch._inductor.aoti_compile_and_package(
            program, package_path=str(draft), inductor_configs={"compile_threads": 1}
        )


def build_packages(config: AnimationConfig, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
    """Compile the packages that `folder` lacks. This needs the kind of device that will run them, but no weights."""
    folder.mkdir(parents=True, exist_ok=True)
    calls = {folder / _package_name(*call, device, dtype): call for call in block_calls(config)}
    # Each builder gets 4 GB of the card.
    workers = min(CORES, torch.cuda.mem_get_info(device)[0] // 2**32 or 1) if device.type == "cuda" else CORES
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        missing = [(path, *call) for path, call in calls.items() if not path.exists()]
        for built in [pool.submit(_build_package, *job, device, dtype) for job in missing]:
            built.result()


@cache
def _load_package(path: Path) -> Any:
    if not path.is_file():
        raise TalkingError(
            f"{path.parent}: it has no blocks compiled for this model, device and version. "
            f"Build them with `python -m {__name__} {path.parent}`."
        )
    return torch._inductor.aoti_load_package(str(path), run_single_threaded=True)


def use_packages(network: AnimationNetwork, folder: Path) -> None:
    """Run the blocks from `folder`. Nothing touches the device until the first step, as ZeroGPU requires."""

    def packaged(block: nn.Module) -> Any:
        runners = {}

        def forward(*inputs: Tensor) -> Tensor:
            shapes = tuple(tensor.shape for tensor in inputs)
            if shapes not in runners:
                name = _package_name(block, inputs, inputs[0].device, inputs[0].dtype)
                runners[shapes] = partial(_load_package(folder / name), _weights(block))
            return runners[shapes](_laid_out(inputs))

        return forward

    for block in repeated_blocks(network):
        block.forward = packaged(block)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compile Hallo2's denoiser ahead of time for this machine's device.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checkpoint", type=Path, help="compile for this model's shapes, not the released ones")
    parser.add_argument("--device")
    given = parser.parse_args()
    try:
        device, config = choose_device(given.device), Checkpoint(given.checkpoint).config("hallo2", AnimationConfig)
        build_packages(config, given.folder, device, Runtime().dtype(device))
    except TalkingError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
