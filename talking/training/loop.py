"""The loop that trains every model."""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from PIL import Image
from torch import Tensor, nn

from talking.errors import TalkingError
from talking.files import replacing
from talking.models import processes
from talking.progress import Progress, silent
from talking.training.checkpoints import load_checkpoint, save_checkpoint

_LOG_STEPS, _CHECKPOINT_SECONDS = 100, 60


class Trainee(nn.Module):
    """A model with its data and losses. All that changes in training must be in its state dict."""

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        """Draw a batch with `random`, and return its weighted losses by name."""
        raise NotImplementedError

    def make_optimizer(self) -> torch.optim.Optimizer:
        raise NotImplementedError

    def rate(self, step: int, group: dict[str, object]) -> float:
        """The factor on a parameter group's learning rate."""
        return 1.0

    def after_step(self, step: int, optimizer: torch.optim.Optimizer, accelerator: Accelerator) -> None:
        """Runs while the step's gradients are still there."""

    def preview(self) -> np.ndarray | None:
        """A picture of how far training has come: uint8 [h, w, 3]."""
        return None


def train(trainee: Trainee, steps: int, folder: Path, seed: int, progress: Progress = silent) -> Accelerator:
    """Train for `steps`, carrying on from the checkpoint in `folder` if there is one.

    Each step's randomness depends only on the seed, the step and the process, so a resumed run equals an unbroken one.
    """
    accelerator = Accelerator(
        cpu=processes().device.type == "cpu",
        log_with="tensorboard",
        project_dir=folder,
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
    )
    accelerator.init_trackers("logs")
    plain_optimizer = trainee.to(accelerator.device).make_optimizer()
    rates = [group["lr"] for group in plain_optimizer.param_groups]
    checkpoint = folder / "checkpoint.safetensors"
    first = load_checkpoint(checkpoint, trainee, plain_optimizer)
    model, optimizer = accelerator.prepare(trainee.train(), plain_optimizer)
    progress = progress if accelerator.is_main_process else silent
    totals: dict[str, Tensor | float] = defaultdict(float)
    saved_at = time.monotonic()
    for step in range(first, steps):
        progress("Training", step, steps)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * trainee.rate(step, group)
        random = np.random.default_rng([seed, step, accelerator.process_index])
        torch.manual_seed(random.integers(2**62))
        for _ in range(accelerator.gradient_accumulation_steps):
            with accelerator.accumulate(model):
                losses = model(step, random)
                accelerator.backward(sum(losses.values()))
                optimizer.step()
            for name, loss in losses.items():
                totals[name] += loss.detach()
        with torch.no_grad():
            trainee.after_step(step, plain_optimizer, accelerator)
        optimizer.zero_grad()
        if (step + 1) % _LOG_STEPS and step + 1 < steps:
            continue
        means = {
            name: float(total) / (step % _LOG_STEPS + 1) / accelerator.gradient_accumulation_steps
            for name, total in totals.items()
        }
        totals.clear()
        if not accelerator.reduce(torch.tensor(sum(means.values()), device=accelerator.device)).isfinite():
            raise TalkingError(
                f"Training stopped by step {step + 1}: the loss is not finite. {folder} keeps what was saved before."
            )
        accelerator.log(means, step + 1)
        if accelerator.is_main_process and (step + 1 == steps or time.monotonic() > saved_at + _CHECKPOINT_SECONDS):
            save_checkpoint(checkpoint, trainee, plain_optimizer, step + 1)
            _save_preview(trainee, folder, step + 1, accelerator)
            saved_at = time.monotonic()
    progress("Training", steps, steps)
    accelerator.wait_for_everyone()
    for tracker in accelerator.trackers:
        tracker.finish()
    trainee.eval()
    return accelerator


@torch.no_grad()
def _save_preview(trainee: Trainee, folder: Path, step: int, accelerator: Accelerator) -> None:
    picture = trainee.eval().preview()
    trainee.train()
    if picture is not None:
        (folder / "previews").mkdir(exist_ok=True)
        with replacing(folder / "previews" / f"{step:06}.jpg") as draft:
            Image.fromarray(picture).save(draft, quality=92)
        accelerator.get_tracker("tensorboard").log_images({"preview": picture[None]}, step, dataformats="NHWC")
