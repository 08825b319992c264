"""The loop that trains every model."""

import copy
import time
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType
from PIL import Image
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from talking.errors import TalkingError
from talking.files import replacing, writing
from talking.models import processes
from talking.progress import Progress, silent
from talking.training.checkpoints import load_optimizer, load_weights, save_checkpoint, steps_done

CHECKPOINT_FILE = "checkpoint.safetensors"
_LOG_STEPS, _CHECKPOINT_SECONDS = 20, 60
_CHECKPOINT_SHARE = 0.05  # of the time; a full-size Hallo2 takes a minute to write


class TrainingModule(nn.Module):
    """A model with its data and losses. All that changes in training must be in its state dict."""

    task = "Training"
    stored_names: Mapping[str, str] = {}  # what checkpoints call parts of the state dict
    added_in: Mapping[str, int] = {}  # the checkpoint version that first held a part; from older ones it starts afresh
    largest_gradient: float | None = None  # its norm is clipped to this
    # The classes that FSDP shards one by one, under accelerate's name. Weights may then be read only in `forward`.
    _no_split_modules: tuple[str, ...] = ()
    device = torch.device("cpu")  # set by the loop

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        """Draw a batch with `random`, and return its weighted losses by name."""
        raise NotImplementedError

    def make_optimizer(self) -> torch.optim.Optimizer:
        raise NotImplementedError

    def rate(self, step: int, group: dict[str, object]) -> float:
        """The factor on a parameter group's learning rate."""
        return 1.0

    def after_step(self, step: int, optimizer: torch.optim.Optimizer, accelerator: Accelerator) -> None:
        """Runs while the step's gradients are still there. They are the same in every process."""

    def preview(self) -> np.ndarray | None:
        """A picture of how far training has come: uint8 [h, w, 3]. Only the main process calls it."""
        return None


def train(module: TrainingModule, steps: int, folder: Path, seed: int, progress: Progress = silent) -> None:
    """Train for `steps`, carrying on from the checkpoint in `folder` if there is one.

    Each step's randomness depends only on the seed, the step and the process, so a resumed run equals an unbroken one.
    """
    checkpoint = folder / CHECKPOINT_FILE
    first = steps_done(checkpoint)
    accelerator = Accelerator(
        cpu=processes().device.type == "cpu",
        log_with="tensorboard",
        project_dir=folder,
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
    )
    sharded = accelerator.distributed_type == DistributedType.FSDP
    if sharded and not (module._no_split_modules and accelerator.is_fsdp2):
        raise TalkingError("Only Hallo2 and its enhancer train under FSDP, of version 2. Use presets/accelerate.")
    # Sharding changes a module for good, and the caller needs a whole one afterwards.
    working = copy.deepcopy(module) if sharded else module.to(accelerator.device)
    warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view")  # none is changed in place
    working.device = accelerator.device
    if first < steps:
        with writing(folder / "logs"):
            accelerator.init_trackers("logs", init_kwargs={"tensorboard": {"purge_step": first + 1}})
        try:
            _run(working, range(first, steps), checkpoint, seed, accelerator, progress)
        finally:
            for tracker in accelerator.trackers:
                tracker.finish()
    accelerator.wait_for_everyone()
    accelerator.free_memory()
    if sharded or first == steps:
        load_weights(checkpoint, module)
    module.eval()


def _run(
    module: TrainingModule, steps: range, checkpoint: Path, seed: int, accelerator: Accelerator, progress: Progress
) -> None:
    plain_optimizer = module.make_optimizer()
    rates = [group["lr"] for group in plain_optimizer.param_groups]
    model, optimizer = accelerator.prepare(module.train(), plain_optimizer)
    if steps.start:
        load_weights(checkpoint, module)
        load_optimizer(checkpoint, plain_optimizer, accelerator)
    totals: dict[str, Tensor | float] = defaultdict(float)
    save_at = time.monotonic() + _CHECKPOINT_SECONDS
    for step in steps:
        progress(module.task, step, steps.stop)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * module.rate(step, group)
        random = np.random.default_rng([seed, step, accelerator.process_index])
        torch.manual_seed(random.integers(2**62))
        for _ in range(accelerator.gradient_accumulation_steps):
            with accelerator.accumulate(model):
                with accelerator.autocast():  # `prepare` adds it to every model but a sharded one
                    losses = model(step, random)
                accelerator.backward(sum(losses.values()))
                if accelerator.sync_gradients and module.largest_gradient:
                    accelerator.clip_grad_norm_(model.parameters(), module.largest_gradient)
                optimizer.step()
            for name, loss in losses.items():
                totals[name] += loss.detach().float() / accelerator.gradient_accumulation_steps
        with torch.no_grad():
            module.after_step(step, plain_optimizer, accelerator)
        optimizer.zero_grad()
        done = step + 1
        if done % _LOG_STEPS and done < steps.stop:
            continue
        means = {name: float(total) / (step % _LOG_STEPS + 1) for name, total in totals.items()}
        totals.clear()
        _require_finite(sum(means.values()), done, checkpoint, accelerator)
        with writing(checkpoint.parent / "logs"):
            accelerator.log(means, done)
        if _summed(accelerator.is_main_process and (done == steps.stop or time.monotonic() >= save_at), accelerator):
            begun = time.monotonic()
            # The last gradient may have been bad although its loss was not.
            _require_finite(_size_of(module), done, checkpoint, accelerator)
            save_checkpoint(checkpoint, module, plain_optimizer, done, accelerator)
            _save_preview(module, checkpoint.parent, done, accelerator)
            save_at = begun + max(_CHECKPOINT_SECONDS, (time.monotonic() - begun) / _CHECKPOINT_SHARE)
    progress(module.task, steps.stop, steps.stop)


def _summed(value: float, accelerator: Accelerator) -> Tensor:
    """Over the processes, so that all decide alike."""
    return accelerator.reduce(torch.tensor(float(value), device=accelerator.device), "sum")


def _size_of(module: TrainingModule) -> float:
    weights = (weight.detach() for weight in module.parameters() if weight.requires_grad)
    return float(sum((weight.to_local() if isinstance(weight, DTensor) else weight).sum() for weight in weights))


def _require_finite(value: float, step: int, checkpoint: Path, accelerator: Accelerator) -> None:
    if not _summed(value, accelerator).isfinite():
        kept = f"{checkpoint} keeps step {good}" if (good := steps_done(checkpoint)) else "Nothing had been saved"
        raise TalkingError(
            f"Training stopped by step {step}: the loss or the weights are not finite. {kept}. "
            "A lower learning rate, or bf16 in place of fp16, may help."
        )


@torch.no_grad()
def _save_preview(module: TrainingModule, folder: Path, step: int, accelerator: Accelerator) -> None:
    picture = module.eval().preview() if accelerator.is_main_process else None
    module.train()
    if picture is not None:
        with replacing(folder / "previews" / f"{step:06}.jpg") as draft:
            Image.fromarray(picture).save(draft, quality=92)
        with writing(folder / "logs"):
            accelerator.get_tracker("tensorboard").log_images({"preview": picture[None]}, step, dataformats="NHWC")
