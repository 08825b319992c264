"""A training run's whole state in one safetensors file, which is replaced atomically."""

from collections import defaultdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from talking.errors import TalkingError
from talking.files import replacing

VERSION = 1


def save_checkpoint(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    with replacing(path) as draft:
        about = {"version": str(VERSION), "step": str(step)}
        save_file({name: value.contiguous() for name, value in tensors.items()}, draft, about)


def load_checkpoint(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Restore the run saved at `path`, if any, and return how many steps it has done."""
    if not path.exists():
        return 0
    try:
        with safe_open(path, "pt") as file:
            about = file.metadata()
    except SafetensorError as error:
        raise TalkingError(f"{path}: the checkpoint is damaged. Delete it to train from the start.") from error
    if int(about["version"]) > VERSION:
        raise TalkingError(f"{path}: the checkpoint is from a newer Talking. Upgrade to carry on with it.")
    weights: dict[str, Tensor] = {}
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, value in load_file(path).items():
        kind, *index, name = key.split("/")
        (weights if kind == "model" else states[int(index[0])])[name] = value.clone()
    model.load_state_dict(weights)
    optimizer.load_state_dict({"state": dict(states), "param_groups": optimizer.state_dict()["param_groups"]})
    return int(about["step"])
