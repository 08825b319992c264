"""Networks from and to files: the released `.pth` containers, and our own safetensors."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from talking.errors import TalkingError
from talking.files import replacing
from talking.portrait.hallo2.checkpoint import VERSION, reading

Network = TypeVar("Network", bound=nn.Module)

_NEVER_RUN = re.compile(
    r"denoising_unet\.(down_blocks\.3|up_blocks\.0)\.motion_modules\."
    r"|reference_unet\.up_blocks\.3\.attentions\.2\.(proj_out|transformer_blocks\.0\.(?!norm1))"
)
_RENAMES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # net.pth
    (r"\.temporal_transformer|\.transformer_blocks\.0|(?<=to_out)\.0", ""),
    (r"resnets\.(\d)", r"layers.\1.resnet"),
    (r"attentions\.(\d)", r"layers.\1.spatial"),
    (r"(audio|motion)_modules\.(\d)", r"layers.\2.\1"),
    (r"(down|up)samplers\.0", "resample"),
    (r"attn2_(\d)", r"branches.\1"),
    (r"zero_conv_(\w+)", lambda match: f"branch_outputs.{('full', 'face', 'lip').index(match[1])}"),
    (r"attention_blocks\.(\d)", lambda match: f"attn{int(match[1]) + 1}"),
    (r"norms\.(\d)", lambda match: f"attn{int(match[1]) + 1}.norm"),
    # net_g.pth
    (r"(blocks\.\d+|encode_enc)\.conv_out", r"\1.conv_shortcut"),
    (r"quantize\.embedding", "codebook"),
]


def from_release(state: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Released tensors under our names, without those that never run. Some 1x1 convolutions become matrices."""
    matrices = {name for name, tensor in network.state_dict().items() if tensor.ndim == 2}
    renamed = {}
    for name, tensor in state.items():
        if not _NEVER_RUN.match(name):
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            renamed[name] = tensor.squeeze((2, 3)) if name in matrices and tensor.ndim == 4 else tensor
    return renamed


def load(kind: Callable[[Any], Network], config: Any, path: Path, dtype: torch.dtype = torch.float32) -> Network:
    """Build `kind(config)` without memory, and fill every tensor of it from `path`. The result is on the CPU."""
    with torch.device("meta"):
        network = kind(config)
    state = from_release(_unpickle(path), network) if path.suffix == ".pth" else load_file(path)
    expected = network.state_dict()
    faults = [f"{name} is missing" for name in expected if name not in state]
    faults += [f"{name} is unknown" for name in state if name not in expected]
    faults += [
        f"{name} has another shape" for name in state if state[name].shape != expected.get(name, state[name]).shape
    ]
    if faults:
        raise TalkingError(f"{path}: these are not the expected weights; {faults[0]} ({len(faults)} such faults).")
    network.load_state_dict(state, assign=True)
    return for_inference(network, dtype)


def for_inference(network: Network, dtype: torch.dtype) -> Network:
    # Tensor cores want channels last. A CPU's GroupNorm is less exact in that layout.
    layout = torch.contiguous_format if dtype == torch.float32 else torch.channels_last
    return network.to(dtype=dtype, memory_format=layout).eval().requires_grad_(False)  # type: ignore[call-overload]


def _unpickle(path: Path) -> dict[str, Tensor]:
    with reading(path), path.open("rb") as file:
        zipped = file.read(2) == b"PK"  # the format from before torch 1.6 cannot be mapped
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
    return stored.get("params_ema", stored.get("params", stored))


def save(network: nn.Module, path: Path) -> None:
    """Write a network and its `config` as one safetensors file."""
    save_together({path: network})


def save_together(networks: Mapping[Path, nn.Module]) -> None:
    """All are written before any takes its place, so that a full disk cannot pair a new one with an old one."""
    with ExitStack() as stack:
        for path, network in networks.items():
            config: Any = network.config
            header = {"kind": type(config).__name__, "version": VERSION, "config": json.dumps(asdict(config))}
            tensors = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
            save_file(tensors, stack.enter_context(replacing(path)), header)
