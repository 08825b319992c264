"""Whether a model has learned to listen, on videos that it did not train on."""

import numpy as np
import torch

from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2_training.examples import Examples
from talking.portrait.hallo2_training.objective import draw, sample_losses
from talking.progress import Progress, reporting


@torch.no_grad()
def audio_losses(
    network: AnimationNetwork, adapter: TextAdapter | None, examples: Examples, count: int, progress: Progress
) -> np.ndarray:
    """[count, 2]: the loss of each clip with its own audio, and with another's, under the same noise."""
    random, device, losses = np.random.default_rng(0), network.imageproj.proj.weight.device, []
    torch.manual_seed(0)
    for _ in reporting(range(count // 2), "Testing", count // 2, progress):
        batch = examples.draw(2, True, random, device)
        draws, swapped = draw(batch, 0, 0), batch._replace(audio=batch.audio.flip(0))
        losses.append(torch.stack([sample_losses(network, adapter, one, draws)[0] for one in (batch, swapped)], 1))
    return torch.cat(losses).cpu().numpy()


def describe(losses: np.ndarray) -> str:
    true, shuffled = losses.mean(0)
    error = np.diff(losses).std(ddof=1) / len(losses) ** 0.5
    return (
        f"Held-out loss over {len(losses)} clips: {true:.5f} with the true audio, {shuffled:.5f} with shuffled audio "
        f"(difference {shuffled - true:+.5f}, standard error {error:.5f})."
    )
