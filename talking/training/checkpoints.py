"""A training run's whole state in one safetensors file, which is replaced atomically.

Tensors are stored whole, so a run can resume on any number of processes, sharded or not. Frozen weights are left out.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor

from talking.errors import TalkingError
from talking.files import replacing
from talking.training.names import renamed, stored_name

VERSION = 2


def _trainable_state(model: nn.Module) -> dict[str, Tensor]:
    frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
    state = {name: value for name, value in model.state_dict().items() if name not in frozen}
    return renamed(state, getattr(model, "stored_names", {}))


def save_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, step: int, accelerator: Accelerator
) -> None:
    """Every process calls this, since each may hold a shard."""
    tensors = {f"model/{name}": value for name, value in _trainable_state(model).items()}
    for index, state in sorted(optimizer.state_dict()["state"].items()):
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    whole = {}
    for name, value in tensors.items():
        value = value.full_tensor() if isinstance(value, DTensor) else value
        if accelerator.is_main_process:
            whole[name] = value.cpu().contiguous()
    if accelerator.is_main_process:
        scaler = accelerator.scaler.state_dict() if accelerator.scaler else {}
        with replacing(path) as draft:
            save_file(whole, draft, {"version": str(VERSION), "step": str(step), "scaler": json.dumps(scaler)})


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            if int(file.metadata()["version"]) > VERSION:
                raise TalkingError(f"{path}: the checkpoint is from a newer Talking. Upgrade to carry on with it.")
            yield file
    except SafetensorError as error:
        raise TalkingError(f"{path}: the checkpoint is damaged. Delete it to train from the start.") from error


def steps_done(path: Path) -> int:
    if not path.exists():
        return 0
    with _opened(path) as file:
        return int(file.metadata()["step"])


def _placed(value: Tensor, like: Tensor) -> Tensor:
    if isinstance(like, DTensor) and value.shape == like.shape:
        return distribute_tensor(value.clone(), like.device_mesh, like.placements, src_data_rank=None)
    return value.clone()  # not a view of the file, which is about to be replaced


def read_weight(path: Path, name: str, stored_names: Mapping[str, str]) -> Tensor:
    with _opened(path) as file:
        return file.get_tensor(f"model/{stored_name(name, stored_names)}").clone()


def load_weights(path: Path, model: nn.Module) -> None:
    with _opened(path) as file:
        for name, tensor in _trainable_state(model).items():
            if int(file.metadata()["version"]) >= getattr(model, "added_in", {}).get(name, 1):
                tensor.copy_(_placed(file.get_tensor(f"model/{name}"), tensor))


def load_optimizer(path: Path, optimizer: torch.optim.Optimizer, accelerator: Accelerator) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    with _opened(path) as file:
        for kind, index, *name in (key.split("/") for key in file.keys()):  # noqa: SIM118
            if kind == "optimizer":
                stored = file.get_tensor(f"{kind}/{index}/{name[0]}")
                states[int(index)][name[0]] = _placed(stored, parameters[int(index)])
        scaler = json.loads(file.metadata()["scaler"])
    optimizer.load_state_dict({"state": dict(states), "param_groups": optimizer.state_dict()["param_groups"]})
    if accelerator.scaler and scaler:
        accelerator.scaler.load_state_dict(scaler)
