"""Anybody's speech to the articulation of a mouth."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from talking.errors import TalkingError
from talking.face.articulation import OPENING
from talking.files import speech_folder
from talking.media.audio import SAMPLES_PER_FRAME
from talking.speech import whisper

VERSION = 1
WINDOW, CONTEXT = 250, 20  # frames heard at once, and how many at each end serve only as context
UNIT = (0.02, 0.05, 0.015, 0.02)  # each value's usual size, so that the network's outputs are near 1


class Articulator(nn.Module):
    """A small temporal network on Whisper's features. A deeper one learns its corpus's few words, not their sounds."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.entry, self.window = nn.Linear(whisper.FEATURES, width), nn.Conv1d(width, width, 5, padding=2)
        self.block = nn.Sequential(nn.GELU(), nn.Conv1d(width, width, 3, padding=1))
        self.exit = nn.Conv1d(width, 4, 1)

    def forward(self, features: Tensor) -> Tensor:
        """[batch, frames, 768] to [batch, frames, 4] in `UNIT`s. An opening below 0 means shut."""
        x = self.window(self.entry(features).mT)
        return self.exit(x + self.block(x)).mT


def hear(mel: Tensor) -> Tensor:
    """A spectrogram [batch, 80, 4 * frames] as the articulator's input."""
    return whisper.encoder(mel.device)(mel).unflatten(1, (-1, 2)).mean(2)


@cache
def _articulator(folder: Path, device: torch.device) -> Articulator:
    model = Articulator()
    try:
        if json.loads((folder / "speech.json").read_bytes())["version"] > VERSION:
            raise TalkingError(f"{folder}: this speech model is from a newer Talking. Upgrade to use it.")
        model.load_state_dict(load_file(folder / "articulator.safetensors"))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError, RuntimeError) as error:
        raise TalkingError(f"{folder}: the speech model is damaged ({str(error).splitlines()[0]}).") from error
    return model.to(device).eval()


def _windows(samples: Iterable[np.ndarray], frames: int) -> Iterator[tuple[np.ndarray, int]]:
    """Overlapping windows of sound, each with how many new frames it settles. Silence pads both ends."""
    hop, size = WINDOW - 2 * CONTEXT, WINDOW * SAMPLES_PER_FRAME
    pieces, held = iter(samples), np.zeros(CONTEXT * SAMPLES_PER_FRAME, np.float32)
    for start in range(0, frames, hop):
        while len(held) < size:
            held = np.concatenate([held, next(pieces, np.zeros(size, np.float32))])
        yield held[:size], min(hop, frames - start)
        held = held[hop * SAMPLES_PER_FRAME :]


def articulate(
    samples: Iterable[np.ndarray], frames: int, device: torch.device | str = "cpu", folder: Path | None = None
) -> Iterator[np.ndarray]:
    """Pieces of 16 kHz sound to pieces of articulation [n, 4], `frames` in all."""
    device = torch.device(device)
    model = _articulator(folder or speech_folder(), device)
    for window, count in _windows(samples, frames):
        with torch.inference_mode():
            outputs = model(hear(whisper.log_mel(torch.from_numpy(window)[None].to(device))))
        values = outputs[0, CONTEXT : CONTEXT + count].cpu().numpy() * np.array(UNIT, np.float32)
        values[:, OPENING] = values[:, OPENING].clip(0)
        yield values
